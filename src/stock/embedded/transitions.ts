import { availableIn, type Claim, type Code, type Command, isTaken, MOST_OPEN_PER_BUYER, unsoldIn } from '../model.js';
import type { Transaction } from './transaction.js';

// The twins of redis/lua/*.lua, which say what each step is for. A model-based test holds the two together.

type Transitions = { [Op in Command['op']]: (step: Transaction, input: Extract<Command, { op: Op }>) => Code };

const NO_ATTEMPT = { attempt: undefined, deadline: undefined };

function mayTake(step: Transaction, buyer: string, quantity: number, perUser: number): boolean {
  return quantity <= availableIn(step.sale) && step.book.buyer(buyer).units + quantity <= perUser;
}

function showing(step: Transaction, claims: Claim[], code: Code = 'ok'): Code {
  step.shown.push(...claims);
  return code;
}

const transitions: Transitions = {
  status: () => 'ok',

  open(step, { stock }) {
    const { sale } = step;
    if (sale.seq === 0 || (!sale.pinned && !sale.archived && sale.stock !== stock)) step.changeTerms({ stock });
    return 'ok';
  },

  claim(step, input) {
    const { id, quantity, within } = input;
    const { sale, now, book } = step;
    const known = book.claims.get(id);
    if (known) return showing(step, [known], known.state === 'held' ? 'ok' : 'hold_expired');
    if (now >= (input.ends_at ?? Infinity)) return 'ended';
    if (now < (input.starts_at ?? -Infinity)) return 'not_started';
    if (sale.paused) return 'paused';
    const { units, lapses, open } = book.buyer(input.buyer);
    if (units + quantity > input.per_user || lapses >= input.max_lapses || open.size >= MOST_OPEN_PER_BUYER) {
      return 'limit_reached';
    }
    if (quantity > availableIn(sale)) return quantity <= unsoldIn(sale) ? 'all_held' : 'sold_out';

    if (!sale.pinned) step.changeTerms({ pinned: true });
    for (const lapsed of step.openClaims(input.buyer)) {
      if (lapsed.state === 'expired') step.change(lapsed, { state: 'released' });
    }
    const times = { claimed_at: now, expires_at: now + input.hold };
    const attempt = within === undefined ? {} : { attempt: id, deadline: now + within };
    step.change({ id, buyer: input.buyer, quantity, state: 'held', ...times, rev: 0 }, attempt);
    return 'ok';
  },

  renew(step, { id, hold }) {
    const claim = step.book.claims.get(id);
    if (claim?.state === 'held' && claim.rev === 1) step.change(claim, { expires_at: step.now + hold });
    return 'ok';
  },

  pay(step, { buyer, attempt, within, per_user }) {
    const claims = step.openClaims(buyer);
    const underWay = claims.filter((claim) => claim.state === 'held' && claim.attempt);
    if (underWay.length > 0) return underWay[0]?.attempt === attempt ? showing(step, underWay) : 'busy';
    const payable = claims.filter((claim) => claim.state !== 'in_doubt');
    if (payable.length === 0) return 'no_claim';
    const lapsed = payable.reduce((sum, claim) => sum + (claim.state === 'expired' ? claim.quantity : 0), 0);
    if (lapsed > 0 && !mayTake(step, buyer, lapsed, per_user)) return 'hold_expired';
    for (const claim of payable) step.change(claim, { state: 'held', attempt, deadline: step.now + within });
    return 'ok';
  },

  unpay(step, { buyer, attempt }) {
    for (const claim of step.openClaims(buyer)) {
      if (claim.attempt === attempt) step.change(claim, { state: 'held', ...NO_ATTEMPT });
    }
    return 'ok';
  },

  doubt(step, { id, attempt }) {
    const claim = step.book.claims.get(id);
    if (claim?.state === 'held' && claim.attempt === attempt) step.change(claim, { state: 'in_doubt' });
    return 'ok';
  },

  confirm(step, { id, per_user }) {
    const claim = step.book.claims.get(id);
    if (!claim?.quantity) return 'not_found';
    const { state } = claim;
    if (state === 'sold') return showing(step, [claim]);
    if (state === 'refund_due' || state === 'refunded') return showing(step, [claim], state);
    if (!isTaken(state) && !mayTake(step, claim.buyer, claim.quantity, per_user)) {
      step.change(claim, { state: 'refund_due' });
      return 'refund_due';
    }
    step.change(claim, { state: 'sold', lapsed: undefined, ...NO_ATTEMPT });
    return 'ok';
  },

  undo(step, { id }) {
    const { now } = step;
    const claim = step.book.claims.get(id);
    if (!claim) {
      step.change({ id, buyer: '', quantity: 0, state: 'released', claimed_at: now, expires_at: now, rev: 0 }, {});
    } else if (['held', 'in_doubt', 'expired'].includes(claim.state) && (claim.attempt ?? id) === id) {
      step.change(claim, { state: 'released', lapsed: undefined, ...NO_ATTEMPT });
    }
    return 'ok';
  },

  release(step, { id, refund }) {
    const claim = step.book.claims.get(id);
    if (!claim?.quantity) return 'not_found';
    const { state } = claim;
    if (state === 'sold' && !refund) return showing(step, [claim], 'already_sold');
    if (state === 'released' || state === 'refunded' || (state === 'refund_due' && !refund))
      return showing(step, [claim]);
    step.change(claim, { state: state === 'sold' || state === 'refund_due' ? 'refunded' : 'released', ...NO_ATTEMPT });
    return 'ok';
  },

  pause(step, { paused }) {
    if (paused !== (step.sale.paused === true)) step.changeTerms({ paused: paused || undefined });
    return 'ok';
  },

  restock(step, { stock }) {
    if (stock !== step.sale.stock || !step.sale.pinned) step.changeTerms({ stock, pinned: true });
    return 'ok';
  },

  archive(step) {
    if (step.sale.held + step.sale.in_doubt > 0) return 'claims_open';
    if (!step.sale.archived) step.changeTerms({ archived: 'sealed' });
    return 'ok';
  },

  purge(step) {
    const { archived, sold, unlisted } = step.sale;
    if (!archived) return 'not_archived';
    if (archived === 'sealed') step.changeTerms({ archived: 'purged', unlisted: unlisted + sold, sold: 0 });
    return 'ok';
  },
};

const ALLOWED_WHEN_ARCHIVED = new Set(['open', 'status', 'archive', 'purge']);

export function transition(step: Transaction, command: Command): Code {
  if (step.sale.seq === 0 && command.op !== 'open') return 'no_sale';
  if (step.sale.archived && !ALLOWED_WHEN_ARCHIVED.has(command.op)) return 'ended';
  step.sweep();
  return (transitions[command.op] as (step: Transaction, input: Command) => Code)(step, command);
}
