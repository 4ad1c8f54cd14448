import { readFile, stat } from 'node:fs/promises';
import { quoted, UnreadableFile } from '../../ledger/catalogue/import/problems.js';
import {
  foldHeading,
  isTotals,
  misshapen,
  readTable,
  type SheetTable,
  type TableRow,
} from '../../ledger/catalogue/import/table.js';
import { damageToId, readId } from '../../ledger/reconcile/id-cells.js';
import { messageOf, OperatorError } from '../../lib/errors.js';
import { IdList } from '../../sdk/id-list.js';

const MAX_FILE_BYTES = 64 * 2 ** 20;
const MAX_ROWS = 500_000;
const MAX_ID_LENGTH = 256;
/** A title is short. A word such as "user" that stands further down a plain list is somebody's id. */
const MAX_TITLE_LINES = 6;

/** Not "Members" or "Customers", which are titles. */
const ID_HEADING = /^(?:(?:account|buyer|customer|member|user)(?:id|name|no|number)?|id|login|sub|e?mail(?:address)?)$/;

const isFilled = (cell: string) => cell.trim() !== '';

/** Reads a column of ids from a spreadsheet's CSV file, or a plain list with one id a line. */
export async function readIdFile(file: string, column?: string): Promise<IdList> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MAX_FILE_BYTES) throw new Error('expected a file of at most 64MB');
    return new IdList(await idsIn(await readFile(file), column));
  } catch (error) {
    if (error instanceof UnreadableFile) throw new OperatorError(`${file}:${error.line}: ${error.message}`);
    const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    throw new OperatorError(`cannot read ${file}: ${isMissing ? 'there is no such file' : messageOf(error)}`);
  }
}

async function idsIn(bytes: Buffer, column: string | undefined): Promise<string[]> {
  const isHeading = (cell: string) =>
    !/[,;\t|]/.test(cell) &&
    (column === undefined ? ID_HEADING.test(foldHeading(cell)) : foldHeading(cell) === foldHeading(column));
  const table = await readTable(bytes, { isHeading, example: column ?? 'account', maxRows: MAX_ROWS }).catch(
    (error) => {
      if (column !== undefined) throw error;
    },
  );
  const isPlain = !table || (table.header.cells.length === 1 && table.header.line > MAX_TITLE_LINES);
  return isPlain ? plainList(bytes) : idsInColumn(table, isHeading);
}

function idsInColumn(table: SheetTable, isHeading: (cell: string) => boolean): string[] {
  const { header, rows } = table;
  const [heading, ...others] = header.cells.filter(isHeading);
  if (others.length > 0) {
    const names = [heading as string, ...others].map(quoted).join(' or ');
    throw new UnreadableFile(`the ids may be under ${names}; name the column to use`, header.line);
  }
  if (header.cells.filter(isFilled).length === 1 && rows[0]?.cells.filter(isFilled)[1] !== undefined)
    throw new UnreadableFile(
      `${quoted(heading as string)} may be a title; remove it, or head each column`,
      header.line,
    );
  const index = header.cells.indexOf(heading as string);
  return rows.flatMap((row) => {
    const cell = row.cells[index]?.trim();
    if (row === rows.at(-1) && isTotals(row)) return [];
    const problem = misshapen(row, table);
    if (problem) throw new UnreadableFile(problem, row.line);
    // Exports that were joined repeat the header.
    return cell && cell !== heading ? idIn(cell, row) : [];
  });
}

async function plainList(bytes: Buffer): Promise<string[]> {
  // Under this shape, the "header" is the first of the rows that have the most cells.
  const { header, rows } = await readTable(bytes, {
    isHeading: isFilled,
    example: 'account',
    maxRows: MAX_ROWS - 1,
    // Not "|", which ids such as auth0|42 have.
    delimiters: [',', ';', '\t'],
  });
  return [header, ...rows].flatMap((row) => {
    const [cell = '', ...others] = row.cells.filter(isFilled);
    if (others.length > 0) {
      const message = 'expected one id a line, or a header such as "account"; or else name the column to use';
      throw new UnreadableFile(message, row.line);
    }
    return cell.startsWith('# ') ? [] : idIn(cell, row);
  });
}

/** A cell such as "-" stands for no id. */
function idIn(cell: string, { line }: TableRow): string[] {
  const damage = cell.length > MAX_ID_LENGTH ? `${quoted(cell)} is too long for an id` : damageToId(cell);
  if (damage) throw new UnreadableFile(damage, line);
  return foldHeading(cell) === '' ? [] : [readId(cell)];
}
