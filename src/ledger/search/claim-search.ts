import pLimit from 'p-limit';
import { within } from '../../lib/deadline.js';
import { isOrderId } from '../../sdk/index.js';
import type { SaleClients } from '../client/sale-clients.js';
import type { SaleNames } from '../lookup/sale-directory.js';
import { mayLackSales } from '../lookup/sale-directory.js';
import { type Claim, orderKey, type SaleRecord, saleOf } from '../model/records.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import type { Database } from '../record/database/tables.js';
import type { Store } from '../stores/store.js';
import { databaseEvents } from './database-events.js';
import { type ClaimHistory, historyOf } from './history.js';
import { type ClaimSource, type EventLog, type FoundClaims, type GapReason, MAX_FOUND } from './source.js';

/** For finding the claims, and then again for their histories. */
const SEARCH_MS = 2000;
/** So many sales are searched however long that takes, so that a busy gateway still gives a whole answer. */
const MIN_SALES = 100;
const SALES_AT_ONCE = 8;
const CLAIMS_AT_ONCE = 2;

/** Printable ASCII, which is all that a store is ever asked for. */
const CLAIM_ID = /^[!-~]{1,128}$/;

export interface SearchHit {
  claim: Claim;
  history: ClaimHistory;
  /** For a queued claim, if the store answers. */
  sale: SaleRecord | undefined;
}

export interface SearchResult {
  /** Newest first. */
  hits: SearchHit[];
  /** Each reason why there may be more, with the sales that it concerns, as far as they are known. */
  gaps: Map<GapReason, Set<string>>;
}

/** One look-up. It never rejects: what cannot be read becomes a gap. With a database, it asks that before Redis. */
export class ClaimSearch {
  readonly #sales: SaleClients;
  readonly #store: Store;
  readonly #source: ClaimSource;
  readonly #gaps: SearchResult['gaps'] = new Map();
  readonly #records = new Map<string, Promise<SaleRecord | undefined>>();
  readonly #logs = new Map<string, Promise<EventLog>>();
  /** Undefined once it has failed. */
  #database: Database | undefined;

  constructor(sales: SaleClients, store: Store, source: ClaimSource) {
    this.#sales = sales;
    this.#store = store;
    this.#source = source;
    this.#database = store.database;
  }

  async ofClaim(id: string): Promise<SearchResult> {
    if (!CLAIM_ID.test(id)) return this.#result([]);
    const sale = saleOf(id);
    const recorded = await this.#fromDatabase(({ search }) => search.claimsWithIds(sale, [id]));
    if (recorded) return this.#result(recorded);
    const { catalogue } = this.#sales;
    const names = catalogue.entry(sale) ? [sale] : [];
    const read = async () => ({ claims: await this.#source.claimsWithIds(sale, [id]) });
    return this.#result(await this.#inSales({ names, isComplete: names.length > 0 || !mayLackSales(catalogue) }, read));
  }

  /** Only the store has an index of orders. */
  async ofOrder(order: string): Promise<SearchResult> {
    if (!isOrderId(order)) return this.#result([]);
    const key = orderKey(order);
    this.#noteArchived();
    const claims = await this.#inSales(await this.#sales.finder.lookup?.ofOrder(key), async (sale) => {
      const found = await this.#source.claimsOfOrder(sale, key);
      const ids = found.map(({ id }) => id);
      return { claims: (await this.#fromDatabase(({ search }) => search.claimsWithIds(sale, ids))) ?? found };
    });
    return this.#result(claims);
  }

  /** `buyers` are the hashes under which one buyer may be known. */
  async ofBuyer(buyers: readonly string[]): Promise<SearchResult> {
    const recorded = await this.#fromDatabase(({ search }) =>
      Promise.all(buyers.map((buyer) => search.claimsOfBuyer(buyer, MAX_FOUND + 1))),
    );
    if (recorded) return this.#result(recorded.flat());
    this.#noteArchived();
    const linked = await Promise.all(buyers.map((buyer) => this.#sales.finder.lookup?.ofBuyer(buyer)));
    const sales = {
      names: [...new Set(linked.flatMap((found) => found?.names ?? []))],
      isComplete: linked.every((found) => found?.isComplete),
    };
    return this.#result(
      await this.#inSales(sales, (sale, timeIsUp) => this.#source.claimsOfBuyer(sale, buyers, timeIsUp)),
    );
  }

  #note(reason: GapReason | undefined, sale?: string): void {
    if (!reason) return;
    const sales = this.#gaps.get(reason) ?? new Set();
    this.#gaps.set(reason, sale === undefined ? sales : sales.add(sale));
  }

  /** An archived sale leaves the index, so no search comes across it. */
  #noteArchived(): void {
    for (const { status, config } of this.#sales.activity.watched)
      if (status?.archived === 'purged') this.#note('archived', config.name);
  }

  async #fromDatabase<T>(read: (database: Database) => Promise<T>): Promise<T | undefined> {
    try {
      return this.#database && (await read(this.#database));
    } catch {
      this.#database = undefined;
      return undefined;
    }
  }

