import { z } from 'zod';
import { GAP_REASONS } from '../../ledger/search/source.js';

const MAX_NAMED_SALES = 20;

/** What an answer may lack. */
const PARTS = ['claims', 'history', 'places', 'bans', 'timeline'] as const;

const REASONS = [...GAP_REASONS, 'maybe_session'] as const;

export const gapSchema = z.object({
  of: z.enum(PARTS),
  reason: z.enum(REASONS),
  sales: z.array(z.string()).describe(`Up to ${MAX_NAMED_SALES} of the sales that it concerns, if they are known`),
  detail: z.string(),
});

export type AnswerGap = z.output<typeof gapSchema>;

const DETAILS: Record<AnswerGap['reason'], string> = {
  store_unavailable: 'The store did not answer.',
  sale_frozen: 'The sale is frozen, and may lack claims until it has been recovered.',
  archived: 'The sale has been archived, and the store no longer has its claims and events.',
  index_incomplete: 'The store did not say which sales to search, or is rebuilding its index.',
  forgotten: 'The sale has had so many released claims that it has forgotten the oldest.',
  events_missing: "Some of the sale's events have been trimmed or lost.",
  too_many: 'There is more than one answer can hold.',
  out_of_time: 'The search was stopped at its time limit.',
  maybe_session: "A buyer who is signed in is found only by their account's id, and not by their session's.",
};

export const gapOf = (
  of: AnswerGap['of'],
  reason: AnswerGap['reason'],
  sales: Iterable<string> = [],
  detail = DETAILS[reason],
): AnswerGap => ({ of, reason, sales: [...new Set(sales)].sort().slice(0, MAX_NAMED_SALES), detail });
