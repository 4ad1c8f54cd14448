import { pipeline } from 'node:stream/promises';
import { Option } from 'commander';
import { stringify } from 'csv-stringify/sync';
import { asTextCell, NEEDS_QUOTES, withoutFormula } from '../../ledger/catalogue/import/text-cells.js';
import type { Claim } from '../../ledger/model/records.js';
import { describeClaim } from '../../ledger/model/summary.js';
import { nameOrAll, saleName } from './arguments.js';
import { saleCommand } from './command.js';
import { refuseFrozen } from './context.js';

const COLUMNS = ['id', 'sale', 'buyer', 'quantity', 'state', 'claimed_at', 'expires_at', 'order', 'sku'];

interface ExportFlags {
  all?: true;
  spreadsheet?: true;
}

export const exportClaims = saleCommand(
  'export',
  'write the claims as CSV, oldest first',
  async (context, given: string | undefined, flags: ExportFlags) => {
    const name = nameOrAll(given, flags);
    const standings = name === undefined ? await context.everySale() : [await context.readable(name)];
    refuseFrozen(standings);
    async function* claims() {
      for (const { name, hasLedger } of standings) if (hasLedger) yield* context.store.scan(name);
    }
    const csv = () => csvExport(claims(), flags.spreadsheet === true);
    return { write: (out, json) => pipeline(json ? jsonExport(claims()) : csv(), out, { end: false }) };
  },
)
  .argument('[name]', "the sale's name", saleName)
  .option('--all', 'the claims of every sale, removed ones too')
  .addOption(
    new Option('--spreadsheet', "also put ' before order ids such as 007, which a spreadsheet would change").conflicts(
      'json',
    ),
  );

const rowsOf = (claims: Claim[]) => claims.filter(({ quantity }) => quantity > 0).map(describeClaim);

/** Programs read these files too, so without `marksAll`, only `sku` is marked as text wherever it needs to be. */
async function* csvExport(batches: AsyncIterable<Claim[]>, marksAll: boolean): AsyncGenerator<string> {
  const string = (text: string, { column }: { column?: string | number }) =>
    marksAll || column === 'sku' ? asTextCell(text) : withoutFormula(text);
  const options = { columns: COLUMNS, cast: { string }, quoted_match: NEEDS_QUOTES };
  yield stringify([COLUMNS]);
  for await (const claims of batches) yield stringify(rowsOf(claims), options);
}

/** One array, indented like the JSON of the other commands. */
async function* jsonExport(batches: AsyncIterable<Claim[]>): AsyncGenerator<string> {
  let isEmpty = true;
  for await (const claims of batches) {
    const rows = rowsOf(claims);
    if (rows.length === 0) continue;
    yield (isEmpty ? '[' : ',') + JSON.stringify(rows, null, 2).slice('['.length, -'\n]'.length);
    isEmpty = false;
  }
  yield isEmpty ? '[]\n' : '\n]\n';
}
