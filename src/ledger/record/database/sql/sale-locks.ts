import { WaitQueue } from '../../../../lib/wait-queue.js';
import { blankRow, type LockedSale, type SaleRow, type SaleWrite } from '../tables.js';
import { CALL_TIMEOUT_MS } from './connection.js';
import { DatabaseError } from './errors.js';
import type { Transactions } from './pool.js';
import {
  fromAdjustment,
  fromChange,
  fromClaim,
  fromNews,
  fromRequest,
  fromSale,
  type SaleSchema,
  toSale,
} from './sale-rows.js';
import type { Session } from './session.js';
import { timestamp } from './values.js';

const MAX_SALES_PER_TRANSACTION = 250;
const MAX_WAITING = 10_000;

type LockSession = Session<SaleSchema>;

interface LockRequest {
  sale: string;
  work(locked: LockedSale): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Runs work under the locks of sales' rows. While few sales are busy, each has a transaction to itself. Those that would
 * have to wait for a connection share one, so that hundreds of sales can open at the same instant.
 */
export class SaleLocks {
  readonly #transactions: Transactions;
  readonly #maxRunning: number;
  readonly #waiting = new WaitQueue<LockRequest>({ capacity: MAX_WAITING, maxWait: CALL_TIMEOUT_MS }, ({ reject }) =>
    reject(new DatabaseError(`is slow: no connection was free for a commit within ${CALL_TIMEOUT_MS} ms`)),
  );
  #running = 0;

  constructor(transactions: Transactions, maxRunning: number) {
    this.#transactions = transactions;
    this.#maxRunning = maxRunning;
  }

  run<T>(sale: string, work: (locked: LockedSale) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.#waiting.join({ sale, work, resolve, reject }))
        throw new DatabaseError(`is slow: ${MAX_WAITING} calls wait`);
      if (this.#running < this.#maxRunning) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#running++;
    while (this.#waiting.length > 0) {
      const group = this.#nextGroup();
      try {
        const answers = await this.#transactions.run((session: LockSession) => transact(session, group));
        for (const answer of answers) answer();
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    this.#running--;
  }

  /** One request for each sale, in the order of their names. All lock in that order, so no two can deadlock. */
  #nextGroup(): LockRequest[] {
    const group = new Map<string, LockRequest>();
    for (let next = this.#waiting.first; next && !group.has(next.sale); next = this.#waiting.first) {
      group.set(next.sale, next);
      this.#waiting.shift();
      if (group.size === MAX_SALES_PER_TRANSACTION) break;
    }
    return [...group.values()].sort((a, b) => (a.sale < b.sale ? -1 : 1));
  }
}

/** Work that throws writes nothing, and does not stop the rest. Returns the callers' answers, for after the commit. */
async function transact(session: LockSession, group: readonly LockRequest[]): Promise<(() => void)[]> {
  const rows = await lockRows(
    session,
    group.map(({ sale }) => sale),
  );
  const answers: (() => void)[] = [];
  const pending = new Map<string, SaleWrite[]>();
  for (const { sale, work, resolve, reject } of group) {
    const writes: SaleWrite[] = [];
    try {
      const result = await work({ row: rows.get(sale) as SaleRow, save: async (write) => void writes.push(write) });
      pending.set(sale, writes);
      answers.push(() => resolve(result));
    } catch (error) {
      if (group.length === 1) throw error;
      answers.push(() => reject(error));
    }
  }
  // One statement cannot change a row twice, so it has one write of each sale.
  for (let turn = 0; ; turn++) {
    const writes = [...pending].flatMap(([sale, all]) => (turn < all.length ? [[sale, all[turn]]] : []));
    if (writes.length === 0) return answers;
    await save(session, writes as [string, SaleWrite][]);
  }
}

async function lockRows(session: LockSession, sales: readonly string[]): Promise<Map<string, SaleRow>> {
  const lock = session.db.selectFrom('sales').selectAll().where('name', 'in', sales).orderBy('name').forUpdate();
  // Several rows are created before any is locked, or the order would not hold.
  let rows = sales.length === 1 ? await lock.execute() : [];
  if (rows.length === 0) {
    await session.upsert('sales', ['name'], sales.map(blankRow).map(fromSale), 'keep');
    rows = await lock.execute();
  }
  return new Map(rows.map((row) => [row.name, toSale(row)]));
}

async function save(session: LockSession, writes: readonly [sale: string, write: SaleWrite][]): Promise<void> {
  const { db } = session;
  const key = ['sale', 'id'] as const;
  const toRows = <Item, Row>(
    pick: (write: SaleWrite) => readonly Item[] | undefined,
    toRow: (sale: string, item: Item) => Row,
  ) => writes.flatMap(([sale, write]) => pick(write)?.map((item) => toRow(sale, item)) ?? []);

  const changes = toRows((write) => write.changes, fromChange);
  const claims = toRows((write) => write.claims, fromClaim);
  const news = toRows((write) => write.news, fromNews);
  const adjustments = toRows((write) => write.adjustments, fromAdjustment);
  const requests = toRows(
    (write) => Object.entries(write.requests ?? {}),
    (sale, [id, text]) => fromRequest(sale, id, text),
  );
  const sales = writes.flatMap(([name, { row }]) => (row ? fromSale({ ...row, name }) : []));
  await session.write(
    session.inserts('changes', changes),
    session.upserts('claims', key, claims),
    session.upserts('news', key, news),
    session.upserts('adjustments', key, adjustments),
    session.upserts('requests', [...key, 'part'], requests.flat(), 'keep'),
    session.upserts('sales', ['name'], sales),
  );

  for (const [sale, write] of writes) {
    const { forgetNewsTo } = write;
    const delivered = (write.claims ?? [])
      .filter(({ place, state }) => place !== undefined && state !== 'queued')
      .map(({ id }) => id);
    await session.inChunks(delivered, (ids) =>
      db.deleteFrom('requests').where('sale', '=', sale).where('id', 'in', ids).execute(),
    );
    if (forgetNewsTo !== undefined)
      await db.deleteFrom('news').where('sale', '=', sale).where('expires_at', '<=', timestamp(forgetNewsTo)).execute();
  }
}
