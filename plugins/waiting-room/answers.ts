import { Headers, type Inbound, nextPath, Refusal, Reply, reply, wantsPage } from 'sluice-gateway/sdk';
import type { AfterAdmission, WaitingPage, WaitingState } from './page.js';
import { type BuyerPlace, type BuyerPosition, isNotYet, isPlaced } from './position.js';
import { Refusals } from './refusals.js';
import type { Room } from './room.js';
import { ballotStatus, bareStatus, notYetStatus, type RoomStatus, statusOf, waitOf } from './status.js';
import { laneIndexOf } from './store/model.js';

const NO_STORE = ['Cache-Control', 'no-store'];

/** Builds the replies that tell a buyer their position. No cache may store them. */
export class Answers {
  readonly #room: Room;
  readonly #page: WaitingPage;
  readonly #refusals: Record<AfterAdmission, Refusals>;

  constructor(room: Room, page: WaitingPage) {
    this.#room = room;
    this.#page = page;
    this.#refusals = {
      reload: new Refusals(room.path, page, 'reload'),
      return: new Refusals(room.path, page, 'return'),
    };
  }

  /** For a buyer whose pass has got a unit, and may not take one that is kept for another. */
  get passUsed(): Refusal {
    return this.#refusals.reload.noPlace.pass_used;
  }

  /** For a buyer without a pass, on a guarded route. */
  refuse(request: Inbound, position: BuyerPosition): Refusal {
    const { method } = request;
    const room = this.#room;
    const refusals = this.#refusals[method === 'GET' || method === 'HEAD' ? 'reload' : 'return'];
    if (position instanceof Refusal) return position;
    const { over } = room;
    if (over && position !== 'no_user' && position !== 'evicted') return refusals.noPlace[over];
    if (isPlaced(position)) return refusals.waiting(room.wait(position), this.#firstState(request, position));
    return isNotYet(position) ? refusals.waiting(waitOf(room, position)) : refusals.noPlace[position];
  }

  /** For the room's own URL: the status as JSON, or for a browser the page, and a redirect once admitted. */
  poll(request: Inbound, position: BuyerPosition): Reply {
    const invitation = this.#room.invitations?.cookieFor(request);
    if (!wantsPage(request)) return withCookie(this.#forApp(request, position), invitation);
    const answer = this.#forBrowser(request, position);
    if (!invitation || !(answer instanceof Refusal)) return withCookie(answer, invitation);
    // A refusal sets no cookie, and the buyer may first have to sign in or to solve a challenge.
    return redirect(`${this.#room.path}?next=${encodeURIComponent(nextPath(request.target))}`, invitation);
  }

  #forApp(request: Inbound, position: BuyerPosition): Reply {
    const room = this.#room;
    const { tickets, over } = room;
    if (isNotYet(position)) return json(notYetStatus(room, position));
    if (!isPlaced(position)) return over ? json(bareStatus(room, over)) : this.refuse(request, position);

    const ticket = position.ticket ?? tickets.issue(position.user, position);
    const status = statusOf(room, position, ticket);
    this.#addInvitationProblem(status, request, position);
    if (position.ticket || !status.ticket) return json(status);
    if (this.#hasLostPass(request, position)) status.pass_expired = true;
    return json(status, tickets.cookie(request, ticket));
  }

  #forBrowser(request: Inbound, position: BuyerPosition): Reply {
    const room = this.#room;
    if (isNotYet(position) && !room.over) return this.#page.reply(request);
    if (!isPlaced(position) || (room.over && !position.admitted)) return this.refuse(request, position);

    const cookie = room.tickets.cookie(request, position.ticket ?? room.tickets.issue(position.user, position));
    if (!position.admitted) {
      return this.#page.reply(request, position.ticket ? undefined : cookie, this.#firstState(request, position));
    }
    const hasWon = room.ballot && ballotStatus(room, room.ballot, position).result === 'won';
    return hasWon ? this.#page.won(request, position.until, cookie) : redirect(nextPath(request.target), cookie);
  }

  /** A buyer who was let in at once has no ticket, so only the request that joins them again knows of their pass. */
  #hasLostPass(request: Inbound, { ticket, until, passExpired }: BuyerPlace): boolean {
    if (ticket || until > 0) return false;
    const shownUntil = this.#room.tickets.claimedUntil(request);
    return passExpired || (shownUntil > 0 && shownUntil <= this.#room.sale.now());
  }

  #firstState(request: Inbound, position: BuyerPlace): WaitingState {
    return this.#hasLostPass(request, position) ? 'pass_expired' : 'joining';
  }

  #addInvitationProblem(status: RoomStatus, request: Inbound, { number, user, buyer }: BuyerPlace): void {
    const { invitations, tickets, sale } = this.#room;
    if (!invitations || laneIndexOf(number) > 0 || !invitations.isIn(request)) return;
    const brought = invitations.read(request, buyer ?? tickets.alias('buyer', user), sale.now());
    if (typeof brought === 'string') status.invitation = brought;
  }
}

function json(status: RoomStatus, cookie?: string): Reply {
  const lines = [...NO_STORE, ...(cookie ? ['Set-Cookie', cookie] : []), 'Content-Type', 'application/json'];
  const outcome = status.state === 'waiting' || status.state === 'not_started' ? 'queued' : 'served';
  return new Reply(200, Headers.parsed(lines), Buffer.from(JSON.stringify(status)), outcome);
}

const redirect = (location: string, cookie: string): Reply =>
  reply({ status: 303, headers: { 'Cache-Control': 'no-store', 'Set-Cookie': cookie, Location: location } });

function withCookie(answer: Reply, cookie: string | undefined): Reply {
  if (cookie === undefined || answer instanceof Refusal) return answer;
  const headers = Headers.parsed([...answer.headers.lines, 'Set-Cookie', cookie]);
  return new Reply(answer.status, headers, answer.body, answer.outcome);
}
