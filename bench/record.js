// What a granted claim costs one worker with each record, and how soon a lost sale sells again. See docs/performance.md.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { DIALECTS, startDatabase } from '../test/support/database.js';
import { send } from '../test/support/http.js';
import { startRedis } from '../test/support/redis.js';
import { buy, saleConfig } from '../test/support/sale.js';
import { inScope, whole } from '../test/support/script.js';
import { until } from '../test/support/wait.js';
import { arrive, requestOf } from './arrivals.js';
import { cpuTime, keepToLoadCore, lifetimeCpuTime } from './process.js';
import { sluice, startShop } from './servers.js';

const RECORDS = ['embedded', 'journal', ...DIALECTS];

const options = new Command('node bench/record.js')
  .option('--lost <count>', 'claims that the sale has when Redis is lost', whole, 10_000)
  .option('--grants <count>', 'orders that come as fast as they are answered', whole, 50_000)
  .option('--connections <count>', 'orders that may be under way at once', whole, 256)
  .option('--paced <count>', 'orders that then come at --rate, for the latency', whole, 10_000)
  .option('--rate <count>', 'of those, a second', whole, 1000)
  .option('--refusals <count>', 'orders that come when all is sold', whole, 100_000)
  .addOption(
    new Option('--on-success <mode>', 'sell also settles each claim').choices(['hold', 'sell']).default('hold'),
  )
  .addOption(new Option('--record <names...>').choices(RECORDS).default(RECORDS))
  .parse()
  .opts();

/** A rate that no gateway keeps up with. */
const AT_ONCE = 1e9;
const RETRY_MS = 10;
const RECOVERY_TIMEOUT_MS = 120_000;

/** Settings for durable commits, and how to ask each server for its process and for what it has run. */
const DATABASES = {
  postgres: {
    settings: { fsync: 'on', synchronous_commit: 'on', shared_preload_libraries: 'pg_stat_statements' },
    setUp: 'create extension pg_stat_statements',
    pidFile: ({ data }) => join(data, 'postmaster.pid'),
    counts: `select sum(calls) as statements, sum(calls) filter (where query = 'commit') as commits
      from pg_stat_statements`,
  },
  mysql: {
    settings: { innodb_flush_log_at_trx_commit: 1, sync_binlog: 1 },
    pidFile: async ({ data, query }) => resolve(data, (await query('select @@pid_file as file'))[0].file),
    counts: `show global status where variable_name in ('Questions', 'Com_commit')`,
  },
};

async function startCountedDatabase(scope, dialect) {
  const { settings, setUp, pidFile, counts } = DATABASES[dialect];
  const server = await startDatabase(scope, dialect, { settings });
  if (setUp) await server.query(setUp);
  return {
    url: server.url,
    pid: Number.parseInt(readFileSync(await pidFile(server), 'utf8'), 10),
    async counts() {
      const rows = await server.query(counts);
      if (dialect === 'postgres') return { statements: Number(rows[0].statements), commits: Number(rows[0].commits) };
      const status = Object.fromEntries(rows.map(({ Variable_name, Value }) => [Variable_name, Number(Value)]));
      return { statements: status.Questions, commits: status.Com_commit };
    },
  };
}

const saleOn = async ({ adminUrl }) => (await send(adminUrl, '/v1/sales/phone')).json;

let buyers = 0;

/** Each order is a new buyer's. It throws unless all are answered with `status`. */
async function order({ port }, total, rate, status = 200) {
  const load = { total, rate, connections: options.connections };
  const result = await arrive(port, load, () => requestOf(buyers++, '/orders', { sku: '42', quantity: 1 }));
  if (result.statuses[status] !== total) throw new Error(`expected ${status}: ${JSON.stringify(result.statuses)}`);
  return result;
}

