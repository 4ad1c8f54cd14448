// A whole sale at a fixed arrival rate, and the same at ten times the size. See docs/performance.md.
import { Command } from 'commander';
import { inScope, whole } from '../test/support/script.js';
import { startShop } from '../test/support/shop.js';
import { arrive, requestOf, scrape } from './arrivals.js';
import { cpuTime, keepToLoadCore, LOAD_CORE, memoryOf } from './process.js';
import { FULL_CHAIN } from './scenarios.js';
import { sluice, startRedis } from './servers.js';

const options = new Command('node bench/sale.js')
  .option('--requests <count>', 'in each sale', whole, 1_000_000)
  .option('--rate <count>', 'arrivals a second', whole, 15_000)
  .parse()
  .opts();

const STOCK = 1000;
const BUYERS = 100_000;
const ROUTES = 5;
const PAGE = 'A phone. '.repeat(120);

const milliseconds = (micros) => Number((micros / 1000).toFixed(1));

function configOf(shop, redis, scale) {
  const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
  const chain = FULL_CHAIN.map((step) => (step['random-fail'] ? { 'random-fail': { ratio: 0.2 } } : step));
  return {
    shop,
    redis: `redis://127.0.0.1:${redis.port}`,
    sales: Object.fromEntries(times(scale, (sku) => [`sale-${sku}`, { sku, stock: STOCK }])),
    routes: [
      // The crowd's routes come last, which is the worst place for them.
      ...times(ROUTES * scale - 2, (index) => ({ name: `other-${index}`, match: { path: `/other-${index}/:id` } })),
      { name: 'buy', match: { method: 'POST', path: '/orders' }, chain },
      {
        name: 'product',
        match: { method: 'GET', path: '/products/:id' },
        chain: [{ cache: { ttl: '10s', force: true } }],
      },
    ],
  };
}

async function sell(scope, scale) {
  const shop = await startShop(scope, ({ method }, response) => response.end(method === 'GET' ? PAGE : 'ordered'));
  const redis = await startRedis(scope, LOAD_CORE);
  const gateway = await sluice(scope, configOf(shop, redis, scale));
  const before = cpuTime(gateway.pids);
  // Half of the requests are for the page, and half are orders.
  const { latency, afterRush } = await arrive(
    gateway.port,
    { total: options.requests, rate: options.rate },
    (index) => {
      const buyer = (index * 7919 + (index >> 1)) % (BUYERS * scale);
      const sku = (index >> 1) % scale;
      return index % 2 ? requestOf(buyer, '/orders', { sku, quantity: 1 }) : requestOf(buyer, `/products/${sku}`);
    },
  );
  const cpu = (cpuTime(gateway.pids) - before) / options.requests;
  const calls = await scrape(gateway, 'sluice_store_calls_total');
  const sum = (series) => series.reduce((total, [, value]) => total + value, 0);
  const funnel = await scrape(gateway, 'sluice_requests_total');
  return {
    ...Object.fromEntries(funnel.map(([{ route, outcome }, count]) => [`${route}: ${outcome}`, count])),
    'orders at the shop': shop.seen.filter(({ method }) => method === 'POST').length,
    'pages at the shop': shop.seen.filter(({ method }) => method === 'GET').length,
    'claims sent to Redis': sum(calls.filter(([{ op }]) => op === 'claim')),
    'other calls to Redis': sum(calls.filter(([{ op }]) => op !== 'claim')),
    'p50 ms': milliseconds(latency.percentile(50)),
    'p99 ms': milliseconds(latency.percentile(99)),
    'p99 ms after 10 s': milliseconds(afterRush.percentile(99)),
    'CPU µs': Number(cpu.toFixed(1)),
    'peak MB': Math.round(memoryOf(gateway.pids[0]).peak),
  };
}

keepToLoadCore();
const [once, tenfold] = [await inScope((scope) => sell(scope, 1)), await inScope((scope) => sell(scope, 10))];
const rows = Object.keys({ ...once, ...tenfold }).map((name) => [
  name,
  { '×1': once[name] ?? 0, '×10': tenfold[name] ?? 0 },
]);
console.table(Object.fromEntries(rows));
process.exit();
