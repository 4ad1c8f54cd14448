import type { Outcome, Watcher } from './plugin.js';
import type { Reason } from './reasons.js';
import { Refusal, refusal } from './reply.js';
import type { Inbound } from './request.js';

export interface Ledger {
  /** In order of `starts_at`. */
  readonly sales: readonly Sale[];
  /** For use in `create`, where an unknown name is reported as a mistake in the file. */
  sale(name: string): Sale;
}

export type SaleState = 'not_started' | 'open' | 'all_held' | 'sold_out' | 'paused' | 'ended' | 'frozen' | 'unknown';

export interface Sale {
  readonly name: string;
  /** As `foldSku` writes them. */
  readonly skus: readonly string[];
  readonly startsAt: number | undefined;
  readonly endsAt: number | undefined;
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
  /** Takes units for the request's buyer. With `sells`, success sells them; without, it leaves them held. */
  claim(attempt: Attempt, quantity: number, sells: boolean): Promise<Ticket | Refusal>;
  /** Pins the buyer's holds for a payment, taking lapsed ones again where it can. Success sells them. */
  pay(attempt: Attempt): Promise<Ticket | Refusal>;
}

export interface Attempt {
  /** The buyer's id. Only a hash of it is kept. */
  readonly user: string;
  /** Milliseconds within which the shop must answer. */
  readonly timeout: number;
}

export type Judgement = 'success' | 'failure' | 'unknown';

/** Claims that are waiting for the shop's answer. Whoever has a ticket must settle it, once. */
export interface Ticket {
  readonly claims: readonly string[];
  /** Never rejects: what the store cannot take now is tried again until it does. */
  settle(judgement: Judgement): Promise<void>;
}

/** Shops' databases ignore case and padding, so SKUs are compared without them. */
export const foldSku = (sku: string): string => sku.trim().toLowerCase();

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

function judge({ delivery, status = 0 }: Outcome): Judgement {
  if (delivery === 'unsent' || (status >= 400 && status < 500)) return 'failure';
  return status >= 200 && status < 400 ? 'success' : 'unknown';
}

async function settleAll(tickets: readonly Ticket[], judgement: Judgement): Promise<void> {
  await Promise.all(tickets.map((ticket) => ticket.settle(judgement)));
}

/**
 * Gets a ticket for each item, all or nothing, and returns the watcher that settles them by the shop's answer.
 * `take` may skip an item; if it skips them all, the result is `undefined`.
 */
export async function takeTickets<Item>(
  request: Inbound,
  items: Iterable<Item>,
  take: (item: Item) => Promise<Ticket | Refusal | undefined>,
): Promise<Watcher | Refusal | undefined> {
  const tickets: Ticket[] = [];
  for (const item of items) {
    const taken = await take(item);
    if (taken instanceof Refusal) {
      await settleAll(tickets, 'failure');
      return taken;
    }
    if (taken) tickets.push(taken);
  }
  if (tickets.length === 0) return undefined;

  const claims = tickets.flatMap((ticket) => ticket.claims).join(', ');
  request.outgoing.append('Sluice-Claim', claims);
  return {
    onHead: (_status, headers) => headers.set('Sluice-Claim', request.outgoing.all('sluice-claim').join(', ')),
    onEnd: (outcome) => settleAll(tickets, judge(outcome)),
  };
}
