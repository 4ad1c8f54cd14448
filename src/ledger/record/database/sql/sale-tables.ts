import { sql } from 'kysely';
import {
  type Adjustment,
  CLAIM_STATES,
  type Claim,
  type EventMark,
  isTaken,
  type OrderNews,
} from '../../../model/records.js';
import {
  blankRow,
  type Change,
  type ChangeRange,
  type LockedSale,
  type SaleContents,
  type SaleRow,
  type SaleTables,
  type SinkCursor,
} from '../tables.js';
import type { Transactions } from './pool.js';
import { SaleLocks } from './sale-locks.js';
import { type SaleSchema, toChange, toRequests, toSale } from './sale-rows.js';
import { chunksOf, type Session } from './session.js';

const PAGE_ROWS = 5000;
const BULK = { timeout: 10_000 };
const TAKEN_STATES = CLAIM_STATES.filter(isTaken);

type SaleSession = Session<SaleSchema>;

export class SqlSaleTables implements SaleTables {
  readonly #transactions: Transactions;
  readonly #locks: SaleLocks;

  /** Commits leave one of the `pool` of connections to probes and reads. */
  constructor(transactions: Transactions, pool: number) {
    this.#transactions = transactions;
    this.#locks = new SaleLocks(transactions, pool - 1);
  }

  async readRows(names?: readonly string[]): Promise<SaleRow[]> {
    if (!names) return (await this.#inPages((session, after) => salesAfter(session, after))).map(toSale);
    const found = new Map<string, SaleRow>();
    await this.#transactions.run((session: SaleSession) =>
      session.inChunks(names, async (chunk) => {
        const rows = await session.db.selectFrom('sales').selectAll().where('name', 'in', chunk).execute();
        for (const row of rows) found.set(row.name, toSale(row));
      }),
    );
    return names.map((name) => found.get(name) ?? blankRow(name));
  }

  async hasChanges(sale: string, marks: readonly EventMark[]): Promise<boolean[]> {
    const nonces = new Map<number, string>();
    await this.#transactions.run((session: SaleSession) =>
      session.inChunks([...new Set(marks.map(({ seq }) => seq))], async (seqs) => {
        const changes = session.db.selectFrom('changes').select(['seq', 'nonce']).where('sale', '=', sale);
        for (const { seq, nonce } of await changes.where('seq', 'in', seqs).execute()) nonces.set(Number(seq), nonce);
      }),
    );
    return marks.map(({ seq, nonce }) => nonces.get(seq) === nonce);
  }

  async readChanges(sale: string, { after, before, limit }: ChangeRange): Promise<Change[]> {
    const rows = await this.#transactions.run(({ db }: SaleSession) =>
      db
        .selectFrom('changes')
        .selectAll()
        .where('sale', '=', sale)
        .where('seq', '>', after)
        .where('seq', '<', before)
        .where('type', '!=', 'imported')
        .orderBy('seq')
        .limit(limit)
        .execute(),
    );
    return rows.map(toChange);
  }

  async readCursor(sale: string, sink: string): Promise<number> {
    const row = await this.#transactions.run(({ db }: SaleSession) =>
      db.selectFrom('cursors').select('seq').where('sale', '=', sale).where('sink', '=', sink).executeTakeFirst(),
    );
    return Number(row?.seq ?? 0);
  }

  saveCursors(cursors: readonly SinkCursor[]): Promise<void> {
    // All gateways lock the rows in one order, so no two can deadlock.
    const rows = cursors.toSorted((a, b) => (`${a.sale} ${a.sink}` < `${b.sale} ${b.sink}` ? -1 : 1));
    return this.#transactions.run((session: SaleSession) => session.upsert('cursors', ['sale', 'sink'], rows));
  }

  async readContents(sale: string): Promise<SaleContents> {
    return {
      claims: await this.#readData<Claim>('claims', sale),
      requests: await this.#readRequests(sale),
      news: await this.#readData<OrderNews>('news', sale),
      adjustments: (await this.#readData<Adjustment>('adjustments', sale)).sort((a, b) => a.seq - b.seq),
    };
  }

  async unitsOf(buyer: string): Promise<Map<string, number>> {
    const rows = await this.#transactions.run(({ db }: SaleSession) =>
      db
        .selectFrom('claims')
        .innerJoin('sales', 'sales.name', 'claims.sale')
        .select(({ fn }) => ['sale', fn.sum('quantity').as('units')])
        .where('buyer', '=', buyer)
        .where('state', 'in', TAKEN_STATES)
        .where('archived', 'is', null)
        .groupBy('sale')
        .execute(),
    );
    return new Map(rows.map(({ sale, units }) => [sale, Number(units)]));
  }

  withLock<T>(sale: string, work: (locked: LockedSale) => Promise<T>): Promise<T> {
    return this.#locks.run(sale, work);
  }

  async #readData<Item>(table: 'claims' | 'news' | 'adjustments', sale: string): Promise<Item[]> {
    const rows = await this.#inPages((session, after) => pageOf(session, table, sale, after).select('data').execute());
    return rows.map(({ data }) => JSON.parse(data));
  }

  /** A request can be megabytes long, so the lengths are read first, and decide how many are read at once. */
  async #readRequests(sale: string): Promise<Record<string, string>> {
    const lengths = await this.#inPages((session, after) =>
      pageOf(session, 'requests', sale, after)
        .select(sql<string>`sum(octet_length(request))`.as('length'))
        .groupBy('id')
        .execute(),
    );
    const requests: Record<string, string> = {};
    for (const chunk of chunksOf(lengths, ({ length }) => Number(length))) {
      const ids = chunk.map(({ id }) => id);
      const read = ({ db }: SaleSession) =>
        db
          .selectFrom('requests')
          .selectAll()
          .where('sale', '=', sale)
          .where('id', 'in', ids)
          .orderBy('id')
          .orderBy('part')
          .execute();
      Object.assign(requests, toRequests(await this.#transactions.run(read, BULK)));
    }
    return requests;
  }

  /** Each page is a transaction of its own, so that other calls get their turn. */
  async #inPages<Row extends { id: string }>(read: (session: SaleSession, after: string) => Promise<Row[]>) {
    const rows: Row[] = [];
    for (;;) {
      const page = await this.#transactions.run((session: SaleSession) => read(session, rows.at(-1)?.id ?? ''), BULK);
      rows.push(...page);
      if (page.length < PAGE_ROWS) return rows;
    }
  }
}

const salesAfter = ({ db }: SaleSession, after: string) =>
  db
    .selectFrom('sales')
    .selectAll()
    .select('name as id')
    .where('name', '>', after)
    .orderBy('name')
    .limit(PAGE_ROWS)
    .execute();

const pageOf = (
  { db }: SaleSession,
  table: 'claims' | 'news' | 'adjustments' | 'requests',
  sale: string,
  after: string,
) => db.selectFrom(table).select('id').where('sale', '=', sale).where('id', '>', after).orderBy('id').limit(PAGE_ROWS);
