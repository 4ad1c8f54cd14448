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
  type LockedSale,
  type SaleContents,
  type SaleRow,
  type SaleTables,
  type SaleWrite,
} from '../tables.js';
import type { Transactions } from './pool.js';
import {
  fromAdjustment,
  fromChange,
  fromClaim,
  fromNews,
  fromRequest,
  fromSale,
  type SaleSchema,
  toRequests,
  toSale,
} from './sale-rows.js';
import { chunksOf, type Session } from './session.js';
import { timestamp } from './values.js';

const PAGE_ROWS = 5000;
const BULK = { timeout: 10_000 };
const TAKEN_STATES = CLAIM_STATES.filter(isTaken);

type SaleSession = Session<SaleSchema>;

export class SqlSaleTables implements SaleTables {
  readonly #transactions: Transactions;

  constructor(transactions: Transactions) {
    this.#transactions = transactions;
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
    return this.#transactions.run(async (session: SaleSession) =>
      work({
        row: await lockRow(session, sale),
        save: (write) => save(session, sale, write),
      }),
    );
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

async function lockRow(session: SaleSession, sale: string): Promise<SaleRow> {
  const lock = session.db.selectFrom('sales').selectAll().where('name', '=', sale).forUpdate();
  const row = await lock.executeTakeFirst();
  if (row) return toSale(row);
  await session.upsert('sales', ['name'], [fromSale(blankRow(sale))], 'keep');
  return toSale(await lock.executeTakeFirstOrThrow());
}

async function save(session: SaleSession, sale: string, write: SaleWrite): Promise<void> {
  const { row, changes = [], claims = [], requests = {}, news = [], adjustments = [], forgetNewsTo } = write;
  const { db } = session;
  const key = ['sale', 'id'] as const;
  const toRows = <Item, Row>(items: readonly Item[], toRow: (sale: string, item: Item) => Row) =>
    items.map((item) => toRow(sale, item));

  await session.insert('changes', toRows(changes, fromChange));
  await session.upsert('claims', key, toRows(claims, fromClaim));
  await session.upsert('news', key, toRows(news, fromNews));
  await session.upsert('adjustments', key, toRows(adjustments, fromAdjustment));

  const added = Object.entries(requests).flatMap(([id, request]) => fromRequest(sale, id, request));
  const delivered = claims.filter(({ place, state }) => place !== undefined && state !== 'queued').map(({ id }) => id);
  await session.upsert('requests', [...key, 'part'], added, 'keep');
  await session.inChunks(delivered, (ids) =>
    db.deleteFrom('requests').where('sale', '=', sale).where('id', 'in', ids).execute(),
  );

  if (forgetNewsTo !== undefined)
    await db.deleteFrom('news').where('sale', '=', sale).where('expires_at', '<=', timestamp(forgetNewsTo)).execute();
  if (row) {
    const { name: _name, ...columns } = fromSale(row);
    await db.updateTable('sales').set(columns).where('name', '=', sale).execute();
  }
}
