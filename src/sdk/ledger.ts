import type { Attempt, ClaimState, Reservation, ShopResult } from './claims.js';
import type { OrderQueue } from './queue.js';
import type { Reason } from './reasons.js';
import { type Refusal, refusal } from './reply.js';
import type { Inbound } from './request.js';

export type SettlementTarget = { claim: string } | { order: string };

/** `release` never frees a unit that is sold. `cancel` does, until a later `confirm`. `refund` does, and is final. */
export type SettlementAction = 'confirm' | 'release' | 'cancel' | 'refund';

/** A request that settles claims if the shop accepts it. */
export interface Callback {
  readonly target: SettlementTarget;
  readonly how: SettlementAction;
  readonly at?: number;
  /** Milliseconds within which the shop must answer. */
  readonly timeout: number;
}

/** The holder must settle it exactly once. */
export interface PendingCallback {
  /** Never rejects. It returns the claims that a success has settled at once. */
  settle(shopResult: ShopResult): Promise<Settled[]>;
}

export interface Settled {
  readonly id: string;
  readonly state: ClaimState;
}

export interface OrderClaim extends Settled {
  /** The units that it has, held, in doubt or sold. */
  readonly units: number;
}

export type SaleState = 'not_started' | 'open' | 'all_held' | 'sold_out' | 'paused' | 'ended' | 'frozen' | 'unknown';

/** One entry of a sale's `sku`. */
export interface Product {
  /** As the sale spells it. */
  readonly id: string;
  /** The units of stock that one of it takes. */
  readonly units: number;
}

/** One event of a plugin's own. */
export interface Announcement {
  /** What it is about, in 1 to 128 printable ASCII characters. Events with one type and key have one id. */
  readonly key: string;
  /** At most 1 KiB as JSON. It cannot have `v`, `sale`, `seq`, `key` or `claim`. */
  readonly data: Readonly<Record<string, unknown>>;
}

/** A sale's keys can change while a config is live, so read them when they are needed. */
export interface Sale {
  readonly name: string;
  /** As `foldSku` writes them. */
  readonly skus: readonly string[];
  /** By each of `skus`. */
  readonly products: ReadonlyMap<string, Product>;
  /** Its products are ordinary ones at present: it has `outside_window: pass`, and has not started or has ended. */
  readonly passes: boolean;
  /** It is no longer on sale. Its claims can still be paid for and settled. */
  readonly removed: boolean;
  readonly startsAt: number | undefined;
  readonly endsAt: number | undefined;
  /** Milliseconds for which a claim holds its units. */
  readonly hold: number;
  /** From this worker's view, like `available`, `now` and `refuses`: none of them calls the store. */
  readonly state: SaleState;
  readonly available: number;
  /** Units that are held or in doubt, and may yet come back. */
  readonly reserved: number;
  /** False without the store, or with a ledger that is frozen: `available` is then a guess. */
  readonly known: boolean;
  /** The time by the store's clock. */
  now(): number;
  /** Why a claim for this many units is bound to fail, if it is. */
  refuses(quantity: number): Refusal | undefined;
  /** An admission check, set in `create`. A plugin must call it before it claims new units for a request. */
  door?: (request: Inbound) => Promise<Refusal | undefined>;
  /** Set beside `door`: when the request's pass ends or ended, by `now`, or 0 without one. It must change nothing. */
  passUntil?: (request: Inbound) => number;
  /**
   * Runs `task` once this many units could be granted, so that costly work before a claim follows the stock and not the
   * crowd. The task should end with its claim.
   */
  whenGrantable<T>(quantity: number, task: () => Promise<T>): Promise<T | Refusal>;
  /** Takes units for the request's buyer. `sku` is for the record, as in `OrderLine`. */
  claim(attempt: Attempt, quantity: number, sku?: string): Promise<Reservation | Refusal>;
  /** Pins the holds of an order, or else all of the buyer's, for a payment. It takes lapsed ones again where it can. */
  pay(attempt: Attempt, order?: string): Promise<Reservation | Refusal>;
  /** Makes the buyer's holds come to `quantity`, and pins them for a checkout. */
  checkOut(attempt: Attempt, quantity: number, sku?: string): Promise<Reservation | Refusal>;
  /**
   * For a sale that has ended or was removed: pins what the buyer still holds, up to `quantity`, and takes nothing new.
   * Undefined if that is nothing, or during an outage.
   */
  checkOutHeld(attempt: Attempt, quantity: number, sku?: string): Promise<Reservation | Refusal | undefined>;
  /** Whether the buyer holds units that are in no order yet. Like `trim` and `move`, a no-op during an outage. */
  holds(user: string): Promise<boolean>;
  claimsOfOrder(order: string): Promise<OrderClaim[] | Refusal>;
  /** These claims, and whether each is still this buyer's. Those that cannot be read, as in an outage, are left out. */
  claimsById(ids: readonly string[], user: string): Promise<(OrderClaim & { readonly isOwn: boolean })[]>;
  /** Frees what the buyer holds beyond `quantity`. */
  trim(user: string, quantity: number, sku?: string): Promise<void>;
  /** A buyer's open claims follow them to a new id. */
  move(user: string, to: string): Promise<void>;
  /** Changes with each restock, upward adjustment and resume. */
  readonly supply: number;
  /** Stops new claims because the shop has run out. It does nothing if `supply`, read before the shop was asked, is outdated. */
  markSoldOut(supply: number): Promise<void>;
  /**
   * Adds events of a type such as `ballot.won` to the sale's own. After a refusal some may have been added. Announcing
   * them again is safe, since a repeat has the same id.
   */
  announce(type: string, items: readonly Announcement[]): Promise<Refusal | undefined>;
  readonly queue: OrderQueue;
}

/** Shops' databases ignore case and padding, so SKUs are compared without them. */
export const foldSku = (sku: string): string => sku.trim().toLowerCase();

/** What the ledger takes for an order's id. */
export const isOrderId = (text: string): boolean => /^[!-~]{1,128}$/.test(text);

export const STOCK_REFUSALS = {
  no_user: refusal('no_user'),
  not_started: refusal('not_started'),
  ended: refusal('ended'),
  sold_out: refusal('sold_out'),
  all_held: refusal('all_held', { retryAfter: 5 }),
  limit_reached: refusal('limit_reached'),
  hold_expired: refusal('hold_expired'),
  no_claim: refusal('no_claim'),
  switched_off: refusal('switched_off', { retryAfter: 5, detail: 'The sale is paused.' }),
  overloaded: refusal('overloaded', { retryAfter: 1 }),
  store_unavailable: refusal('store_unavailable', { retryAfter: 1 }),
  sale_frozen: refusal('sale_frozen', { retryAfter: 30 }),
} satisfies Partial<Record<Reason, Refusal>>;
