import type { Attempt, ClaimState, ShopResult } from './claims.js';
import type { Refusal } from './reply.js';

/** One sale's orders that wait for the shop. Requests and answers are opaque here: encrypt them first. */
export interface OrderQueue {
  /** From this worker's view, like `readySince` and `ahead`. */
  readonly depth: number;
  /** When the oldest order came, if any order is due for delivery. */
  readonly readySince: number | undefined;
  /** How many orders get their first try before the one at `place`; below zero once that one has had its own. */
  ahead(place: number): number;
  /** About how many orders have left the queue. Those that a broker has, and that have no report yet, are still in it. */
  readonly finished: number;
  /** Takes units and queues the order, in one step. */
  join(entry: QueueEntry): Promise<QueueReceipt | Refusal>;
  /** Hands out up to `count` orders. Whoever takes a queued order must settle it, or it falls into doubt. */
  take(count: number, timeout: number): Promise<QueuedOrder[]>;
  /** Takes a claim whose order waits in another sale's queue. Failing that, returns its state, if known. */
  takeRider(id: string, timeout: number): Promise<QueuedOrder | ClaimState | undefined>;
  look(id: string): Promise<OrderProgress | Refusal>;
  /** The terms that an order joined with. Undefined if there is no such order, or it did not ask for a report. */
  termsOf(id: string): Promise<ReportTerms | undefined | Refusal>;
  /**
   * Settles one claim by a consumer's report, and returns its state. It is safe to repeat, and must be repeated after a
   * refusal, since the report has then not been recorded. `answer` is kept for `look`.
   */
  report(id: string, report: ConsumerReport, sells: boolean, answer?: string): Promise<ClaimState | Refusal>;
}

/** For an order that is answered later, by a report that any gateway may get. They are stored with its claim. */
export interface ReportTerms {
  /** Milliseconds from the order's publication until it is in doubt. */
  readonly within: number;
  readonly sells: boolean;
  /** Its claims in other sales, if it has any. */
  readonly riders?: readonly string[];
}

export interface ConsumerReport extends Pick<ShopResult, 'order'> {
  readonly result: 'success' | 'failure';
}

export interface QueueEntry extends Pick<Attempt, 'user' | 'named'> {
  readonly quantity: number;
  readonly sku?: string;
  readonly backlog: number;
  readonly maxTries: number;
  readonly maxAge: number;
  readonly idempotent: boolean;
  /** Left out, the claim is not queued itself: it is delivered with an order in another sale's queue. */
  request?(id: string): string;
  readonly report?: ReportTerms;
}

export interface QueueReceipt {
  readonly id: string;
  readonly place: number;
  /** Gives the units back, unless delivery has begun. */
  cancel(): Promise<void>;
}

export interface QueuedOrder {
  readonly id: string;
  /** The hash of the buyer's id that the ledger keeps. */
  readonly buyer: string;
  readonly tries: number;
  readonly request: string;
  /** For `Subrequest.sendBy`: after this, another gateway could be given the order. */
  readonly sendBy: number;
  /** The request may have reached the shop. `answer` is kept for `look`. */
  settle(shopResult: ShopResult, sells: boolean, answer?: string): Promise<void>;
  /** A broker has the order, or may have it. It is never handed out again, and waits for `OrderQueue.report`. */
  awaitReport(): Promise<void>;
  /** The request surely did not reach the shop. `counts` says whether this uses up a try. */
  putBack(retryIn: number, counts: boolean): Promise<void>;
}

export interface OrderProgress {
  readonly state: ClaimState;
  readonly answer: string | undefined;
}
