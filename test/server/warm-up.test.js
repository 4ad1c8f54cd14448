import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir as systemTmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { SharedMemory } from '../../dist/src/lib/shared-memory.js';
import { makeResident } from '../../dist/src/server/warm-up/reserve.js';
import { startStubRedis } from '../../dist/src/server/warm-up/stub-redis.js';
import { ME } from '../support/accounts.js';
import { startReceiver } from '../support/events.js';
import { spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { startRedis } from '../support/redis.js';
import { buy } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { makeCertificate } from '../support/tls.js';
import { manualClock, until } from '../support/wait.js';

const GATE = { 'stock-gate': { sku: 'body.sku', on_success: 'sell' } };
const WARMED_UP = /^warmed up$/;
const phone = { sku: '42', stock: 1 };

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());

/** Makes `folder` this process's place for temporary files. Other scratch folders must have been made by then. */
function useAsTmpdir(t, folder) {
  const before = systemTmpdir();
  process.env.TMPDIR = folder;
  t.teardown(() => Object.assign(process.env, { TMPDIR: before }));
  return folder;
}

t.test('every worker warms up at the start, and nothing real is touched', async (t) => {
  const [shop, redis, receiver] = await Promise.all([startShop(t), startRedis(t), startReceiver(t)]);
  const spy = writePlugin(t, 'spy', (_options, host) => {
    host.log.info({}, 'spy created');
    return { onRequest: () => host.log.info({}, 'spy asked') };
  });
  const limit = { 'rate-limit': { limits: { by: 'ip', rate: '1/h', scope: 'cluster' } } };
  const shedding = [{ 'random-fail': { adaptive: true } }, { 'concurrency-limit': { max: 1 } }];
  const pages = [{ cache: { ttl: '1h', force: true, shared: true } }];
  const routes = [
    {
      name: 'buy',
      match: { method: 'POST' },
      chain: ['spy', limit, ...shedding, 'hash-route', 'circuit-breaker', GATE],
    },
    { name: 'room', match: { path: '/drop' }, chain: [{ 'waiting-room': { sale: 'phone', rate: '1/s' } }] },
    { name: 'pages', match: { path: '/*' }, chain: pages },
  ];
  const config = {
    ...{ shop, routes, redis: redis.url, workers: 2, plugins: [spy], account: ME, log: { access: true } },
    ...{ sales: { phone: { sku: ['1', '2', '42'], stock: 1 } }, events: { webhook: receiver.webhook } },
    secret: 'a secret for tests only',
  };
  const TMPDIR = scratchFolder(t);
  const gateway = await spawnGateway(t, config, { env: { SLUICE_WARM_UP: 'on', TMPDIR } });
  await until(() => gateway.logged(/warm/).length === 2, 60_000);

  for (const { before, answers } of gateway.logged(/warm/)) {
    t.equal(before, 'start');
    t.same(
      Object.keys(answers ?? {}),
      ['200', '201', '403', '404', '409'],
      'pages, orders, not_started, no route and sold_out',
    );
  }
  t.same(shop.seen, [], 'no order, page or account look-up');
  t.equal(await gateway.metric('sluice_requests_total'), 0);
  t.equal(await gateway.metric('sluice_upstream_duration_seconds_count'), 0);
  t.equal(await gateway.metric('sluice_store_calls_total', { op: 'claim' }), 0);
  t.equal(gateway.logged(/^spy created/).length, 2, 'once for each real worker');
  t.same(gateway.logged(/^spy asked|^request/), []);
  t.equal(gateway.logged(/^listening/).length, 1);
  t.same(readdirSync(TMPDIR), []);
  const madeUp = /scarce|ample|upcoming|route-\d|made-up/;
  const stored = filesIn(join(dirname(gateway.file), '.sluice')).map(({ parentPath, name }) => join(parentPath, name));
  t.notMatch(stored.map((file) => file + readFileSync(file)).join(), madeUp, 'state_dir');
  t.notMatch((await gateway.admin('/metrics')).text, madeUp);
  const keys = await redis.call('KEYS', '*');
  t.same(
    keys.filter((key) => madeUp.test(key) || /claims|buyers|limit|page|ticket/.test(key)),
    [],
    'Redis',
  );
  t.notMatch(JSON.stringify(receiver.events), /claim/);

  const page = await gateway.send('/page?id=1');
  t.equal(page.text, 'shop', 'the cache is empty');
  t.not((await buy(gateway, 'ann')).status, 429, "loopback's one request of the hour was left");
  t.equal((await buy(gateway, 'bob')).status, 429);
  t.match((await gateway.admin('/v1/sales/phone')).json, { available: 1, sold: 0 });
  t.equal(await gateway.kill('SIGTERM'), 0);
});

