// What a shop that collapses past its capacity gets done at ten times that capacity, alone and behind random-fail.
import { cpus } from 'node:os';
import { inScope } from '../test/support/script.js';
import { arrive, perSecond } from './impatient-crowd.js';
import { node, sluice } from './servers.js';

const CAPACITY = 200;
const SECONDS = 20;

const startShop = (scope) => node('collapsing-shop')(scope, { shop: { url: '' } });

/** Each run has a new shop, and a gateway that has seen no traffic. */
const run = (rate, seconds, options) =>
  inScope(async (scope) => {
    const shop = await startShop(scope);
    const front = options ? await sluice(scope, { shop, chain: [{ 'random-fail': options }] }) : shop;
    return arrive([front.port], { rate, seconds });
  });

const SETUPS = {
  'no gateway': undefined,
  'adaptive: { latency: 100ms }': { adaptive: { latency: '100ms' } },
  'adaptive: on': { adaptive: true },
  'above: 18/100ms': { above: '18/100ms' },
};

console.log(`${cpus()[0].model}, Node ${process.version}`);
const alone = perSecond(await run(CAPACITY * 0.9, 5), 'ok');
console.log(`The shop's peak is ${CAPACITY} answers a second by design. Alone, at 90% of that, it gave ${alone}.`);

const share = (log) => `${Math.round((100 * perSecond(log, 'ok')) / CAPACITY)}%`;
const rows = {};
for (const [name, options] of Object.entries(SETUPS)) {
  const log = await run(CAPACITY * 10, SECONDS, options);
  rows[name] = {
    'sent/s': perSecond(log, 'sent'),
    'answered/s': perSecond(log, 'ok'),
    'of the peak': share(log),
    'in the second half': share(log.slice(SECONDS / 2)),
  };
}
console.table(rows);
