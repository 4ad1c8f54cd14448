import type { ClaimSelector, Command, ResultCode } from '../../model/commands.js';
import { type Claim, isPaid, isUnanswered, MAX_CALLBACKS, orderKey, versionOf } from '../../model/records.js';
import { applyNews, keepRefund, keepReport } from './news.js';
import { refundOneOf } from './refunds.js';
import { checkUnits, sell } from './rules.js';
import { mayBeOverruled, releaseAsCancelled, settlers, withEntry } from './settling.js';
import { NO_ATTEMPT } from './time.js';
import type { Steps, Transaction } from './transaction.js';

function namedClaims(step: Transaction, { id, order }: ClaimSelector): Claim[] {
  const ids = order === undefined ? [id] : step.data.idsOfOrder(order);
  return ids.flatMap((id) => step.claim(id) ?? []).filter(({ quantity }) => quantity > 0);
}

/** Shows each claim once, as it now stands. */
function showLatest(step: Transaction, claims: Claim[], code?: ResultCode): ResultCode {
  step.shown.length = 0;
  return step.show(
    claims.flatMap(({ id }) => step.data.claims.get(id) ?? []),
    code,
  );
}

const mayGetMore = (step: Transaction, [first]: Claim[]) =>
  !first || step.buyer(first.buyer).claims.some(({ order, attempt }) => order === undefined && attempt);

function takeAnswer(step: Transaction, claim: Claim, input: Extract<Command, { op: 'ordered' }>): void {
  const { attempt, per_user, hold, order, checked_out, is_report } = input;
  const { state } = claim;
  const facts: Partial<Claim> = {
    order: claim.order ?? order,
    ...(order !== undefined && { unnamed: undefined }),
    ...(checked_out && { checked_out }),
    ...(is_report && { reported: true, failure: undefined }),
  };
  const namesOrder = facts.order !== claim.order;
  const isPayment = attempt && claim.attempt === attempt && state !== 'queued' && (input.is_payment || !namesOrder);
  const heard = Math.min(input.heard ?? step.now, step.now);
  const staysCancelled = state === 'released' && claim.cancelled && (!isPayment || heard < (claim.heard_at ?? 0));
  const waiting = (state === 'held' || state === 'in_doubt') && claim.attempt === attempt;
  if (hold === undefined && !staysCancelled && !isPaid(state) && state !== 'refunded') {
    sell(step, claim, per_user, { ...facts, ...(isPayment && { heard_at: heard, untimed_at: heard }) });
  } else if (state === 'queued' || (is_report && isUnanswered(claim)) || (waiting && (attempt || namesOrder))) {
    step.change('ordered', claim, { ...facts, state: 'held', expires_at: step.now + (hold ?? 0), ...NO_ATTEMPT });
  } else if (namesOrder || is_report) {
    step.change('ordered', claim, { ...facts, ...(staysCancelled && { attempt: undefined }) });
  }
}

export const settlingSteps: Steps<'ordered' | 'settle' | 'refund' | 'expect' | 'unexpect'> = {
  ordered(step, input) {
    const { id, order } = input;
    const claim = step.claim(id);
    if (!claim?.quantity) return 'not_found';
    if (input.is_report && claim.reported) return step.show([claim]);
    step.keepsAnswer = true;
    takeAnswer(step, claim, input);
    if (claim.order === undefined && order !== undefined) applyNews(step, orderKey(order), id, input.per_user);
    showLatest(step, [claim]);
    return step.shown[0]?.state === 'refund_due' ? 'refund_due' : 'ok';
  },

  settle(step, input) {
    const { order, how, at, heard = step.now, if_version } = input;
    const claims = namedClaims(step, input);
    if (if_version && claims.some((claim) => versionOf(claim) !== if_version))
      return showLatest(step, claims, 'changed');
    const codes = claims.map((claim) => settlers[how](step, claim, input, input.per_user));
    if (input.keep && order !== undefined && mayGetMore(step, claims)) {
      keepReport(step, order, { how, at, heard: Math.min(heard, step.now) });
    } else if (claims.length === 0) {
      return 'not_found';
    }
    return showLatest(
      step,
      claims,
      codes.find((code) => code !== 'ok'),
    );
  },

  refund(step, { id, order, key, quantity, sku, keep }) {
    const ids = order === undefined ? [id] : step.data.idsOfOrder(order);
    const refund = { key, quantity, sku };
    if (keep && order !== undefined && ids.length === 0) {
      keepRefund(step, order, refund);
      return 'ok';
    }
    const [code, claims] = refundOneOf(step, ids, refund);
    return showLatest(step, claims, code);
  },

  expect(step, input) {
    const { attempt, within, per_user } = input;
    const claims = namedClaims(step, input);
    for (const claim of claims) {
      const { state, callbacks = {} } = claim;
      const retakes = state === 'expired' && !checkUnits(step, claim.buyer, claim.quantity, per_user);
      const waits = retakes || state === 'held' || state === 'in_doubt';
      if (!waits || attempt in callbacks || Object.keys(callbacks).length >= MAX_CALLBACKS) continue;
      step.change('paying', claim, {
        state: retakes ? 'held' : state,
        callbacks: withEntry(callbacks, attempt, step.now + within),
        paying_at: withEntry(claim.paying_at, attempt, input.at),
      });
    }
    return showLatest(step, claims);
  },

  unexpect(step, input) {
    for (const claim of namedClaims(step, input)) {
      if (claim.callbacks?.[input.attempt] === undefined) continue;
      const callbacks = withEntry(claim.callbacks, input.attempt);
      const facts = { callbacks, paying_at: withEntry(claim.paying_at, input.attempt) };
      if (claim.cancel_pending && !mayBeOverruled(step, { ...claim, ...facts }, claim.cancelled_at)) {
        releaseAsCancelled(step, claim, {});
      } else {
        const wasOnlyDoubt = !callbacks && !claim.attempt && !claim.failure;
        step.change('payment_failed', claim, { ...facts, state: wasOnlyDoubt ? 'held' : claim.state });
      }
    }
    return 'ok';
  },
};
