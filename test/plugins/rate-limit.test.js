import t from 'tap';
import { startEditable } from '../support/editable.js';
import { startGateway } from '../support/gateway.js';
import { startLimited as start } from '../support/limits.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, tally, until } from '../support/wait.js';

t.test('of 100 requests at once, exactly 5 pass, for each buyer', async (t) => {
  const { passed, clock } = await start(t, [{ by: 'user', rate: '5/s' }]);
  t.equal(await passed(100, { user: 'a' }), 5);
  t.equal(await passed(100, { user: 'b' }), 5);
  clock.advance(2000);
  t.equal(await passed(100, { user: 'a' }), 5);
});

t.test('the window slides: a burst at its end and one at the start of the next do not both pass', async (t) => {
  const { passed, clock } = await start(t, [{ by: 'user', rate: '60/m' }]);
  t.equal(await passed(1), 1);
  clock.advance(59_000);
  t.equal(await passed(60), 59);
  clock.advance(1000);
  t.equal(await passed(60), 1, 'only the first request has left the window');
  clock.advance(30_000);
  t.equal(await passed(60), 30);
});

t.test('a request that the second limit refuses has used none of the first', async (t) => {
  const { passed } = await start(t, [
    { by: 'user', rate: '3/m' },
    { by: 'header.x-item', rate: '1/m' },
  ]);
  t.equal(await passed(10, { user: 'a', headers: { 'x-item': 'hot' } }), 1);
  t.equal(await passed(10, (index) => ({ user: 'a', headers: { 'x-item': index } })), 2);
});

t.test('a request without the field is counted under its address, which no value can pose as', async (t) => {
  const { passed } = await start(t, [{ by: 'user', rate: '2/m' }]);
  t.equal(await passed(5, { user: '127.0.0.1' }), 2);
  t.equal(await passed(5), 2);
});

t.test('X-Forwarded-For makes new buckets only from a trusted proxy, and an IPv6 /64 is one', async (t) => {
  const from = (prefix) => (index) => ({ headers: { 'x-forwarded-for': `${prefix}${index}` } });
  const limits = [{ by: 'ip', rate: '1/m' }];
  t.equal(await (await start(t, limits)).passed(5, from('192.0.2.')), 1);
  const { passed } = await start(t, limits, { trusted_proxies: '127.0.0.1' });
  t.equal(await passed(5, from('192.0.2.')), 5);
  t.equal(await passed(5, from('2001:db8::')), 1);
});

t.test('Retry-After is long enough', async (t) => {
  const { gateway, passed, clock } = await start(t, [{ by: ['user', 'path'], rate: '10/30s' }]);
  await passed(10, { user: 'a' });
  clock.advance(10_000);
  t.match(await gateway.send('/', { user: 'a' }), {
    status: 429,
    reason: 'rate_limited',
    headers: { 'retry-after': /^21$/, ratelimit: '"default";r=0;t=21' },
  });
  clock.advance(21_000);
  t.equal(await passed(1, { user: 'a' }), 1);
});

t.test('with headers: always, an answer says what is left of the tightest limit', async (t) => {
  const limits = [{ rate: '100/s' }, { name: 'buyers', by: 'user', rate: '3/m' }];
  const { gateway } = await start(t, limits, { options: { headers: 'always' } });
  const said = await inParallel(4, 1, async () => (await gateway.send('/')).headers.ratelimit);
  t.same(said, ['"buyers";r=2;t=60', '"buyers";r=1;t=60', '"buyers";r=0;t=60', '"buyers";r=0;t=61']);
});

t.test('a limit without fields counts the whole route, and a fixed window opens on the minute', async (t) => {
  const { passed, clock } = await start(t, { rate: '4/m', algorithm: 'fixed-window' });
  clock.advance(59_000);
  t.equal(await passed(9, (user) => ({ user })), 4);
  clock.advance(1000);
  t.equal(await passed(9), 4);
});

t.test('a token bucket gives its burst, and then its rate', async (t) => {
  const { passed, clock } = await start(t, { rate: '2/s', algorithm: 'token-bucket', burst: '6' });
  t.equal(await passed(10), 6);
  clock.advance(1500);
  t.equal(await passed(10), 3);
});

t.test('a leaky bucket holds requests back, and refuses those that would wait too long', async (t) => {
  const { passed } = await start(t, { rate: '10/s', algorithm: 'leaky-bucket', max_wait: '300ms' });
  const before = performance.now();
  t.equal(await passed(8), 4);
  t.ok(performance.now() - before >= 290);
});

