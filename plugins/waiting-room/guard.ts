import type { Inbound, ReadonlyHeaders, Step, Verdict, Watcher } from 'sluice-gateway/sdk';
import type { Answers } from './answers.js';
import type { Room, Standing, Turned } from './room.js';

/** Lets only those with a pass go on. */
export function guard(room: Room, answers: Answers): Step['onRequest'] {
  const judge = (request: Inbound, standing: Standing | Turned): Verdict =>
    typeof standing !== 'string' && standing.admitted
      ? watchForPurchase(room, request, standing)
      : answers.refuse(request, standing);

  // Not async: only a stranger has to wait for the store.
  return (request) => {
    const standing = room.visit(request);
    return standing instanceof Promise ? standing.then((known) => judge(request, known)) : judge(request, standing);
  };
}

/** A claim that the shop has not turned down leaves the buyer with a unit, for which they must be able to pay. */
function watchForPurchase(room: Room, request: Inbound, standing: Standing): Watcher {
  const isOurs = (id: string) => id.trimStart().startsWith(`${room.sale.name}.`);
  const claimedIn = (headers: ReadonlyHeaders) => headers.all('sluice-claim').join().split(',').some(isOurs);
  let ticket: string | undefined;
  const note = (status: number, headers: ReadonlyHeaders) => {
    if ((status < 400 || status >= 500) && claimedIn(headers)) ticket ??= room.bought(standing);
  };
  return {
    onHead(status, headers) {
      note(status, request.outgoing);
      if (!ticket) return;
      headers.append('Set-Cookie', room.tickets.cookie(ticket));
      headers.set('Room-Ticket', ticket);
    },
    // An order that is queued is answered by the gateway. Its buyer gets the longer ticket with a poll, or does without.
    instead: (status, headers) => void note(status, headers),
    onEnd({ delivery }) {
      if (delivery === 'unknown' && claimedIn(request.outgoing)) ticket ??= room.bought(standing);
    },
  };
}
