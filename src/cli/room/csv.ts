import { pipeline } from 'node:stream/promises';
import { stringify } from 'csv-stringify';
import { asTextCell, NEEDS_QUOTES } from '../../ledger/catalogue/import/text-cells.js';

/** Prints rows so that a spreadsheet keeps each text as it is, and runs none as a formula. */
export async function printCsv(rows: Iterable<object>, columns: string[]): Promise<void> {
  const csv = stringify({ columns, header: true, cast: { string: asTextCell }, quoted_match: NEEDS_QUOTES });
  await pipeline(rows, csv, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    // The reader, such as `head`, has had enough.
    if (error.code !== 'EPIPE') throw error;
  });
}
