import { finished } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseAtOnce } from 'csv-parse/sync';
import { UnreadableFile } from './problems.js';

// A table as a spreadsheet saves it: with any separator, perhaps under a title, and with empty rows.

const DELIMITERS = [',', ';', '\t', '|'];
/** The header is looked for in this much of the file. */
const MAX_HEADER_ROWS = 50;
const MAX_HEADER_BYTES = 64 * 2 ** 10;
const MAX_ROW_BYTES = 2 ** 20;
/** Empty rows included. It is twice what a sheet of Excel can have. */
const MAX_LINES = 2 ** 21;
const LINE_ENDS = Buffer.from('\r\n');
const BYTES_PER_TURN = 16 * 2 ** 10;

/** How .xlsx, .ods and .numbers files begin, and how .xls files do. */
const WORKBOOK_SIGNATURE = /^(?:504b0304|d0cf11e0)/;
export const SAVE_AS_UTF8 = 'save the file as "CSV UTF-8"';

const CSV_OPTIONS: Options = {
  bom: true,
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
  max_record_size: MAX_ROW_BYTES,
};

export interface TableRow {
  /** The line on which the row begins. */
  line: number;
  cells: string[];
}

export interface SheetTable {
  delimiter: string;
  header: TableRow;
  /** Those under the header that are not empty. */
  rows: TableRow[];
  /** The last row, if no line end follows it. */
  unendedRow: TableRow | undefined;
}

export interface SheetShape {
  /** The header is the row that has the most such cells. */
  isHeading(cell: string): boolean;
  /** Some headings, for the message when there are none. */
  example: string;
  maxRows: number;
  /** The separators that the file may have, if not all the usual ones. */
  delimiters?: readonly string[];
}

/** "Per User", "per-user" and "per_user" are one heading. */
export const foldHeading = (heading: string): string =>
  heading
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');

/** Rejects with `UnreadableFile`. */
export async function readTable(bytes: Buffer, shape: SheetShape): Promise<SheetTable> {
  const { delimiter, index } = findHeader(bytes, shape);
  const rows: TableRow[] = [];
  let [line, records] = [1, 0];
  const parser = parse({ ...CSV_OPTIONS, delimiter }).on('data', (cells: string[]) => {
    if (records++ >= index && cells.some((cell) => cell.trim() !== '')) rows.push({ line, cells });
    line += cells.reduce((lines, cell) => lines + (cell.match(/\r\n?|\n/g)?.length ?? 0), 1);
  });
  const failure = finished(parser).catch((error: Error) => error);
  const assertWithinLimits = () => {
    const extra = rows[shape.maxRows + 1];
    if (extra) throw new UnreadableFile(`the file has more than ${shape.maxRows} rows; split it`, extra.line);
    if (line > MAX_LINES) throw new UnreadableFile(`the file has more than ${MAX_LINES} lines`, line);
  };

  for (let start = 0; start < bytes.length && !parser.destroyed; start += BYTES_PER_TURN) {
    await nextTurn();
    assertWithinLimits();
    parser.write(bytes.subarray(start, start + BYTES_PER_TURN));
  }
  parser.end();
  const error = await failure;
  if (error) throw error instanceof CsvError ? new UnreadableFile(explain(error), line) : error;
  assertWithinLimits();
  const unendedRow = bytes.subarray(-2).some((byte) => LINE_ENDS.includes(byte)) ? undefined : rows.at(-1);
  return { delimiter, header: rows[0] as TableRow, rows: rows.slice(1), unendedRow };
}

/** The separator under which some row has the most headings, and that row. A line such as `sep=;` is just a title. */
function findHeader(bytes: Buffer, shape: SheetShape): { delimiter: string; index: number } {
  const { isHeading, example, delimiters = DELIMITERS } = shape;
  if (WORKBOOK_SIGNATURE.test(bytes.toString('hex', 0, 4))) {
    throw new UnreadableFile(`this is a workbook such as .xlsx, and not CSV; open it, and ${SAVE_AS_UTF8}`);
  }
  const start = bytes.subarray(0, MAX_HEADER_BYTES);
  let best = { delimiter: ',', index: 0, headings: 0 };
  for (const delimiter of delimiters) {
    const records = parseAtOnce(start, {
      ...CSV_OPTIONS,
      delimiter,
      to: MAX_HEADER_ROWS,
      skip_records_with_error: true,
    });
    for (const [index, cells] of records.entries()) {
      // Text in an encoding that the parser does not know has a NUL beside each letter.
      const headings = cells.filter((cell) => !cell.includes('\0') && isHeading(cell)).length;
      if (headings > best.headings) best = { delimiter, index, headings };
    }
  }
  if (best.headings > 0) return best;
  const text = start.toString();
  if (text.trim() === '') throw new UnreadableFile('the file is empty');
  const hint = /[\0\ufffd]/.test(text) ? `; the text may not be UTF-8, so ${SAVE_AS_UTF8}` : '';
  throw new UnreadableFile(`none of the first ${MAX_HEADER_ROWS} rows is a header such as: ${example}${hint}`);
}

function explain({ code }: CsvError): string {
  if (code === 'CSV_QUOTE_NOT_CLOSED') return 'a quote (") opens in this row and never closes';
  if (code === 'CSV_MAX_RECORD_SIZE') return 'this row is longer than 1MB; look for a quote (") that never closes';
  return 'this row has text after a closing quote; within quotes, write " as ""';
}

/** The complaint about a row whose cells have moved, as they do after 1,500 without quotes, or that was cut short. */
export function misshapen(row: TableRow, { header, delimiter, unendedRow }: SheetTable): string | undefined {
  const counts = `the row has ${row.cells.length} cells and the header ${header.cells.length}`;
  if (row === unendedRow && row.cells.length < header.cells.length)
    return `${counts}, and the file ends in it, so it may have been cut short; save it again, or end the line`;
  if (!row.cells.slice(header.cells.length).some(Boolean)) return undefined;
  return `${counts}; put quotes around a cell that contains ${JSON.stringify(delimiter)}`;
}

export const isTotals = ({ cells }: TableRow): boolean => /^(?:grand )?totals?:?$/i.test(cells.find(Boolean) ?? '');
