import { type CatalogueBatch, type CatalogueEntry, supersedes } from '../../../../catalogue/entry.js';
import type { CatalogueTables } from '../../shared-tables.js';
import type { Transactions } from '../pool.js';
import type { Session } from '../session.js';

const PAGE_ROWS = 5000;
/** Every gateway writes an import, and all but the first wait for its locks. */
const BULK = { timeout: 10_000 };

type CatalogueSession = Session<{
  catalogue: { name: string; revision: number; changed_at: number; data: string };
  opened: { name: string };
}>;

const toRow = (entry: CatalogueEntry) => {
  const { name, revision, changed_at } = entry;
  return { name, revision, changed_at, data: JSON.stringify(entry) };
};

export class SqlCatalogueTables implements CatalogueTables {
  readonly #transactions: Transactions;

  constructor(transactions: Transactions) {
    this.#transactions = transactions;
  }

  async read(): Promise<Required<CatalogueBatch>> {
    const entries = await this.#inPages(({ db }, after) =>
      db.selectFrom('catalogue').select(['name', 'data']).where('name', '>', after).orderBy('name').limit(PAGE_ROWS),
    );
    const opened = await this.#inPages(({ db }, after) =>
      db.selectFrom('opened').select('name').where('name', '>', after).orderBy('name').limit(PAGE_ROWS),
    );
    return { entries: entries.map(({ data }) => JSON.parse(data)), opened: opened.map(({ name }) => name) };
  }

  add({ entries, opened }: Required<CatalogueBatch>): Promise<void> {
    // Writers that lock rows in one order cannot deadlock.
    const sorted = entries.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    const openedRows = opened.toSorted().map((name) => ({ name }));
    return this.#transactions.run(
      async (session: CatalogueSession) => {
        await session.inChunks(sorted, (chunk) => addEntries(session, chunk));
        await session.upsert('opened', ['name'], openedRows, 'keep');
      },
      entries.length > 1 ? BULK : undefined,
    );
  }

  /** Each page is a transaction of its own, so that other calls get their turn. */
  async #inPages<Row extends { name: string }>(
    query: (session: CatalogueSession, after: string) => { execute(): Promise<Row[]> },
  ): Promise<Row[]> {
    const rows: Row[] = [];
    for (;;) {
      const after = rows.at(-1)?.name ?? '';
      const read = (session: CatalogueSession) => query(session, after).execute();
      // A starting gateway waits for this, so a database that is frozen must fail the first page soon.
      const page = await this.#transactions.run(read, after ? BULK : undefined);
      rows.push(...page);
      if (page.length < PAGE_ROWS) return rows;
    }
  }
}

async function addEntries(session: CatalogueSession, entries: readonly CatalogueEntry[]): Promise<void> {
  await session.upsert('catalogue', ['name'], entries.map(toRow), 'keep');
  const names = entries.map(({ name }) => name);
  const rows = await session.db
    .selectFrom('catalogue')
    .select(['name', 'revision', 'changed_at'])
    .where('name', 'in', names)
    .orderBy('name')
    .forUpdate()
    .execute();
  const stored = new Map(
    rows.map(({ name, revision, changed_at }) => [
      name,
      { revision: Number(revision), changed_at: Number(changed_at) },
    ]),
  );
  const newer = entries.filter((entry) => supersedes(entry, stored.get(entry.name)));
  await session.upsert('catalogue', ['name'], newer.map(toRow));
}
