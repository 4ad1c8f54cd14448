import type { ClaimTerms, ResultCode } from '../../model/commands.js';
import { type Claim, isTaken, type SaleRecord, unsoldIn } from '../../model/records.js';
import { NO_ATTEMPT } from './time.js';
import type { Transaction } from './transaction.js';

// Mirrors ../redis/lua/prelude/rules.lua.

export function checkEligible(step: Transaction, input: ClaimTerms & { buyer: string }): ResultCode | undefined {
  const { now, sale } = step;
  if (now >= (input.ends_at ?? Infinity)) return 'ended';
  if (now < (input.starts_at ?? -Infinity)) return 'not_started';
  if (sale.paused) return 'paused';
  if (sale.shop_sold_out) return 'sold_out';
  return step.buyerRecord(input.buyer).lapses >= input.max_lapses ? 'limit_reached' : undefined;
}

export function checkUnits(
  step: Transaction,
  buyer: string,
  quantity: number,
  perUser: number,
): ResultCode | undefined {
  if (step.buyerRecord(buyer).units + quantity > perUser) return 'limit_reached';
  if (step.isAvailable(quantity)) return undefined;
  return quantity <= unsoldIn(step.sale) ? 'all_held' : 'sold_out';
}

export function newClaim(
  step: Transaction,
  input: { id: string; buyer: string; quantity: number; sku?: string; hold: number; unnamed?: true },
): Claim {
  const { id, buyer, quantity, sku, hold, unnamed } = input;
  if (!step.sale.pinned) step.changeTerms('begun', { pinned: true });
  return {
    id,
    buyer,
    quantity,
    sku,
    state: 'held',
    claimed_at: step.now,
    expires_at: step.now + hold,
    rev: 0,
    unnamed,
  };
}

export function checkInFlight(step: Transaction, claims: Claim[], attempt: string | undefined): ResultCode | undefined {
  const found = claims.filter((claim) => claim.state === 'held' && claim.attempt);
  return found[0] && (found[0].attempt === attempt ? step.show(found) : 'busy');
}

export function sell(step: Transaction, claim: Claim, perUser: number, facts: Partial<Claim>): ResultCode {
  if (!isTaken(claim.state) && checkUnits(step, claim.buyer, claim.quantity, perUser)) {
    step.change('refund_due', claim, { ...facts, state: 'refund_due', attempt: undefined });
    return 'refund_due';
  }
  step.change('sold', claim, { ...facts, state: 'sold', lapsed: undefined, ...NO_ATTEMPT });
  return 'ok';
}

export function recordSupply(step: Transaction, event: string, changes: Partial<SaleRecord>): void {
  step.changeTerms(event, changes);
  Object.assign(step.sale, { shop_sold_out: undefined, supplied_seq: step.sale.seq });
}
