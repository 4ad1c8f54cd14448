import t from 'tap';
import { startCache as start, startPageShop } from '../support/cache.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { rawConnection } from '../support/http.js';
import { writePlugin } from '../support/plugin.js';
import { scratchFolder } from '../support/scratch.js';
import { inParallel, manualClock, tally, until } from '../support/wait.js';

const texts = (answers) => answers.map(({ text }) => text);

t.test('many simultaneous misses cause one fetch', async (t) => {
  const { stampede, shop } = await start(t, { ttl: '10s', lock_timeout: '1m' });
  const { answers } = await stampede(100);
  shop.release();
  t.same(tally(texts(await answers())), { 'anonymous 1': 100 });
  t.match((await answers())[1].headers['cache-status'], /^Sluice; fwd=miss; collapsed/);
  t.equal(shop.seen.length, 1);
});

t.test('neither a Set-Cookie nor a personal page reaches those who waited', async (t) => {
  for (const query of ['cache-control=public, max-age=60&set-cookie=sid=first', '']) {
    const { stampede, text, shop } = await start(t, { ttl: '10s' });
    const { answers } = await stampede(20, query, (user) => ({ user }));
    shop.release();
    t.same(
      texts(await answers()).map((page) => Number.parseInt(page, 10)),
      [...Array(20).keys()],
      'each has a page of their own',
    );
    t.match(await text(query), /^anonymous/);
  }
});

t.test('when the leader fails or is malformed, one other fetches for the rest', async (t) => {
  for (const [status, result] of [
    ['cut', 'upstream_failed'],
    [503, 503],
    [400, 400],
  ]) {
    const { stampede, shop } = await start(t, { ttl: '10s', lock_timeout: '1m' });
    const { first, others } = await stampede(20);
    shop.says = { status };
    shop.release();
    shop.says = {};
    t.equal((await first).result, result);
    t.same(tally(texts(await others)), { 'anonymous 2': 19 });
  }
});

t.test('a shop that keeps failing sees three of the crowd', async (t) => {
  const { stampede, shop } = await start(t, { ttl: '10s', lock_timeout: '1m' });
  const { answers } = await stampede(30, 'status=503');
  shop.release();
  t.same(tally((await answers()).map(({ result }) => result)), { 503: 3, upstream_failed: 27 });
});

t.test('a leader that hangs is replaced, and one that leaves still fetches', async (t) => {
  const hanging = await start(t, { ttl: '10s', lock_timeout: '1s' });
  const stuck = hanging.get('', { headers: { 'x-hang': 1 } });
  await until(() => hanging.shop.hanging[0]);
  t.same(tally(await inParallel(10, 10, () => hanging.text())), { 'anonymous 1': 10 });
  hanging.shop.hanging[0].end('late');
  t.equal((await stuck).text, 'late');

  const { gateway, shop, text } = await start(t, { ttl: '10s' });
  const leader = await rawConnection(t, gateway.url);
  leader.write(`GET /page? HTTP/1.1\r\nHost: ${new URL(gateway.url).host}\r\nX-Hang: 1\r\n\r\n`);
  await until(() => shop.hanging[0]);
  leader.socket.end();
  await leader.closed;
  shop.hanging[0].end('for everyone');
  t.equal(await text(), 'for everyone');
});

t.test('the wait for a shop that hangs has an end', async (t) => {
  const { get, shop } = await start(t, { ttl: '10s', lock_timeout: '100ms' });
  shop.holding = true;
  const answers = Array.from({ length: 20 }, () => get());
  t.equal((await Promise.race(answers)).reason, 'upstream_timeout');
  shop.release();
  await Promise.all(answers);
});

