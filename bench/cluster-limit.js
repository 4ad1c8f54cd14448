// How closely three gateways keep to a cluster limit of 1,000/s under ten times that load, and what it costs Redis.
import { cpus } from 'node:os';
import { Redis } from 'ioredis';
import { inScope } from '../test/support/script.js';
import { inParallel } from '../test/support/wait.js';
import { arrive, perSecond } from './arrivals.js';
import { sluice, startRedis, startShop } from './servers.js';

const SECONDS = 10;

/** Left out of the figures: a limit starts with a period's worth in hand, and the gateways start cold. */
const WARM_UP = 3;

const run = (algorithm) =>
  inScope(async (scope) => {
    const [shop, { port }] = [await startShop(scope), await startRedis(scope)];
    const chain = [{ 'rate-limit': { limits: { rate: '1000/s', scope: 'cluster', algorithm } } }];
    const config = { shop, chain, redis: `redis://127.0.0.1:${port}` };
    const gateways = await inParallel(3, 1, () => sluice(scope, config, { cores: '0,1' }));
    const ports = gateways.map(({ port }) => port);
    await arrive(ports, { rate: 2000, seconds: 2 });
    const redis = new Redis({ port, host: '127.0.0.1' });
    scope.teardown(() => redis.disconnect());
    await redis.config('RESETSTAT');
    const log = await arrive(ports, { rate: 10_000, seconds: WARM_UP + SECONDS, patience: 2000 });
    const calls = Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.info('commandstats'))[1]);
    const steady = log.slice(WARM_UP);
    return {
      'sent/s': perSecond(steady, 'sent'),
      'admitted/s': perSecond(steady, 'ok'),
      'Redis calls/s': Math.round(calls / log.length),
    };
  });

console.log(`${cpus()[0].model}, Node ${process.version}`);
const rows = {};
for (const algorithm of ['sliding-window', 'fixed-window', 'token-bucket', 'leaky-bucket']) {
  rows[algorithm] = await run(algorithm);
}
console.table(rows);
