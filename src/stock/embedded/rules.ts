import type { Code, Conditions } from '../commands.js';
import { availableIn, type Claim, isTaken, unsoldIn } from '../model.js';
import type { Transaction } from './transaction.js';

// The twin of redis/lua/prelude/rules.lua.

export const NO_ATTEMPT = { attempt: undefined, deadline: undefined };

export type Change = [event: string, changes: Partial<Claim>];

export function closedTo({ now, sale, book }: Transaction, input: Conditions & { buyer: string }): Code | undefined {
  if (now >= (input.ends_at ?? Infinity)) return 'ended';
  if (now < (input.starts_at ?? -Infinity)) return 'not_started';
  if (sale.paused) return 'paused';
  return book.buyer(input.buyer).lapses >= input.max_lapses ? 'limit_reached' : undefined;
}

export function shortOf(
  { sale, book }: Transaction,
  buyer: string,
  quantity: number,
  perUser: number,
): Code | undefined {
  if (book.buyer(buyer).units + quantity > perUser) return 'limit_reached';
  if (quantity <= availableIn(sale)) return undefined;
  return quantity <= unsoldIn(sale) ? 'all_held' : 'sold_out';
}

export function newClaim(
  step: Transaction,
  input: { id: string; buyer: string; quantity: number; hold: number },
): Claim {
  const { id, buyer, quantity, hold } = input;
  if (!step.sale.pinned) step.changeTerms('begun', { pinned: true });
  return { id, buyer, quantity, state: 'held', claimed_at: step.now, expires_at: step.now + hold, rev: 0 };
}

export function underWay(step: Transaction, claims: Claim[], attempt: string | undefined): Code | undefined {
  const found = claims.filter((claim) => claim.state === 'held' && claim.attempt);
  return found[0] && (found[0].attempt === attempt ? step.show(found) : 'busy');
}

export function sell(step: Transaction, claim: Claim, perUser: number, facts: Partial<Claim> = {}): Code {
  const { state } = claim;
  if (state === 'sold') return step.show([claim]);
  if (state === 'refund_due' || state === 'refunded') return step.show([claim], state);
  if (!isTaken(state) && shortOf(step, claim.buyer, claim.quantity, perUser)) {
    step.change('refund_due', claim, { ...facts, state: 'refund_due' });
    return 'refund_due';
  }
  step.change('sold', claim, { ...facts, state: 'sold', lapsed: undefined, ...NO_ATTEMPT });
  return 'ok';
}

export const givenUp = (failure: Claim['failure'], reached: boolean | undefined): Change =>
  reached ? ['in_doubt', { state: 'in_doubt', failure }] : ['failed', { state: 'failed', failure, ...NO_ATTEMPT }];

export function afterAttempt(claim: Claim, tries: number, reached: boolean | undefined, now: number, wait = 0): Change {
  if (reached && !claim.idempotent) return givenUp('no_verdict', true);
  if (tries >= (claim.max_tries ?? 0)) return givenUp('tries', reached);
  if (now >= claim.expires_at) return givenUp('age', reached);
  return ['requeued', { tries, reached: reached || undefined, retry_at: now + wait, ...NO_ATTEMPT }];
}

export function overdue(claim: Claim, now: number): Change {
  if (claim.state === 'queued') {
    return claim.attempt ? afterAttempt(claim, claim.tries ?? 0, true, now) : givenUp('age', claim.reached);
  }
  return claim.attempt ? ['in_doubt', { state: 'in_doubt' }] : ['expired', { state: 'expired', lapsed: true }];
}
