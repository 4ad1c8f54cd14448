import type { ClaimFigures } from '../figures.js';
import { count, dateAndTime, plural, words } from '../format.js';

// What a look-up has found, in words that support can pass on to the buyer.

export interface FoundClaim extends ClaimFigures {
  sale: string;
  state: string;
  expires_at: string | null;
  refunded_units: number;
  checked_out: boolean;
  queue: { ahead: number | null } | null;
  history: { at: string; type: string }[];
  history_complete: boolean;
}

export interface RoomPlace {
  sale: string;
  state: string;
  place?: number;
  pass_until?: string;
}

function whereItIs({ state, queue, checked_out, expires_at }: FoundClaim): string {
  const until = expires_at ? ` until ${dateAndTime(expires_at)}` : '';
  const ahead = queue?.ahead == null ? '' : `, with ${plural(queue.ahead, 'order')} ahead of it`;
  const sentences: Record<string, string> = {
    queued: `The order is in the queue${ahead}. Its units are reserved, and the shop has not confirmed it yet.`,
    held: checked_out
      ? `The order is placed, and waits for its payment. Its units are reserved${until}.`
      : `The units are reserved${until}, and have not been paid for.`,
    in_doubt:
      'Sluice does not know whether the order or its payment went through. Its units stay reserved until somebody looks it up in the shop, and settles it.',
    sold: 'The order went through, and its units are sold to this buyer.',
    expired: 'It was not paid in time, so its units went back on sale. A late payment counts only if units are left.',
    released: 'It was refused by the shop, cancelled or given up, and its units went back on sale.',
    failed:
      'The order was queued, and never reached the shop. Its units went back on sale, so the buyer must order again.',
    refund_due: 'The payment came when it could no longer get its units. The buyer is owed a refund.',
    refunded: 'It has been refunded.',
  };
  return sentences[state] ?? `It is ${words(state)}.`;
}

export function claimInWords(claim: FoundClaim): string {
  const isPartlyRefunded = claim.refunded_units > 0 && claim.state !== 'refunded';
  return whereItIs(claim) + (isPartlyRefunded ? ` Refunded so far: ${plural(claim.refunded_units, 'unit')}.` : '');
}

export function placeInWords({ sale, state, place, pass_until }: RoomPlace): string {
  const room = `the waiting room of ${sale}`;
  const sentences: Record<string, string> = {
    waiting: `The buyer waits in ${room}${place ? `, with place ${count(place)}` : ''}.`,
    admitted: `The buyer has been let through ${room}${pass_until ? `, and may order until ${dateAndTime(pass_until)}` : ''}.`,
    bought: `The buyer has used their pass from ${room}.`,
    expired: `The buyer's pass from ${room} ran out unused.`,
    evicted: `The buyer was evicted from ${room}.`,
  };
  return sentences[state] ?? `The buyer is ${words(state)} in ${room}.`;
}
