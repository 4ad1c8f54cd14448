import type { Command, ResultCode } from '../../model/commands.js';
import {
  type Claim,
  counterOf,
  isOpen,
  isTaken,
  MAX_OPEN_PER_BUYER,
  SWEEP_FOR_UNITS,
  SWEEP_PER_POLL,
  SWEEP_PER_STEP,
} from '../../model/records.js';
import { announcingSteps } from './announcing-steps.js';
import { forgetExpiredNews } from './news.js';
import { paymentSteps } from './payment-steps.js';
import { queueSteps } from './queue-steps.js';
import { checkEligible, checkUnits, newClaim, recordSupply } from './rules.js';
import { settlingSteps } from './settling-steps.js';
import { NO_ATTEMPT } from './time.js';
import type { Steps, Transaction } from './transaction.js';

// Mirrors ../redis/lua/*.lua, which say what each step is for. A model-based test checks that the two agree.

const transitions: Steps<Command['op']> = {
  ...announcingSteps,
  ...paymentSteps,
  ...queueSteps,
  ...settlingSteps,

  status(step) {
    step.sweep(SWEEP_PER_POLL);
    forgetExpiredNews(step);
    return 'ok';
  },

  find(step, { id, order, buyer }) {
    const { data } = step;
    const ids = order === undefined ? [id ?? ''] : data.idsOfOrder(order);
    const found = [...step.buyer(buyer ?? '?').claims, ...ids.flatMap((id) => step.claim(id) ?? [])];
    if (found.length > 0) step.extras.found = found;
    if (buyer !== undefined) step.extras.units = step.buyer(buyer).units;
    return 'ok';
  },

  buyers(step, { buyers }) {
    const found = buyers.flatMap((buyer) => {
      const { units, claims } = step.buyer(buyer);
      const sold_at = step.data.recentSales.timeOf(buyer, step.now);
      return units + claims.length > 0 ? { buyer, units, claims: claims[0] && claims, sold_at } : [];
    });
    if (found.length > 0) step.extras.buyers = found;
    return 'ok';
  },

  open(step, { stock }) {
    const { sale } = step;
    if (sale.seq === 0) step.changeTerms('opened', { stock });
    else if (!sale.pinned && !sale.archived && sale.stock !== stock) step.changeTerms('restocked', { stock });
    return 'ok';
  },

  claim(step, input) {
    const { id, buyer, within, queue } = input;
    const { sale, now, data } = step;
    const known = step.claim(id);
    if (known) return step.show([known], counterOf(known.state) === 'held' ? 'ok' : 'hold_expired');
    const { lapses, open } = step.buyerRecord(buyer);
    // Only expired claims are of interest, and each of those is a lapse.
    const earlier = lapses > 0 ? step.buyer(buyer).claims : [];
    const refused =
      checkEligible(step, input) ??
      (open.length >= MAX_OPEN_PER_BUYER ? 'limit_reached' : checkUnits(step, buyer, input.quantity, input.per_user));
    if (refused) return refused;
    if (queue && sale.queued >= queue.backlog) return 'overloaded';

    const claim = newClaim(step, input);
    for (const lapsed of earlier) {
      if (lapsed.state === 'expired' && !lapsed.unnamed) step.change('superseded', lapsed, { state: 'released' });
    }
    if (queue) {
      const { max_tries, idempotent, request, report } = queue;
      const place = request === undefined ? undefined : sale.enqueued + 1;
      step.change('queued', claim, { state: 'queued', place, tries: 0, max_tries, idempotent, report });
      if (request !== undefined) data.requests.set(id, request);
    } else {
      step.change('claimed', claim, within === undefined ? {} : { attempt: id, deadline: now + within });
    }
    return 'ok';
  },

  renew(step, { id, hold, unconfirmed }) {
    const claim = step.claim(id);
    if (claim?.state === 'held' && claim.rev === 1)
      step.change('renewed', claim, { expires_at: step.now + hold, unconfirmed });
    return 'ok';
  },

  move(step, { buyer, to, per_user }) {
    if (buyer === to) return 'ok';
    let { units } = step.buyer(to);
    for (const claim of step.buyer(buyer).claims) {
      const paying = claim.state !== 'queued' && (claim.attempt ?? claim.id) !== claim.id;
      const taken = isTaken(claim.state) ? claim.quantity : 0;
      if (paying || (taken > 0 && units + taken > per_user)) continue;
      step.change('moved', claim, { buyer: to });
      units += taken;
    }
    return 'ok';
  },

  doubt(step, { id, attempt }) {
    const claim = step.claim(id);
    if (claim?.state === 'held' && claim.attempt === attempt) step.change('in_doubt', claim, { state: 'in_doubt' });
    return 'ok';
  },

  undo(step, { id }) {
    const { now } = step;
    const claim = step.claim(id);
    if (!claim) {
      const empty: Claim = { id, buyer: '', quantity: 0, state: 'released', claimed_at: now, expires_at: now, rev: 0 };
      step.change('released', empty, {});
    } else if (isOpen(claim.state) && !claim.tries && (claim.attempt ?? id) === id) {
      step.change('released', claim, { state: 'released', lapsed: undefined, ...NO_ATTEMPT });
    }
    return 'ok';
  },

  pause(step, { paused }) {
    const { sale } = step;
    if (paused && !sale.paused) step.changeTerms('paused', { paused });
    else if (!paused && (sale.paused || sale.shop_sold_out)) recordSupply(step, 'resumed', { paused: undefined });
    return 'ok';
  },

  shop_sold_out(step, { seq }) {
    const { shop_sold_out, supplied_seq = 0 } = step.sale;
    if (!shop_sold_out && seq >= supplied_seq) step.changeTerms('shop_sold_out', { shop_sold_out: true });
    return 'ok';
  },

  restock(step, { stock, at, if_stock }) {
    const { sale } = step;
    if (if_stock !== undefined && if_stock !== sale.stock) return 'changed';
    const changesSomething = stock !== sale.stock || !sale.pinned || sale.shop_sold_out;
    const isDue = at === undefined ? changesSomething : at > (sale.restocked_at ?? 0);
    if (isDue) recordSupply(step, 'restocked', { stock, pinned: true, restocked_at: at ?? sale.restocked_at });
    return 'ok';
  },

  adjust(step, { delta, key }) {
    const { sale } = step;
    const known = step.data.adjustments.get(key);
    if (known && known.delta !== delta) return 'key_reused';
    if (!known) {
      const changes = { stock: Math.max(0, sale.stock + delta), pinned: true } as const;
      if (delta > 0) recordSupply(step, 'adjusted', changes);
      else step.changeTerms('adjusted', changes);
      step.putAdjustment({ key, delta, seq: sale.seq });
    }
    step.extras.applied = !known;
    return 'ok';
  },

  archive(step, { force }) {
    step.sweep(SWEEP_FOR_UNITS);
    const { held, in_doubt, archived, seq, read_to = seq, events_dropped = 0 } = step.sale;
    if (held + in_doubt > 0) return 'claims_open';
    if (archived) return 'ok';
    if (read_to < seq && !force) return 'events_unread';
    step.changeTerms('archived', { archived: 'sealed', events_dropped: events_dropped + seq - read_to || undefined });
    return 'ok';
  },

  purge(step) {
    const { archived, sold, unlisted } = step.sale;
    if (!archived) return 'not_archived';
    if (archived === 'sealed') step.changeTerms('purged', { archived: 'purged', unlisted: unlisted + sold, sold: 0 });
    return 'ok';
  },
};

const ALLOWED_WHEN_ARCHIVED = new Set(['open', 'status', 'archive', 'purge']);

export function transition(step: Transaction, command: Command): ResultCode {
  if (step.sale.seq === 0 && command.op !== 'open') return 'no_sale';
  if (step.sale.archived && !ALLOWED_WHEN_ARCHIVED.has(command.op)) return 'ended';
  step.sweep(SWEEP_PER_STEP);
  return (transitions[command.op] as (step: Transaction, input: Command) => ResultCode)(step, command);
}
