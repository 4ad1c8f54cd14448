import type { ClaimState, ReportTerms, SettlementAction } from '../../sdk/index.js';

// The records of both stores. These shapes are written to Redis and to the journal: see docs/storage.md.

export const CLAIM_STATES = [
  'queued',
  'held',
  'in_doubt',
  'sold',
  'expired',
  'released',
  'failed',
  'refund_due',
  'refunded',
] as const satisfies ClaimState[];

export type { ClaimState };

/** The counter of each state in which a claim has its units. */
export function counterOf(state: ClaimState): 'held' | 'in_doubt' | 'sold' | undefined {
  if (state === 'queued') return 'held';
  return state === 'held' || state === 'in_doubt' || state === 'sold' ? state : undefined;
}

export const isTaken = (state: ClaimState): boolean => counterOf(state) !== undefined;

/** The states that a payment or a delivery could still change. */
export const isOpen = (state: ClaimState): boolean => state === 'expired' || (isTaken(state) && state !== 'sold');

/** The states in which the buyer has paid, and has not been refunded. */
export const isPaid = (state: ClaimState): boolean => state === 'sold' || state === 'refund_due';

export interface Claim {
  /** The sale's name, a dot, and a part that sorts by time and cannot be guessed. */
  id: string;
  /** A hash of the buyer's id. */
  buyer: string;
  quantity: number;
  /** As the config spells it. Several are joined by `|`. */
  sku?: string;
  state: ClaimState;
  claimed_at: number;
  /** When the hold runs out, or a queued order is given up. */
  expires_at: number;
  /** Counts the changes made by commands. Expiry and other timeouts can be derived again, and do not count. */
  rev: number;
  /** The id of a request to the shop whose success would sell the claim. While it is set, the claim cannot expire. */
  attempt?: string;
  /** When that request's answer is overdue, and the claim falls into doubt. */
  deadline?: number;
  /** The hold has run out at least once. */
  lapsed?: true;
  /** The shop's id for the order. */
  order?: string;
  /** An order id was expected of the shop's answer, and has not been learnt. */
  unnamed?: true;
  /** The shop did not say whether it took the order that made this hold. Only the buyer's status reads it. */
  unconfirmed?: true;
  /** It has left the buyer's cart for an order. */
  checked_out?: true;

  // Only claims that were settled, or were about to be, have these.
  /** Callbacks on their way to the shop, each with the time when it is overdue. With any, the claim cannot expire. */
  callbacks?: Record<string, number>;
  /** The sender's own times of the latest payment and the latest cancellation. */
  paid_at?: number;
  cancelled_at?: number;
  /** When the latest payment or cancellation reached a gateway. */
  heard_at?: number;
  /** The same, for the latest that came without a sender's time. */
  untimed_at?: number;
  /** While there are `callbacks`: the sender's time of each, and whether a cancellation waits for their result. */
  paying_at?: Record<string, number>;
  cancel_pending?: true;
  /** It is released because it was cancelled. */
  cancelled?: true;
  /** How often it was cancelled after it was paid for. */
  cancels?: number;
  /** The quantity of each partial refund, by its key. */
  refunds?: Record<string, number>;
  /** The units that partial refunds have taken out of `quantity`. */
  refunded_units?: number;

  // Only claims that went through the queue have these.
  /** The queue position, from 1 in each sale. Absent on a claim whose order waits in another sale's queue. */
  place?: number;
  tries?: number;
  max_tries?: number;
  retry_at?: number;
  /** The shop can take the request twice without harm. */
  idempotent?: true;
  /** An earlier try may have reached the shop. */
  reached?: true;
  failure?: 'tries' | 'age' | 'no_verdict' | 'lost';
  /** Set if the order goes to a broker. */
  report?: ReportTerms;
  /** The broker's consumer has reported that it took the order. */
  reported?: true;
}

/** The `attempt` of an order that a broker has. stores/redis/lua/prelude/claims.lua has this too, and `isUnanswered`. */
export const PUBLISHED = 'published';

/** Whether the order is queued, or in doubt for lack of an answer. */
export const isUnanswered = ({ state, failure }: Claim): boolean =>
  state === 'queued' || (state === 'in_doubt' && failure !== undefined);

/** What one buyer has in a sale. */
export interface BuyerClaims {
  buyer: string;
  /** Held, in doubt or sold. */
  units: number;
  /** The open ones. */
  claims?: Claim[];
  /** When units were last sold to the buyer, if that is less than RECENT_MS ago. A recovery or a restart forgets it. */
  sold_at?: number;
}

/** For this long after a claim or a sale, a refused request is taken for a repeat of the one that made it. */
export const RECENT_MS = 60_000;

