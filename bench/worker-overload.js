// One worker at twice the load that it can take. docs/performance.md has the method and the figures.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { inScope, whole } from '../test/support/script.js';
import { inParallel, until } from '../test/support/wait.js';
import { requestOf } from './arrivals.js';
import { OpenLoopClient } from './open-loop.js';
import { keepToLoadCore } from './process.js';
import { peerFile, sluice, startRedis, startShop, useNode } from './servers.js';
import { percentile } from './wrk.js';

/** A new connection costs this script as much as the gateway, so only costly requests can overload a worker that way. */
const CASES = {
  orders: { path: '/orders', keepsAlive: true },
  costly: { path: '/costly', keepsAlive: true },
  'costly-new-connections': { path: '/costly', keepsAlive: false },
};

const PAYERS_PER_SECOND = 50;
const IDLE_CONNECTIONS = 8000;
/** The requests in flight while the capacity is measured. */
const CAPACITY_CLIENTS = 128;

const options = new Command('node bench/worker-overload.js')
  .addOption(new Option('--only <cases...>', 'which to run').choices(Object.keys(CASES)).default(Object.keys(CASES)))
  .option('--seconds <count>', 'the length of the overload', whole, 10)
  .option('--times <count>', "the load, in multiples of the worker's capacity", whole, 2)
  .option('--from-idle', 'begin after a pause, as an opening does, and not from half of the capacity')
  .option('--node <path>', 'the Node that runs Sluice')
  .option('--against <file>', "another build's dist/src/cli/main.js, to measure in place of this one")
  .option('--json <file>', 'where to write the figures as well')
  .parse()
  .opts();

const ORDER = { sku: '42', quantity: 1 };
const GATE = { 'stock-gate': { sku: 'body.sku', quantity: 'body.quantity', on_success: 'hold' } };

/** Redis shares the worker's core. */
async function startGateway(scope) {
  const config = {
    shop: await startShop(scope),
    redis: `redis://127.0.0.1:${(await startRedis(scope)).port}`,
    plugins: [peerFile('costly-step.js')],
    sales: { phone: { sku: '42', stock: 1e9 } },
    routes: [
      { name: 'orders', match: { path: '/orders' }, chain: [GATE] },
      { name: 'pay', match: { path: '/pay' }, chain: ['checkout'] },
      { name: 'costly', match: { path: '/costly' }, chain: [{ 'costly-step': { micros: 500 } }] },
    ],
  };
  return sluice(scope, config, { cli: options.against });
}

const isServed = (answer) => answer.startsWith('HTTP/1.1 200');

/** Sends a request, and waits for it to be served. */
async function serve(client, request) {
  const answer = await new Promise((resolve) => client.send(request, resolve));
  if (!isServed(answer)) throw new Error(`expected 200, got ${answer}`);
}

/** Requests served in a second when each client sends its next as soon as it has an answer. */
async function capacityOf(client, nextRequest, seconds) {
  const end = performance.now() + seconds * 1000;
  let served = 0;
  await inParallel(CAPACITY_CLIENTS, CAPACITY_CLIENTS, async () => {
    for (; performance.now() < end; served++) await serve(client, nextRequest());
  });
  return served / (seconds + (performance.now() - end) / 1000);
}

const wholeMs = (waits, share) => Math.round(percentile(waits, share));

async function measure(scope, { path, keepsAlive }) {
  const client = new OpenLoopClient((await startGateway(scope)).port, keepsAlive);
  scope.teardown(() => client.close());
  if (keepsAlive) await client.openIdle(IDLE_CONNECTIONS);
  let buyers = PAYERS_PER_SECOND * options.seconds;
  await inParallel(buyers, 16, (buyer) => serve(client, requestOf(buyer, '/orders', ORDER)));
  const nextRequest = () => requestOf(buyers++, path, ORDER);

  // The first run compiles the code.
  await capacityOf(client, nextRequest, 3);
  const capacity = await capacityOf(client, nextRequest, 2);
  if (options.fromIdle) await sleep(6000);
  else await client.atRate(capacity / 2, 2, () => client.send(nextRequest(), () => {}));

  const waits = { served: [], refused: [], payers: [], sending: [], later: [] };
  const began = performance.now();
  function send(request, dueAt, served) {
    waits.sending.push(performance.now() - dueAt);
    client.send(request, (answer) => {
      if (isServed(answer) && served === waits.served && dueAt > began + 1000)
        waits.later.push(performance.now() - dueAt);
      if (isServed(answer)) served.push(performance.now() - dueAt);
      else if (served !== waits.payers && answer.includes('"overloaded"'))
        waits.refused.push(performance.now() - dueAt);
      else client.failure ??= new Error(`unexpected answer: ${answer}`);
    });
  }
  let payer = 0;
  await Promise.all([
    client.atRate(capacity * options.times, options.seconds, (dueAt) => send(nextRequest(), dueAt, waits.served)),
    client.atRate(PAYERS_PER_SECOND, options.seconds, (dueAt) =>
      send(requestOf(payer++, '/pay', {}), dueAt, waits.payers),
    ),
  ]);
  await until(() => client.unanswered === 0 || client.failure);
  if (client.failure) throw client.failure;
  return {
    'capacity/s': Math.round(capacity),
    'served/s': Math.round(waits.served.length / options.seconds),
    'p50 ms': wholeMs(waits.served, 0.5),
    'p99 ms': wholeMs(waits.served, 0.99),
    'after 1 s, p99 ms': wholeMs(waits.later, 0.99),
    'refused/s': Math.round(waits.refused.length / options.seconds),
    'refused, p99 ms': wholeMs(waits.refused, 0.99),
    'payers, p99 ms': wholeMs(waits.payers, 0.99),
    "crowd's lateness, p99 ms": wholeMs(waits.sending, 0.99),
  };
}

const { times, seconds } = options;
const figures = { cpu: cpus()[0].model, node: useNode(options.node), times, seconds, cases: {} };
keepToLoadCore();
for (const name of options.only) figures.cases[name] = await inScope((scope) => measure(scope, CASES[name]));
console.log(`${figures.cpu}, Node ${figures.node}; ${times} times the capacity for ${seconds} s`);
console.table(figures.cases);
if (options.json) writeFileSync(options.json, JSON.stringify(figures));
