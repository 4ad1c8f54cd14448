import type { Refusal } from './reply.js';
import type { Inbound } from './request.js';
import { longFormOf } from './values.js';

/**
 * Runs the steps that stand before a step in its route, for a request that came another way. Each request is screened
 * once, and one on that very route only by steps that have `screens: 'always'`. It never throws or rejects. Return its
 * refusal as it is: the client then gets the refusing step's own reply, which is counted under that step.
 */
export type Screen = (request: Inbound) => Refusal | undefined | Promise<Refusal | undefined>;

/** Whether only a route's own requests can be expected to have this field, unlike a cookie or an address. */
export const isRouteField = (name: string): boolean => /^(?:body|graphql|param|query)\b/.test(longFormOf(name).field);
