import { importChange } from '../../admin/audit/changes.js';
import { type ImportReport, importSales, MAX_IMPORT_BYTES, readSales } from '../../ledger/catalogue/import/index.js';
import { byLine } from '../../ledger/catalogue/import/problems.js';
import type { TimeZone } from '../../ledger/catalogue/import/time-zone.js';
import { counted } from '../words.js';
import { saleCommand } from './command.js';
import { readInputFile } from './input-file.js';
import { problemLines } from './problem-lines.js';
import { timeZone } from './zone.js';

const ROWS_PER_PROGRESS_LINE = 5000;
/** Of each list, in text. JSON has them whole. */
const MAX_SHOWN = 20;

interface ImportFlags {
  dryRun?: true;
  zone?: TimeZone;
}

function progressOnStderr(): (rows: number) => void {
  let shown = 0;
  return (rows) => {
    if (rows - shown < ROWS_PER_PROGRESS_LINE) return;
    shown = rows;
    console.error(`read ${rows} rows`);
  };
}

function abridged(lines: string[]): string[] {
  if (lines.length <= MAX_SHOWN) return lines;
  return [...lines.slice(0, MAX_SHOWN), `  and ${lines.length - MAX_SHOWN} more; --json lists them all`];
}

function describe({ added, changed, unchanged }: ImportReport, dryRun: boolean): string {
  const counts = dryRun
    ? `Would add ${counted(added.length, 'sale')} and change ${changed.length}`
    : `Added ${counted(added.length, 'sale')} and changed ${changed.length}`;
  return [
    ...abridged(added.map((name) => `+ ${name}`)),
    ...abridged(changed.map(({ name, changes }) => `~ ${name}  ${changes.join(', ')}`)),
    `${counts}; ${unchanged} unchanged.${dryRun ? ' Nothing was written.' : ''}`,
  ].join('\n');
}

export const importFile = saleCommand(
  'import',
  'add and change sales from a CSV or JSON file, all or none',
  async ({ catalogue, store, config, trail }, file: string, { dryRun, zone }: ImportFlags) => {
    const { bytes } = await readInputFile(file, MAX_IMPORT_BYTES);
    const format = /\.json$/i.test(file) ? 'json' : 'csv';
    const read = await readSales({ bytes, format, zone: zone?.name }, progressOnStderr());
    for (const note of read.notes) console.error(`note: ${note}`);

    if (read.rows.length >= ROWS_PER_PROGRESS_LINE) console.error('checking them against the catalogue');
    const writes = !dryRun && read.problems.length === 0;
    // A database that is down could not confirm the import, which would be in force all the same.
    if (writes) await store.database?.probe();
    if (writes) await catalogue.restore();
    // The good rows of a bad file are checked too, so that one run reports everything.
    const report = await importSales(catalogue.replica, store, read.rows, {
      campaigns: config.campaigns && [...config.campaigns.keys()],
      inFile: config.sales,
      dryRun: !writes,
    });
    for (const note of report.notes) console.error(`note: ${note}`);
    const problems = [...read.problems, ...report.problems].sort(byLine);
    const imported = !dryRun && problems.length === 0;
    const json = { imported, ...report, problems, notes: [...read.notes, ...report.notes] };
    if (problems.length > 0) {
      const verdict = `Nothing was imported: ${file} has ${counted(problems.length, 'problem')}.`;
      return { json, text: [...problemLines(file, problems), verdict].join('\n'), failed: true };
    }
    if (imported) trail.record(importChange(report));
    if (imported) await catalogue.replica.acknowledged().then(() => catalogue.updateCopy());
    return { json, text: describe(report, !imported) };
  },
)
  .argument('<file>', "a table whose columns are name and a sale's keys; a name that ends in .json is read as JSON")
  .option('--dry-run', 'show what would be added and changed, and write nothing')
  .option('--zone <zone>', 'the time zone of times that have none, such as Asia/Shanghai', timeZone);