/** When the claim next times out. stores/redis/lua/prelude/claims.lua has the same rule. */
export function dueOf({ state, deadline, callbacks, expires_at }: Claim): number | undefined {
  if (counterOf(state) !== 'held') return undefined;
  return callbacks ? Math.min(deadline ?? Infinity, ...Object.values(callbacks)) : (deadline ?? expires_at);
}

/** Shops ignore case and leading zeros in an order's id. stores/redis/lua/prelude/claims.lua has the same rule. */
export const orderKey = (order: string): string => order.toLowerCase().replace(/^0+(\d)/, '$1');

export const saleOf = (claimId: string): string => claimId.split('.', 1)[0] as string;

/** Tells whether a claim has changed since it was read. A timeout changes the state, and leaves `rev` alone. */
export const versionOf = ({ rev, state }: Claim): string => `${rev}-${state}`;

/** What the shop, a payment provider or an operator says of an order. */
export interface SettlementReport {
  /** `doubt` is a `confirm` that may or may not have counted. */
  how: SettlementAction | 'doubt';
  /** The sender's own time, if it gave one. */
  at?: number;
  /** When it reached a gateway, if it has waited since. */
  heard?: number;
}

/** A refund of some of a claim's units. */
export interface PartialRefund {
  /** A claim applies each key once. */
  key: string;
  quantity: number;
  /** Chooses among the claims of an order. */
  sku?: string;
}

/** As Lua's `lower`, which knows only ASCII. */
const lowerAscii = (text: string) => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

/** A claim whose SKU is not known may have any. */
export const mayHaveSku = (claim: Claim, sku: string | undefined): boolean =>
  sku === undefined || claim.sku === undefined || lowerAscii(`|${claim.sku}|`).includes(lowerAscii(`|${sku}|`));

/** What a refund changes in a claim. stores/redis/lua/prelude/refunds.lua has the same rule. */
export function afterRefund(claim: Claim, { key, quantity }: PartialRefund): Partial<Claim> {
  const refunds = { ...claim.refunds, [key]: quantity };
  if (quantity >= claim.quantity) return { refunds, state: 'refunded', attempt: undefined, deadline: undefined };
  return { refunds, quantity: claim.quantity - quantity, refunded_units: (claim.refunded_units ?? 0) + quantity };
}

/** The reports of an order that the ledger does not know yet, in their order of arrival. */
export interface OrderNews {
  order: string;
  /** When the record may be forgotten. In a journal, 0 says that it was removed. */
  expires_at: number;
  reports?: SettlementReport[];
  /** Apart from `reports`, where an older gateway would take them for refunds of everything. */
  refunds?: PartialRefund[];
}

/** A change of the stock by `delta`. It is remembered, so that its key applies only once. */
export interface Adjustment {
  key: string;
  delta: number;
  /** The event that applied it. */
  seq: number;
}

/** Names one event. The nonce is random, so a store that was rolled back cannot come to have the same event again. */
export interface EventMark {
  /** Zero at first, and higher after each recovery. */
  generation: number;
  seq: number;
  nonce: string;
}

/** What operators have decided about a sale. */
export interface SaleTerms {
  /** The event that last changed these, or the list of gateways. */
  terms_seq: number;
  stock: number;
  /** Units sold by the shop's count that no known claim accounts for. */
  unlisted: number;
  /** A starting gateway may no longer change `stock`. */
  pinned?: true;
  /** Names the catalogue's latest edit of `stock` that has been applied. */
  restocked_at?: number;
  paused?: true;
  /** The shop has said that it has run out, so no new claim is granted. */
  shop_sold_out?: true;
  /** The event of the latest restock, upward adjustment or resume. What the shop said of earlier claims is outdated. */
  supplied_seq?: number;
  archived?: 'sealed' | 'purged';
}

/** What kept an automatic recovery from reopening a sale: an `error`, or else a lack of journals. */
export interface RecoveryObstacle {
  error?: string;
  /** The gateways whose journals it lacked, and those whose journals it had, each with where it listened. */
  missing?: Record<string, string>;
  heard?: Record<string, string>;
  /** Whether a gateway watched the sale up to the loss, and whether any journal knows of the sale. */
  watched?: boolean;
  is_known?: boolean;
  /** The attempts in a row that have lacked journals. */
  tries: number;
}

export interface Blocked extends RecoveryObstacle {
  at: number;
  retry_at: number;
}

/** A gateway's journal on its way to another gateway. recovery/hand-over.ts describes the stages. */
export interface HandOverRecord {
  id: string;
  /** The gateway that stops, and the one that takes its journal. */
  name: string;
  heir?: string;
  parts: number;
  stage: 'offered' | 'taken' | 'refused' | 'stored' | 'left' | 'done';
  /** The event by which it left the roster. */
  left_at?: EventMark;
  until: number;
}