t.test('exceptions give a value or a range its own rate, in any spelling', async (t) => {
  const items = await start(t, { by: 'query.sku', rate: '1/m', except: { HOT: '4/m', 7: 'unlimited' } });
  const got = (...skus) =>
    inParallel(6, 1, async (at) => (await items.gateway.send(`/?sku=${skus[at % skus.length]}`)).status);
  t.same(tally(await got('hot', 'Hot', '%20hot')), { 200: 4, 429: 2 });
  t.same(tally(await got('7')), { 200: 6 });
  t.same(tally(await got('cold', 'COLD')), { 200: 1, 429: 5 });

  const except = { '10.0.0.0/8': '3/m', '10.1.1.1': 'unlimited' };
  const { passed } = await start(t, { by: 'ip', rate: '1/m', except }, { trusted_proxies: '127.0.0.1' });
  const from = (ip) => passed(5, { headers: { 'x-forwarded-for': ip } });
  t.same(
    [await from('10.2.0.1'), await from('10.2.0.2'), await from('10.1.1.1'), await from('192.0.2.1')],
    [3, 3, 5, 1],
  );
});

t.test('a named limit is shared between routes, and every spelling of a path has one count', async (t) => {
  const route = (name, limits) => ({ name, match: { path: `/${name}` }, chain: [{ 'rate-limit': { limits } }] });
  const routes = [
    route('a', { name: 'both', by: 'user', rate: '2/m' }),
    route('b', { name: 'both' }),
    route('orders', { by: 'path', rate: '1/m' }),
  ];
  const gateway = await startGateway(t, { shop: await startShop(t), routes });
  const paths = ['/a', '/b', '/a', '/b', '/orders', '/ORDERS', '/orders/', '//orders'];
  const statuses = await inParallel(paths.length, 1, async (at) => (await gateway.send(paths[at])).status);
  t.same(statuses, [200, 200, 429, 429, 200, 429, 429, 429]);
});

t.test('a limit on distinct values turns away new buyers from an address, and never its regulars', async (t) => {
  const { passed, clock } = await start(t, { by: 'ip', distinct: 'user', rate: '3/h' });
  const regulars = () => passed(9, (index) => ({ user: index % 3 }));
  t.equal(await regulars(), 9);
  for (let round = 0; round < 5; round++) {
    t.equal(await passed(3, (index) => ({ user: `new-${index}` })), 0);
    clock.advance(1_800_000);
    t.equal(await regulars(), 9);
  }
  clock.advance(7_200_000);
  t.equal(await passed(5, (index) => ({ user: `new-${index}` })), 3);
});

t.test('a new value that a later limit refuses takes up no place', async (t) => {
  const { passed } = await start(t, [
    { by: 'ip', distinct: 'user', rate: '2/h' },
    { by: 'header.x-item', rate: '1/h' },
  ]);
  const item = (user, name) => passed(1, { user, headers: { 'x-item': name } });
  t.same([await item('a', 1), await item('b', 1), await item('c', 2), await item('b', 3)], [1, 0, 1, 0]);
});

t.test('enforce: false counts what it would refuse, holds nothing back and bans no one', async (t) => {
  const limits = [
    { by: 'user', rate: '2/m', ban: { after: '1/m', for: '1h' } },
    { rate: '1/25s', algorithm: 'leaky-bucket', max_wait: '30s' },
  ];
  const { passed, gateway, shop } = await start(t, limits, { options: { enforce: 'off' } });
  const passing = passed(7, { user: 'a' });
  await until(() => shop.seen.length === 7);
  t.equal(await passing, 7);
  t.equal(await gateway.metric('sluice_would_refuse_total', { plugin: 'rate-limit', reason: 'rate_limited' }), 5);
  t.equal((await gateway.admin('/v1/bans')).json.total, 0);
});

for (const algorithm of ['sliding-window', 'fixed-window', 'token-bucket']) {
  t.test(`a new ${algorithm} step goes on with the counts, under its own limit at once`, async (t) => {
    const limits = (count) => ({ limits: { by: 'user', rate: `${count}/m`, algorithm } });
    const gateway = await startEditable(t, 'rate-limit', limits(100), { clock: manualClock() });
    const passed = async () => tally(await inParallel(5, 5, async () => (await gateway.send('/')).status))[200] ?? 0;
    t.equal(await passed(), 5);
    await gateway.edit(limits(7));
    t.equal(await passed(), 2);
    await gateway.edit(limits(2));
    t.equal(await passed(), 0);
  });
}

t.test('options that make no sense together are mistakes', async (t) => {
  const rate = '5/s';
  for (const [limits, message] of [
    [{ by: 'ip' }, /rate: expected a rate/],
    [{ rate, burst: 3 }, /burst: expected this only with "algorithm: token-bucket"/],
    [{ rate, algorithm: 'leaky-bucket', max_wait: '1m' }, /max_wait: expected at most 30s/],
    [{ rate, ban: { after: rate, for: '1m' } }, /ban: expected this only with "by"/],
    [{ rate, by: 'ip', except: { partner: rate } }, /except.partner: expected an address/],
    [{ rate, scope: 'cluster' }, /scope: expected a top-level "redis"/],
    [{ name: 'a' }, /an earlier limit named "a"/],
    [
      [
        { name: 'a', rate },
        { name: 'a', rate: '6/s' },
      ],
      /has other options/,
    ],
  ]) {
    await t.rejects(start(t, limits), message);
  }
});
