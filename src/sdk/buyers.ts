import type { ReadonlyHeaders } from './headers.js';
import type { Sale } from './ledger.js';
import type { Refusal } from './reply.js';
import type { Inbound } from './request.js';

/** Whom the ledger and the waiting room count. */
export interface Buyer {
  /** For `Attempt.user`. Undefined for a guest who has no session yet. */
  readonly id: string | undefined;
  /** The shop's id for the buyer's account. Undefined for a guest, and without the top-level `account`. */
  readonly account?: string;
  /** The id under which this session is counted while it has no account. */
  readonly guest?: string;
}

/**
 * How a buyer is looked up:
 * - `cached`: a remembered answer will do.
 * - `fresh`: the shop is asked now, unless `account.rotates` says that an answer cannot be out of date.
 * - `paced`: as `cached`, for requests that follow the crowd and not the stock. A look-up waits for `account.rate`.
 */
export type LookupMode = 'cached' | 'fresh' | 'paced';

/** Names a request's account, or returns undefined if it has none. A rejection refuses the request. */
export type AccountLookup = (request: Inbound) => Promise<string | undefined>;

/** Who is buying. Ask for `host.buyers` in `create`. Without the top-level `account`, the buyer is the `user`. */
export interface Buyers {
  /** Whether the config has the top-level `account`. */
  readonly byAccount: boolean;
  /** A cheap id for the request's session. It changes when the session does. */
  sessionOf(request: Inbound): string | undefined;
  /** Whether that session is a `visitor` id made for this request, which the client has yet to show that it keeps. */
  isNewVisitor(request: Inbound): boolean;
  /** Whether `identify` would have to ask the shop. */
  needsLookup(request: Inbound): boolean;
  /** A refusal is `no_user` or `ambiguous_request`, or says that the look-up failed. It never rejects. */
  identify(request: Inbound, mode?: LookupMode): Buyer | Refusal | Promise<Buyer | Refusal>;
  /** The `Buyer.id` of the shop's account. Without the top-level `account`, that is the text itself. */
  idOfAccount(account: string): string;
  /** The ids under which a buyer's cart is locked, besides those of the session. */
  lockIds(buyer: Buyer): string[];
  /** Moves the claims of `guest` to the session that the shop's answer begins, if it begins one: in `sales`, or in all. */
  followSession(guest: string, answer: ReadonlyHeaders, sales?: readonly Sale[]): Promise<unknown> | undefined;
  /** For a request that may have been a login or a logout. Resolves with the new buyer, if it has found one. */
  followLogin(request: Inbound, answer: ReadonlyHeaders): Promise<Buyer | undefined>;
  /** Hears when a guest becomes another buyer, by their `id`s, and its `account` if it has one. Only for use in `create`. */
  onMove(listener: (from: string, to: string, account?: string) => void): void;
  /** Answers in place of the shop, for the plugin that `account.plugin` names. Only for use in `create`. */
  setLookup(lookup: AccountLookup): void;
}