export interface SaleRecord extends EventMark, SaleTerms {
  held: number;
  in_doubt: number;
  sold: number;
  /** Orders in the queue. Their units count as held. */
  queued: number;
  /** The last queue position that was given out, and the last that was taken for delivery. */
  enqueued: number;
  dequeued: number;
  /** The last event that all readers have acknowledged, if there are readers; and how many they never got. */
  read_to?: number;
  events_dropped?: number;
  /** By sink: the last event that it has confirmed. */
  sent?: Record<string, number>;
  /** Set if the record is in a database: an event that it has, with all before it. It may have later ones. */
  recorded?: number;
  /** Set with `recorded`: the last event by which a gateway with journals joined. It waits until the database has that. */
  journal_joined?: number;
  frozen?: 'lost' | 'unknown' | 'recovering';
  /** Set while a recovery is asking the gateways for their journals. */
  inquiry?: string;
  /** How many steps that recovery has written. */
  recovery_step?: number;
  /** The generation in which the sale froze because the database did not take its events, with no loss noticed. */
  refused_in?: number;
  /** Who is recovering the sale. A `holder` that is `automatic` is a gateway. */
  lease?: { holder?: string; until: number; automatic?: true };
  /** Why the last automatic recovery left the sale frozen. */
  blocked?: Blocked;
  hand_over?: HandOverRecord;
}

export interface SaleStatus extends SaleRecord {
  /** The store's clock. */
  now: number;
  /** When the next hold runs out or the next answer is overdue. */
  next_due?: number;
  /** When the next queued order may be tried again. */
  next_retry?: number;
  oldest_queued?: { id: string; at: number };
}

/** What would be available if every hold and doubt came back. */
export const unsoldIn = (sale: SaleRecord): number => sale.stock - sale.sold - sale.unlisted;

/** The record of a sale that has no ledger yet. */
export const NEVER_OPENED: SaleRecord = {
  ...{ generation: 0, seq: 0, nonce: '0', terms_seq: 0, stock: 0, unlisted: 0 },
  ...{ held: 0, in_doubt: 0, sold: 0, queued: 0, enqueued: 0, dequeued: 0 },
};

export const availableIn = (sale: SaleRecord): number => Math.max(0, unsoldIn(sale) - sale.held - sale.in_doubt);

export const markOf = ({ generation, seq, nonce }: EventMark): EventMark => ({ generation, seq, nonce });

export const compareMarks = (a: EventMark, b: EventMark): number => a.generation - b.generation || a.seq - b.seq;

export const sameMark = (a: EventMark, b: EventMark): boolean => compareMarks(a, b) === 0 && a.nonce === b.nonce;

export const termsOf = ({
  terms_seq,
  stock,
  unlisted,
  pinned,
  restocked_at,
  paused,
  shop_sold_out,
  supplied_seq,
  archived,
}: SaleTerms): SaleTerms => ({
  terms_seq,
  stock,
  unlisted,
  pinned,
  restocked_at,
  paused,
  shop_sold_out,
  supplied_seq,
  archived,
});

export interface PageQuery {
  state?: ClaimState;
  /** A page's `next`. */
  after?: string;
  limit: number;
}

export interface ClaimPage {
  claims: Claim[];
  next?: string;
}

/** A claim's place in listings: by state, then by age. */
export const indexKey = (claim: Claim): string => `${claim.state}:${claim.id}`;

export const oldestFirst = (claims: Claim[]): Claim[] => claims.sort((a, b) => (a.id < b.id ? -1 : 1));

/** Every claim and the counters, as of one instant. */
export interface Snapshot {
  status: SaleStatus;
  claims: Claim[];
}

/** The one name on the roster for all gateways whose record is in a database. */
export const DATABASE_GATEWAY = 'database';
/** Among the catalogue's live gateways, each of them has a name of its own, which starts with this. */
export const DATABASE_NODE_PREFIX = `${DATABASE_GATEWAY}:`;

/** Limits that both stores apply. stores/redis/lua/prelude/sale.lua has the same figures. */
export const MAX_OPEN_PER_BUYER = 1000;
export const MAX_CALLBACKS = 32;
/** Partial refunds of one claim. */
export const MAX_REFUNDS = 100;
export const MAX_RELEASED = 100_000;
/** A tombstone is an empty released claim. It blocks the id of a claim whose `undo` arrived first. */
export const MAX_TOMBSTONES = 10_000;
export const ANSWER_TTL_MS = 3_600_000;
export const NEWS_TTL_MS = 86_400_000;
export const MAX_NEWS = 100_000;
/** A sale remembers this many of its latest adjustments. */
export const MAX_ADJUSTMENTS = 100_000;
/** How many overdue claims are swept by a poll, by any step, and by a step that needs their units. */
export const SWEEP_PER_POLL = 200;
export const SWEEP_PER_STEP = 5;
export const SWEEP_FOR_UNITS = 2000;
