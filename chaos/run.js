// Runs sales under faults, and judges them by the shop's own record. See docs/guarantees.md.
import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { sluice } from '../test/support/gateway.js';
import { inScope, whole } from '../test/support/script.js';
import { inParallel } from '../test/support/wait.js';
import { FAULTS } from './faults.js';
import { seeded } from './random.js';
import { playRound, RECORDS, SOURCES } from './round.js';

const command = new Command('npm run chaos --')
  .option('--rounds <count>', 'sales to run for each kind of fault', whole, 1)
  .option('--seed <number>', 'decides modes, buyers and the moment of each fault', whole, 1)
  .option('--jobs <count>', 'sales to run side by side', whole, 4)
  .option('--cli <file>', "another build's dist/src/cli/main.js, to judge in place of this one", (file) =>
    resolve(file),
  )
  .addOption(new Option('--fault <kinds...>', 'only these').choices(Object.keys(FAULTS)))
  .addOption(new Option('--source <name>', 'where the sale comes from, in place of a draw').choices(SOURCES))
  .addOption(new Option('--record <name>', 'where claims are recorded, in place of a draw').choices(RECORDS))
  .parse();
const options = command.opts();

/** What a fault with `mayOversell` is excused, what none is, and what is only reported. */
const OVERSELLING = ['oversold', 'overLimit', 'doubled'];
const FAILURES = ['stranded', 'unrecorded', 'failedAudits', 'unfinished'];
const COLUMNS = [
  'faults',
  'queued',
  'imported',
  ...OVERSELLING,
  ...FAILURES,
  'automatic',
  'manual',
  'completes',
  'doubts',
  'refunds',
  'stale',
];

const { cli } = options;
const schema = (await sluice(['schema'], { cli })).stdout;
const source = schema.includes('"campaigns"') ? options.source : 'file';
const build = { cli, source, knowsCancel: schema.includes('"cancel"'), recoversItself: schema.includes('"recovery"') };
const records = (schema.includes('"database"') ? RECORDS : ['journal']).filter(
  (record) => record === (options.record ?? record),
);

function recordsFor({ needs, forbidsCommands }) {
  if (forbidsCommands && !build.recoversItself) return [];
  return records.filter((record) => !needs || (needs === 'journals') === (record === 'journal'));
}

/** Undefined if the fault does not suit the build or `--record`. A kind's rounds take the records in turn. */
function planRound(kind, index) {
  const title = `${kind} ${index + 1}`;
  const random = seeded(`${options.seed} ${title}`);
  const fault = typeof FAULTS[kind] === 'function' ? FAULTS[kind](random) : FAULTS[kind];
  const choices = recordsFor(fault);
  const first = Math.floor(seeded(`${options.seed} ${kind} record`)() * choices.length);
  const record = choices[(first + index) % choices.length];
  return record && { kind, fault, record, random, name: `${title} (${fault.name ? `${fault.name}, ` : ''}${record})` };
}

function failingColumns({ fault, record }) {
  const hasDatabase = record !== 'journal';
  return [
    ...FAILURES,
    ...(hasDatabase || !fault.mayOversell ? OVERSELLING : []),
    ...(hasDatabase || fault.forbidsCommands ? ['manual'] : []),
  ];
}

const kinds = options.fault ?? Object.keys(FAULTS);
const rounds = Array.from({ length: options.rounds }, (_, index) => kinds.map((kind) => planRound(kind, index)))
  .flat()
  .filter(Boolean);
const unplayed = kinds.filter((kind) => !rounds.some((round) => round.kind === kind));
if (unplayed.length > 0) {
  const message = `Not for this build or record: ${unplayed.join(', ')}`;
  if (options.fault || rounds.length === 0) command.error(message);
  console.error(message);
}

const results = await inParallel(rounds.length, options.jobs, async (index) => {
  const round = rounds[index];
  const began = performance.now();
  const counts = await inScope((scope) => playRound(scope, { ...round, build })).catch((error) => {
    console.error(`${round.name}:`, error);
    return { unfinished: 1 };
  });
  console.error(`${round.name}, ${Math.round((performance.now() - began) / 1000)}s: ${JSON.stringify(counts)}`);
  return { ...round, counts: { faults: 1, ...counts } };
});

const table = {};
for (const kind of kinds) {
  for (const record of records) {
    const played = results.filter((round) => round.kind === kind && round.record === record);
    const sum = (column) => [column, played.reduce((total, { counts }) => total + (counts[column] ?? 0), 0)];
    if (played.length > 0) table[`${kind}, ${record}`] = Object.fromEntries(COLUMNS.map(sum));
  }
}
console.table(table);
const failed = results.filter((round) => failingColumns(round).some((column) => round.counts[column] > 0));
const names = failed.map(({ name }) => name).join(', ');
console.log(failed.length > 0 ? `Broken under: ${names}` : `Every promise held (seed ${options.seed}).`);
process.exit(failed.length > 0 ? 1 : 0);
