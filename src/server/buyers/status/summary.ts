import { type BuyerClaims, type Claim, isTaken, RECENT_MS } from '../../../ledger/model/records.js';
import type { Sale } from '../../../sdk/index.js';

/** What has become of some of a buyer's units. A buyer's state is the first of these that has any. */
const UNIT_STATES = ['checking', 'pending', 'held', 'bought', 'expired'] as const;

type UnitState = (typeof UNIT_STATES)[number];

/** What one buyer has in one sale. Times are by the store's clock. */
export interface BuyerSummary {
  readonly state: UnitState | 'none' | 'unknown';
  readonly units: Readonly<Record<UnitState, number>> | undefined;
  /** When the first of the holds runs out. */
  readonly holdUntil?: number;
  /** The shop has made an order of a hold, and waits for its payment. */
  readonly isOrdered?: boolean;
  /** The buyer got a hold, or bought, within RECENT_MS. */
  readonly isRecent?: boolean;
}

export const UNKNOWN_SUMMARY: BuyerSummary = { state: 'unknown', units: undefined };

const isPlainHold = ({ state, attempt, callbacks }: Claim) => state === 'held' && !attempt && !callbacks;

function stateOf(claim: Claim): UnitState {
  if (claim.state === 'expired') return 'expired';
  if (claim.state === 'in_doubt') return 'checking';
  if (!isPlainHold(claim)) return 'pending';
  return claim.unconfirmed && !claim.checked_out ? 'checking' : 'held';
}

/** `records` are those of the buyer's ids: an account may not have taken over yet what its session had as a guest. */
export function summarise(sale: Sale, records: readonly BuyerClaims[]): BuyerSummary {
  const claims = records.flatMap(({ claims }) => claims ?? []);
  const units = { checking: 0, pending: 0, held: 0, bought: 0, expired: 0 };
  for (const record of records) units.bought += record.units;
  for (const claim of claims) {
    units[stateOf(claim)] += claim.quantity;
    if (isTaken(claim.state)) units.bought -= claim.quantity;
  }
  const holds = claims.filter(isPlainHold);
  const isNew = ({ expires_at }: Claim) => sale.now() - (expires_at - sale.hold) < RECENT_MS;
  return {
    state: UNIT_STATES.find((state) => units[state] > 0) ?? 'none',
    units,
    holdUntil: holds.length > 0 ? Math.min(...holds.map(({ expires_at }) => expires_at)) : undefined,
    isOrdered: holds.some(({ checked_out }) => checked_out),
    isRecent: holds.some(isNew) || records.some(({ sold_at }) => sold_at !== undefined),
  };
}

/** Seconds until it is worth asking again, or undefined if only the buyer can change anything. */
export function pollAfter({ state, isRecent, holdUntil = Infinity }: BuyerSummary, now: number): number | undefined {
  if (state === 'pending') return 1;
  if (state === 'unknown') return 5;
  if (state !== 'held' && state !== 'checking') return undefined;
  // A hold begins before the shop has the order, so a new one may yet be given back.
  const usual = state === 'held' && isRecent ? 2 : 15;
  return Math.max(1, Math.min(usual, Math.ceil((holdUntil - now) / 1000)));
}
