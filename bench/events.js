// Events a second from one gateway to each broker: out of a backlog, and while orders arrive. See docs/brokers.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { startKafka, startRabbit } from '../test/support/brokers.js';
import { send } from '../test/support/http.js';
import { startRedis } from '../test/support/redis.js';
import { saleConfig } from '../test/support/sale.js';
import { inScope, whole } from '../test/support/script.js';
import { until } from '../test/support/wait.js';
import { arrive, requestOf } from './arrivals.js';
import { cpuTime, keepToLoadCore, memoryOf } from './process.js';
import { sluice, startShop } from './servers.js';

const BROKERS = ['amqp', 'kafka'];

const options = new Command('node bench/events.js')
  .option('--orders <count>', 'for the backlog, and again for the live run; each makes two events', whole, 50_000)
  .option('--rate <count>', 'orders a second in the live run', whole, 3000)
  .addOption(new Option('--broker <names...>').choices(BROKERS).default(BROKERS))
  .addOption(new Option('--ledger <name>').choices(['redis', 'embedded']).default('redis'))
  .parse()
  .opts();

const SAMPLE_MS = 100;
const PATIENCE_MS = 300_000;

/** Each begins by taking no events, until `open`. */
const STARTERS = {
  async amqp(scope) {
    const broker = await startRabbit(scope);
    return { broker, target: { url: broker.url, exchange: 'events' }, open: () => broker.declare('events') };
  },
  async kafka(scope) {
    const broker = await startKafka(scope);
    await broker.kill();
    return { broker, target: await broker.declare('events'), open: broker.start };
  },
};

async function sample({ adminUrl, pids, brokerPid }) {
  const { text } = await send(adminUrl, '/metrics');
  const value = (pattern) => Number(pattern.exec(text)?.[1] ?? 0);
  return {
    time: performance.now(),
    gatewayCpu: cpuTime(pids),
    brokerCpu: cpuTime([brokerPid]),
    confirmed: value(/^sluice_events_sent_total\{.*"confirmed".*\} (\S+)/m),
    lag: value(/^sluice_events_lag_seconds\{.*\} (\S+)/m),
  };
}

/** Samples until `total` events are confirmed. */
async function follow(gateway, total) {
  const samples = [await sample(gateway)];
  while (samples.at(-1).confirmed < total) {
    if (performance.now() - samples[0].time > PATIENCE_MS) throw new Error(`not all ${total} events were confirmed`);
    await sleep(SAMPLE_MS);
    samples.push(await sample(gateway));
  }
  return samples;
}

const perSecond = (from, to) => Math.round((1000 * (to.confirmed - from.confirmed)) / (to.time - from.time));

async function measure(scope, kind) {
  const { orders: total, rate, ledger } = options;
  const { broker, target, open } = await STARTERS[kind](scope);
  const config = saleConfig({
    shop: await startShop(scope),
    redis: ledger === 'redis' ? (await startRedis(scope)).url : undefined,
    sale: { stock: 2 * total },
    events: { [kind]: { ...target, types: 'claim.*' }, max: 10 * total + 100 },
    limits: { loop_lag: 'off' },
  });
  const gateway = { ...(await sluice(scope, config)), brokerPid: broker.pid };
  await until(async () => (await send(gateway.adminUrl, '/v1/sales/phone')).json.state === 'open');
  async function order(firstBuyer) {
    const request = (index) => requestOf(firstBuyer + index, '/orders', { sku: '42', quantity: 1 });
    const { statuses } = await arrive(gateway.port, { total, rate, connections: 256 }, request);
    if (statuses[200] !== total) throw new Error(`expected 200: ${JSON.stringify(statuses)}`);
  }

  await order(0);
  await open();
  const draining = await follow(gateway, 2 * total);
  // The wait before the gateway tries again is left out.
  const [first, last] = [draining.findLast(({ confirmed }) => confirmed === 0) ?? draining[0], draining.at(-1)];
  const [live] = await Promise.all([follow(gateway, 4 * total), order(total)]);

  const stored = await broker.count('events');
  if (stored < 4 * total) throw new Error(`the broker has ${stored} of ${4 * total} events`);
  const each = (name) => Math.round((last[name] - first[name]) / (last.confirmed - first.confirmed));
  return {
    'backlog, events/s': perSecond(first, last),
    'backlog, gateway CPU µs': each('gatewayCpu'),
    'backlog, broker CPU µs': each('brokerCpu'),
    'live, events/s': perSecond(live[0], live.at(-1)),
    'live, worst lag s': Number(Math.max(...live.map(({ lag }) => lag)).toFixed(2)),
    twice: stored - 4 * total,
    'peak MB': Math.round(memoryOf(gateway.pids[0]).peak),
  };
}

keepToLoadCore();
const results = {};
for (const kind of options.broker) results[kind] = await inScope((scope) => measure(scope, kind));
console.table(results);
process.exit();
