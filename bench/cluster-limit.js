// How closely three gateways keep to a cluster limit of 1,000/s under ten times that load, and what it costs Redis.
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { inScope } from '../test/support/script.js';
import { inParallel } from '../test/support/wait.js';
import { arrive, requestOf, scrape } from './arrivals.js';
import { sluice, startRedis, startShop } from './servers.js';

const SECONDS = 10;

/** Left out of the figures: a limit starts with a period's worth in hand, and the gateways start cold. */
const WARM_UP = 6;

const run = (algorithm) =>
  inScope(async (scope) => {
    const [shop, { port }] = [await startShop(scope), await startRedis(scope)];
    const chain = [{ 'rate-limit': { limits: { rate: '1000/s', scope: 'cluster', algorithm } } }];
    const config = { shop, chain, redis: `redis://127.0.0.1:${port}` };
    const gateways = await inParallel(3, 1, () => sluice(scope, config, { cores: '0,1' }));
    const redis = new Redis({ port, host: '127.0.0.1' });
    scope.teardown(() => redis.disconnect());

    async function countsAfter(seconds) {
      await sleep(seconds * 1000);
      const series = (await Promise.all(gateways.map((gateway) => scrape(gateway, 'sluice_requests_total')))).flat();
      const time = performance.now();
      const sum = (some) => some.reduce((total, [, value]) => total + Number(value), 0);
      return {
        time,
        'requests/s': sum(series),
        'admitted/s': sum(series.filter(([{ outcome }]) => outcome === 'forwarded')),
        'Redis calls/s': Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.info('commandstats'))[1]),
      };
    }

    const load = { rate: 3334, total: 3334 * (WARM_UP + SECONDS + 1) };
    const crowds = gateways.map((gateway) => arrive(gateway.port, load, (buyer) => requestOf(buyer, '/')));
    const before = await countsAfter(WARM_UP);
    const { time, ...after } = await countsAfter(SECONDS);
    await Promise.all(crowds);
    const perSecond = (name) => Math.round(((after[name] - before[name]) * 1000) / (time - before.time));
    return Object.fromEntries(Object.keys(after).map((name) => [name, perSecond(name)]));
  });

console.log(`${cpus()[0].model}, Node ${process.version}`);
const rows = {};
for (const algorithm of ['sliding-window', 'fixed-window', 'token-bucket', 'leaky-bucket']) {
  rows[algorithm] = await run(algorithm);
}
console.table(rows);