t.test('when a later step refuses the leader, the next in line fetches', async (t) => {
  const doorman = writePlugin(t, 'doorman', (_options, _host, sdk) => {
    let seen = 0;
    return {
      onRequest: () =>
        ++seen > 5 ? undefined : new Promise((resolve) => setTimeout(resolve, 20, sdk.refusal('blocked'))),
    };
  });
  const { get, shop } = await start(t, { ttl: '10s' }, { plugins: [doorman], after: ['doorman'] });
  const answers = await inParallel(60, 60, () => get());
  t.same(tally(answers.map(({ reason, text }) => reason ?? text)), { blocked: 5, 'anonymous 1': 55 });
  t.equal(shop.seen.length, 1);
});

t.test('while one request refreshes a hot page, the rest get the old copy', async (t) => {
  const { get, text, shop, clock, gateway } = await start(t, { ttl: '10s', lock_timeout: '1m' });
  await get();
  clock.advance(15_000);
  shop.holding = true;
  const leader = text();
  await until(() => shop.held[0]);
  t.same(tally(await inParallel(20, 20, () => text())), { 'anonymous 1': 20 });
  t.match((await get()).headers['cache-status'], /^Sluice; hit; ttl=-\d$/);
  shop.release();
  t.same([await leader, await text(), shop.seen.length], ['anonymous 2', 'anonymous 2', 2]);
  t.equal(await gateway.metric('sluice_requests_total', { outcome: 'stale' }), 21);
});

t.test('with stale-while-revalidate no one waits, until its time is over', async (t) => {
  for (const [options, query] of [
    [{ ttl: '10s', stale_while_revalidate: '20s' }, ''],
    [{}, 'cache-control=max-age=10, stale-while-revalidate=20'],
  ]) {
    const { text, clock, shop } = await start(t, options);
    await text(query);
    clock.advance(29_000);
    t.equal(await text(query), 'anonymous 1');
    await until(async () => (await text(query)) === 'anonymous 2');
    t.equal(shop.seen.length, 2);
    clock.advance(31_000);
    t.equal(await text(query), 'anonymous 3');
  }
});

t.test('the page stays up while the shop fails, and is replaced when it is back', async (t) => {
  const { get, text, clock, shop, gateway } = await start(t, { ttl: '10s', force: true });
  await get();
  clock.advance(60_000);
  shop.says = { status: 500 };
  const began = Date.now();
  t.same(tally(await inParallel(100, 10, () => text())), { 'anonymous 1': 100 });
  t.ok(shop.seen.length <= 2 + (Date.now() - began) / 900, 'the shop is tried once a second');
  t.ok((await gateway.metric('sluice_cache_refresh_failures_total')) >= 1);
  shop.says = {};
  t.match(await until(async () => (await text()) !== 'anonymous 1' && get()), { status: 200 });

  const last = await text();
  shop.server.close().closeAllConnections();
  clock.advance(3_000_000);
  t.match(await get(), { status: 200, text: last });
  clock.advance(700_000);
  t.equal((await get()).reason, 'upstream_failed');
});

t.test('an old copy is not served against the word of the shop or the operator', async (t) => {
  const cases = [
    [{}, 'max-age=10', 200],
    [{}, 'max-age=10, must-revalidate', 503],
    [{}, 's-maxage=10', 503],
    [{}, 's-maxage=10, stale-if-error=60', 200],
    [{}, 'max-age=10, stale-if-error=5', 503],
    [{ stale_if_error: 'off' }, 'max-age=10', 503],
    [{ stale_if_error: '1m' }, 's-maxage=10', 200],
  ];
  for (const [options, control, status] of cases) {
    const { get, shop, clock } = await start(t, options);
    await get(`cache-control=${control}`);
    clock.advance(20_000);
    shop.says = { status: 503 };
    t.equal((await get(`cache-control=${control}`)).status, status, `${control} ${JSON.stringify(options)}`);
  }
});

t.test('a page that has turned private is not brought back by an outage', async (t) => {
  const { get, shop, clock } = await start(t, { ttl: '10s' });
  await get();
  clock.advance(20_000);
  shop.says = { 'cache-control': 'private' };
  await get();
  shop.says = { status: 503 };
  t.equal((await get()).status, 503);
});

