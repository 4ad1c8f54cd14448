import { z } from 'zod';
import { typeOf } from '../../ledger/events/message.js';
import { type SaleEvent, seqOf } from '../../ledger/model/events.js';
import { CLAIM_STATES, type Claim, saleOf, versionOf } from '../../ledger/model/records.js';
import { describeClaim } from '../../ledger/model/summary.js';
import type { SearchHit, SearchResult } from '../../ledger/search/claim-search.js';
import { GAP_REASONS } from '../../ledger/search/source.js';
import { claimSchema, isoTime } from '../schemas.js';
import { type AnswerGap, gapOf, gapSchema } from './gaps.js';

const eventSchema = z.object({
  ...{ seq: z.int(), at: isoTime, type: z.string() },
  ...{ state: z.enum(CLAIM_STATES), quantity: z.int(), order: z.string().nullable() },
});

const foundClaimSchema = claimSchema.extend({
  version: z.string().describe('Send it as `if_version`, to settle the claim only if it has not changed'),
  checked_out: z.boolean().describe('It belongs to an order, and no longer to a cart'),
  queue: z.object({ place: z.int(), ahead: z.int().nullable() }).nullable(),
  history: z.array(eventSchema),
  history_complete: z.boolean(),
});

export const foundSchema = z.object({
  claims: z.array(foundClaimSchema),
  complete: z.boolean(),
  gaps: z.array(gapSchema),
});

function describeEvent(event: SaleEvent): z.output<typeof eventSchema> {
  const { state, quantity, order = null } = event.claim as Claim;
  return { seq: seqOf(event.id), at: new Date(event.at).toISOString(), type: typeOf(event), state, quantity, order };
}

function queueOf({ claim: { state, place }, sale }: SearchHit) {
  if (state !== 'queued' || place === undefined) return null;
  return { place, ahead: sale ? Math.max(0, place - sale.dequeued - 1) : null };
}

const describeHit = (hit: SearchHit): z.output<typeof foundClaimSchema> => ({
  ...describeClaim(hit.claim),
  version: versionOf(hit.claim),
  checked_out: hit.claim.checked_out === true,
  queue: queueOf(hit),
  history: hit.history.events.map(describeEvent),
  history_complete: hit.history.gap === undefined,
});

export function describeFound({ hits, gaps }: SearchResult, others: AnswerGap[] = []): z.output<typeof foundSchema> {
  const ofHistories = GAP_REASONS.flatMap((reason) => {
    const sales = hits.filter(({ history }) => history.gap === reason).map(({ claim }) => saleOf(claim.id));
    return sales.length > 0 ? [gapOf('history', reason, sales)] : [];
  });
  const all = [...[...gaps].map(([reason, sales]) => gapOf('claims', reason, sales)), ...ofHistories, ...others];
  return { claims: hits.map(describeHit), complete: all.length === 0, gaps: all };
}
