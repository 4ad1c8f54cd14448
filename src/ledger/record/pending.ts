// Work that a gateway has on disk or in the database, and the store does not have yet.

import { join } from 'node:path';
import type { Log, SettlementAction, SettlementTarget } from '../../sdk/index.js';
import type { Command } from '../model/commands.js';
import type { SettlementReport } from '../model/records.js';
import type { PendingQuery, PendingRow, PendingTables, SharedTables } from './database/shared-tables.js';
import { FileOutbox } from './outbox.js';

/** A callback that is on its way to the shop, as it is recorded. */
export interface Intent extends SettlementReport {
  target: SettlementTarget;
  how: SettlementAction;
  /** Its key in a claim's `callbacks`. */
  attempt: string;
  /** When the shop's answer is overdue, by the store's clock. */
  deadline: number;
}

export const owedFolder = (journal: string): string => join(journal, 'owed');
export const refundsFolder = (stateDir: string): string => join(stateDir, 'refunds');
export const reportsFolder = (stateDir: string): string => join(stateDir, 'index', 'reports');
export const callbacksFolder = (stateDir: string): string => join(stateDir, 'callbacks');

/** A file that cannot be read was torn by a crash before anything was promised. The gateway logs it when it starts. */
const SILENT: Pick<Log, 'error'> = { error() {} };

/** The commands that a gateway owes the store, from the folder of a sale's journal. */
export async function readOwed(journal: string): Promise<Command[]> {
  return (await new FileOutbox<Command>(owedFolder(journal), SILENT).read()).map(({ value }) => value);
}

/** The callbacks that a gateway has forwarded without an answer yet, for any sale. `journal` is as above. */
export async function readIntents(journal: string): Promise<Intent[]> {
  return (await new FileOutbox<Intent>(callbacksFolder(join(journal, '../..')), SILENT).read()).map(
    ({ value }) => value,
  );
}

export const PENDING_PAGE_SIZE = 1000;

/** The rows that match, oldest first, in pages that are never empty. */
export async function* pendingPages(
  tables: PendingTables,
  query: Omit<PendingQuery, 'after' | 'limit'>,
): AsyncIterable<PendingRow[]> {
  let rows: PendingRow[] = [];
  do {
    rows = await tables.read({ ...query, after: rows.at(-1)?.id, limit: PENDING_PAGE_SIZE });
    if (rows.length > 0) yield rows;
  } while (rows.length === PENDING_PAGE_SIZE);
}

/** As `readOwed` and `readIntents`, for all gateways that have the database. The intents are for any sale. */
export async function readPending(
  { pending }: Pick<SharedTables, 'pending'>,
  sale: string,
): Promise<{ owed: Command[]; intents: Intent[] }> {
  const valuesOf = async <T>(query: Pick<PendingQuery, 'kinds' | 'sale'>) => {
    const values: T[] = [];
    for await (const rows of pendingPages(pending, query)) values.push(...rows.map(({ value }) => value as T));
    return values;
  };
  // A callback's intent is removed only after its result is owed, so in this order one of the two is found.
  const intents = await valuesOf<Intent>({ kinds: ['callback'] });
  return { intents, owed: await valuesOf<Command>({ kinds: ['owed'], sale }) };
}
