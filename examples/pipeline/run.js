// `npm run pipeline`: starts the servers on loopback, runs a small sale, and stops them. With --stay, Ctrl-C stops them.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { startRabbit } from '../../test/support/brokers.js';
import { startDatabase } from '../../test/support/database.js';
import { spawnGateway } from '../../test/support/gateway.js';
import { startRedis } from '../../test/support/redis.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { buy } from './buyers.js';

const CROWD = 200;
const ORDER = { sku: '42', address: '1 High Street' };

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const interruption = new AbortController();
const { signal } = interruption;
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());

// The servers are started as the tests start them. Each leaves a function here that stops it.
const stops = [];
const scope = { teardown: (stop) => stops.unshift(stop) };

async function startWorker(env) {
  const worker = spawn(process.execPath, [here('worker.js')], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(worker, 'exit');
  scope.teardown(() => worker.kill() && exited);
  // Without a worker, the buyers would wait in vain.
  exited.then(() => interruption.abort(new Error('The worker has stopped.')));
  await once(worker.stdout, 'data', { signal });
}

async function start() {
  console.log('Starting Redis, PostgreSQL, RabbitMQ, the worker and the gateway...');
  const redis = await startRedis(scope);
  const database = await startDatabase(scope, 'postgres');
  const AMQP_URL = process.env.AMQP_URL ?? (await startRabbit(scope)).url;
  await startWorker({ AMQP_URL, DATABASE_URL: database.url });
  const env = { AMQP_URL, REDIS_URL: redis.url, SLUICE_SECRET: randomUUID(), STATE_DIR: scratchFolder(scope) };
  return { database, gateway: await spawnGateway(scope, here('gateway.yaml'), { env }) };
}

async function sell({ database, gateway }) {
  for (const [customer, order] of [
    ['ada', ORDER],
    ['ada', ORDER],
    ['bob', { sku: '42' }],
  ]) {
    const { status, text } = await buy(gateway.url, customer, order, signal);
    console.log(`${customer} orders ${JSON.stringify(order)}: ${status} ${text}`);
  }

  const crowd = Array.from({ length: CROWD }, (_, number) => buy(gateway.url, `buyer-${number}`, ORDER, signal));
  const placed = (await Promise.all(crowd)).filter(({ status }) => status === 201).length;
  console.log(`${CROWD} buyers order at once: ${placed} get an order number, and ${CROWD - placed} are refused.\n`);

  const { stock, sold, held, in_doubt } = (await gateway.admin('/v1/sales/phone')).json;
  const [rows] = await database.query('select count(*) as orders, count(distinct customer) as customers from orders');
  console.log(`Sluice:     ${sold} of ${stock} sold, ${held} held, ${in_doubt} in doubt`);
  console.log(`PostgreSQL: ${rows.orders} orders of ${rows.customers} customers`);
  if (Number(rows.orders) !== sold) throw new Error('The two differ.');
}

async function stay({ database, gateway: { url, adminUrl } }) {
  console.log(`
Try these, and press Ctrl-C to stop:

  curl -H 'X-Customer: ada' --json '${JSON.stringify(ORDER)}' ${url}/orders
  curl -H 'X-Customer: ada' ${url}LOCATION
  curl ${adminUrl}/v1/sales/phone
  psql ${database.url} -c 'table orders'`);
  if (!signal.aborted) await once(signal, 'abort');
  signal.throwIfAborted();
}

try {
  await (process.argv.includes('--stay') ? stay : sell)(await start());
} catch (error) {
  // Ctrl-C is no failure.
  if (signal.reason?.name !== 'AbortError') {
    console.error((signal.reason ?? error).message);
    process.exitCode = 1;
  }
} finally {
  for (const stop of stops) await stop();
}
