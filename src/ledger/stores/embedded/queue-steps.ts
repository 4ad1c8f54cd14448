import { type Claim, isUnanswered, PUBLISHED } from '../../model/records.js';
import { afterAttempt, type ClaimChange, givenUp, NO_ATTEMPT } from './time.js';
import type { Steps } from './transaction.js';

export const queueSteps: Steps<'take' | 'untake' | 'unordered' | 'published' | 'declined'> = {
  take(step, { attempt, within, count, id }) {
    const { data, sale, now } = step;
    const begin = (claim: Claim | undefined) => {
      if (claim?.state !== 'queued' || claim.attempt) return;
      const tries = (claim.tries ?? 0) + 1;
      const deadline = now + within + (claim.report && !claim.idempotent ? claim.report.within : 0);
      step.change('delivering', claim, { attempt, deadline, tries, retry_at: undefined });
    };
    if (id !== undefined) {
      const claim = step.claim(id);
      if (claim?.place === undefined) begin(claim);
      return 'ok';
    }
    if (sale.queued === 0) return 'ok';

    const requests: Record<string, string> = {};
    step.extras.requests = requests;
    for (let taken = 0; taken < count; taken++) {
      const retry = data.retries.first;
      const next = retry && retry.at <= now ? retry : data.arrivals.first;
      if (next !== retry || !next) sale.dequeued = next?.at ?? sale.enqueued;
      if (!next) break;
      requests[next.id] = data.requests.get(next.id) ?? '';
      begin(step.claim(next.id));
    }
    return 'ok';
  },

  untake(step, { attempt }) {
    for (const id of [...step.data.delivering].sort()) {
      const claim = step.claim(id) as Claim;
      if (claim.state !== 'queued' || claim.attempt !== attempt) continue;
      const [event, changes] = afterAttempt(claim, (claim.tries ?? 1) - 1, claim.reached, step.now);
      step.change(event, claim, changes);
    }
    return 'ok';
  },

  unordered(step, { id, attempt, result, retry_in }) {
    const claim = step.claim(id);
    if (claim?.attempt !== attempt || (claim.state !== 'queued' && claim.state !== 'in_doubt')) return 'ok';

    const reached = claim.reached || result === 'unknown';
    let change: ClaimChange;
    if (result === 'refused' && !reached) change = ['released', { state: 'released', ...NO_ATTEMPT }];
    else if (result === 'refused' || claim.state === 'in_doubt')
      change = givenUp(claim.failure ?? 'no_verdict', reached);
    else change = afterAttempt(claim, (claim.tries ?? 1) - Number(result === 'paused'), reached, step.now, retry_in);
    const [event, changes] = change;
    step.keepsAnswer = event !== 'requeued';
    if (event !== claim.state) step.change(event, claim, changes);
    return 'ok';
  },

  published(step, { id, attempt }) {
    const claim = step.claim(id);
    if (claim?.state !== 'queued' || !claim.report || claim.attempt !== attempt) return 'ok';
    const deadline = step.now + claim.report.within;
    step.change('published', claim, { attempt: PUBLISHED, deadline, reached: true, idempotent: undefined });
    return 'ok';
  },

  declined(step, { id }) {
    const claim = step.claim(id);
    if (!claim?.report) return 'not_found';
    if (!isUnanswered(claim) || claim.callbacks) return step.show([claim]);
    step.keepsAnswer = true;
    step.change('released', claim, { state: 'released', ...NO_ATTEMPT, failure: undefined });
    return 'ok';
  },
};
