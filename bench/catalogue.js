// What thousands of sales cost: loading them, leaving them idle, and using one of them. See docs/performance.md.
import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { importSales } from '../test/support/catalogue.js';
import { DIALECTS, startDatabase } from '../test/support/database.js';
import { reload } from '../test/support/editable.js';
import { sluice, spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { buy, pay } from '../test/support/sale.js';
import { inScope, whole } from '../test/support/script.js';
import { hook, settleConfig, startOrderShop } from '../test/support/settle.js';
import { inParallel, tally, until } from '../test/support/wait.js';
import { cpuTime, memoryOf } from './process.js';
import { SOLD_OUT } from './scenarios.js';
import { measure, median, warmUp } from './wrk.js';

const options = new Command('node bench/catalogue.js')
  .option('--sales <counts...>', 'sizes of the catalogue', (text, earlier = []) => [...earlier, whole(text)])
  .addOption(new Option('--ledger <name>').choices(['redis', 'embedded', ...DIALECTS]).default('redis'))
  .addOption(new Option('--from <source>', 'where the sales are defined').choices(['import', 'file']).default('import'))
  .parse()
  .opts();

const SOLD_FROM = 100;
const IDLE_SECONDS = 10;
const RELOADS = 20;
/** Payments and webhooks are each timed in this many runs, after one more that warms the code up. */
const [RUNS, REQUESTS_PER_RUN] = [5, 1000];
const OPENING = { sales: 500, stock: 4, buyers: 12 };

const count = (length) => Array.from({ length }, (_, index) => index);

/** `phone` is the sale that is measured, and has the SKU that wrk asks for. */
const salesOf = (size) =>
  count(size).map((index) =>
    index === 0
      ? { name: 'phone', sku: '42', stock: 2 * (RUNS + 1) * REQUESTS_PER_RUN }
      : { name: `s${index}`, sku: `p${index}`, stock: 10 },
  );

async function timed(work) {
  const began = performance.now();
  await work();
  return ((performance.now() - began) / 1000).toFixed(2);
}

function expect(what, results, wanted) {
  if (results.some((result) => result !== wanted)) throw new Error(`${what}: ${JSON.stringify(tally(results))}`);
}

const infoOf = async (redis, name) => Number(new RegExp(`${name}:(\\d+)`).exec(await redis.call('INFO'))[1]);

/** Microseconds of CPU, the gateway's and Redis's, and the commands that Redis counts, while `work` runs. */
async function costOf({ gateway, redis }, work) {
  const redisPids = redis ? [await infoOf(redis, 'process_id')] : [];
  const read = async () => [
    cpuTime([gateway.child.pid]),
    cpuTime(redisPids),
    redis ? await infoOf(redis, 'total_commands_processed') : 0,
  ];
  const before = await read();
  await work();
  const [cpu, redisCpu, commands] = (await read()).map((after, index) => after - before[index]);
  return { cpu, redisCpu, commands };
}

async function importFile({ gateway }, sales) {
  const file = join(dirname(gateway.file), 'sales.csv');
  writeFileSync(file, ['name,sku,stock', ...sales.map((sale) => Object.values(sale).join())].join('\n'));
  const { code, stdout, stderr } = await sluice(['sale', 'import', file, '-c', gateway.file]);
  if (code !== 0) throw new Error(stdout + stderr);
}

async function idleFigures(fleet) {
  const { gateway } = fleet;
  await sleep(5000);
  const { cpu, commands } = await costOf(fleet, () => sleep(IDLE_SECONDS * 1000));
  return {
    'idle: % of a core': (cpu / IDLE_SECONDS / 1e4).toFixed(1),
    'idle: Redis commands a second': Math.round(commands / IDLE_SECONDS),
    'idle: descriptors': readdirSync(`/proc/${gateway.child.pid}/fd`).length,
    'idle: MB': Math.round(memoryOf(gateway.child.pid).now),
    'idle: lines of metrics': (await gateway.admin('/metrics')).text.split('\n').length,
  };
}

/** The orders are for an ordinary product and for `phone`, and the shop declines them, so that the stock stays whole. */
async function reloadFigures({ gateway }) {
  let isReloading = true;
  const reasons = [];
  const ordering = inParallel(8, 8, async (lane) => {
    const order = { sku: lane % 2 ? '42' : 'ordinary', status: 400 };
    while (isReloading) reasons.push((await buy(gateway, `passer-by-${reasons.length}-${lane}`, order)).reason);
  });
  const reloadOnce = async () => expect('a reload', [(await reload(gateway)).status], 200);
  const seconds = await inParallel(RELOADS, 1, async () => Number(await sleep(100).then(() => timed(reloadOnce))));
  isReloading = false;
  await ordering;
  return { 'reload: s': median(seconds), 'reload: refused': `${reasons.filter(Boolean).length} of ${reasons.length}` };
}

/** `settle` makes one buyer's hold a sale, and returns whether it did. */
async function settlingFigures(fleet, name, settle) {
  const runs = [];
  for (const run of count(RUNS + 1)) {
    const forAll = (work) => inParallel(REQUESTS_PER_RUN, 16, (index) => work(`${name}-${run}-${index}`));
    expect('the orders', await forAll(async (buyer) => (await buy(fleet.gateway, buyer)).result), 200);
    runs.push(await costOf(fleet, async () => expect(name, await forAll(settle), true)));
  }
  const each = (read) => Math.round(median(runs.slice(1).map(read)) / REQUESTS_PER_RUN);
  return {
    [`${name}: µs, with Redis's`]: each(({ cpu, redisCpu }) => cpu + redisCpu),
    [`${name}: Redis commands`]: each(({ commands }) => commands),
  };
}

async function refusalFigures({ gateway }) {
  const server = { url: gateway.url, pids: [gateway.child.pid] };
  const size = await warmUp(server, SOLD_OUT, 2);
  const runs = await inParallel(RUNS, 1, () => measure(server, SOLD_OUT, 2, size));
  return { 'refusal: µs': median(runs.map(({ cpu }) => cpu)).toFixed(1) };
}

/** More sales open at one instant, and each buyer asks once. On Redis, a second gateway takes half of the buyers. */
async function openingFigures(scope, { gateway, redis, shop, config }) {
  const gateways = redis ? [gateway, await spawnGateway(scope, config)] : [gateway];
  const start = Date.now() + 15_000;
  const terms = { stock: OPENING.stock, starts_at: new Date(start).toISOString() };
  await importSales(
    gateway,
    count(OPENING.sales).map((index) => ({ name: `slot${index}`, sku: `slot${index}`, ...terms })),
  );
  await sleep(start + 5 - Date.now());
  shop.seen.length = 0;
  const results = await inParallel(OPENING.sales * OPENING.buyers, 200, async (index) => {
    const through = gateways[Math.floor(index / OPENING.sales) % gateways.length];
    return (await buy(through, `rush-${index}`, { sku: `slot${index % OPENING.sales}` })).result;
  });
  const orders = Object.values(tally(shop.seen.map(({ body }) => JSON.parse(body).sku)));
  return {
    'opening: sales that sold exactly': `${orders.filter((sold) => sold === OPENING.stock).length} of ${OPENING.sales}`,
    'opening: s': ((Date.now() - start) / 1000).toFixed(1),
    'opening: 503s': results.filter((result) => result !== 200 && result !== 'all_held').length,
  };
}

async function run(scope, size) {
  const [shop, redis] = await Promise.all([startOrderShop(scope), options.ledger !== 'embedded' && startRedis(scope)]);
  const database = DIALECTS.includes(options.ledger) ? (await startDatabase(scope, options.ledger)).url : undefined;
  const sales = salesOf(size);
  const inFile = options.from === 'file' ? sales.map(({ name, ...keys }) => [name, keys]) : [];
  const config = settleConfig({
    shop,
    ...(redis && { redis: redis.url, database }),
    sales: Object.fromEntries(inFile),
  });
  const fleet = { shop, redis, config, gateway: await spawnGateway(scope, config) };
  const figures = options.from === 'import' ? { 'import: s': await timed(() => importFile(fleet, sales)) } : {};
  const orders = await inParallel(Math.min(size, SOLD_FROM), 8, (index) =>
    buy(fleet.gateway, `early-${index}`, sales[index]),
  );
  expect(
    'the first orders',
    orders.map(({ result }) => result),
    200,
  );
  await inParallel(orders.length, 8, (index) =>
    hook(fleet.gateway, `early-${index}`, index === 0 ? 'cancelled' : 'paid'),
  );
  Object.assign(figures, await idleFigures(fleet));

  await fleet.gateway.kill('SIGTERM');
  figures['start: s'] = await timed(async () => {
    fleet.gateway = await spawnGateway(scope, fleet.gateway.file);
    await until(async () => (await fleet.gateway.admin('/readyz')).status === 200);
  });
  const { gateway } = fleet;
  return {
    ...figures,
    ...(await reloadFigures(fleet)),
    ...(await settlingFigures(fleet, 'payment', async (buyer) => (await pay(gateway, buyer)).claim !== undefined)),
    ...(await settlingFigures(fleet, 'webhook', async (buyer) =>
      (await hook(gateway, buyer, 'paid')).text.includes('sold'),
    )),
    ...(await refusalFigures(fleet)),
    ...(size >= OPENING.sales && (await openingFigures(scope, fleet))),
  };
}

const table = {};
for (const size of options.sales ?? [1, 1000, 10_000]) {
  for (const [figure, value] of Object.entries(await inScope((scope) => run(scope, size))))
    table[figure] = { ...table[figure], [size]: value };
}
console.table(table);
