import type { LiveSale } from '../../ledger/client/sale.js';
import type { SaleView } from '../../ledger/client/sale-view.js';
import { type Claim, type ClaimState, type EventMark, markOf, sameMark } from '../../ledger/model/records.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import type { Store } from '../../ledger/stores/store.js';
import { within } from '../../lib/deadline.js';

/** For each sale and state. */
const MAX_COUNTED = 500;
const MAX_KEPT = 3;
/** One refresh begins no read after this long. The sales that are left wait for the next. */
const REFRESH_MS = 200;
const READS_AT_ONCE = 8;

export interface CountedClaims {
  count: number;
  /** There are more than `count`. */
  hasMore: boolean;
  oldest: Claim[];
  /** The latest `claimed_at` among those counted. */
  newestAt: number;
}

export type Unserved = Record<'failed' | 'refund_due', CountedClaims>;

/**
 * The claims whose buyers went without: queued orders that were given up, and payments that have no unit. A sale's
 * record does not count them, so they are read from the store, once and then whenever the sale has had an event.
 */
export class UnservedClaims {
  readonly #known = new WeakMap<SaleView, Unserved & { mark: EventMark; readAt: number }>();

  /** As last read. Undefined if the sale has never had a claim, or has not been read yet. */
  of({ view }: LiveSale): Unserved | undefined {
    return view.status?.archived ? undefined : this.#known.get(view);
  }

  /** Never rejects. Resolves with how many of these sales could be read, and have yet to be for the first time. */
  async refresh(sales: readonly LiveSale[], store: Store): Promise<number> {
    const due = sales.map(({ view }) => view).filter((view) => this.#isDue(view));
    // Sales that change all the time must not keep the others waiting.
    const readAt = (view: SaleView) => this.#known.get(view)?.readAt ?? 0;
    const inTurn = due.sort((a, b) => readAt(a) - readAt(b)).values();
    const end = performance.now() + REFRESH_MS;
    const reader = async () => {
      for (let next = inTurn.next(); !next.done && performance.now() < end; next = inTurn.next()) {
        // A sale that cannot be read stays due, and its own polls report an outage.
        await within(CALL_TIMEOUT_MS, this.#read(next.value, store)).catch(() => {});
      }
    };
    await Promise.all(Array.from({ length: READS_AT_ONCE }, reader));
    return due.filter((view) => !this.#known.has(view)).length;
  }

  #isDue(view: SaleView): boolean {
    const { status } = view;
    // The first claim pins a sale's stock.
    if (!status?.pinned || status.archived || status.frozen || !view.reachable) return false;
    const known = this.#known.get(view);
    return !known || !sameMark(known.mark, status);
  }

  async #read(view: SaleView, store: Store): Promise<void> {
    const { name } = view.config;
    const mark = markOf(view.status as EventMark);
    const count = async (state: ClaimState): Promise<CountedClaims> => {
      const { claims, next } = await store.page(name, { state, limit: MAX_COUNTED });
      const newestAt = Math.max(0, ...claims.map(({ claimed_at }) => claimed_at));
      return { count: claims.length, hasMore: next !== undefined, oldest: claims.slice(0, MAX_KEPT), newestAt };
    };
    const [failed, refund_due] = await Promise.all([count('failed'), count('refund_due')]);
    this.#known.set(view, { failed, refund_due, mark, readAt: performance.now() });
    // The read may have opened the files of an idle sale.
    if (view.answers === undefined) await store.rest(name);
  }
}
