// What a challenge costs the gateway, beside an ordinary refusal, and how fast the page's solver is.
// docs/plugins/challenge.md has the figures.
import { cpus } from 'node:os';
import { solveChallenge } from 'altcha-lib';
import { Command } from 'commander';
import { deriveKey } from '../plugins/challenge/browser/sha256.js';
import { CHALLENGE } from '../test/support/challenge.js';
import { startRedis } from '../test/support/redis.js';
import { inScope, whole } from '../test/support/script.js';
import { FULL_CHAIN, SOLD_OUT, soldOut } from './scenarios.js';
import { sluice } from './servers.js';
import { measure, median, warmUp } from './wrk.js';

const { runs, seconds, buyers } = new Command('node bench/challenge.js')
  .option('--runs <count>', 'interleaved runs of each kind of request', whole, 7)
  .option('--seconds <count>', 'the length of a run', whole, 2)
  .option('--buyers <count>', 'each with a cookie and an address', whole, 200_000)
  .parse()
  .opts();

// These two are well formed and have not run out, so each costs the gateway a check of its signature.
const tomorrow = Date.now() + 86_400_000;
const SIGNATURE = 'A'.repeat(22);
const WRONG_SOLUTION = [`Challenge-Id: work.${tomorrow}.${'0'.repeat(32)}.${SIGNATURE}`, 'Challenge-Solution: 7'];
const FORGED_CLEARANCE = [`Challenge-Clearance: ${tomorrow}.-.${SIGNATURE}`];

const refused = { method: 'GET', path: '/guarded', status: 403, marker: 'challenge_required' };
const REQUESTS = {
  'sold_out, to compare': SOLD_OUT,
  'no clearance': refused,
  'a forged clearance': { ...refused, headers: FORGED_CLEARANCE },
  'a wrong solution': { method: 'POST', path: CHALLENGE, headers: WRONG_SOLUTION, status: 403, marker: 'is wrong' },
  'a new challenge': { method: 'POST', path: CHALLENGE, status: 200, marker: 'keyPrefix' },
};

async function gatewayCosts(scope) {
  const redis = await startRedis(scope);
  const routes = [
    { name: 'guarded', match: { path: '/guarded' }, chain: ['challenge'] },
    { name: 'rest', match: { path: '/*' }, chain: FULL_CHAIN.slice(1) },
  ];
  const server = await sluice(scope, {
    ...soldOut(),
    routes,
    redis: redis.url,
    secret: 'a secret for this bench only',
  });
  const kinds = [];
  for (const [name, request] of Object.entries(REQUESTS)) {
    const work = { ...request, buyers };
    kinds.push({ name, work, size: await warmUp(server, work, seconds), costs: [] });
  }
  for (let run = 0; run < runs; run++) {
    for (const { work, size, costs } of kinds) costs.push((await measure(server, work, seconds, size)).cpu);
  }
  const usual = median(kinds[0].costs);
  const row = (cpu) => ({ 'CPU µs': Number(cpu.toFixed(1)), '÷ sold_out': Number((cpu / usual).toFixed(2)) });
  console.table(Object.fromEntries(kinds.map(({ name, costs }) => [name, row(median(costs))])));
  console.log(`Keys that challenges wrote to Redis: ${(await redis.call('KEYS', '*challenge*')).length}`);
}

/** No counter gives this hash, so the solver runs until its time is up. */
async function triesPerSecond() {
  const parameters = { salt: '00'.repeat(8), nonce: '00'.repeat(8), keyPrefix: 'ff'.repeat(16) };
  let tries = 0;
  const counting = (...input) => {
    tries++;
    return deriveKey(...input);
  };
  await solveChallenge({ challenge: { parameters }, deriveKey: counting, timeout: 1000 * seconds });
  return Math.round(tries / seconds);
}

console.log(`${cpus()[0].model}, Node ${process.version}; medians of ${runs} runs of ${seconds} s`);
await inScope(gatewayCosts);
console.log(`The page's solver, on one core: ${await triesPerSecond()} tries a second`);
