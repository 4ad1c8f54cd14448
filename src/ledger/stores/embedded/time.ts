import type { Claim } from '../../model/records.js';

// Mirrors ../redis/lua/prelude/time.lua.

export const NO_ATTEMPT = { attempt: undefined, deadline: undefined };

export type ClaimChange = [event: string, changes: Partial<Claim>];

export const givenUp = (failure: Claim['failure'], reached: boolean | undefined): ClaimChange =>
  reached ? ['in_doubt', { state: 'in_doubt', failure }] : ['failed', { state: 'failed', failure, ...NO_ATTEMPT }];

export function afterAttempt(
  claim: Claim,
  tries: number,
  reached: boolean | undefined,
  now: number,
  wait = 0,
): ClaimChange {
  if (reached && !claim.idempotent) return givenUp('no_verdict', true);
  if (tries >= (claim.max_tries ?? 0)) return givenUp('tries', reached);
  if (now >= claim.expires_at) return givenUp('age', reached);
  return ['requeued', { tries, reached: reached || undefined, retry_at: now + wait, ...NO_ATTEMPT }];
}

export function overdue(claim: Claim, now: number): ClaimChange {
  if (claim.state === 'queued') {
    return claim.attempt ? afterAttempt(claim, claim.tries ?? 0, true, now) : givenUp('age', claim.reached);
  }
  return claim.attempt || claim.callbacks
    ? ['in_doubt', { state: 'in_doubt' }]
    : ['expired', { state: 'expired', lapsed: true }];
}
