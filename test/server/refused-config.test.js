import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { apply } from '../support/editable.js';
import { sluice, spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { hooksCalled, withHooks, writeHooksPlugin } from '../support/hooks.js';
import { writePlugin } from '../support/plugin.js';
import { startRedis } from '../support/redis.js';
import { Buyer, figures, lineUp, roomConfig } from '../support/room.js';
import { buy, onBothLedgers, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, until } from '../support/wait.js';

const hooks = writeHooksPlugin(t);
const stateDirOf = ({ file }) => join(dirname(file), '.sluice');

/** Its `start` leaves the steps before it time to act, and then refuses the config. */
const slow = writePlugin(t, 'slow', () => ({
  onRequest() {},
  start: () => new Promise((_resolve, reject) => setTimeout(reject, 400, new Error('not today'))),
}));

const refused = (config) => ({
  ...config,
  plugins: [...(config.plugins ?? []), slow],
  routes: [...config.routes, { name: 'last', match: { path: '/last' }, upstream: 'shop', chain: ['slow'] }],
});

const queued = (rate, options) => saleConfig({ sale: { stock: 20 }, gate: { queue: { rate } }, ...options });

onBothLedgers(t, 'a refused reload delivers no queued order', async (t, ledger) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, queued('1/h', { shop, watch: 'off', ...ledger }));
  await inParallel(20, 1, (user) => buy(gateway, user));
  await until(() => shop.seen.length === 1);
  t.match(await apply(gateway, refused(queued('1000/s', { shop, ...ledger }))), { status: 400, text: /not today/ });
  t.equal(shop.seen.length, 1);
  await apply(gateway, queued('1000/s', { shop, ...ledger }));
  await until(() => shop.seen.length === 20);
});

onBothLedgers(t, 'a refused reload opens no sale, restocks none, and checks no server', async (t, ledger, redis) => {
  const [shop, other] = [await startShop(t), await startShop(t)];
  const config = (stock) => {
    const config = saleConfig({ shop, sale: { stock }, ...ledger });
    config.sales.watch = { sku: '7', stock };
    config.upstreams.other = { servers: [other.url], health: { path: '/health' } };
    for (const route of config.routes) route.upstream = 'shop';
    return config;
  };
  const gateway = await startGateway(t, saleConfig({ shop, watch: 'off', ...ledger }));
  // The audit log records the refusal, and a running gateway reports on itself, whatever a reload does.
  const stored = async () => [
    readdirSync(stateDirOf(gateway), { recursive: true })
      .filter((name) => !name.startsWith('audit'))
      .sort(),
    (await redis?.call('KEYS', '*'))?.filter((key) => !/\{:(?:audit|gateways)\}/.test(key)).sort(),
  ];
  const before = await stored();
  t.match(await apply(gateway, refused(config(1000))), { status: 400, text: /not today/ });
  t.same([await stored(), await units(gateway), other.seen], [before, [2, 0, 0, 0], []]);
  t.notMatch((await gateway.admin('/metrics')).text, /"watch"|"other"/);
  await apply(gateway, config(3));
  t.same(await units(gateway, 'watch'), [3, 0, 0, 0]);
});

t.test("a refused plugin's series, shared memory, admin route, connection and tasks go with it", async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const greedy = writePlugin(t, 'greedy', ({ label, url }, host) => {
    const cells = new Int32Array(host.shared('cells', 4));
    const made = Atomics.add(cells, 0, 1);
    host.metrics.counter('greedy_total', 'A counter.', { [label]: 'x' }).add(1);
    host.admin({ method: 'GET', path: '/v1/greedy', handle: () => ({ made }) });
    if (url) host.fleet.redis(new URL(url));
    return {
      onRequest() {},
      prepare() {
        host.metrics.histogram('greedy_seconds', 'A histogram.');
        host.background(() => host.log.info({ label }, 'task ran'));
      },
    };
  });
  const config = (options) => ({
    shop,
    plugins: [greedy],
    routes: [{ name: 'all', match: { path: '/*' }, chain: [{ greedy: options }] }],
  });
  const gateway = await startGateway(t, { shop, watch: 'off' });
  t.match(await apply(gateway, refused(config({ label: 'first', url: redis.url }))), { text: /not today/ });
  t.notMatch((await gateway.admin('/metrics')).text, /greedy/);
  t.equal((await gateway.admin('/v1/greedy')).status, 404);
  await until(async () => (await redis.call('CLIENT', 'LIST')).trim().split('\n').length === 1, 5000);

  t.equal((await apply(gateway, config({ label: 'second' }))).status, 200, 'the metric may have other labels');
  t.same((await gateway.admin('/v1/greedy')).json, { made: 0 });
  t.equal(await gateway.metric('greedy_total'), 1);
  t.match((await gateway.admin('/metrics')).text, /greedy_seconds_count/);
  t.same(
    gateway.logged(/task ran/).map(({ label }) => label),
    ['second'],
  );
});

