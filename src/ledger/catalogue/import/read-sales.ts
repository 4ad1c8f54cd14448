import type { SaleConfig } from '../../../config/sales.js';
import { AdminProblem } from '../../../sdk/admin.js';
import { csvDrafts } from './csv-sales.js';
import { MAX_IMPORT_BYTES, type SaleDrafts } from './drafts.js';
import { jsonDrafts } from './json-sales.js';
import { byLine, quoted, type RowProblem, UnreadableFile } from './problems.js';
import { checkKeys, describeKeyProblem, type KeyProblem } from './sale-keys.js';
import { EXPECTED_ZONE, TimeZone } from './time-zone.js';

export interface SalesInput {
  bytes: Buffer;
  format: 'csv' | 'json';
  /** For times that have no zone of their own. */
  zone?: string;
}

export interface ImportedRow {
  line: number;
  sale: SaleConfig;
}

export interface SalesRead {
  /** The rows that have no problem. */
  rows: ImportedRow[];
  problems: RowProblem[];
  /** What was ignored, such as a column of remarks. */
  notes: string[];
}

/** Reads a file of sales, in turns with other work. It rejects only for an unknown zone, with an `AdminProblem`. */
export async function readSales(input: SalesInput, onProgress?: (rows: number) => void): Promise<SalesRead> {
  const { batches, problems, notes } = await draftsIn(input);
  const rows: ImportedRow[] = [];
  let count = 0;
  for await (const drafts of batches) {
    for (const { line, name, keys, typed, problems: ofCells } of drafts) {
      const result = checkKeys(name, keys);
      const ofKeys = Array.isArray(result) ? result.filter(({ key }) => !ofCells.some((cell) => cell.key === key)) : [];
      for (const problem of [...ofCells, ...ofKeys.map((problem) => asTyped(problem, typed))])
        problems.push({ line, message: describeKeyProblem(problem) });
      if (!Array.isArray(result) && ofCells.length === 0) rows.push({ line, sale: result });
    }
    count += drafts.length;
    onProgress?.(count);
  }
  return { rows, problems: problems.sort(byLine), notes };
}

/** Makes a message end with the cell as it was typed. One on `sku` names a part of the cell, and stays. */
function asTyped({ key, message }: KeyProblem, typed: Record<string, string>): KeyProblem {
  const cell = key !== 'sku' && Object.hasOwn(typed, key) ? typed[key] : undefined;
  return { key, message: cell === undefined ? message : message.replace(/, got .*$/, () => `, got ${quoted(cell)}`) };
}

async function draftsIn({ bytes, format, zone: zoneName }: SalesInput): Promise<SaleDrafts> {
  const zone = zoneName === undefined ? undefined : TimeZone.named(zoneName);
  if (zoneName !== undefined && !zone) {
    throw new AdminProblem(400, 'bad_request', `zone: expected ${EXPECTED_ZONE}, got ${quoted(zoneName)}`);
  }
  try {
    if (bytes.length > MAX_IMPORT_BYTES) throw new UnreadableFile('the file is larger than 64MB; split it');
    return await (format === 'csv' ? csvDrafts : jsonDrafts)(bytes, zone);
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    return { batches: [], problems: [{ line: error.line, message: error.message }], notes: [] };
  }
}
