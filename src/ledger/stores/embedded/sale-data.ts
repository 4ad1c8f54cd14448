import {
  type Claim,
  type ClaimPage,
  counterOf,
  dueOf,
  indexKey,
  isOpen,
  MAX_RELEASED,
  MAX_TOMBSTONES,
  NEVER_OPENED,
  type OrderNews,
  orderKey,
  type PageQuery,
  PUBLISHED,
  type SaleRecord,
} from '../../model/records.js';
import { Adjustments, type AdjustmentsState } from './adjustments.js';
import { endOf, keyPart, type SortedMap } from './checkpoint/sorted-map.js';
import { type Ranked, Ranking, type RankingState } from './ranking.js';
import { RecentSales } from './recent-sales.js';

/** A younger released claim is never forgotten, so its id stays used up for far longer than a call to the store lasts. */
const MIN_RELEASED_AGE_MS = 10_000;
const PRUNE_BATCH_SIZE = 200;

// The prefixes of the map's keys, besides those of the rankings and the adjustments.
/** A claim, by its id. */
const CLAIM = 'c:';
/** Nothing but the `indexKey` of a claim. */
const INDEX = 'i:';
/** A `BuyerRecord`, by the buyer's hash. */
const BUYER = 'b:';
/** Nothing but the buyer's hash, a colon and the id of a claim that is not open. Only look-ups read it. */
const CLOSED = 'h:';
/** The ids of an order's claims, by its `orderKey`. */
const ORDER = 'o:';
/** A `NewsRow`, by its order. */
const NEWS = 'n:';

export interface BuyerRecord {
  /** Held, in doubt or sold. */
  readonly units: number;
  readonly lapses: number;
  readonly open: readonly string[];
}

type BuyerRow = [units: number, lapses: number, ...open: string[]];
type NewsRow = [arrival: number, news: OrderNews];

/** All that a checkpoint must keep of a `SaleData` beside its map. */
export interface SaleDataState {
  sale: SaleRecord;
  attempts?: string[];
  delivering?: string[];
  adjustments?: AdjustmentsState;
  /** By prefix. */
  rankings?: Record<string, RankingState>;
}

const isWaiting = (claim: Claim) => claim.state === 'queued' && claim.place !== undefined && !claim.attempt;

const closedKey = (claim: Claim | undefined) =>
  claim && claim.quantity > 0 && !isOpen(claim.state)
    ? `${CLOSED}${keyPart(claim.buyer)}:${keyPart(claim.id)}`
    : undefined;

/**
 * One sale, in a map that is mostly on disk. Counters and indexes are derived from the claims, by `put` alone.
 * Any call may throw `DamagedCheckpoint`, after which this object must not be used.
 */
export class SaleData {
  /** A `seq` of zero means that the sale was never opened. */
  sale: SaleRecord;
  readonly claims = {
    get: (id: string): Claim | undefined => this.#map.get(CLAIM + keyPart(id)),
    has: (id: string): boolean => this.claims.get(id) !== undefined,
  };
  /** By order, oldest first. Only `putNews` may change it. */
  readonly news = new Map<string, OrderNews>();
  readonly adjustments: Adjustments;
  /** Held and queued claims whose request to the shop is under way. A broker's consumer can report to a later run. */
  readonly attempts: Set<string>;
  /** Queued orders: waiting for their first try, waiting for a retry, on their way to the shop, and all by age. */
  readonly arrivals: Ranking;
  readonly retries: Ranking;
  readonly delivering: Set<string>;
  readonly queue: Ranking;
  /** Encrypted, by claim. They stay until `prune`, since a step may be rolled back. */
  readonly requests = new Map<string, string>();
  readonly recentSales = new RecentSales();
  readonly #map: SortedMap;
  readonly #rankings: Ranking[] = [];
  readonly #due: Ranking;
  readonly #released: Ranking;
  readonly #tombstones: Ranking;
  readonly #dequeued = new Set<string>();
  #lastArrival = 0;

