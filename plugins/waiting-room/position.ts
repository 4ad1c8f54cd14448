import type { Refusal } from 'sluice-gateway/sdk';
import type { InvitationProblem } from './invitations.js';
import type { TicketContent } from './ticket.js';

export interface BuyerPlace extends TicketContent {
  /** The session, to which a ticket is issued. */
  readonly user: string;
  /** The ticket that the buyer sent, if it is up to date. A new one is signed only when needed. */
  readonly ticket: string | undefined;
  /** The pass, which lasts `until`, is running and has not been withdrawn. */
  readonly admitted: boolean;
  /** The state of the buyer's latest pass; RUNNING if there was none. */
  readonly passState: number;
  /** Undefined before the draw, and with a pass from a line that this worker does not know. */
  readonly place: number | undefined;
  /** This request found that the buyer's pass had run out, and joined them again. */
  readonly passExpired?: true;
}

/** Why a buyer is refused a place. */
export type NoPlaceReason =
  | 'no_user'
  | 'sold_out'
  | 'ended'
  | 'address_full'
  | 'room_full'
  | 'upstream_failed'
  | 'store_unavailable'
  | 'overloaded'
  | 'evicted'
  | 'not_invited'
  | `invitation_${InvitationProblem}`;

/** Why a buyer has no place yet, and should ask again. */
export type NotYetReason = 'needs_cookie' | 'not_open';

/** A refusal is a ban's, or that of a step before the room. */
export type NoPlace = NoPlaceReason | NotYetReason | Refusal;

export type BuyerPosition = BuyerPlace | NoPlace;

export const isPlaced = (position: BuyerPosition): position is BuyerPlace =>
  typeof position !== 'string' && 'number' in position;

export const isNotYet = (position: BuyerPosition): position is NotYetReason =>
  position === 'needs_cookie' || position === 'not_open';

export type Eventually<T> = T | Promise<T>;

/** Goes on at once if it can, since most polls wait for nothing. */
export const andThen = <T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> =>
  value instanceof Promise ? value.then(next) : next(value);
