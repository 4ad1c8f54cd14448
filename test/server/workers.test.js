import { dirname } from 'node:path';
import t from 'tap';
import { sluice, spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { rawConnection } from '../support/http.js';
import { writePlugin } from '../support/plugin.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, tally, until } from '../support/wait.js';

const thread = writePlugin(t, 'thread', (_options, { metrics }) => {
  const id = String(process.getBuiltinModule('node:worker_threads').threadId);
  const counter = metrics.counter('thread_requests_total', 'Requests by thread.', { id });
  return { onRequest: (request) => (request.target === '/crash' && id !== '0' ? process.exit(3) : counter.add(1)) };
});

t.test('workers share the port, their limits and their metrics', async (t) => {
  const shop = await startShop(t);
  const chain = ['thread', { 'rate-limit': { limits: [{ by: 'user', rate: '5/h' }] } }];
  const gateway = await spawnGateway(t, { shop, workers: 3, plugins: [thread], chain });
  const results = [];
  await until(async () => {
    results.push(...(await inParallel(100, 100, () => gateway.send('/', { user: 'a', agent: false }))));
    const served = await Promise.all([0, 1, 2].map((id) => gateway.metric('thread_requests_total', { id })));
    return served.every((count) => count > 0);
  });
  t.same(tally(results.map(({ status }) => status)), { 200: 5, 429: results.length - 5 });
  t.equal(await gateway.metric('sluice_requests_total'), results.length);
  t.equal(await gateway.metric('sluice_upstream_duration_seconds_count'), 5);
  await until(() => gateway.metric('sluice_event_loop_lag_seconds_count', { worker: 2 }));
  t.equal(await gateway.kill('SIGTERM'), 0);
  t.equal(await gateway.errors, '');
});

t.test('a worker that dies ends the process', async (t) => {
  const gateway = await spawnGateway(t, { workers: 2, plugins: [thread], chain: ['thread'] });
  await until(async () => {
    await inParallel(20, 20, () => gateway.send('/crash', { agent: false }).catch(() => {}));
    return gateway.child.exitCode !== null;
  });
  t.equal(await gateway.exited, 1);
  t.match(await gateway.errors, /a worker exited with code 3/);
});

for (const workers of [1, 3]) {
  t.test(
    `SIGTERM on ${workers} worker(s) stops accepting, finishes what is in flight, settles it, and exits 0`,
    async (t) => {
      const shop = await startShop(t);
      const redis = workers > 1 ? (await startRedis(t)).url : undefined;
      const config = saleConfig({ shop, redis, workers, sale: { stock: 10 } });
      const gateway = await spawnGateway(t, config);
      const idle = await rawConnection(t, gateway.url);
      const leaver = new AbortController();
      buy(gateway, 'leaver', { hang: true, signal: leaver.signal }).catch(() => {});
      await until(() => shop.hanging.length === 1);
      leaver.abort();
      const orders = inParallel(6, 6, (buyer) => buy(gateway, buyer, { hang: true }));
      await until(() => shop.hanging.length === 7);

      gateway.child.kill('SIGTERM');
      await idle.closed;
      await t.rejects(rawConnection(t, gateway.url), { code: 'ECONNREFUSED' });
      t.equal((await gateway.admin('/readyz')).status, 503);
      for (const [index, response] of shop.hanging.slice(1).entries()) response.writeHead(index < 4 ? 201 : 409).end();
      t.same(tally((await orders).map(({ status, headers }) => `${status} ${headers.connection}`)), {
        '201 close': 4,
        '409 close': 2,
      });
      shop.hanging[0].end();
      t.equal(await gateway.exited, 0);
      const next = await startGateway(t, writeConfig(t, { ...config, workers: 1 }, dirname(gateway.file)));
      t.same(await units(next), [5, 0, 0, 5], 'also the order of the buyer who left');
    },
  );
}

t.test('an order that outlasts drain_time is left in doubt', async (t) => {
  const shop = await startShop(t);
  const gateway = await spawnGateway(t, saleConfig({ shop, limits: { drain_time: '200ms' } }));
  buy(gateway, 'a', { hang: true }).catch(() => {});
  await until(() => shop.hanging[0]);
  t.equal(await gateway.kill('SIGTERM'), 0);
  t.same(await units(await startGateway(t, gateway.file)), [1, 0, 1, 0]);
});

t.test('a port that is taken is one plain line and exit 1', async (t) => {
  const shop = await startShop(t);
  const { code, stderr } = await sluice(['start', '-c', writeConfig(t, { listen: new URL(shop.url).host })]);
  t.equal(code, 1);
  t.match(stderr, /^sluice: listen EADDRINUSE[^\n]*\n$/);
});
