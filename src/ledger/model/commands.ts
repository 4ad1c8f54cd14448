import type { AnnounceCommand } from './events.js';
import type { BuyerClaims, Claim, PartialRefund, SaleStatus, SettlementReport } from './records.js';

// What can be asked of a store, and what it answers. stores/redis/lua/ says what each step is for.

/** What the config says about new claims. */
export interface ClaimTerms {
  hold: number;
  per_user: number;
  max_lapses: number;
  starts_at?: number;
  ends_at?: number;
}

export interface Queueing {
  backlog: number;
  max_tries: number;
  idempotent?: true;
  /** Encrypted. Absent on a claim whose order waits in another sale's queue. */
  request?: string;
  report?: Claim['report'];
}

/** One claim, or all claims of an order, whose id is as `orderKey` writes it. */
export type ClaimSelector = { id: string; order?: undefined } | { id?: undefined; order: string };

/** Each of these is one atomic step. Except for `take` and `announce`, each is idempotent. */
export type Command =
  | { op: 'open'; stock: number; starts_at?: number }
  | { op: 'status'; per_user?: number }
  | { op: 'find'; id?: string; order?: string; buyer?: string }
  | { op: 'buyers'; buyers: string[] }
  | (ClaimTerms & {
      op: 'claim';
      id: string;
      buyer: string;
      quantity: number;
      sku?: string;
      /** Given when success sells: milliseconds until the shop's answer is overdue. */
      within?: number;
      unnamed?: true;
      queue?: Queueing;
    })
  | { op: 'renew'; id: string; hold: number; unconfirmed?: true }
  | { op: 'move'; buyer: string; to: string; per_user: number }
  | (ClaimTerms & {
      op: 'cart';
      id: string;
      buyer: string;
      quantity: number;
      sku?: string;
      attempt?: string;
      within: number;
    })
  | { op: 'pay'; buyer: string; attempt: string; within: number; per_user: number; order?: string; lookalike?: string }
  | { op: 'unpay'; buyer: string; attempt: string; order?: string }
  | { op: 'take'; attempt: string; within: number; count: number; id?: string }
  | { op: 'untake'; attempt: string }
  | { op: 'published'; id: string; attempt: string }
  | { op: 'declined'; id: string; answer?: string }
  | {
      op: 'ordered';
      id: string;
      attempt?: string;
      per_user: number;
      /** Left out, the claim is sold. */
      hold?: number;
      order?: string;
      checked_out?: true;
      /** The request paid for `order`, and did not place it. */
      is_payment?: true;
      /** It comes from a broker's consumer, in place of `attempt`. Only the first counts. */
      is_report?: true;
      answer?: string;
      /** When the shop answered, if the command has waited since. */
      heard?: number;
    }
  | {
      op: 'unordered';
      id: string;
      attempt: string;
      result: 'refused' | 'unknown' | 'unsent' | 'paused';
      retry_in: number;
      answer?: string;
    }
  | { op: 'doubt'; id: string; attempt: string }
  | (ClaimSelector & SettlementReport & { op: 'settle'; per_user: number; keep?: true; if_version?: string })
  | (ClaimSelector & PartialRefund & { op: 'refund'; keep?: true })
  | (ClaimSelector & { op: 'expect'; attempt: string; at?: number; within: number; per_user: number })
  | (ClaimSelector & { op: 'unexpect'; attempt: string })
  | { op: 'undo'; id: string }
  | { op: 'pause'; paused: boolean }
  | { op: 'shop_sold_out'; seq: number }
  | { op: 'restock'; stock: number; at?: number; if_stock?: number }
  | { op: 'adjust'; delta: number; key: string }
  | AnnounceCommand
  | { op: 'archive'; force?: true }
  | { op: 'purge' };

export type ResultCode =
  | 'ok'
  | 'no_sale'
  | 'sale_frozen'
  | 'not_started'
  | 'ended'
  | 'paused'
  | 'sold_out'
  | 'all_held'
  | 'limit_reached'
  | 'overloaded'
  | 'hold_expired'
  | 'no_claim'
  | 'ambiguous_request'
  | 'busy'
  | 'not_found'
  | 'already_sold'
  | 'refund_due'
  | 'refunded'
  | 'key_reused'
  | 'several_claims'
  | 'still_queued'
  | 'refund_too_large'
  | 'too_many_refunds'
  | 'claims_open'
  | 'events_unread'
  | 'not_archived'
  | 'overtaken'
  | 'changed'
  // The step was not run or does not count yet, because the index, a campaign's count or the database was not to be had.
  | 'try_again';

/** What some steps return beside their claims. None of it belongs in a journal. */
export interface ResultExtras {
  found?: Claim[];
  buyers?: BuyerClaims[];
  /** For `adjust`: false if its key had been applied before. */
  applied?: boolean;
  /** What the buyer of a `find` has: held, in doubt or sold. */
  units?: number;
  /** Encrypted, like the requests. */
  answer?: string;
  requests?: Record<string, string>;
}

export interface CommandResult extends ResultExtras {
  code: ResultCode;
  /** The database takes no commit for the sale at present, so no unit can be granted. */
  is_record_down?: true;
  status: SaleStatus;
  /** The claims that the command changed or was about, as they now stand. */
  claims: Claim[];
}

/** Whether the sale did not take the step, so that a settlement must be sent again. */
export const isPutOff = ({ code }: CommandResult): boolean =>
  code === 'sale_frozen' || code === 'no_sale' || code === 'try_again';
