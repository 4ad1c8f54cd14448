import type { SaleState } from 'sluice-gateway/sdk';
import type { Ballot, EntryResult } from './ballot/ballot.js';
import { documentPath } from './ballot/document.js';
import type { InvitationProblem } from './invitations.js';
import type { BuyerPlace, NotYetReason } from './position.js';
import type { Room } from './room.js';
import { isUsed, withinLane } from './store/model.js';

/** Seconds in which a new visitor should come back with the cookie. */
const COOKIE_WAIT_SECONDS = 1;

type BallotStatus = Ballot['announcement'] & {
  result: EntryResult | 'not_open' | 'not_entered';
  url: string;
  entry?: string;
  place?: number;
};

/** What a poll is told. Times are in UTC, and spans in seconds. */
export interface RoomStatus {
  sale: string;
  state: 'not_started' | 'waiting' | 'admitted' | 'sold_out' | 'ended';
  sale_state: SaleState;
  now: string;
  starts_at?: string;
  lane?: string;
  place?: number;
  ahead?: number;
  estimate?: number;
  likely?: boolean;
  keeps_place?: true;
  needs_cookie?: true;
  pass_expired?: true;
  invitation?: InvitationProblem;
  ballot?: BallotStatus;
  poll_after?: number;
  check_after?: number;
  pass_lasts?: number;
  pass_until?: string;
  ticket?: string;
}

let latest = { time: Number.NaN, text: '' };

/** Most polls of a crowd fall in the same millisecond as the one before. */
function isoTime(time: number): string {
  if (latest.time !== time) latest = { time, text: new Date(time).toISOString() };
  return latest.text;
}

/** The members that every status has. For a sale that is over, they are all that a buyer without a place is told. */
export function bareStatus({ sale, terms }: Room, state: RoomStatus['state']): RoomStatus {
  const now = sale.now();
  const status: RoomStatus = { sale: sale.name, state, sale_state: sale.state, now: isoTime(now) };
  if (state !== 'not_started') return status;
  status.starts_at = new Date(Math.max(sale.startsAt ?? 0, terms.ballot?.closes_at ?? 0) || now).toISOString();
  return status;
}

/** An app may take `poll_after` to mean that its wait is not over, so a sale that is over has another member. */
function setWait(status: RoomStatus, seconds: number): void {
  if (status.state === 'sold_out') status.check_after = seconds;
  else if (status.state !== 'ended') status.poll_after = seconds;
}

/** Seconds until a buyer who has no place yet should ask again. */
export const waitOf = (room: Room, reason: NotYetReason): number =>
  reason === 'needs_cookie' ? COOKIE_WAIT_SECONDS : room.waitFor(room.terms.ballot?.opens_at ?? 0);

export function notYetStatus(room: Room, reason: NotYetReason): RoomStatus {
  const { ballot, view, over, terms } = room;
  const status = bareStatus(room, over ?? (view.mark?.seed ? 'waiting' : 'not_started'));
  if (reason === 'needs_cookie') status.needs_cookie = true;
  else if (ballot) status.ballot = { result: 'not_open', ...ballot.announcement, url: documentPath(room) };
  setWait(status, waitOf(room, reason));
  status.pass_lasts = terms.pass / 1000;
  return status;
}

export function statusOf(room: Room, position: BuyerPlace, ticket: string): RoomStatus {
  const { sale, sync, view, terms, over } = room;
  const { number, place, admitted, until, passState } = position;
  const state = over ?? (admitted ? 'admitted' : room.isEarly(position) ? 'not_started' : 'waiting');
  const status = bareStatus(room, state);
  if (room.ballot) status.ballot = ballotStatus(room, room.ballot, position);
  if (state === 'ended' || (state === 'sold_out' && isUsed(passState))) return status;

  if (terms.lanes.length > 0) status.lane = view.laneOf(number)?.name;
  if (place !== undefined) status.place = withinLane(place);
  if (state === 'admitted') status.pass_until = new Date(until).toISOString();
  else setWait(status, room.wait(position));
  if (state === 'sold_out') status.keeps_place = true;
  if (place !== undefined && state !== 'admitted') status.ahead = view.ahead(place);
  if (place !== undefined && state === 'waiting') {
    const before = room.lanes.passesBefore(place, view);
    if (sale.state === 'open' && !room.ballot) status.estimate = Math.ceil((before + 1) / terms.rate);
    status.likely = sync.inside + before < room.allowed;
  }
  status.pass_lasts = terms.pass / 1000;
  status.ticket = ticket;
  return status;
}

/** A winner whose time has run out has a new number, behind all entrants, and is still told of their entry. */
export function ballotStatus(room: Room, ballot: Ballot, { epoch, number, buyer, user }: BuyerPlace): BallotStatus {
  const { view, tickets, sale } = room;
  const isEntry = epoch === view.mark?.epoch && ballot.includes(number);
  const entered = isEntry ? number : view.entrants.get(buyer ?? tickets.alias('buyer', user));
  const known = { ...ballot.announcement, url: documentPath(room) };
  if (entered === undefined) return { result: 'not_entered', ...known };
  const place = view.placeOf(entered);
  const result = ballot.resultOf(entered, sale.now());
  return { result, ...known, entry: ballot.idOf(entered), place: place && withinLane(place) };
}
