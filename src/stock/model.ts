// What both stores keep and say. These shapes are written to Redis and to the journal: see docs/storage.md.

export const CLAIM_STATES = ['held', 'in_doubt', 'sold', 'expired', 'released', 'refund_due', 'refunded'] as const;
export type ClaimState = (typeof CLAIM_STATES)[number];

/** The states in which a claim has its units. */
export const isTaken = (state: ClaimState): state is 'held' | 'in_doubt' | 'sold' =>
  state === 'held' || state === 'in_doubt' || state === 'sold';

export interface Claim {
  /** The sale's name, a dot, and a part that sorts by time and cannot be guessed. */
  id: string;
  /** A hash of the buyer's id. */
  buyer: string;
  quantity: number;
  state: ClaimState;
  claimed_at: number;
  expires_at: number;
  /** Counts the changes that were asked for. Those that time makes by itself can be made again, and do not count. */
  rev: number;
  /** Names a request to the shop whose success would sell the claim. While it is set, the claim cannot expire. */
  attempt?: string;
  /** When that request's answer is overdue, and the claim falls into doubt. */
  deadline?: number;
  /** The hold has run out at least once. */
  lapsed?: true;
}

export const saleOf = (claimId: string): string => claimId.split('.', 1)[0] as string;

/** Names one event. The nonce is random, so a store that was rolled back cannot come to have the same event again. */
export interface Mark {
  /** Zero at first, and higher after each recovery. */
  generation: number;
  seq: number;
  nonce: string;
}

/** What operators have decided about a sale. */
export interface Terms {
  /** The event that last changed these, or the list of gateways. */
  terms_seq: number;
  stock: number;
  /** Units sold by the shop's count that no known claim accounts for. */
  unlisted: number;
  /** A gateway that starts may no longer change `stock`. */
  pinned?: true;
  paused?: true;
  archived?: 'sealed' | 'purged';
}

export interface SaleRecord extends Mark, Terms {
  held: number;
  in_doubt: number;
  sold: number;
  frozen?: 'lost' | 'unknown' | 'recovering';
  /** Set while a recovery is asking the gateways for their journals. */
  inquiry?: string;
}

export interface Status extends SaleRecord {
  /** The store's clock. */
  now: number;
  /** When the next hold runs out or the next answer is overdue. */
  next_due?: number;
}

/** What would be available if every hold and doubt came back. */
export const unsoldIn = (sale: SaleRecord): number => sale.stock - sale.sold - sale.unlisted;

export const availableIn = (sale: SaleRecord): number => Math.max(0, unsoldIn(sale) - sale.held - sale.in_doubt);

export const markOf = ({ generation, seq, nonce }: Mark): Mark => ({ generation, seq, nonce });

export const termsOf = ({ terms_seq, stock, unlisted, pinned, paused, archived }: Terms): Terms => ({
  terms_seq,
  stock,
  unlisted,
  pinned,
  paused,
  archived,
});

/** Each of these is one atomic step, and does no more when it is repeated. */
export type Command =
  | { op: 'open'; stock: number; starts_at?: number }
  | { op: 'status' }
  | {
      op: 'claim';
      id: string;
      buyer: string;
      quantity: number;
      hold: number;
      /** Given when success sells: milliseconds until the shop's answer is overdue. */
      within?: number;
      per_user: number;
      max_lapses: number;
      starts_at?: number;
      ends_at?: number;
    }
  | { op: 'renew'; id: string; hold: number }
  | { op: 'pay'; buyer: string; attempt: string; within: number; per_user: number }
  | { op: 'unpay'; buyer: string; attempt: string }
  | { op: 'doubt'; id: string; attempt: string }
  | { op: 'confirm'; id: string; per_user: number }
  | { op: 'undo'; id: string }
  | { op: 'release'; id: string; refund: boolean }
  | { op: 'pause'; paused: boolean }
  | { op: 'restock'; stock: number }
  | { op: 'archive' }
  | { op: 'purge' };

export type Code =
  | 'ok'
  | 'no_sale'
  | 'sale_frozen'
  | 'not_started'
  | 'ended'
  | 'paused'
  | 'sold_out'
  | 'all_held'
  | 'limit_reached'
  | 'hold_expired'
  | 'no_claim'
  | 'busy'
  | 'not_found'
  | 'already_sold'
  | 'refund_due'
  | 'refunded'
  | 'claims_open'
  | 'not_archived'
  | 'overtaken';

export interface Result {
  code: Code;
  status: Status;
  /** The claims that the command changed or was about, as they now stand. */
  claims: Claim[];
}

export interface PageQuery {
  state?: ClaimState;
  /** A page's `next`. */
  after?: string;
  limit: number;
}

export interface Page {
  claims: Claim[];
  next?: string;
}

/** A claim's place in listings: by state, then by age. */
export const indexKey = (claim: Claim): string => `${claim.state}:${claim.id}`;

/** Every claim and the counters, as of one instant. */
export interface Snapshot {
  status: Status;
  claims: Claim[];
}

/** The ledger's storage. A rejection does not say that the command did not run. */
export interface Store {
  apply(sale: string, command: Command): Promise<Result>;
  page(sale: string, query: PageQuery): Promise<Page>;
  snapshot(sale: string): Promise<Snapshot>;
  /** Tells of changes made elsewhere, or with `undefined`, that some may have been missed. Best effort. */
  watch(sale: string, listener: (status: Status | undefined) => void): void;
  close(): Promise<void>;
}

/** Limits that both stores apply. redis/lua/ledger.lua has the same figures. */
export const SWEEP_BATCH = 200;
export const MOST_OPEN_PER_BUYER = 1000;
export const RELEASED_KEPT = 100_000;

/** A cause that an operator must remove, told in words that need no stack trace. */
export class StockError extends Error {}