t.test('a damaged board refuses only the configs that use it', async (t) => {
  const gateway = await startGateway(t, { watch: 'off' });
  mkdirSync(join(stateDirOf(gateway), 'boards'), { recursive: true });
  writeFileSync(join(stateDirOf(gateway), 'boards', 'switches.json'), '{"format": 99}');
  t.equal((await apply(gateway, { switches: { search: true } })).status, 400);
  t.equal((await apply(gateway, {})).status, 200);
});

onBothLedgers(
  t,
  'a reload that adds a sale with a damaged journal is refused, until it is mended',
  async (t, ledger) => {
    const shop = await startShop(t);
    const config = () => saleConfig({ shop, watch: 'off', workers: ledger.redis ? 3 : 1, ...ledger });
    const gateway = await spawnGateway(t, config());
    const journal = join(stateDirOf(gateway), 'journal', 'watch', '000001.jsonl');
    mkdirSync(dirname(journal), { recursive: true });
    writeFileSync(journal, 'not\na journal\nat all\n');
    const next = config();
    next.sales.watch = { sku: '7', stock: 1 };
    t.match(await apply(gateway, next), { status: 400, json: { errors: [/000001.jsonl:1 is damaged/] } });
    t.equal((await buy(gateway, 'a')).status, 200);
    rmSync(journal);
    t.equal((await apply(gateway, next)).status, 200);
    t.equal((await buy(gateway, 'a', { sku: '7' })).status, 200);
    t.equal(await gateway.kill('SIGTERM'), 0);
  },
);

t.test("a refused reload lets nobody through the live room by its own rules, and leaves the room's door", async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const config = (sale, room) => {
    const config = roomConfig({ shop, watch: 'off', sale: { stock: 1, ...sale }, room });
    const gate = config.routes[0].chain.at(-1);
    config.routes.unshift({ name: 'side', match: { path: '/side' }, chain: [gate] });
    return config;
  };
  const gateway = await startGateway(t, config(), { clock });
  const [first, second] = await lineUp(gateway, 5);
  clock.advance(1000);
  t.equal((await figures(gateway)).admitted, 1);
  t.match(await apply(gateway, refused(config({}, { margin: '100%' }))), { text: /not today/ });
  t.equal((await figures(gateway)).admitted, 1);

  const later = { starts_at: '2027-02-01T00:00:00Z' };
  t.match(await apply(gateway, refused(config(later))), { text: /not today/ });
  t.notOk(existsSync(join(stateDirOf(gateway), 'rooms', 'phone', `${Date.parse(later.starts_at)}.jsonl`)));
  const bySide = async (buyer) => (await buyer.send(gateway, '/side', { json: { sku: '42' } })).result;
  t.same([await bySide(second), await bySide(new Buyer('new')), await bySide(first)], ['waiting', 'waiting', 200]);
});

t.test('no worker starts or activates a config that another cannot prepare', async (t) => {
  const config = { watch: 'off', workers: 2, routes: [{ name: 'all', match: { path: '/' } }] };
  const gateway = await spawnGateway(t, config);
  const has = ['prepare', 'start', 'activate', 'drain', 'retire', 'stop', 'close'];
  const { json } = await apply(gateway, withHooks(config, hooks, { has, throws: 'prepare', lead: false }));
  t.same(json.errors, ['the plugin "hooks" on the route "last" failed in prepare(): not today']);
  await until(() => hooksCalled(gateway).length >= 4);
  t.equal(await gateway.kill('SIGTERM'), 0);
  t.same(hooksCalled(gateway), ['prepare', 'prepare', 'close', 'close']);
});

t.test('a first start that fails, on any worker or for its port, has delivered and opened nothing', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const first = await startGateway(t, queued('1/h', { shop, redis: redis.url }));
  await inParallel(3, 1, (user) => buy(first, user));
  await until(() => shop.seen.length === 1);
  await first.stop();

  const config = queued('1000/s', { shop, redis: redis.url, workers: 2 });
  config.sales.watch = { sku: '7', stock: 1 };
  const start = (config) => sluice(['start', '-c', writeConfig(t, config)]);
  const [byHook, byPort] = await Promise.all([
    start(withHooks(config, hooks, { throws: 'start', lead: false })),
    start({ ...config, listen: new URL(shop.url).host }),
  ]);
  t.match(byHook, {
    code: 1,
    stderr: /^sluice: the plugin "hooks" on the route "last" failed in start\(\): not today\n$/,
  });
  t.match(byPort, { code: 1, stderr: /EADDRINUSE/ });
  t.same([shop.seen.length, await redis.call('KEYS', '*watch*')], [1, []]);
});
