import type { ResultCode } from '../../model/commands.js';
import { type Claim, isOpen, isPaid, isTaken, type SettlementReport } from '../../model/records.js';
import { checkUnits, sell } from './rules.js';
import { NO_ATTEMPT } from './time.js';
import type { Transaction } from './transaction.js';

// Mirrors ../redis/lua/prelude/settling.lua.

function isOutdated(
  { heard_at = 0, untimed_at = 0, paid_at = -1, cancelled_at = -1 }: Claim,
  { how, at, heard = Infinity }: SettlementReport,
): boolean {
  if (at === undefined) return heard < heard_at;
  if (heard < untimed_at) return true;
  return at <= paid_at || at < cancelled_at || (at === cancelled_at && how === 'cancel');
}

function timesOf({ now }: Transaction, { how, at, heard = now }: SettlementReport): Partial<Claim> {
  const heard_at = Math.min(heard, now);
  if (at === undefined) return { heard_at, untimed_at: heard_at };
  return how === 'cancel' ? { heard_at, cancelled_at: at } : { heard_at, paid_at: at };
}

function note(step: Transaction, claim: Claim, report: SettlementReport): void {
  if (report.at === undefined) step.amend({ ...claim, ...timesOf(step, report) });
  else step.change('noted', claim, timesOf(step, report));
}

export function releaseAsCancelled(step: Transaction, claim: Claim, facts: Partial<Claim>): void {
  const { id, state, attempt, failure, cancels = 0 } = claim;
  step.change('released', claim, {
    ...facts,
    ...(isPaid(state) && { cancels: cancels + 1 }),
    state: 'released',
    cancelled: true,
    attempt: attempt === id || state === 'queued' || failure ? undefined : attempt,
    deadline: undefined,
  });
}

export const mayBeOverruled = ({ now }: Transaction, { callbacks = {}, paying_at }: Claim, cancelledAt = Infinity) =>
  Object.entries(callbacks).some(([attempt, due]) => due > now || cancelledAt <= (paying_at?.[attempt] ?? -1));

export function withEntry(entries: Claim['callbacks'], attempt: string, value?: number): Claim['callbacks'] {
  const { [attempt]: _replaced, ...copy } = entries ?? {};
  if (value !== undefined) copy[attempt] = value;
  return Object.keys(copy).length > 0 ? copy : undefined;
}

type Settler = (step: Transaction, claim: Claim, report: SettlementReport, perUser: number) => ResultCode;

export const settlers: Record<SettlementReport['how'], Settler> = {
  confirm(step, claim, report, perUser) {
    if (claim.state === 'refunded') return 'refunded';
    if (!isOutdated(claim, report)) {
      if (!isPaid(claim.state)) return sell(step, claim, perUser, timesOf(step, report));
      note(step, claim, report);
    }
    return claim.state === 'refund_due' ? 'refund_due' : 'ok';
  },

  cancel(step, claim, report) {
    if (claim.state === 'refunded' || isOutdated(claim, report)) return 'ok';
    if (claim.state === 'released' && claim.cancelled) note(step, claim, report);
    else if (mayBeOverruled(step, claim, report.at))
      step.change('noted', claim, { ...timesOf(step, report), cancel_pending: true });
    else releaseAsCancelled(step, claim, timesOf(step, report));
    return 'ok';
  },

  refund(step, claim) {
    if (claim.state !== 'refunded') step.change('refunded', claim, { state: 'refunded', ...NO_ATTEMPT });
    return 'ok';
  },

  release(step, claim) {
    if (claim.state === 'sold') return 'already_sold';
    if (isOpen(claim.state)) step.change('released', claim, { state: 'released', ...NO_ATTEMPT });
    return 'ok';
  },

  doubt(step, claim, report, perUser) {
    const { state } = claim;
    // The shop may have a queued order, and a payment for it, before its answer to the delivery is recorded.
    const isUnsent = state === 'queued' && !claim.attempt && !claim.reached;
    if (isPaid(state) || state === 'refunded' || isUnsent || isOutdated(claim, report)) return 'ok';
    const earlier = claim.paying_at?.unknown;
    const latest = report.at === undefined ? earlier : Math.max(report.at, earlier ?? 0);
    const isRepeat = state === 'in_doubt' && claim.callbacks?.unknown !== undefined && latest === earlier;
    if (isRepeat && !claim.cancel_pending) return 'ok';
    if (!isTaken(state) && checkUnits(step, claim.buyer, claim.quantity, perUser)) return 'hold_expired';
    step.change('in_doubt', claim, {
      state: 'in_doubt',
      callbacks: withEntry(claim.callbacks, 'unknown', Math.min(report.heard ?? step.now, step.now)),
      paying_at: withEntry(claim.paying_at, 'unknown', latest),
      cancel_pending: undefined,
    });
    return 'ok';
  },
};
