import t from 'tap';
import { startGateway, writeConfig } from '../support/gateway.js';
import { startLimited } from '../support/limits.js';
import { startRedis } from '../support/redis.js';
import { startShop } from '../support/shop.js';
import { inParallel, until } from '../support/wait.js';

const COOKIE = 'a-session-cookie';
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

async function startFleet(t, size, limits) {
  const redis = await startRedis(t);
  const config = { redis: redis.url, options: { redis_timeout: '800ms' } };
  const fleet = await inParallel(size, 1, () => startLimited(t, limits, config));
  const passed = async (...args) => sum(await Promise.all(fleet.map(({ passed }) => passed(...args))));
  return { redis, fleet, passed };
}

t.test('a cluster limit holds over three gateways, and a flood after it does not reach Redis', async (t) => {
  const { redis, passed } = await startFleet(t, 3, { by: 'user', rate: '20/h', scope: 'cluster' });
  t.equal(await passed(40, { user: COOKIE }), 20);
  await passed(1, { user: COOKIE });
  const [key, ...others] = await redis.call('KEYS', '*limits*');
  t.same(others, []);
  t.ok((await redis.call('PTTL', key)) > 0, 'no key lives forever');
  const record = await redis.call('DUMP', key);
  t.notMatch(key + record, COOKIE);
  t.equal(await passed(50, { user: COOKIE }), 0);
  t.equal(await redis.call('DUMP', key), record, 'every request that reaches the script changes its record');
  t.equal(await passed(2, { user: 'other' }), 6);
});

t.test('a request that Redis refuses has used none of its other limits, here or there', async (t) => {
  const { fleet } = await startFleet(t, 2, [
    { by: 'user', rate: '3/h' },
    { by: 'user', rate: '3/d', scope: 'cluster' },
    { by: 'header.x-item', rate: '1/h', scope: 'cluster' },
  ]);
  const item = (gateway, user, name) => fleet[gateway].passed(1, { user, headers: { 'x-item': name } });
  t.equal(sum(await inParallel(3, 1, (name) => item(0, 'first', name))), 3);
  t.same(await inParallel(7, 1, (name) => item(1, 'second', name)), [0, 0, 0, 1, 1, 1, 0]);
});

for (const [fault, begin, end] of [
  ['gone', (redis) => redis.kill(), (redis) => redis.start()],
  ['frozen', (redis) => redis.signal('SIGSTOP'), (redis) => redis.signal('SIGCONT')],
]) {
  t.test(
    `while Redis is ${fault}, a gateway goes on from its own counts, and asks again when it is back`,
    async (t) => {
      const { redis, fleet, passed } = await startFleet(t, 1, { by: 'user', rate: '5/h', scope: 'cluster' });
      const [{ gateway }] = fleet;
      t.equal(await passed(2, { user: 'a' }), 2);
      await begin(redis);
      t.equal(await passed(10, { user: 'a' }), 3);
      t.equal(await gateway.metric('sluice_limit_fallbacks_total'), 3);
      t.equal(gateway.logged(/Redis is away; cluster/).length, 1);
      await end(redis);
      let user = 0;
      await until(async () => (await passed(1, { user: user++ })) && gateway.logged(/Redis is back; cluster/)[0]);
      const fallbacks = await gateway.metric('sluice_limit_fallbacks_total');
      t.equal(await passed(10, { user: 'b' }), 5);
      t.equal(await gateway.metric('sluice_limit_fallbacks_total'), fallbacks);
    },
  );
}

const gives = (gateway, user, result) => until(async () => (await gateway.send('/', { user })).result === result);
const ban = (gateway, json) => gateway.admin('/v1/bans', { json });

