// Puts the cache and known-keys under crowds of full size. Their pages in docs/plugins have the figures.
import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { Pool } from 'undici';
import { startPageShop } from '../test/support/cache.js';
import { spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { scratchFolder } from '../test/support/scratch.js';
import { inScope, whole } from '../test/support/script.js';
import { inParallel, tally, until } from '../test/support/wait.js';

const options = new Command('node bench/stampede.js')
  .option('--crowd <count>', 'simultaneous requests for the cold page', whole, 5000)
  .option('--absent <count>', 'requests for absent ids', whole, 1_000_000)
  .option('--known <count>', 'ids in the list', whole, 100_000)
  .parse()
  .opts();

function report(holds, finding) {
  console.log(`${holds ? 'ok    ' : 'FAILED'} ${finding}`);
  if (!holds) process.exitCode = 1;
}

async function coldPage(scope) {
  const [shop, redis] = [await startPageShop(scope), await startRedis(scope)];
  // The shop holds its answer until the whole crowd is connected, which may take longer than the default lock.
  const cache = { ttl: '10s', force: true, shared: true, lock_timeout: '1m' };
  const upstreams = { shop: { servers: [shop.url], timeout: '1m' } };
  const gateways = await inParallel(3, 3, () =>
    spawnGateway(scope, { upstreams, redis: redis.url, workers: 2, chain: [{ cache }] }),
  );
  const visit = async (user) => {
    const { status } = await gateways[user % 3].send('/sale?size=20000&content-type=text/html', {
      user,
      agent: false,
      headers: { host: 'shop.test' },
    });
    return status;
  };
  const crowd = async () => tally(await inParallel(options.crowd, options.crowd, visit));

  shop.holding = true;
  const cold = crowd();
  const connections = () => Promise.all(gateways.map((gateway) => gateway.metric('sluice_connections')));
  await until(async () => (await connections()).reduce((sum, count) => sum + count) >= options.crowd, 60_000);
  shop.release();
  const served = (await cold)[200];
  report(
    served === options.crowd && shop.seen.length === 1,
    `cold page: ${served} of ${options.crowd} served by 3 gateways; fetches: ${shop.seen.length}`,
  );

  shop.server.close().closeAllConnections();
  await sleep(10_000);
  const stale = (await crowd())[200];
  report(stale === options.crowd, `shop stopped and page expired: ${stale} of ${options.crowd} served`);
}

async function absentIds(scope) {
  const shop = await startPageShop(scope);
  const source = join(scratchFolder(scope), 'ids.txt');
  writeFileSync(source, Array.from({ length: options.known }, (_, id) => id).join('\n'));
  const chain = [{ 'known-keys': { key: 'param.id', source } }];
  const gateway = await spawnGateway(scope, {
    shop,
    routes: [{ name: 'product', match: { path: '/products/:id' }, chain }],
  });
  const pool = new Pool(gateway.url, { connections: 8, pipelining: 32 });
  scope.teardown(() => pool.destroy());
  const statuses = await inParallel(options.absent, 256, async () => {
    const { statusCode, body } = await pool.request({
      method: 'GET',
      path: `/products/${randomInt(options.known, 2 ** 40)}`,
      blocking: false,
    });
    await body.dump();
    return statusCode;
  });
  const passed = shop.seen.length;
  report(
    passed < options.absent / 100 && tally(statuses)[404] === options.absent - passed,
    `absent ids: ${passed} of ${options.absent} reached the shop`,
  );
}

await inScope(coldPage);
await inScope(absentIds);
