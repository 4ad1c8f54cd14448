import type { Timeline, TimelinePeriod } from '../../../ledger/search/timeline.js';
import type { SaleFacts } from './facts.js';

// What follows from the facts. Where events are missing, the claims stand in as far as they can.

/** Refusals go on after the last unit has gone, so requests are counted for this much longer. */
const AFTERMATH_MS = 300_000;

export interface SalesOverTime {
  /** With `claims`, a sold unit counts at the time when it was claimed. */
  source: 'events' | 'claims';
  period_ms: number;
  /** Those in which units were claimed or sold. */
  periods: TimelinePeriod[];
}

export interface SellOut {
  ms: number;
  /** If not, it is when the last unit was claimed, and it was sold no sooner. */
  isExact: boolean;
}

export interface SaleStory {
  /** When buyers could first order. Undefined if there was neither a start nor a claim. */
  start: number | undefined;
  startsBy: 'starts_at' | 'first claim';
  /** Set if every event is known. */
  wholeTimeline: Timeline | undefined;
  sales: SalesOverTime;
  /** After how long every unit was first held or sold. */
  allTakenMs: number | undefined;
  sellOut: SellOut | undefined;
  /** The time for which requests are counted. */
  window: { from: number; to: number } | undefined;
}

export function storyOf({ sale, tally, timeline }: SaleFacts, now: number): SaleStory {
  const wholeTimeline = timeline?.lacks_events === false && timeline.from !== undefined ? timeline : undefined;
  const firstClaimAt = wholeTimeline?.first_claim_at ?? tally.firstClaimAt;
  const startsAt = sale.starts_at === null ? undefined : Date.parse(sale.starts_at);
  // A sale may have been added after its start, or its start may have been put off after a claim.
  const startsOnTime =
    startsAt !== undefined && startsAt <= (firstClaimAt ?? now) && (wholeTimeline?.from ?? -Infinity) <= startsAt;
  const start = startsOnTime ? startsAt : firstClaimAt;

  const { period_ms, periods: all } = wholeTimeline ?? tally.byClaimTime;
  const periods = all.filter(({ claimed, sold }) => claimed + sold > 0);
  const after = (time: number | undefined) => (time === undefined || start === undefined ? undefined : time - start);
  const levels = wholeTimeline?.has_levels ? wholeTimeline.changes : undefined;
  const first = (type: string) => after(levels?.find((change) => change.type === type)?.at);
  const sellOutMs = levels ? first('sold_out') : sale.sold >= sale.stock ? after(tally.lastSoldClaimAt) : undefined;
  const last = periods.at(-1);
  return {
    ...{ start, startsBy: startsOnTime ? 'starts_at' : 'first claim', wholeTimeline },
    sales: { source: wholeTimeline ? 'events' : 'claims', period_ms, periods },
    allTakenMs: first('all_taken'),
    sellOut: sellOutMs === undefined ? undefined : { ms: sellOutMs, isExact: levels !== undefined },
    window:
      start === undefined
        ? undefined
        : { from: start, to: Math.min(now, (last ? last.at + period_ms : start) + AFTERMATH_MS) },
  };
}
