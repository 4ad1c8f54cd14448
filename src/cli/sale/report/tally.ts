import { CLAIM_STATES, type Claim, type ClaimState } from '../../../ledger/model/records.js';
import { PeriodCounter } from '../../../ledger/search/timeline.js';

/** What a sale's claims, as they stand, say of it. */
export class ClaimTally {
  claims = 0;
  /** Claims that are known to have become an order in the shop. */
  ordered = 0;
  /** Queued orders that needed more than one try, and those that were given up. */
  retried = 0;
  givenUp = 0;
  readonly states = Object.fromEntries(CLAIM_STATES.map((state) => [state, { claims: 0, units: 0 }])) as Record<
    ClaimState,
    { claims: number; units: number }
  >;
  firstClaimAt: number | undefined;
  /** When the last of the claims that are sold was made. */
  lastSoldClaimAt: number | undefined;
  /** Units by the time of their claim, since a claim does not keep when it was sold. */
  readonly byClaimTime = new PeriodCounter();
  readonly #buyers = new Set<string>();

  get buyers(): number {
    return this.#buyers.size;
  }

  add({ state, quantity, buyer, claimed_at, order, checked_out, tries = 0, failure }: Claim): void {
    if (quantity === 0) return;
    this.claims++;
    this.#buyers.add(buyer);
    this.states[state].claims++;
    this.states[state].units += quantity;
    if (order !== undefined || checked_out || ['sold', 'refunded', 'refund_due'].includes(state)) this.ordered++;
    if (tries > 1) this.retried++;
    if (failure) this.givenUp++;
    this.firstClaimAt = Math.min(this.firstClaimAt ?? Infinity, claimed_at);
    this.byClaimTime.add(claimed_at, 'claimed', quantity);
    if (state !== 'sold') return;
    this.byClaimTime.add(claimed_at, 'sold', quantity);
    this.lastSoldClaimAt = Math.max(this.lastSoldClaimAt ?? 0, claimed_at);
  }
}