t.test('an idle worker warms up once for sales from the API that open together, also across a reload', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const config = { shop, chain: [GATE], tls: makeCertificate(t), watch: false };
  const file = writeConfig(t, { ...config, warm_up: false });
  const tmpdir = useAsTmpdir(t, scratchFolder(t));
  const gateway = await startGateway(t, file, { clock, mayWarmUp: true });
  t.same(gateway.logged(/warm/), [], 'with warm_up: off');

  // Blocking the thread makes it busy, and costs no CPU.
  const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20), 1);
  t.teardown(() => clearInterval(busy));
  const reload = () => gateway.admin('/v1/reload', { method: 'POST' });
  writeConfig(t, config, dirname(file));
  await reload();
  for (const sku of ['1', '2']) {
    const json = { sku, stock: 1, starts_at: new Date(clock.now() + 3200 + Number(sku)).toISOString() };
    t.match(await gateway.admin(`/v1/sales/sale-${sku}`, { method: 'PUT', json }), { status: 201 });
  }
  await sleep(1200);
  t.same([gateway.logged(/warm/), readdirSync(tmpdir)], [[], []], 'not while it is busy');
  clearInterval(busy);

  await until(() => readdirSync(tmpdir).length > 0 || gateway.logged(/warm/).length > 0, 60_000);
  t.match(await reload(), { status: 200 });
  const [{ before, answers }] = await until(() => gateway.logged(/warm/).length > 0 && gateway.logged(/warm/), 60_000);
  t.same([before, Object.keys(answers ?? {})], ['starts_at', ['201', '403', '404', '409']]);
  await sleep(1200);
  t.equal(gateway.logged(WARMED_UP).length, 1);
  t.same([shop.seen, readdirSync(tmpdir)], [[], []]);
  t.equal(await gateway.metric('sluice_requests_total'), 0);
  t.match((await gateway.admin('/v1/sales/sale-1')).json, { available: 1 });
});

t.test("a running sale's orders put off the warm-up, and early ones for the next sale do not", async (t) => {
  const clock = manualClock();
  const next = { sku: '1', stock: 1, starts_at: new Date(clock.now() + 3200).toISOString() };
  const config = { shop: await startShop(t), sales: { phone, next }, chain: [GATE], watch: false };
  const file = writeConfig(t, { ...config, warm_up: false });
  const gateway = await startGateway(t, file, { clock, mayWarmUp: true });
  const order = (sku) => buy(gateway, 'ann', { sku });
  writeConfig(t, config, dirname(file));
  await order('42');
  await gateway.admin('/v1/reload', { method: 'POST' });
  for (let count = 0; count < 30; count++) await Promise.all([order('42'), sleep(100)]);
  t.same(gateway.logged(/warm/), []);

  await until(async () => {
    await Promise.all([order('1'), sleep(100)]);
    return gateway.logged(WARMED_UP).length > 0;
  }, 60_000);
  t.ok(await gateway.metric('sluice_requests_total', { outcome: 'not_started' }));
});

t.test('a warm-up that fails is logged, and the gateway sells', async (t) => {
  const file = writeConfig(t, { shop: await startShop(t), sales: { phone }, chain: [GATE] });
  useAsTmpdir(t, join(dirname(file), 'missing'));
  const gateway = await startGateway(t, file, { mayWarmUp: true });
  await until(() => gateway.logged(/warm/).length > 0);
  t.match(gateway.logged(/warm/), [{ level: 'warn', msg: /has failed/, cause: /ENOENT/ }]);
  t.equal((await buy(gateway, 'ann')).status, 200);
});

t.test('a stop during the warm-up leaves no file, and needs no Redis', async (t) => {
  const file = writeConfig(t, { redis: 'redis://127.0.0.1:1', sales: { phone }, chain: [GATE] });
  const tmpdir = useAsTmpdir(t, scratchFolder(t));
  const stopping = new AbortController();
  const starting = startGateway(t, file, { mayWarmUp: true, signal: stopping.signal });
  await until(() => readdirSync(tmpdir).length > 0);
  stopping.abort();
  // On a slow machine the start has stopped waiting by now, and has gone through.
  await starting.then(
    (gateway) => gateway.stop(),
    (error) => t.equal(error.name, 'AbortError'),
  );
  t.same(readdirSync(tmpdir), []);
});

t.test('the stub Redis hangs up on a client without its password, and on garbage', async (t) => {
  const stub = await startStubRedis('right');
  t.teardown(stub.close);
  for (const text of ['*1\r\n$4\r\ninfo\r\n', '*2\r\n$4\r\nauth\r\n$5\r\nwrong\r\n', 'GET / HTTP/1.1\r\n\r\n']) {
    const socket = connect(stub.port, '127.0.0.1').on('data', (bytes) => t.fail(`it has answered ${bytes}`));
    socket.write(text);
    t.same(await once(socket, 'close'), [false]);
  }
});

t.test('making shared memory resident changes none of it', async (t) => {
  const memory = new SharedMemory();
  const counts = Buffer.from(memory.block('counts', 10_000)).fill(7);
  makeResident(memory);
  t.ok(counts.equals(Buffer.alloc(10_000, 7)));
});

t.test("this Node knows each flag that sets the optimiser's threshold", async (t) => {
  const dist = (path) => new URL(`../../dist/src/${path}`, import.meta.url);
  const script = `
    import { SharedMemory } from '${dist('lib/shared-memory.js')}';
    import { OptimiserThreshold } from '${dist('server/warm-up/optimiser.js')}';
    const threshold = new OptimiserThreshold(new SharedMemory());
    await threshold.lowerDuring(async () => {});
    threshold.restore();`;
  const { status, stderr } = spawnSync(process.execPath, ['--input-type=module', '--eval', script]);
  t.same([status, `${stderr}`], [0, '']);
});
