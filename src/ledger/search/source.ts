import type { SaleEvent } from '../model/events.js';
import type { Claim } from '../model/records.js';

// What look-ups read of a store. Nothing here changes a sale, or makes an idle one active.

/** The claims in one answer. */
export const MAX_FOUND = 100;

/** Why an answer may lack something. docs/look-ups.md explains each. */
export const GAP_REASONS = [
  'store_unavailable',
  'sale_frozen',
  'archived',
  'index_incomplete',
  'forgotten',
  'events_missing',
  'too_many',
  'out_of_time',
] as const;

export type GapReason = (typeof GAP_REASONS)[number];

export interface FoundClaims {
  claims: Claim[];
  gap?: GapReason;
}

/** A part of an `EventLog`, and the position of the part that follows. */
export interface EventPage {
  events: SaleEvent[];
  next: number;
}

/** The events that a sale still has, in order. A position is a number that rises with them, and stays valid as more come. */
export interface EventLog {
  readonly start: number;
  /** The position after the last event, as of when the log was opened. */
  readonly end: number;
  /** About how many positions one `read` covers. */
  readonly pageSize: number;
  /** The time of the first event from `position` on, or Infinity. */
  timeAt(position: number): Promise<number>;
  /** With `claimId`, only that claim's events, so a page may be empty. */
  read(position: number, claimId?: string): Promise<EventPage>;
}

export interface ClaimSource {
  claimsWithIds(sale: string, ids: readonly string[]): Promise<Claim[]>;
  /** `order` is as `orderKey` writes it. */
  claimsOfOrder(sale: string, order: string): Promise<Claim[]>;
  /** `buyers` are the hashes under which one buyer may be known. A long search ends early once `timeIsUp` is aborted. */
  claimsOfBuyer(sale: string, buyers: readonly string[], timeIsUp: AbortSignal): Promise<FoundClaims>;
  events(sale: string): Promise<EventLog>;
}
