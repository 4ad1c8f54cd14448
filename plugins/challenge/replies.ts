import { Headers, type Refusal, Reply, refusal } from 'sluice-gateway/sdk';
import { challengePage } from './page.js';

const JSON_HEADERS = ['Cache-Control', 'no-store', 'Content-Type', 'application/json'];

export const json = (body: object, ...headerLines: string[]): Reply =>
  new Reply(200, Headers.parsed([...JSON_HEADERS, ...headerLines]), Buffer.from(JSON.stringify(body)), 'served');

/** Why a solution was not accepted. */
export type Rejection = 'wrong' | 'expired' | 'used' | 'limited' | 'busy' | 'unverified';

export interface ChallengeRefusals extends Record<Rejection, Refusal> {
  /** For a request without a clearance. */
  readonly required: Refusal;
  /** For a token that comes when the gateway has fallen back to a proof of work. */
  readonly fallenBack: Refusal;
}

/** None depends on the buyer, so each is built once. `path` is the challenge's own, and `siteAttributes` are its cookies'. */
export function refusalsFor(path: string, siteAttributes: string): ChallengeRefusals {
  const required = (detail?: string) =>
    refusal('challenge_required', {
      detail,
      members: { challenge: path },
      // A body under `replies:` has no such member.
      headers: { 'Challenge-Path': path },
      page: (audience) => challengePage(path, siteAttributes, audience),
    });
  return {
    required: required(),
    wrong: required("The solution is wrong, or the challenge is another buyer's."),
    expired: required('The challenge has run out.'),
    used: required('The solution has been used.'),
    fallenBack: required('The provider is unavailable. Ask for a new challenge.'),
    limited: refusal('rate_limited', { retryAfter: 5, detail: 'Too many checks from your network have failed.' }),
    busy: refusal('overloaded', { retryAfter: 1 }),
    unverified: refusal('overloaded', { retryAfter: 2, detail: "The challenge's provider is unavailable." }),
  };
}
