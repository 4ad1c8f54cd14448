import t from 'tap';
import { apply } from '../support/editable.js';
import { spawnGateway, startGateway } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { buy, pay, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, until } from '../support/wait.js';

for (const place of ['unshift', 'push']) {
  t.test(`a buyer who pays for a held unit is never shed (${place})`, async (t) => {
    const shop = await startShop(t);
    const config = saleConfig({ shop, on_success: 'hold', checkout: { unclaimed: 'pass' } });
    config.routes[1].chain[place]({ 'random-fail': { ratio: 1 } });
    const gateway = await startGateway(t, config);
    await buy(gateway, 'holder');
    t.equal((await pay(gateway, 'other')).result, 'shed');
    t.equal((await pay(gateway, undefined)).result, 'shed');
    t.equal((await pay(gateway, 'holder')).result, 200);
    t.same(await units(gateway), [1, 0, 0, 1]);
    t.equal(shop.seen.length, 2);
    t.equal(await gateway.metric('sluice_requests_total', { plugin: 'random-fail', outcome: 'shed' }), 2);
  });
}

t.test('a worker that lags sheds, still serves payers and the admin port, and recovers', async (t) => {
  const slow = writePlugin(t, 'slow', (_options, _host, { reply }) => ({
    onRequest() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      return reply({});
    },
  }));
  const shop = await startShop(t);
  const config = saleConfig({ shop, on_success: 'hold', plugins: [slow], limits: { loop_lag: '20ms' } });
  config.routes[2].chain = ['slow'];
  const settle = { order: 'body.id', cancel: { 'body.state': 'cancelled' }, success: { status: 200 } };
  config.routes.unshift({ name: 'callback', match: { path: '/callback' }, chain: [{ settle }] });
  const gateway = await spawnGateway(t, config);
  await until(async () => (await buy(gateway, 'holder')).status === 200);

  const results = [];
  let crowded = true;
  const crowd = inParallel(40, 40, async () => {
    while (crowded) results.push((await gateway.send('/')).result);
  });
  // Some of these are in the queue as the overload begins.
  const holdersResults = new Set();
  const browsing = inParallel(4, 4, async () => {
    do holdersResults.add((await gateway.send('/cart', { user: 'holder' })).result);
    while (crowded && !results.includes('overloaded'));
  });
  try {
    await until(() => results.includes('overloaded'));
    await browsing;
    t.same(holdersResults, new Set([200]));
    const from = results.length;
    const strangers = await inParallel(20, 20, async (user) => (await pay(gateway, user)).result);
    t.same(new Set(strangers), new Set(['no_claim']));
    const resultsOf = async (path, options) =>
      new Set(await inParallel(20, 20, async () => (await gateway.send(path, options)).result));
    t.same(await resultsOf('/callback', { json: { id: 7, state: 'cancelled' } }), new Set([200]));
    t.same(await resultsOf('/cart', { user: 'holder' }), new Set([200]));
    t.ok((await resultsOf('/cart', { user: 'stranger' })).has('overloaded'));
    t.equal((await pay(gateway, 'holder')).result, 200);
    await until(async () => (await gateway.metric('sluice_workers_lagging')) === 1);
    await until(() => results.includes(200, from));
  } finally {
    crowded = false;
    await crowd;
  }
  await until(async () => (await gateway.metric('sluice_workers_lagging')) === 0);
  t.ok(gateway.logged(/event loop lags/).length > 0);
  t.ok(await gateway.metric('sluice_requests_total', { route: 'rest', plugin: 'gateway', outcome: 'overloaded' }));
});

t.test('a burst that takes longer than loop_lag is served whole', async (t) => {
  const slow = writePlugin(t, 'slow', (_options, _host, { reply }) => ({
    onRequest() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
      return reply({});
    },
  }));
  const gateway = await startGateway(t, { plugins: [slow], chain: ['slow'], limits: { loop_lag: '20ms' } });
  t.same(new Set(await inParallel(60, 60, async () => (await gateway.send('/')).result)), new Set([200]));
});

t.test('a reload drains a step only after the requests that have queued for it', async (t) => {
  const slow = writePlugin(t, 'slow', (_options, _host, { reply }) => {
    let isDrained = false;
    return {
      drain() {
        isDrained = true;
      },
      onRequest() {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
        return reply({ status: isDrained ? 410 : 200 });
      },
    };
  });
  const config = { plugins: [slow], chain: ['slow'], watch: 'off', limits: { loop_lag: '1m' } };
  const gateway = await startGateway(t, config);
  const results = [];
  let crowded = true;
  const crowd = inParallel(30, 30, async () => {
    while (crowded) results.push((await gateway.send('/')).result);
  });
  await until(() => results.length > 30);
  await apply(gateway, { ...config, request_id: 'all' }).finally(() => (crowded = false));
  await crowd;
  t.same(new Set(results), new Set([200]));
});

t.test('loop_lag is a duration, auto or off', async (t) => {
  await t.resolves(startGateway(t, { limits: { loop_lag: 'auto' } }));
  await t.resolves(startGateway(t, { limits: { loop_lag: 'off' } }));
  await t.rejects(startGateway(t, { limits: { loop_lag: 'soon' } }), /loop_lag: expected .*a duration/);
});
