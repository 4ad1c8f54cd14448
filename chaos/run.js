// Runs sales under faults, and judges them by the shop's own record. See docs/guarantees.md.
import { createHash } from 'node:crypto';
import { Command, Option } from 'commander';
import { inScope, whole } from '../test/support/script.js';
import { inParallel } from '../test/support/wait.js';
import { FAULTS } from './faults.js';
import { playRound } from './round.js';

const options = new Command('npm run chaos --')
  .option('--rounds <count>', 'sales to run for each kind of fault', whole, 1)
  .option('--seed <number>', 'decides modes, buyers and the moment of each fault', whole, 1)
  .option('--jobs <count>', 'sales to run side by side', whole, 2)
  .addOption(new Option('--fault <kinds...>', 'only these').choices(Object.keys(FAULTS)))
  .parse()
  .opts();

function seeded(name) {
  let draws = 0;
  return () => createHash('sha1').update(`${name} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
}

const kinds = options.fault ?? Object.keys(FAULTS);
const COLUMNS = [
  'faults',
  'queued',
  'oversold',
  'overLimit',
  'doubled',
  'stranded',
  'failedAudits',
  'unfinished',
  'recoveries',
  'doubts',
];
const table = Object.fromEntries(kinds.map((kind) => [kind, Object.fromEntries(COLUMNS.map((column) => [column, 0]))]));

await inParallel(kinds.length * options.rounds, options.jobs, async (index) => {
  const kind = kinds[index % kinds.length];
  const name = `${kind} ${Math.floor(index / kinds.length) + 1}`;
  const result = await inScope((scope) => playRound(scope, FAULTS[kind], seeded(`${options.seed} ${name}`))).catch(
    (error) => {
      console.error(`${name}:`, error);
      return { unfinished: 1 };
    },
  );
  console.error(`${name}: ${JSON.stringify(result)}`);
  for (const [column, count] of Object.entries({ faults: 1, ...result })) table[kind][column] += count;
});

console.table(table);
const failed = kinds.filter((kind) => {
  const { oversold, overLimit, doubled, stranded, failedAudits, unfinished } = table[kind];
  return stranded + failedAudits + unfinished + (FAULTS[kind].mayOversell ? 0 : oversold + overLimit + doubled) > 0;
});
console.log(failed.length > 0 ? `Broken under: ${failed.join(', ')}` : `Every promise held (seed ${options.seed}).`);
process.exit(failed.length > 0 ? 1 : 0);
