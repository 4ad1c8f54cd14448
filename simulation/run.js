// Runs the ledger under simulated faults. See docs/simulation.md.
import { Command, Option } from 'commander';
import { whole } from '../test/support/script.js';
import { playRounds, startJob } from './jobs.js';
import { SAFEGUARDS } from './safeguards.js';
import { SETUPS, setupOf } from './setups.js';

const MAX_FAILURES = 10;

const command = new Command('npm run simulate --')
  .option('--faults <count>', 'play rounds until this many faults have been injected', whole, 10_000)
  .option('--from <seed>', 'the seed of the first round', whole, 1)
  .option('--seed <number>', 'play only this round', whole)
  .option('--trace', 'with --seed, print all that happens')
  .option('--jobs <count>', 'processes to play rounds in', whole, 1)
  .addOption(new Option('--setup <name>', 'in place of the one that each seed has').choices(Object.keys(SETUPS)))
  .addOption(new Option('--without <safeguard>', 'leave this out of the code').choices(Object.keys(SAFEGUARDS)))
  .addOption(
    new Option('--safeguards [names...]', 'leave out each in turn, and look for a round that fails')
      .choices(Object.keys(SAFEGUARDS))
      .conflicts(['without', 'seed', 'setup']),
  )
  .parse();
const options = command.opts();
const isSingle = options.seed !== undefined;
if (options.trace && !isSingle) command.error('error: --trace needs --seed');

function roundOf(seed, without) {
  const { setup = setupOf(seed), focus } = SAFEGUARDS[without] ?? {};
  return { seed, setup: options.setup ?? setup, focus, trace: options.trace && 'print' };
}

/** Returns the results, by seed. Without a safeguard, one failure is enough. */
async function play(without, onFailure = () => {}) {
  const results = [];
  let [seed, faults, failures] = [options.seed ?? options.from, 0, 0];
  const isDone = () =>
    isSingle ? seed > options.seed : faults >= options.faults || failures >= (without ? 1 : MAX_FAILURES);
  const nextRound = () => (isDone() ? undefined : roundOf(seed++, without));
  await playRounds({ jobs: isSingle ? 1 : options.jobs, without }, nextRound, (result) => {
    results.push(result);
    const thousands = Math.floor(faults / 1000);
    faults += result.counts.faults;
    if (Math.floor(faults / 1000) > thousands) console.error(`${faults} faults in ${results.length} rounds so far`);
    if (!result.failure) return;
    failures++;
    onFailure(result);
  });
  return results.sort((a, b) => a.seed - b.seed);
}

async function checkPromises() {
  const { without } = options;
  const results = await play(without, ({ seed, setup, failure }) => {
    console.log(`seed ${seed}: ${failure.check}: ${failure.detail}`);
    console.log(
      `  npm run simulate -- --seed ${seed} --setup ${setup}${without ? ` --without ${without}` : ''} --trace`,
    );
  });
  const table = {};
  for (const { setup, counts, failure } of results) {
    table[setup] ??= {};
    for (const [column, count] of Object.entries({ rounds: 1, ...counts, failures: failure ? 1 : 0 }))
      table[setup][column] = (table[setup][column] ?? 0) + count;
  }
  console.table(table);
  const failures = results.filter(({ failure }) => failure).length;
  console.log(failures > 0 ? `${failures} of ${results.length} rounds failed.` : 'Every promise held.');
  return failures === 0;
}

/** A safeguard counts as caught by a round that fails without it, and passes with it. */
async function checkSafeguards(names) {
  const intact = await startJob();
  let missed = 0;
  for (const name of names) {
    const results = await play(name);
    const { seed, failure } = results.find(({ failure }) => failure) ?? {};
    const failsAnyway = failure && (await intact.play(roundOf(seed, name))).failure;
    const verdict = failure ? `seed ${seed}: ${failure.check}` : `NOT CAUGHT in ${results.length} rounds`;
    console.log(`${name.padEnd(20)} ${verdict}${failsAnyway ? `, BUT WITH IT TOO: ${failsAnyway.check}` : ''}`);
    if (!failure || failsAnyway) missed++;
  }
  intact.close();
  return missed === 0;
}

const safeguards = options.safeguards === true ? Object.keys(SAFEGUARDS) : options.safeguards;
process.exitCode = (await (safeguards ? checkSafeguards(safeguards) : checkPromises())) ? 0 : 1;
