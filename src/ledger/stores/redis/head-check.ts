import pLimit from 'p-limit';
import { type SaleRecord, sameMark } from '../../model/records.js';
import type { SaleTables } from '../../record/database/tables.js';

const PEEK_BATCH_SIZE = 500;
const MAX_CHECKS_AT_ONCE = 8;

export interface HeadCheckContext {
  readonly tables: Pick<SaleTables, 'readRows'>;
  peek(sales: readonly string[]): Promise<(SaleRecord | undefined)[]>;
  /** Asks the sale for its status, with the database's last event among those that it must have. */
  check(sale: string): Promise<unknown>;
}

/**
 * Checks each sale whose last event in Redis is not the database's. Nobody asks an idle sale that looks sold out, so
 * without this its rollback could go unnoticed. One that Redis lacks altogether is found by the catalogue.
 * It rejects if any check failed, once it has tried the others.
 */
export async function checkHeads({ tables, peek, check }: HeadCheckContext): Promise<void> {
  const rows = (await tables.readRows()).filter(({ head }) => head.seq > 0);
  const failures: unknown[] = [];
  for (let from = 0; from < rows.length; from += PEEK_BATCH_SIZE) {
    const batch = rows.slice(from, from + PEEK_BATCH_SIZE);
    const records = await peek(batch.map(({ name }) => name));
    const suspects = batch.filter(({ head }, index) => records[index] && !sameMark(records[index], head));
    await pLimit(MAX_CHECKS_AT_ONCE).map(suspects, ({ name }) => check(name).catch((error) => failures.push(error)));
  }
  if (failures.length > 0) throw failures[0];
}
