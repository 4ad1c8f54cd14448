// Runs sales under faults, and judges them by the shop's own record. See docs/guarantees.md.
import { createHash } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { inParallel } from '../test/support/wait.js';
import { FAULTS } from './faults.js';
import { playRound } from './round.js';

function whole(text) {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Expected a whole number above zero.');
  return Number(text);
}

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

/** Stands in for tap's test object, which the shared helpers clean up through. */
class Scope {
  static open = new Set();
  #teardowns = [];

  constructor() {
    Scope.open.add(this);
  }

  teardown(action) {
    this.#teardowns.push(action);
  }

  async close() {
    while (this.#teardowns.length > 0) await this.#teardowns.pop()();
    Scope.open.delete(this);
  }
}

let interrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    interrupted = true;
    await Promise.all([...Scope.open].map((scope) => scope.close()));
    process.exit(1);
  });
}

const kinds = options.fault ?? Object.keys(FAULTS);
const COLUMNS = ['faults', 'oversold', 'overLimit', 'stranded', 'failedAudits', 'unfinished', 'recoveries', 'doubts'];
const table = Object.fromEntries(kinds.map((kind) => [kind, Object.fromEntries(COLUMNS.map((column) => [column, 0]))]));

await inParallel(kinds.length * options.rounds, options.jobs, async (index) => {
  if (interrupted) return;
  const kind = kinds[index % kinds.length];
  const name = `${kind} ${Math.floor(index / kinds.length) + 1}`;
  const scope = new Scope();
  const result = await playRound(scope, FAULTS[kind], seeded(`${options.seed} ${name}`)).catch((error) => {
    console.error(`${name}:`, error);
    return { unfinished: 1 };
  });
  await scope.close();
  console.error(`${name}: ${JSON.stringify(result)}`);
  for (const [column, count] of Object.entries({ faults: 1, ...result })) table[kind][column] += count;
});

console.table(table);
const failed = kinds.filter((kind) => {
  const { oversold, overLimit, stranded, failedAudits, unfinished } = table[kind];
  return stranded + failedAudits + unfinished + (FAULTS[kind].mayOversell ? 0 : oversold + overLimit) > 0;
});
console.log(failed.length > 0 ? `Broken under: ${failed.join(', ')}` : `Every promise held (seed ${options.seed}).`);
process.exit(failed.length > 0 ? 1 : 0);
