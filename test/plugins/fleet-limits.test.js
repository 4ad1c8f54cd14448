import t from 'tap';
import { spawnGateway, startGateway } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, tally, until } from '../support/wait.js';

const redis = await startRedis(t);
const shop = await startShop(t);
const clock = manualClock();
const shared = { scope: 'cluster', redis_timeout: '800ms' };
const distinct = (rate) => ({
  'rate-limit': { redis_timeout: '800ms', limits: { by: 'header.x-home', distinct: 'user', rate, scope: 'cluster' } },
});
const steps = {
  each: { 'concurrency-limit': { ...shared, by: 'user', max: 2 } },
  queue: { 'concurrency-limit': { ...shared, max: 1, queue: 5, max_wait: '30s' } },
  hasty: { 'concurrency-limit': { ...shared, max: 1, queue: 1, max_wait: '50ms' } },
  hourly: distinct('3/h'),
  brief: distinct('1/s'),
};
const routes = Object.entries(steps).map(([name, step]) => ({ name, match: { path: `/${name}` }, chain: [step] }));
const config = { shop, redis: redis.url, routes };
const [one, two] = await inParallel(2, 1, () => startGateway(t, config, { clock }));

const result = async (gateway, path, user, home = 'a') =>
  (await gateway.send(path, { user, headers: { 'x-home': home } })).result;
const permitKeys = () => redis.call('KEYS', '*concurrency*');

/** Resolves once the shop has the request, with a function that ends it. */
async function hold(gateway, path, user) {
  const answer = gateway.send(path, { user, headers: { 'x-hang': 1 } }).catch(() => {});
  const response = await until(() => shop.hanging.pop());
  return () => response.end() && answer;
}

t.test('a burst over two gateways gets exactly `max` permits, and leaves nothing in Redis', async (t) => {
  const results = [];
  const burst = inParallel(20, 20, async (index) => {
    const answer = await [one, two][index % 2].send('/each', { user: 'a-cookie', headers: { 'x-hang': 1 } });
    results.push(answer.result);
  });
  await until(() => results.length + shop.hanging.length === 20);
  t.same(tally(results), { rate_limited: 18 });
  t.notMatch((await permitKeys()).join(), 'a-cookie');
  t.equal(await result(two, '/each', 'other'), 200);
  for (const response of shop.hanging.splice(0)) response.end();
  await burst;
  await until(async () => (await permitKeys()).length === 0);
});

t.test('a request waits for the permit of another gateway, ahead of that gateway’s own queue', async (t) => {
  const release = await hold(one, '/queue', 'holder');
  const answers = [result(two, '/queue', 'first')];
  await until(async () => (await redis.call('HLEN', (await permitKeys())[0])) === 2);
  answers.push(result(one, '/queue', 'second'));
  await until(async () => (await one.metric('sluice_concurrency', { route: 'queue', state: 'waiting' })) === 1);
  await release();
  t.same(await Promise.all(answers), [200, 200]);
  t.same(
    shop.seen.slice(-2).map(({ user }) => user),
    ['first', 'second'],
  );

  const end = await hold(one, '/hasty');
  t.equal(await result(two, '/hasty'), 'overloaded', 'the wait has its limit');
  await end();
});

t.test('a killed gateway’s permits come back, while a live one keeps its own', async (t) => {
  const doomed = await spawnGateway(t, config);
  const release = await hold(one, '/each', 'long');
  await hold(doomed, '/each', 'long');
  doomed.child.kill('SIGKILL');
  t.equal(await result(two, '/each', 'long'), 'rate_limited');
  await until(async () => (await result(two, '/each', 'long')) === 200);
  const second = await hold(two, '/each', 'long');
  t.equal(await result(two, '/each', 'long'), 'rate_limited');
  await Promise.all([release(), second()]);
});

t.test('distinct values are counted for the fleet, pass anywhere, and are refused without a call', async (t) => {
  const burst = await inParallel(24, 24, (index) => result([one, two][index % 2], '/hourly', `u${index >> 1}`, 'b'));
  t.equal(new Set(burst.flatMap((each, index) => (each === 200 ? [index >> 1] : []))).size, 3);

  for (const user of ['x', 'y', 'z']) t.equal(await result(one, '/hourly', user), 200);
  t.same(tally(await inParallel(6, 6, () => result(two, '/hourly', 'late'))), { rate_limited: 6 });
  t.equal(await result(two, '/hourly', 'x'), 200, 'admitted elsewhere');
  const records = async () =>
    Promise.all((await redis.call('KEYS', '*limits*')).sort().map((key) => redis.call('DUMP', key)));
  const before = await records();
  t.same(tally(await inParallel(20, 5, (user) => result(two, '/hourly', user))), { rate_limited: 20 });
  t.equal(await result(two, '/hourly', 'x'), 200);
  t.same(await records(), before, 'every request that reaches the script changes its record');
});

t.test('an idle value’s place becomes free', async (t) => {
  t.equal(await result(one, '/brief', 'x'), 200);
  await until(async () => {
    clock.advance(2000);
    return (await result(two, '/brief', 'y')) === 200;
  });
});

t.test('without Redis each gateway counts alone, and requests in flight count again when it is back', async (t) => {
  await redis.kill();
  const releases = [await hold(one, '/each', 'u'), await hold(one, '/each', 'u')];
  t.same([await result(one, '/each', 'u'), await result(two, '/each', 'u')], ['rate_limited', 200]);
  t.same(await inParallel(4, 1, (user) => result(one, '/hourly', user, 'c')), [200, 200, 200, 'rate_limited']);
  t.equal(await one.metric('sluice_limit_fallbacks_total'), 5);
  await redis.start();
  await until(async () => (await result(two, '/each', 'u')) === 'rate_limited');
  await Promise.all(releases.map((release) => release()));
});