  constructor(map: SortedMap, state: SaleDataState = { sale: NEVER_OPENED }) {
    this.#map = map;
    this.sale = { ...state.sale };
    this.adjustments = new Adjustments(map, state.adjustments);
    this.attempts = new Set(state.attempts);
    this.delivering = new Set(state.delivering);

    const ranking = (prefix: string, rank: (claim: Claim) => number | undefined) => {
      const made = new Ranking(map, prefix, state.rankings?.[prefix], rank);
      this.#rankings.push(made);
      return made;
    };
    this.#due = ranking('due:', dueOf);
    // A claim that was cancelled or has an order may still be paid for, so it is never forgotten.
    this.#released = ranking('released:', (claim) =>
      claim.state === 'released' && claim.quantity > 0 && !claim.order && !claim.cancelled
        ? claim.claimed_at
        : undefined,
    );
    this.#tombstones = ranking('tombstones:', (claim) => (claim.quantity === 0 ? claim.claimed_at : undefined));
    this.arrivals = ranking('arrivals:', (claim) => (isWaiting(claim) && !claim.retry_at ? claim.place : undefined));
    this.retries = ranking('retries:', (claim) => (isWaiting(claim) ? claim.retry_at : undefined));
    this.queue = ranking('queue:', (claim) => (claim.state === 'queued' ? 0 : undefined));