  #recordOf(sale: string): Promise<SaleRecord | undefined> {
    const record = this.#records.get(sale) ?? within(CALL_TIMEOUT_MS, this.#store.peek([sale])).then(([one]) => one);
    this.#records.set(sale, record);
    return record;
  }

  async #inSales(
    found: SaleNames | undefined,
    read: (sale: string, timeIsUp: AbortSignal) => Promise<FoundClaims>,
  ): Promise<Claim[]> {
    if (!found?.isComplete) this.#note('index_incomplete');
    const timeIsUp = AbortSignal.timeout(SEARCH_MS);
    const inSale = async (sale: string, index: number): Promise<FoundClaims> => {
      if (index >= MIN_SALES && timeIsUp.aborted) return { claims: [], gap: 'out_of_time' };
      // Each of many sales would wait for its own time limit.
      if (timeIsUp.aborted && this.#gaps.has('store_unavailable')) return { claims: [], gap: 'store_unavailable' };
      const record = await this.#recordOf(sale);
      const isLost = !record && this.#sales.catalogue.replica.opened.has(sale);
      if (!record) return { claims: [], gap: isLost ? 'sale_frozen' : undefined };
      if (record.archived === 'purged') return { claims: [], gap: 'archived' };
      const { claims, gap } = await within(SEARCH_MS + CALL_TIMEOUT_MS, read(sale, timeIsUp));
      return { claims, gap: record.frozen ? 'sale_frozen' : gap };
    };
    const lists = await pLimit(SALES_AT_ONCE).map(found?.names ?? [], async (sale, index) => {
      const { claims, gap } = await inSale(sale, index).catch(
        (): FoundClaims => ({ claims: [], gap: 'store_unavailable' }),
      );
      this.#note(gap, sale);
      return claims;
    });
    return lists.flat();
  }

  async #result(found: Claim[]): Promise<SearchResult> {
    const claims = found.filter(({ quantity }) => quantity > 0).sort((a, b) => b.claimed_at - a.claimed_at);
    if (claims.length > MAX_FOUND) this.#note('too_many');
    const timeIsUp = AbortSignal.timeout(SEARCH_MS);
    const hits = await pLimit(CLAIMS_AT_ONCE).map(claims.slice(0, MAX_FOUND), async (claim): Promise<SearchHit> => {
      const name = saleOf(claim.id);
      const [history, sale] = await Promise.all([
        this.#historyOf(claim, timeIsUp),
        claim.state === 'queued' ? this.#recordOf(name).catch(() => undefined) : undefined,
      ]);
      return { claim, history, sale };
    });
    return { hits, gaps: this.#gaps };
  }

  async #historyOf(claim: Claim, timeIsUp: AbortSignal): Promise<ClaimHistory> {
    if (timeIsUp.aborted) return { events: [], gap: 'out_of_time' };
    const sale = saleOf(claim.id);
    const log =
      this.#logs.get(sale) ?? (this.#database ? databaseEvents(this.#database, sale) : this.#source.events(sale));
    this.#logs.set(sale, log);
    const reading = log.then((log) => historyOf(log, claim, timeIsUp));
    return within(SEARCH_MS + CALL_TIMEOUT_MS, reading).catch(() => ({ events: [], gap: 'store_unavailable' }));
  }
}