t.test(
  'a key that keeps hitting a limit is banned on every gateway, until it is lifted or its time is up',
  async (t) => {
    const { fleet, redis } = await startFleet(t, 2, { by: 'user', rate: '1/s', ban: { after: '3/m', for: '10m' } });
    const [{ gateway }, { gateway: other }] = fleet;
    const results = (count) => inParallel(count, 1, async () => (await gateway.send('/', { user: COOKIE })).result);
    t.same(await results(5), [200, 'rate_limited', 'rate_limited', 'rate_limited', 'blocked']);
    await until(async () => (await other.admin('/v1/bans')).json.total === 1);
    await gives(other, COOKIE, 'blocked');
    t.equal((await other.send('/', { user: 'bystander' })).result, 200);

    const { bans } = (await other.admin('/v1/bans')).json;
    t.match(bans, [{ by: ['user'], value: null, limit: 'all' }]);
    t.equal(Date.parse(bans[0].until) - Date.parse(bans[0].since), 600_000);
    const [notes] = await redis.call('KEYS', '*bans*notes');
    t.notMatch(JSON.stringify([await redis.call('HGETALL', notes), gateway.logs]), COOKIE);
    await other.admin(`/v1/bans/${bans[0].id}`, { method: 'DELETE' });
    await gives(gateway, COOKIE, 'rate_limited');
    t.same(await results(3), ['rate_limited', 'rate_limited', 'blocked']);
    t.equal(await gateway.metric('sluice_bans_total'), 2);
    await ban(gateway, { id: bans[0].id, for: '100ms' });
    await gives(gateway, COOKIE, 'rate_limited');
  },
);

t.test('the admin API bans a buyer or an address, and the ban outlives a restart', async (t) => {
  const limits = ['user', 'ip'].map((by) => ({ by, rate: '1000/s' }));
  const config = { shop: await startShop(t), trusted_proxies: '127.0.0.1', chain: [{ 'rate-limit': { limits } }] };
  const file = writeConfig(t, config);
  const first = await startGateway(t, file);
  t.match((await ban(first, { by: 'user', value: 42, for: '1h' })).json, { value: null, limit: null, shared: true });
  t.match((await ban(first, { by: 'ip', value: '2001:DB8::9', for: '1h' })).json, { value: '2001:db8::/64' });
  for (const [json, text] of [
    [{ by: 'ip', value: '10.0.0.0/8', for: '1h' }, /one address/],
    [{ by: 'host', value: 'a', for: '1h' }, /Those in use: user, ip/],
    [{ by: 'user', for: '1h' }, /for each field/],
    [{ by: 'user', value: 'a' }, /for: expected a duration/],
  ]) {
    t.match(await ban(first, json), { status: 400, text });
  }
  t.equal((await first.admin('/v1/bans/nothing', { method: 'DELETE' })).status, 404);
  await first.stop();

  const gateway = await startGateway(t, file);
  const from = async (ip, user) => (await gateway.send('/', { user, headers: { 'x-forwarded-for': ip } })).result;
  t.same(
    [await from('192.0.2.1', 42), await from('2001:db8::1', 1), await from('192.0.2.1', 1)],
    ['blocked', 'blocked', 200],
  );
});

t.test('the heaviest keys are listed without their secrets, and can be banned by id', async (t) => {
  const { gateway, passed, clock } = await startLimited(t, [
    { name: 'addresses', by: 'ip', rate: '1000/m' },
    { by: 'user', rate: '5/m' },
  ]);
  await passed(20, { user: COOKIE });
  await passed(9, { user: 'eager' });
  await passed(1, { user: 'quiet' });
  const { json, text } = await gateway.admin('/v1/limits/top');
  t.same(
    json.keys.map(({ id, ...rest }) => rest),
    [
      { limit: 'addresses', by: ['ip'], value: '127.0.0.1', requests: 30, refused: 19 },
      { limit: 'all', by: ['user'], value: null, requests: 20, refused: 15 },
      { limit: 'all', by: ['user'], value: null, requests: 9, refused: 4 },
    ],
  );
  t.notMatch(text, COOKIE);
  t.equal((await gateway.admin('/v1/limits/top?limit=1')).json.keys.length, 1);
  t.match((await ban(gateway, { id: json.keys[1].id, for: '1h' })).json, { by: ['user'] });
  clock.advance(120_000);
  t.same((await gateway.admin('/v1/limits/top')).json.keys, []);
  t.equal((await gateway.send('/', { user: COOKIE })).result, 'blocked');
});