    const rows = map.range<NewsRow>(NEWS, endOf(NEWS), Infinity).map(([, row]) => row);
    for (const [arrival, news] of rows.sort(([a], [b]) => a - b)) {
      this.news.set(news.order, news);
      this.#lastArrival = arrival;
    }
  }

  /** A copy. It leaves out the webhook's position, which is not in the journal. */
  get state(): SaleDataState {
    return {
      sale: { ...this.sale, read_to: undefined, events_dropped: undefined },
      adjustments: { ...this.adjustments.state },
      attempts: [...this.attempts],
      delivering: [...this.delivering],
      rankings: Object.fromEntries(this.#rankings.map(({ prefix, state }) => [prefix, state])),
    };
  }

  get nextDue(): Ranked | undefined {
    return this.#due.first;
  }

  buyer(id: string): BuyerRecord {
    const [units, lapses, ...open] = this.#map.get<BuyerRow>(BUYER + keyPart(id)) ?? [0, 0];
    return { units, lapses, open };
  }

  /** The ids of up to `limit` of a buyer's claims that are not open, oldest first. */
  closedIdsOf(buyer: string, limit: number): string[] {
    const prefix = `${CLOSED}${keyPart(buyer)}:`;
    return this.#map.range(prefix, endOf(prefix), limit).map(([key]) => key.slice(prefix.length));
  }

  get mayHaveForgotten(): boolean {
    return this.#released.size >= MAX_RELEASED;
  }

  idsOfOrder(key: string): string[] {
    return this.#map.get<string[]>(ORDER + keyPart(key)) ?? [];
  }

  /** Sets the claim of that id, or with `undefined`, removes it. */
  put(id: string, claim: Claim | undefined): void {
    const old = this.claims.get(id);
    if (old) this.#account(old, -1);
    this.#write(id, old, claim);
    if (!claim) return;
    this.#account(claim, 1);
    this.sale.enqueued = Math.max(this.sale.enqueued, claim.place ?? 0);
    if (claim.tries) this.sale.dequeued = Math.max(this.sale.dequeued, claim.place ?? 0);
    if (claim.order === undefined || claim.order === old?.order) return;
    const key = orderKey(claim.order);
    const ids = this.idsOfOrder(key);
    if (!ids.includes(id)) this.#map.set(ORDER + keyPart(key), [...ids, id].sort());
  }

  /** Sets an order's record, or removes it if `expires_at` is 0. */
  putNews(news: OrderNews): void {
    const key = NEWS + keyPart(news.order);
    if (news.expires_at === 0) {
      this.#map.set(key, undefined);
      this.news.delete(news.order);
    } else {
      this.#map.set(key, [this.#map.get<NewsRow>(key)?.[0] ?? ++this.#lastArrival, news] satisfies NewsRow);
      this.news.set(news.order, news);
    }
  }

  /** Forgets delivered requests, and the oldest adjustments and released claims over their limits. Lapses still count. */
  prune(now: number): void {
    for (const id of this.#dequeued) this.requests.delete(id);
    this.#dequeued.clear();
    this.adjustments.prune();
    this.#forgetOldest(this.#released, MAX_RELEASED, now);
    this.#forgetOldest(this.#tombstones, MAX_TOMBSTONES, now);
  }

  page({ state, after = '', limit }: PageQuery): ClaimPage {
    const prefix = state ? `${INDEX}${state}:` : INDEX;
    const from = `${INDEX}${keyPart(after)}\0`;
    const keys = this.#map.range(from > prefix ? from : prefix, endOf(prefix), limit + 1).map(([key]) => key);
    const claimOf = (key: string) => this.#map.get(CLAIM + key.slice(key.indexOf(':', INDEX.length) + 1)) as Claim;
    const claims = keys.slice(0, limit).map(claimOf);
    return { claims, next: keys.length > limit ? indexKey(claims.at(-1) as Claim) : undefined };
  }

  /** Up to `limit` claims whose ids follow `after`, oldest first. */
  claimsAfter(after: string, limit: number): Claim[] {
    return this.#map.range<Claim>(`${CLAIM}${keyPart(after)}\0`, endOf(CLAIM), limit).map(([, claim]) => claim);
  }

  /** Every claim, oldest first, as of the moment when the first is asked for. */
  *allClaims(): Generator<Claim> {
    for (const [, claim] of this.#map.entries<Claim>(CLAIM, endOf(CLAIM))) yield claim;
  }

  #forgetOldest(ranking: Ranking, kept: number, now: number): void {
    for (let count = 0; count < PRUNE_BATCH_SIZE && ranking.size > kept; count++) {
      const { id, at } = ranking.first as Ranked;
      if (now - at < MIN_RELEASED_AGE_MS) return;
      this.#write(id, this.claims.get(id), undefined);
    }
  }

  /** Writes a claim's own row, and its rows in the index and the rankings. */
  #write(id: string, old: Claim | undefined, claim: Claim | undefined): void {
    this.#map.set(CLAIM + keyPart(id), claim);
    for (const ranking of this.#rankings) ranking.update(old, claim);
    if (old?.state === claim?.state) return;
    if (old) this.#map.set(INDEX + keyPart(indexKey(old)), undefined);
    if (claim) this.#map.set(INDEX + keyPart(indexKey(claim)), 1);
    const wasClosed = closedKey(old);
    const isClosed = closedKey(claim);
    if (wasClosed) this.#map.set(wasClosed, undefined);
    if (isClosed) this.#map.set(isClosed, 1);
  }

  #account(claim: Claim, sign: 1 | -1): void {
    const { id, state, quantity } = claim;
    let { units, lapses, open } = this.buyer(claim.buyer);
    const counter = counterOf(state);
    if (counter) {
      this.sale[counter] += sign * quantity;
      units += sign * quantity;
    }
    if (claim.lapsed) lapses += sign;
    if (isOpen(state)) open = sign > 0 ? [...open, id] : open.filter((other) => other !== id);
    const row: BuyerRow | undefined = units + lapses + open.length > 0 ? [units, lapses, ...open] : undefined;
    this.#map.set(BUYER + keyPart(claim.buyer), row);

    const awaitsReport = state === 'queued' && claim.report && !claim.idempotent;
    if (claim.attempt && counter === 'held' && !awaitsReport) this.attempts[sign > 0 ? 'add' : 'delete'](id);
    if (state !== 'queued') return;
    this.sale.queued += sign;
    this.#dequeued[sign > 0 ? 'delete' : 'add'](id);
    if (claim.attempt && claim.attempt !== PUBLISHED && claim.place !== undefined)
      this.delivering[sign > 0 ? 'add' : 'delete'](id);
  }
}
