import type {
  PendingKind,
  PendingOwner,
  PendingQuery,
  PendingRow,
  PendingTables,
  PendingWrite,
} from '../../shared-tables.js';
import type { Transactions } from '../pool.js';
import type { Session } from '../session.js';

type PendingSession = Session<{
  pending: { id: string; kind: PendingKind; sale: string; owner: string; data: string };
  pending_owners: PendingOwner;
}>;

export class SqlPendingTables implements PendingTables {
  readonly #transactions: Transactions;

  constructor(transactions: Transactions) {
    this.#transactions = transactions;
  }

  write({ owner, add, adopt, remove }: PendingWrite): Promise<void> {
    const rows = add.map(({ id, kind, sale, value }) => ({
      id,
      kind,
      sale,
      owner: owner.id,
      data: JSON.stringify(value),
    }));
    return this.#transactions.run(async (session: PendingSession) => {
      const { db } = session;
      await session.upsert('pending_owners', ['id'], [{ id: owner.id, beat: owner.beat }]);
      await session.upsert('pending', ['id'], rows, 'keep');
      await session.inChunks(adopt, (ids) =>
        db.updateTable('pending').set({ owner: owner.id }).where('id', 'in', ids).execute(),
      );
      await session.inChunks(remove, (ids) => db.deleteFrom('pending').where('id', 'in', ids).execute());
    });
  }

  async read({ ids, kinds, sale, owner, after, limit }: PendingQuery): Promise<PendingRow[]> {
    const rows = await this.#transactions.run(({ db }: PendingSession) => {
      let query = db.selectFrom('pending').select(['id', 'kind', 'sale', 'data']);
      if (ids) query = query.where('id', 'in', ids);
      if (kinds) query = query.where('kind', 'in', kinds);
      if (sale !== undefined) query = query.where('sale', '=', sale);
      if (owner !== undefined) query = query.where('owner', '=', owner);
      if (after !== undefined) query = query.where('id', '>', after);
      return query.orderBy('id').limit(limit).execute();
    });
    return rows.map(({ id, kind, sale, data }) => ({ id, kind, sale, value: JSON.parse(data) }));
  }

  async readOwners(): Promise<PendingOwner[]> {
    const rows = await this.#transactions.run(({ db }: PendingSession) =>
      db.selectFrom('pending_owners').selectAll().execute(),
    );
    return rows.map(({ id, beat }) => ({ id, beat: Number(beat) }));
  }

  async removeOwner({ id, beat }: PendingOwner): Promise<void> {
    await this.#transactions.run(({ db }: PendingSession) =>
      db.deleteFrom('pending_owners').where('id', '=', id).where('beat', '=', beat).execute(),
    );
  }
}
