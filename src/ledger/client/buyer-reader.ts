import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { Coalescer } from '../../lib/coalescer.js';
import { FairQueue } from '../../lib/fair-queue.js';
import { buyerOf } from '../model/ids.js';
import type { BuyerClaims } from '../model/records.js';
import type { LiveSale } from './sale.js';

/** A round asks about a few sales, with one call for each. The next begins this long after it has ended. */
const ROUND_GAP_MS = 50;
const SALES_PER_ROUND = 4;
const BUYERS_PER_CALL = 200;
/** The rest of a call is kept for buyers who are known to have claims. */
const UNKNOWN_PER_CALL = 150;
const MAX_WAITING_SALES = 128;

/** Anyone can invent a buyer, so those who are not known to have claims take turns by network. */
const UNKNOWN_BUYERS = { rate: 1000, capacity: 2000, share: 20, maxWait: 1000 };
const MAX_KNOWN_BUYERS = 100_000;

/** By buyer. Undefined if the store was not asked, or did not answer. */
type ClaimsByBuyer = Map<string, BuyerClaims> | undefined;

/** The buyers of one sale's next call, and the requests that wait for it. */
interface BuyerBatch {
  readonly buyers: Set<string>;
  readonly waiters: ((found: ClaimsByBuyer) => void)[];
}

/** Whether the store could have anything to tell. Asking would make an idle sale poll, or open one that has no ledger. */
export function mayHaveClaims({ view }: LiveSale): boolean {
  const { figures } = view;
  if (figures?.archived) return false;
  if (!figures || figures.pinned || (view.status && !view.isFollowed)) return true;
  // An active sale's first claim may be so new that this worker has not heard of it.
  return view.answers !== undefined && view.state !== 'not_started';
}

/** Reads buyers' claims for their own status, in batches, so that the store's load does not follow the number who ask. */
export class BuyerReader {
  readonly #unknown = new FairQueue(UNKNOWN_BUYERS);
  #known: LRUCache<string, true> | undefined;
  /** In the order of their turns. */
  readonly #batches = new Map<LiveSale, BuyerBatch>();
  readonly #rounds = new Coalescer(() => this.#runRound());

  /** Undefined during an outage, or if too many are asking. Callers take turns by `network`. */
  async read(sale: LiveSale, user: string, network: string): Promise<BuyerClaims | undefined> {
    const buyer = buyerOf(user);
    const nothing = { buyer, units: 0 };
    if (sale.view.outage) return undefined;
    if (!mayHaveClaims(sale)) return nothing;
    if (!this.#known?.get(buyer) && !(await this.#unknown.turn(network))) return undefined;
    const found = await this.#join(sale, buyer);
    if (!found?.has(buyer)) return found && nothing;
    this.#known ??= new LRUCache({ max: MAX_KNOWN_BUYERS });
    this.#known.set(buyer, true);
    return found.get(buyer);
  }

  #join(sale: LiveSale, buyer: string): Promise<ClaimsByBuyer> | undefined {
    let batch = this.#batches.get(sale);
    if (!batch) {
      if (this.#batches.size >= MAX_WAITING_SALES) return undefined;
      batch = { buyers: new Set(), waiters: [] };
      this.#batches.set(sale, batch);
      void this.#rounds.run();
    }
    const isFull = batch.buyers.size >= (this.#known?.has(buyer) ? BUYERS_PER_CALL : UNKNOWN_PER_CALL);
    if (isFull && !batch.buyers.has(buyer)) return undefined;
    batch.buyers.add(buyer);
    return new Promise((resolve) => batch.waiters.push(resolve));
  }

  async #runRound(): Promise<void> {
    const calls = [...this.#batches].slice(0, SALES_PER_ROUND).map(async ([sale, { buyers, waiters }]) => {
      this.#batches.delete(sale);
      const result = sale.view.outage ? undefined : await sale.sync.call({ op: 'buyers', buyers: [...buyers] });
      const found = result?.code === 'ok' ? new Map(result.buyers?.map((one) => [one.buyer, one])) : undefined;
      for (const resolve of waiters) resolve(found);
    });
    await Promise.all(calls);
    if (this.#batches.size > 0) void this.#rounds.run();
    await sleep(ROUND_GAP_MS, undefined, { ref: false });
  }
}
