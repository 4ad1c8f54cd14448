// The first second of a sale, on servers that have served nothing. docs/performance.md has the method and the figures.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { Redis } from 'ioredis';
import { inScope, whole } from '../test/support/script.js';
import { tally } from '../test/support/wait.js';
import { rush } from './opening-crowd.js';
import { cpuTime, keepToLoadCore } from './process.js';
import { FULL_CHAIN } from './scenarios.js';
import { nginx, node, sluice, startRedis, startShop, useNode } from './servers.js';
import { median, percentile } from './wrk.js';

const CHAIN = FULL_CHAIN.with(-1, { 'stock-gate': { sku: 'body.sku', quantity: 'body.quantity', on_success: 'sell' } });

/** Redis shares the server's core. Its time is counted apart. */
async function withRedis(scope, start) {
  const redis = await startRedis(scope);
  return { ...(await start(redis)), redis };
}

function startSluice(scope, shop, { config, sale, isEmbedded } = {}) {
  const { stock, against: cli, nodeOption: nodeOptions } = options;
  const sales = { phone: { sku: '42', stock, ...sale }, earlier: { sku: '41', stock } };
  const start = (redis) => {
    const store = redis && { redis: `redis://127.0.0.1:${redis.port}` };
    return sluice(scope, { shop, ...store, sales, chain: CHAIN, ...config }, { cli, nodeOptions });
  };
  return isEmbedded ? start() : withRedis(scope, start);
}

const CONTENDERS = {
  sluice: startSluice,
  bare: async (scope, shop) => ({ ...(await node('floor')(scope, { shop })), sells: false }),
  nginx: (scope, shop) =>
    withRedis(scope, async (redis) => {
      const client = new Redis(redis.port, '127.0.0.1');
      await client.set('stock:42', options.stock);
      client.disconnect();
      return nginx(scope, { shop, redis }, 'opening.conf');
    }),
  'sluice-cold': (scope, shop) => startSluice(scope, shop, { config: options.against ? {} : { warm_up: false } }),
  async 'sluice-after-a-rush'(scope, shop) {
    const server = await startSluice(scope, shop);
    (await rush(server.port, { ...options, sku: '41', firstBuyer: options.buyers })).leave();
    return server;
  },
  'sluice-embedded': (scope, shop) => startSluice(scope, shop, { isEmbedded: true }),
  async 'sluice-after-a-reload'(scope, shop) {
    const server = await startSluice(scope, shop);
    const { ok } = await fetch(`${server.adminUrl}/v1/reload`, { method: 'POST' });
    if (!ok) throw new Error('the reload failed');
    return server;
  },
  async 'sluice-at-starts-at'(scope, shop) {
    const opensAt = Date.now() + options.startsIn * 1000;
    const server = await startSluice(scope, shop, { sale: { starts_at: new Date(opensAt).toISOString() } });
    return { ...server, opensAt };
  },
};

const options = new Command('node bench/opening.js')
  .addOption(
    new Option('--only <contenders...>', 'which to run')
      .choices(Object.keys(CONTENDERS))
      .default(Object.keys(CONTENDERS).slice(0, 5)),
  )
  .option('--runs <count>', 'interleaved rounds, each on new processes', whole, 7)
  .option('--buyers <count>', 'new connections, each with one order', whole, 5000)
  .option('--stock <count>', 'units on sale', whole, 1000)
  .option('--seconds <count>', 'over which the buyers arrive', whole, 1)
  .option('--idle <seconds>', 'between a start and its opening', whole, 1)
  .option('--starts-in <seconds>', 'between the start of sluice-at-starts-at and its opening', whole, 45)
  .option('--node <path>', 'the Node that runs Sluice and the bare server')
  .option('--node-option <options...>', "for Sluice's Node, as in --node-option=--cpu-prof")
  .option('--against <file>', "another build's dist/src/cli/main.js, to measure in place of this one")
  .option('--json <file>', 'where to write every run as well')
  .parse()
  .opts();

/** nginx's own count, which includes this request. */
async function requestsTo(shop) {
  const status = await (await fetch(`${shop.url}/status`)).text();
  return Number(/^ \d+ \d+ (\d+)/m.exec(status)[1]);
}

const outcomeOf = (answer) =>
  answer.includes('"ordered"') ? 'ordered' : (/"reason":"(\w+)"/.exec(answer)?.[1] ?? answer.split('\r')[0]);

/** Returns how many were told `all_held`, which is Sluice's `sold_out` while the last orders are still at the shop. */
function check(answers, atShop, { sells = true }) {
  const units = sells ? Math.min(options.stock, options.buyers) : 0;
  const outcomes = tally(answers.map(outcomeOf));
  const { ordered = 0, sold_out = 0, all_held = 0 } = outcomes;
  if (ordered === units && atShop === units && sold_out + all_held === options.buyers - units) return all_held;
  throw new Error(`expected ${units} orders and sold_out for the rest: ${JSON.stringify({ ...outcomes, atShop })}`);
}

async function measure(scope, shop, start) {
  const server = await start(scope, shop);
  await sleep(server.opensAt ? server.opensAt - Date.now() : options.idle * 1000);
  const processes = [server.pids, server.redis?.pids ?? []];
  const earlierRequests = await requestsTo(shop);
  const [before, ownBefore] = [processes.map(cpuTime), process.cpuUsage()];
  const { answers, waits, delays, leave } = await rush(server.port, options);
  const [cpu, redisCpu] = processes.map((pids, index) => (cpuTime(pids) - before[index]) / 1000);
  const { user, system } = process.cpuUsage(ownBefore);
  leave();
  const allHeld = check(answers, (await requestsTo(shop)) - earlierRequests - 1, server);
  const [p50, p99, crowdP99] = [percentile(waits, 0.5), percentile(waits, 0.99), percentile(delays, 0.99)];
  return { cpu, redisCpu, p50, p99, allHeld, crowdCpu: (user + system) / 1000, crowdP99 };
}

const COLUMNS = {
  cpu: 'CPU ms',
  redisCpu: "Redis's CPU ms",
  p50: 'p50 ms',
  p99: 'p99 ms',
  allHeld: 'all_held',
  crowdCpu: "crowd's CPU ms",
  crowdP99: "crowd's lateness, p99 ms",
};

function rowOf(runs, bare) {
  const row = Object.entries(COLUMNS).map(([key, title]) => [title, Math.round(median(runs.map((run) => run[key])))]);
  const ratio = bare && median(runs.map(({ cpu }, round) => cpu / bare[round].cpu));
  return { ...Object.fromEntries(row), ...(bare && { 'CPU ÷ bare': Number(ratio.toFixed(2)) }) };
}

const version = useNode(options.node);
keepToLoadCore();
const runs = Object.fromEntries(options.only.map((name) => [name, []]));
await inScope(async (scope) => {
  const shop = await startShop(scope);
  // The crowd's own code must be compiled before it measures anything.
  for (let round = 0; round < 2; round++) (await rush(shop.port, { buyers: 3000, seconds: 0.5 })).leave();
  for (let round = 0; round < options.runs; round++) {
    for (const name of options.only) runs[name].push(await inScope((scope) => measure(scope, shop, CONTENDERS[name])));
  }
});

const { buyers, seconds, stock } = options;
const cpu = cpus()[0].model;
console.log(`${cpu}, Node ${version}; ${buyers} buyers in ${seconds} s for ${stock} units; medians of ${options.runs}`);
console.table(Object.fromEntries(options.only.map((name) => [name, rowOf(runs[name], runs.bare)])));
if (options.json) writeFileSync(options.json, JSON.stringify({ cpu, node: version, buyers, seconds, stock, runs }));
