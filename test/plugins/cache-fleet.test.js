import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { startCache, startPageShop } from '../support/cache.js';
import { sluice, spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { inParallel, manualClock, tally, until } from '../support/wait.js';

const SHARED = { ttl: '10s', shared: true, lock_timeout: '1m' };

/** A connection for each request, so that every worker gets some. */
const visit = (gateway, path = '/page', { headers, ...options } = {}) =>
  gateway.send(path, { agent: false, headers: { host: 'shop.test', ...headers }, ...options });
const text = async (...args) => (await visit(...args)).text;

async function startFleet(t, cache, { size = 3, config } = {}) {
  const [shop, redis, clock] = [await startPageShop(t), await startRedis(t, { config }), manualClock()];
  const join = () => startGateway(t, { shop, redis: redis.url, chain: [{ cache }] }, { clock });
  const gateways = await inParallel(size, 1, join);
  const pagesInRedis = async (server = redis) => server.call('ZCARD', 'sluice:{:cache.all%2F0}:v1:expiry');
  return { shop, redis, clock, gateways, join, pagesInRedis };
}

/** Sends a crowd while the shop holds its answer, and returns what each one got. */
async function stampede(shop, gateways, count, path, optionsOf = () => ({})) {
  shop.holding = true;
  const answers = inParallel(count, count, (index) => text(gateways[index % gateways.length], path, optionsOf(index)));
  for (const gateway of gateways)
    await until(async () => (await gateway.metric('sluice_connections')) >= count / gateways.length);
  await until(() => shop.held[0]);
  shop.release();
  return answers;
}

t.test('a cold page is fetched once for three gateways, and once more when it is due', async (t) => {
  const { shop, gateways, clock } = await startFleet(t, SHARED);
  t.same(tally(await stampede(shop, gateways, 300)), { 'anonymous 1': 300 });
  clock.advance(11_000);
  shop.holding = true;
  const leader = text(gateways[0]);
  await until(() => shop.held[0]);
  t.same(await inParallel(3, 1, (index) => text(gateways[index])), Array(3).fill('anonymous 1'));
  shop.release();
  await leader;
  for (const gateway of gateways) await until(async () => (await text(gateway)) === 'anonymous 2');
  t.equal(shop.seen.length, 2);
});

t.test('the workers of one gateway fetch once between them, without Redis', async (t) => {
  const shop = await startPageShop(t);
  const cache = { ttl: '1h', lock_timeout: '1m', warm: 'http://shop.test/warm' };
  const gateway = await spawnGateway(t, { shop, workers: 3, chain: [{ cache }] });
  t.same(tally(await inParallel(90, 30, () => text(gateway, '/warm'))), { 'anonymous 1': 90 });
  t.same(tally(await stampede(shop, [gateway], 150)), { 'anonymous 2': 150 });
  const own = await stampede(shop, [gateway], 30, '/mine', (user) => ({ user }));
  t.same(
    own.map((page) => Number.parseInt(page, 10)),
    [...Array(30).keys()],
  );
  await gateway.admin('/v1/cache/purge', { json: { prefix: '/pa' } });
  await until(async () => !(await inParallel(30, 30, () => text(gateway))).includes('anonymous 2'));
  t.equal(shop.seen.length, 33);
});

t.test('variants and compressed forms travel through Redis, and nothing of a visitor does', async (t) => {
  const { shop, gateways, redis, pagesInRedis } = await startFleet(t, { ...SHARED, force: true, vary: 'cookie.token' });
  const path = '/page?vary=Accept-Language&content-type=text/html&size=1000&set-cookie=sid=s3cret';
  const as = (language) => ({
    headers: { 'accept-language': language, 'accept-encoding': 'gzip', cookie: 'token=s3cret' },
  });
  await visit(gateways[0], path, as('en'));
  await visit(gateways[0], path, as('zh'));
  await until(async () => (await pagesInRedis()) === 3);
  t.match(gunzipSync((await visit(gateways[1], path, as('zh'))).bytes).toString(), /^anonymous 2/);
  t.match(gunzipSync((await visit(gateways[2], path, as('en'))).bytes).toString(), /^anonymous 1/);
  t.equal(shop.seen.length, 2);
  t.notMatch(String(await redis.call('HGETALL', 'sluice:{:cache.all%2F0}:v1:pages')), /s3cret/);
});

t.test('private pages reach no one else across gateways', async (t) => {
  const { shop, gateways, pagesInRedis } = await startFleet(t, SHARED);
  const own = await stampede(shop, gateways, 30, '/page', (user) => ({ user }));
  t.same(
    own.map((page) => Number.parseInt(page, 10)),
    [...Array(30).keys()],
  );
  t.equal(await pagesInRedis(), 0);
});

t.test('a new gateway gets the last good copy from Redis while the shop is down', async (t) => {
  const { shop, gateways, clock, join, pagesInRedis } = await startFleet(t, SHARED, { size: 1 });
  await visit(gateways[0]);
  await until(pagesInRedis);
  shop.server.close().closeAllConnections();
  clock.advance(60_000);
  t.equal(await text(await join()), 'anonymous 1');
});

t.test('the lock of a gateway that has died lapses', async (t) => {
  const cache = { ...SHARED, lock_timeout: '1s' };
  const { shop, redis, gateways } = await startFleet(t, cache, { size: 1 });
  const doomed = await spawnGateway(t, { shop, redis: redis.url, chain: [{ cache }] });
  visit(doomed, '/page', { headers: { 'x-hang': 1 } }).catch(() => {});
  await until(() => shop.hanging[0]);
  await doomed.kill();
  t.equal(await text(gateways[0]), 'anonymous 1');
});

t.test('without Redis, each gateway fetches for itself, and says so', async (t) => {
  const { shop, redis, gateways } = await startFleet(t, SHARED, { size: 2 });
  await redis.kill();
  t.same(tally(await stampede(shop, gateways, 40)), { 'anonymous 1': 20, 'anonymous 2': 20 });
  t.ok(gateways[0].logged(/shared cache is out of reach/).length > 0);
  t.same((await gateways[0].admin('/v1/cache/purge', { json: { path: '/page' } })).json, {
    path: '/page',
    everywhere: false,
  });
  t.equal(await text(gateways[0]), 'anonymous 3');
});

t.test('pages in Redis keep within their size, leave room for the ledger, or go elsewhere', async (t) => {
  const fill = async ({ gateways: [gateway] }) => {
    for (let page = 0; page < 30; page++) await visit(gateway, `/${page}?size=200000`);
    // Its claim follows the last page's write on one connection.
    await visit(gateway, '/last?cache-control=private');
  };
  const bounded = await startFleet(t, { ...SHARED, shared_max_size: '1MB' }, { size: 1 });
  await fill(bounded);
  t.equal(await bounded.pagesInRedis(), 5);
  for (const key of await bounded.redis.call('KEYS', '*cache.all*')) t.not(await bounded.redis.call('PTTL', key), -1);

  const tight = await startFleet(t, SHARED, { size: 1, config: ['maxmemory 8mb'] });
  await fill(tight);
  const kept = await tight.pagesInRedis();
  t.ok(kept > 0 && kept * 200_000 < 4 * 2 ** 20, `${kept} pages`);

  const other = await startRedis(t);
  const apart = await startFleet(t, { ...SHARED, shared_redis: other.url }, { size: 1 });
  await fill(apart);
  t.same([await apart.pagesInRedis(), await apart.pagesInRedis(other)], [0, 30]);
});

t.test('a purge or an unsafe request reaches every gateway, and Redis', async (t) => {
  const { gateways, join, pagesInRedis } = await startFleet(t, SHARED, { size: 2 });
  const [first, second] = gateways;
  await visit(first);
  t.equal(await text(second), 'anonymous 1');
  t.same((await first.admin('/v1/cache/purge', { json: { path: '/page' } })).json, { path: '/page', everywhere: true });
  t.equal(await text(await join()), 'anonymous 2');
  await until(async () => (await text(second)) === 'anonymous 2');
  await until(async () => (await pagesInRedis()) === 2);
  await visit(first, '/page', { method: 'POST' });
  await until(async () => (await text(second)) === 'anonymous 4');
});

t.test('a purge finds every spelling and query of its path, and nothing else', async (t) => {
  const { gateway } = await startCache(t, { ttl: '1h' });
  const paths = ['/sale', '/SALE/?a=1', '/s%61le?a=2', '/sale/1', '/sales', '/%E6%89%8B%E6%9C%BA'];
  const pages = () => inParallel(paths.length, 1, (index) => text(gateway, paths[index]));
  async function purged(json) {
    const before = await pages();
    await gateway.admin('/v1/cache/purge', { json });
    return (await pages()).flatMap((page, index) => (page === before[index] ? [] : index));
  }
  t.same(await purged({ path: '/sale' }), [0, 1, 2]);
  t.same(await purged({ path: '/sale?a=2' }), [2]);
  t.same(await purged({ path: '/手机' }), [5]);
  t.same(await purged({ prefix: '/sale/' }), [0, 1, 2, 3]);
  t.same(await purged({ prefix: '/' }), [0, 1, 2, 3, 4, 5]);
  for (const json of [{}, { path: 'sale' }, { path: '/a', prefix: '/a' }]) {
    t.equal((await gateway.admin('/v1/cache/purge', { json })).status, 400);
  }
});

t.test('a fetch that a purge has overtaken is not stored', async (t) => {
  const { gateway, shop, stampede } = await startCache(t, { ttl: '1h', lock_timeout: '1m' });
  const { first, others } = await stampede(5);
  await gateway.admin('/v1/cache/purge', { json: { path: '/page' } });
  shop.release();
  t.same([(await first).text, ...new Set((await others).map(({ text }) => text))], ['anonymous 1', 'anonymous 2']);
});

t.test('sluice cache purge', async (t) => {
  const admin = { listen: '127.0.0.1:0', token: 'a-token-of-some-length' };
  const { gateway, text } = await startCache(t, { ttl: '1h' }, { admin });
  const file = writeConfig(t, { admin: { ...admin, listen: new URL(gateway.adminUrl).host } });
  const purge = (...args) => sluice(['cache', 'purge', ...args, '-c', file]);
  await text();
  t.match(await purge('/pa', '--prefix'), { code: 0, stdout: 'purged /pa* on every gateway\n' });
  t.equal(await text(), 'anonymous 2');
  t.match(await purge('page'), { code: 1, stderr: /expected a path that starts with "\/"/ });
  await gateway.stop();
  t.match(await purge('/page', '--admin', gateway.adminUrl), { code: 1, stderr: /^sluice: no gateway answers at/ });
});