t.test('the last good copy is served while the breaker is open', async (t) => {
  const { get, shop, clock } = await start(t, { ttl: '1s' }, { after: ['circuit-breaker'] });
  await get();
  clock.advance(1000);
  await until(async () => (await get('status=503')).reason === 'circuit_open');
  const fetches = shop.seen.length;
  t.match(await get(), { status: 200, text: 'anonymous 1' });
  t.equal(shop.seen.length, fetches);
});

t.test("another upstream's answer is not stored, and gives way to the last good copy", async (t) => {
  const [shop, spare] = [await startPageShop(t), await startPageShop(t)];
  spare.says = { status: 203 };
  const divert = writePlugin(t, 'divert', (_options, host) => ({
    onRequest(request) {
      if (request.headers.get('x-divert')) request.servers = host.upstreamNamed('spare').servers;
    },
  }));
  const upstreams = { shop: { servers: [shop.url] }, spare: { servers: [spare.url] } };
  const routes = [
    { name: 'all', match: { path: '/*' }, upstream: 'shop', chain: [{ cache: { ttl: '10s' } }, 'divert'] },
  ];
  const clock = manualClock();
  const gateway = await startGateway(t, { plugins: [divert], upstreams, routes }, { clock });
  const status = async (headers) => (await gateway.send('/', { headers })).status;
  t.same([await status({ 'x-divert': 1 }), await status()], [203, 200]);
  clock.advance(20_000);
  t.same([await status({ 'x-divert': 1 }), spare.seen.length], [200, 2]);
});

t.test('a page is refreshed after so many hits', async (t) => {
  const { text, shop } = await start(t, { ttl: '1h', refresh_after_hits: 5 });
  for (let request = 0; request < 5; request++) await text();
  t.equal(shop.seen.length, 1);
  shop.holding = true;
  t.equal(await text(), 'anonymous 1');
  await until(() => shop.held[0]);
  shop.release();
  await until(async () => (await text()) === 'anonymous 2');
});

t.test('warm pages are fetched at start and kept fresh', async (t) => {
  const warm = ['http://shop.test/page?n=1', 'https://shop.test/secret?cache-control=private'];
  const { text, shop, clock, gateway } = await start(t, { ttl: '10s', warm });
  const visit = () => text('n=1', { headers: { host: 'shop.test' } });
  const fetches = () => shop.seen.filter(({ url }) => url === '/page?n=1').length;
  await until(() => fetches() === 1);
  const first = await visit();
  t.equal(fetches(), 1);
  clock.advance(8500);
  await until(() => fetches() === 2);
  await until(async () => (await visit()) !== first);
  t.equal(fetches(), 2);
  t.match(gateway.logged(/cannot be kept warm/), [{ path: '/secret', cause: 'its answer cannot be stored' }]);
});

t.test('pages outlive a reload, unless the terms of storing have changed', async (t) => {
  const [shop, folder] = [await startPageShop(t), scratchFolder(t)];
  const write = (cache) => writeConfig(t, { shop, chain: [{ cache }] }, folder);
  const gateway = await startGateway(t, write({ ttl: '1h' }));
  const pageAfter = async (path, json = {}) => {
    t.equal((await gateway.admin(path, { json })).status, 200);
    return (await gateway.send('/')).text;
  };
  await gateway.send('/');
  write({ ttl: '1h', bypass: 'cookie.member' });
  t.equal(await pageAfter('/v1/reload'), 'anonymous 1');
  t.ok((await gateway.metric('sluice_cache_bytes')) > 0);
  t.equal(await pageAfter('/v1/cache/purge', { path: '/' }), 'anonymous 2');
  write({ ttl: '1h', force: true });
  t.equal(await pageAfter('/v1/reload'), 'anonymous 3');
});
