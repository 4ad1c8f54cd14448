import TinyQueue from 'tinyqueue';
import { type Claim, indexKey, isTaken, type Page, type PageQuery, RELEASED_KEPT, type SaleRecord } from '../model.js';

export interface Buyer {
  /** Held, in doubt or sold. */
  units: number;
  lapses: number;
  /** The claims that a payment could concern: held, in doubt or expired. */
  open: Set<string>;
}

interface Due {
  at: number;
  id: string;
}

const dueOf = (claim: Claim | undefined) =>
  claim?.state === 'held' ? (claim.deadline ?? claim.expires_at) : undefined;

/** One sale in memory. The claims are the truth; all else follows from them, through `put` alone. */
export class Book {
  /** A `seq` of zero means that the sale was never opened. */
  sale: SaleRecord = {
    generation: 0,
    seq: 0,
    nonce: '0',
    terms_seq: 0,
    stock: 0,
    unlisted: 0,
    held: 0,
    in_doubt: 0,
    sold: 0,
  };
  readonly claims = new Map<string, Claim>();
  readonly #buyers = new Map<string, Buyer>();
  readonly #released = new Set<string>();
  /** Entries that no longer match their claim are dropped when they come up. */
  readonly #due = new TinyQueue<Due>([], (a, b) => a.at - b.at || (a.id < b.id ? -1 : 1));
  #index: [key: string, claim: Claim][] | undefined;

  buyer(id: string): Buyer {
    return this.#buyers.get(id) ?? { units: 0, lapses: 0, open: new Set() };
  }

  /** Sets the claim of that id, or with `undefined`, takes it back. */
  put(id: string, claim: Claim | undefined): void {
    const old = this.claims.get(id);
    if (old) this.#account(old, -1);
    this.#index = undefined;
    if (!claim) {
      this.claims.delete(id);
      return;
    }
    this.claims.set(id, claim);
    this.#account(claim, 1);
    const at = dueOf(claim);
    if (at !== undefined) this.#due.push({ at, id });
  }

  /** Forgets the oldest released claims beyond the number kept. Their buyers' lapses stand. */
  prune(): void {
    if (this.#released.size <= RELEASED_KEPT) return;
    for (const id of this.#released) {
      this.#released.delete(id);
      this.claims.delete(id);
      // In batches, because finding a set's first member slows down with each one that is deleted.
      if (this.#released.size <= RELEASED_KEPT * 0.99) return;
    }
  }

  get nextDue(): Due | undefined {
    for (let due = this.#due.peek(); due; due = this.#due.peek()) {
      if (dueOf(this.claims.get(due.id)) === due.at) return due;
      this.#due.pop();
    }
    return undefined;
  }

  page({ state, after = '', limit }: PageQuery): Page {
    this.#index ??= [...this.claims.values()]
      .map((claim): [string, Claim] => [indexKey(claim), claim])
      .sort(([a], [b]) => (a < b ? -1 : 1));
    const rest = this.#index.filter(([key, claim]) => key > after && (!state || claim.state === state));
    const claims = rest.slice(0, limit).map(([, claim]) => claim);
    return { claims, next: rest.length > limit ? rest[limit - 1]?.[0] : undefined };
  }

  #account(claim: Claim, sign: 1 | -1): void {
    const { id, state, quantity } = claim;
    const buyer = this.buyer(claim.buyer);
    if (isTaken(state)) {
      this.sale[state] += sign * quantity;
      buyer.units += sign * quantity;
    }
    if (claim.lapsed) buyer.lapses += sign;
    const open = state === 'held' || state === 'in_doubt' || state === 'expired';
    const members = open ? buyer.open : state === 'released' ? this.#released : undefined;
    if (sign > 0) members?.add(id);
    else members?.delete(id);
    if (buyer.units + buyer.lapses + buyer.open.size > 0) this.#buyers.set(claim.buyer, buyer);
    else this.#buyers.delete(claim.buyer);
  }
}
