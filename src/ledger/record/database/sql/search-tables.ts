import type { Claim } from '../../../model/records.js';
import type { Change, ChangeRange, SearchTables } from '../tables.js';
import type { Transactions } from './pool.js';
import { type SaleSchema, toChange } from './sale-rows.js';
import type { Session } from './session.js';

const claimRows = ({ db }: Session<SaleSchema>) => db.selectFrom('claims').select('data');

type ClaimRows = ReturnType<typeof claimRows>;

export class SqlSearchTables implements SearchTables {
  readonly #transactions: Transactions;

  constructor(transactions: Transactions) {
    this.#transactions = transactions;
  }

  async claimsWithIds(sale: string, ids: readonly string[]): Promise<Claim[]> {
    return ids.length > 0 ? this.#claims((rows) => rows.where('sale', '=', sale).where('id', 'in', ids)) : [];
  }

  claimsOfBuyer(buyer: string, limit: number): Promise<Claim[]> {
    return this.#claims((rows) => rows.where('buyer', '=', buyer).orderBy('claimed_at', 'desc').limit(limit));
  }

  claimsAfter(sale: string, after: string, limit: number): Promise<Claim[]> {
    return this.#claims((rows) => rows.where('sale', '=', sale).where('id', '>', after).orderBy('id').limit(limit));
  }

  async changesOfClaim(sale: string, id: string, { after, before }: Omit<ChangeRange, 'limit'>): Promise<Change[]> {
    const rows = await this.#transactions.run(({ db }: Session<SaleSchema>) =>
      db
        .selectFrom('changes')
        .selectAll()
        .where('sale', '=', sale)
        .where('seq', '>', after)
        .where('seq', '<', before)
        .where('claim_id', '=', id)
        .orderBy('seq')
        .execute(),
    );
    return rows.map(toChange);
  }

  async #claims(choose: (rows: ClaimRows) => ClaimRows): Promise<Claim[]> {
    const rows = await this.#transactions.run((session: Session<SaleSchema>) => choose(claimRows(session)).execute());
    return rows.map(({ data }) => JSON.parse(data));
  }
}