/** Milliseconds from an empty Redis answering again to the first grant, which takes one unit. */
async function timeRecovery({ gateway, redis }) {
  const client = { send: (path, request) => send(gateway.url, path, request) };
  await redis.kill();
  await until(async () => (await saleOn(gateway)).state !== 'open');
  await redis.start();
  const began = performance.now();
  while ((await buy(client, buyers++)).status !== 200) {
    if (performance.now() - began > RECOVERY_TIMEOUT_MS) throw new Error('the sale was not recovered');
    await sleep(RETRY_MS);
  }
  const milliseconds = performance.now() - began;
  const { held, sold } = await saleOn(gateway);
  if (held + sold !== options.lost + 1) throw new Error(`the recovered sale has ${held + sold} claims`);
  return Math.round(milliseconds);
}

/** What `work` returns, with how far each of the counters that `read` gives has moved meanwhile. */
async function counting(read, work) {
  const before = await read();
  const result = await work();
  const after = await read();
  return { ...result, ...Object.fromEntries(Object.keys(after).map((name) => [name, after[name] - before[name]])) };
}

const rounded = (number) => Number(number.toFixed(1));

async function measureGrants({ gateway, redis, database }) {
  const redisPid = redis && /process_id:(\d+)/.exec(await redis.call('INFO', 'server'))[1];
  const read = async () => ({
    gatewayCpu: cpuTime(gateway.pids),
    ...(redis && { redisCpu: cpuTime([redisPid]) }),
    ...(database && { databaseCpu: lifetimeCpuTime(database.pid), ...(await database.counts()) }),
  });
  const rush = await counting(read, () => order(gateway, options.grants, AT_ONCE));
  const paced = await counting(read, () => order(gateway, options.paced, options.rate));
  const each = (micros) => Math.round(micros / options.grants);
  return {
    'grants/s': Math.round(options.grants / rush.seconds),
    'gateway CPU µs': each(rush.gatewayCpu),
    ...(redis && { 'Redis CPU µs': each(rush.redisCpu) }),
    ...(database && {
      'database CPU µs': each(rush.databaseCpu),
      'claims/commit': rounded(options.grants / rush.commits),
      [`claims/commit at ${options.rate}/s`]: rounded(options.paced / paced.commits),
    }),
    [`p50 ms at ${options.rate}/s`]: rounded(paced.latency.percentile(50) / 1000),
    [`p99 ms at ${options.rate}/s`]: rounded(paced.latency.percentile(99) / 1000),
  };
}

/** The gateway also polls and probes by the clock, so the same time is then counted without a crowd. */
async function measureRefusals({ gateway, database }) {
  await until(async () => (await saleOn(gateway)).available === 0);
  const began = performance.now();
  const crowd = await counting(database.counts, () => order(gateway, options.refusals, AT_ONCE, 409));
  const duration = performance.now() - began;
  const quiet = await counting(database.counts, () => sleep(duration));
  return {
    [`statements in ${options.refusals} refusals`]: crowd.statements,
    'statements in as long with no crowd': quiet.statements,
  };
}

async function measure(scope, record) {
  const shop = await startShop(scope);
  const redis = record === 'embedded' ? undefined : await startRedis(scope);
  const database = DIALECTS.includes(record) ? await startCountedDatabase(scope, record) : undefined;
  const stock = options.lost + (redis ? 1 : 0) + options.grants + options.paced;
  const config = saleConfig({
    shop,
    sale: { stock },
    on_success: options.onSuccess,
    redis: redis?.url,
    database: database?.url,
  });
  const gateway = await sluice(scope, config);
  const servers = { gateway, redis, database };
  await until(async () => (await saleOn(gateway)).state === 'open');

  // These orders also warm the code up.
  await order(gateway, options.lost, AT_ONCE);
  await until(async () => (await saleOn(gateway))[options.onSuccess === 'sell' ? 'sold' : 'held'] === options.lost);
  const recovery = redis && { [`ms to recover ${options.lost} claims`]: await timeRecovery(servers) };
  return { ...(await measureGrants(servers)), ...(database && (await measureRefusals(servers))), ...recovery };
}

// The gateway has one core. Redis, the database, the shop and the load share the other.
keepToLoadCore();
const table = {};
for (const record of options.record) {
  for (const [name, value] of Object.entries(await inScope((scope) => measure(scope, record)))) {
    table[name] = { ...table[name], [record]: value };
  }
}
console.table(table);
process.exit();
