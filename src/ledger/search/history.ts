import type { SaleEvent } from '../model/events.js';
import type { Claim } from '../model/records.js';
import type { EventLog, GapReason } from './source.js';

/** Of a claim with more, the latest are shown. */
export const MAX_HISTORY = 200;

export interface ClaimHistory {
  /** Oldest first. */
  events: SaleEvent[];
  gap?: GapReason;
}

/** A position shortly before the first event of that time. */
async function positionBefore(log: EventLog, time: number): Promise<number> {
  let [low, high] = [log.start, log.end];
  while (high - low > log.pageSize) {
    const middle = Math.floor((low + high) / 2);
    if ((await log.timeAt(middle)) < time) low = middle;
    else high = middle;
  }
  return low;
}

/** A timeout changes a claim's state or ends its attempt, and leaves `rev` as it is. */
const isSameVersion = (a: Claim, b: Claim) => a.rev === b.rev && a.state === b.state && a.attempt === b.attempt;

/**
 * The events that made a claim what it is. No index has them, so the log is searched from the time of the claim until the
 * event that has this version of it. Each command raises `rev` by one, which shows whether any is missing.
 */
export async function historyOf(log: EventLog, claim: Claim, timeIsUp: AbortSignal): Promise<ClaimHistory> {
  const events: SaleEvent[] = [];
  const revs = new Set<number>();
  const ended = (gap?: GapReason): ClaimHistory => ({
    events: events.slice(-MAX_HISTORY),
    gap: gap ?? (events.length > MAX_HISTORY ? 'too_many' : undefined),
  });
  for (let position = await positionBefore(log, claim.claimed_at); position < log.end; ) {
    const page = await log.read(position, claim.id);
    for (const event of page.events) {
      const version = event.claim as Claim;
      if (version.rev > claim.rev) return ended('events_missing');
      events.push(event);
      revs.add(version.rev);
      if (isSameVersion(version, claim)) return ended(revs.size < claim.rev ? 'events_missing' : undefined);
    }
    position = page.next;
    if (position < log.end && timeIsUp.aborted) return ended('out_of_time');
  }
  return ended('events_missing');
}
