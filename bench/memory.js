// What an idle connection costs, and whether memory stays flat under mixed load. See docs/performance.md.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { inScope, whole } from '../test/support/script.js';
import { listen } from '../test/support/shop.js';
import { inParallel } from '../test/support/wait.js';
import { arrive, requestOf, scrape } from './arrivals.js';
import { LOAD_CORE, memoryOf } from './process.js';
import { FULL_CHAIN, soldOut } from './scenarios.js';
import { sluice, startRedis } from './servers.js';

const options = new Command('node bench/memory.js')
  .option('--connections <count>', 'idle connections', whole, 10_000)
  .option('--minutes <count>', 'the length of the soak', whole, 15)
  .option('--rate <count>', 'requests a second in the soak', whole, 2000)
  .parse()
  .opts();

const ORDER = { sku: 42, quantity: 1 };
const LARGE = Buffer.alloc(2 ** 22, 'x');

async function open(port, text) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(text);
  await once(socket, 'connect');
  return socket;
}

/** In bytes. The resident size alone would miss what fits into the heap's spare room. */
async function sizeOf({ pids: [pid], file }) {
  process.kill(pid, 'SIGUSR2');
  await sleep(2000);
  return { heap: Number(readFileSync(`${file}.heap`, 'utf8')), resident: memoryOf(pid).now * 2 ** 20 };
}

async function idle(scope) {
  const nodeOptions = ['--expose-gc', '--import', `${new URL('heap-probe.js', import.meta.url)}`];
  const gateway = await sluice(scope, soldOut(), { nodeOptions });
  await arrive(gateway.port, { total: 50_000, rate: 10_000, connections: 64 }, (index) =>
    requestOf(index % 10_000, '/orders', ORDER),
  );
  const before = await sizeOf(gateway);
  await inParallel(options.connections, 64, async (buyer) => {
    const socket = await open(gateway.port, requestOf(buyer, '/orders', ORDER));
    scope.teardown(() => socket.destroy());
    await once(socket, 'data');
  });
  const after = await sizeOf(gateway);
  const each = (kind) => Math.round((after[kind] - before[kind]) / options.connections);
  console.log(
    `${options.connections} idle connections: ${each('heap')} bytes of heap each, ${each('resident')} resident`,
  );
}

/** Each of these leaves early: in its head, in its body, before its answer, or in an answer that it never reads. */
const NUISANCES = [
  [(buyer) => requestOf(buyer, '/pages').slice(0, 80), 200],
  [(buyer) => requestOf(buyer, '/orders', ORDER).slice(0, -3), 200],
  [(buyer) => requestOf(buyer, '/slow'), 20],
  [(buyer) => requestOf(buyer, '/large'), 2000],
];

async function soak(scope) {
  const server = createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    request.resume();
    if (request.url === '/slow') await sleep(100);
    response.end(request.url === '/large' ? LARGE : 'A page. '.repeat(128));
  });
  const shop = { url: `http://127.0.0.1:${await listen(scope, server)}` };
  const redis = await startRedis(scope, LOAD_CORE);
  const routes = [
    { name: 'buy', match: { path: '/orders' }, chain: FULL_CHAIN },
    { name: 'product', match: { path: '/products/:id' }, chain: [{ cache: { ttl: '1s', force: true } }] },
    { name: 'rest', match: { path: '/*' } },
  ];
  // Holds run out all the time, so claims never stop.
  const sales = { phone: { sku: 42, stock: 200, hold: '2s' } };
  const upstreams = { shop: { servers: [shop.url], timeout: '3000ms' } };
  const gateway = await sluice(
    scope,
    { upstreams, redis: `redis://127.0.0.1:${redis.port}`, sales, routes },
    { cores: '0,1' },
  );
  const text = readFileSync(gateway.file, 'utf8');
  let turn = 0;
  const timers = [
    setInterval(
      () => writeFileSync(gateway.file, text.replace('3000ms', turn % 3 ? `${3000 + (turn % 100)}ms` : 'wrong')),
      2000,
    ),
    setInterval(async () => {
      const [request, stay] = NUISANCES[++turn % NUISANCES.length];
      const socket = await open(gateway.port, request(turn));
      await sleep(stay);
      socket.resetAndDestroy();
    }, 25),
  ];
  scope.teardown(() => timers.forEach(clearInterval));

  const total = 60 * options.rate;
  for (let minute = 1; minute <= options.minutes; minute++) {
    const { statuses } = await arrive(gateway.port, { total, rate: options.rate, connections: 128 }, (index) => {
      const buyer = minute * total + index;
      return index % 3
        ? requestOf(buyer, index % 3 === 1 ? `/products/${buyer % 100}` : '/pages')
        : requestOf(buyer, '/orders', ORDER);
    });
    console.log(
      `minute ${minute}: ${Math.round(memoryOf(gateway.pids[0]).now)} MB resident, ${JSON.stringify(statuses)}`,
    );
  }
  const aborted = (await scrape(gateway, 'sluice_requests_total')).filter(([{ outcome }]) => outcome === 'aborted');
  const reloads = (await scrape(gateway, 'sluice_config_reloads_total')).map(
    ([{ result }, count]) => `${count} ${result}`,
  );
  console.log(`${aborted.reduce((sum, [, count]) => sum + count, 0)} requests aborted; reloads: ${reloads.join(', ')}`);
}

await inScope(idle);
await inScope(soak);
process.exit();
