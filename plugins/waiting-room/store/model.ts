// The messages between a worker and the room's store. A buyer's number is their order of arrival. Their place is their
// position in line, which differs only for buyers who joined before the start and were shuffled in the draw. Each lane
// has its own range of numbers and places: the third buyer of the lane at index 2 has 2 × LANE_SPAN + 3.

export const FORMAT = 1;

/** The most numbers that one room hands out. A ballot has fewer, since each worker keeps its entries. */
export const capacityOf = ({ ballot }: SyncRequest): number => (ballot ? 1_000_000 : 5_000_000);

export const LANE_SPAN = 10_000_000;

/** The most lanes that one line has ever had. A ticket's number has nine digits. */
export const MAX_LANES_EVER = 100;

/** The lane at index 0, of buyers who fit no other. */
export const GENERAL = 'general';

export const laneIndexOf = (numberOrPlace: number): number => Math.floor(numberOrPlace / LANE_SPAN);
export const withinLane = (numberOrPlace: number): number => numberOrPlace % LANE_SPAN;

/** A buyer who has not polled for this long is skipped until they poll again. */
export const PRESENCE_MS = 15_000;

/** After this long without a call from any gateway, the store's record of who is present is out of date. */
export const SILENCE_MS = 5000;

/** A pass that was withdrawn for less than this goes on with the time that it had, so a rejected order gains none. */
export const RESUME_MS = 10_000;

/** A banned buyer cannot join again for this long, since a gateway may hear of their eviction before their ban. */
export const BAN_BAR_MS = 2000;

/** How long one gateway stays the announcer of a ballot's events after its last call. */
export const ANNOUNCER_LEASE_MS = 10_000;

/** The most changes in one answer, and the most people that one call admits, evicts or finds gone. */
export const BATCH_SIZE = 2000;

/** Returned instead of a number when a join is refused. */
export const ADDRESS_FULL = -1;
export const ROOM_FULL = -2;
export const NOT_INVITED = -3;
export const INVITATION_USED = -4;

/** The states of a pass. A pass that has got a unit has the `round` of that time as its state, which is 1 or more. */
export const RUNNING = 0;
/** The stock ran out before it was used. Its buyer is back in line. */
export const WITHDRAWN = -1;
/** Recorded only in a ballot, where it is an event. */
export const EXPIRED = -2;
export const isUsed = (state: number): boolean => state > 0;

export interface LaneState {
  name: string;
  /** The last number handed out. These four count within the lane. */
  joined: number;
  /** Numbers up to this one are in the draw. */
  drawn: number;
  /** Every place up to this one has been admitted or passed over. */
  served: number;
  /** Passes ever given. */
  admitted: number;
}

/** The "now serving" mark, with all else that a worker needs to answer a poll by itself. */
export interface LineState {
  /** Identifies the line. A number is valid only within its epoch. */
  epoch: string;
  /** Nobody else gets into the draw. */
  closed: boolean;
  /** What shuffles the numbers in the draw. It is empty until then. */
  seed: string;
  /** No unit is available. */
  out: boolean;
  /** Starts at 1, and rises whenever units come back after none was available. */
  round: number;
  /** In the order in which the store first heard of them. */
  lanes: LaneState[];
}

/** A record of the store's log, from which each worker keeps its copy of the line. */
export type LineChange =
  | [kind: 'pass', place: number, until: number, state: number]
  | [kind: 'evicted', ...Eviction]
  | [kind: 'entry', number: number, buyer: string, entry: string]
  | [kind: 'drawn'];

/** The buyer may join again from `barredUntil` on. It is 0 for a number that was exchanged for one in another lane. */
export type Eviction = [number: number, barredUntil: number];
/** The number and place of a pass that the buyer has used up. */
export type Spent = [number: number, place: number];
/** A buyer has another id, which takes over their number unless it has one. In a ballot, `account` is encrypted. */
export type Move = [from: string, to: string, account?: string];
/** How often a guest's entry follows them to a new session, since each time adds to the log. It can always go to an account. */
export const MAX_ENTRY_MOVES = 16;
/** Among the buyers' numbers, the name under which the store notes that this number has moved. No alias has a space. */
export const movedMarker = (number: number): string => `moved ${number}`;
export type Pass = [place: number, until: number];

export interface Join {
  buyer: string;
  address: string;
  /** The bans that would evict this place. */
  tags: string[];
  /** Without one, the buyer can only find the number that they have. */
  lane?: string;
  /** What the buyer spends to get into the lane. */
  invitation?: [id: string, uses: number];
  spent?: Spent;
  /** The number that the buyer gives up to get into the lane. */
  replaces?: number;
  /** In a ballot, what to record with the number. It has no spaces. */
  entry?: string;
}

export interface LaneRule {
  name: string;
  priority: number;
  /** A whole number: the lane's share of the passes, among lanes of its priority that have someone waiting. */
  weight: number;
}

export interface RoomRules {
  /** The time of the draw; 0 for a sale without a start time. */
  closes_at: number;
  /** People admitted, and absent people passed over in each lane, in a second. */
  rate: number;
  skip_rate: number;
  /** How many places beyond `served` have their polls reported. */
  reach: number;
  /** Milliseconds after the draw in which nobody is passed over. */
  grace: number;
  /** The most unused passes that may be out, given the stock left. After the first round it is `available`. */
  allowed: number;
  available: number;
  /** Every unit is sold or held. */
  out: boolean;
  pass: number;
  /** 0 for no limit. */
  per_address: number;
  /** Highest priority first. A lane that is not listed comes after them all. */
  lanes: readonly LaneRule[];
  invitation_only: boolean;
}

export interface BallotReport {
  /** How many entries the worker knows. */
  entries: number;
  /** The draw, as computed from the log up to the worker's cursor, and the places in it of evicted entries. */
  draw?: { seed: string; dropped: number[] };
  /** A gateway that offers to announce the events, and how far in the log it has done so. */
  announcer?: string;
  announced: number;
}

/** What a worker has gathered since its last call. */
export interface SyncBatch {
  /** They are applied before the joins. */
  moves: Move[];
  joins: Join[];
  /** Buyers whose numbers are wanted. */
  lookups: string[];
  /** Places whose buyers have polled. */
  seen: number[];
  /** Passes whose buyers have claimed a unit, with their new expiry times. */
  bought: Pass[];
  evictions: Eviction[];
  /** Tags whose numbers are to be evicted. */
  bans: string[];
  /** The places of evicted numbers, which only workers can compute. */
  dropped: number[];
  /** What Redis may have lost. An entry whose number within its lane is 0 gets a new one. */
  restored: LineChange[];
}

export interface SyncRequest extends RoomRules, SyncBatch {
  /** Random bytes for a new epoch, copy id or seed, if this call has to create one. */
  nonce: string;
  /** The worker's mark. Its places belong to this line, and a store that has fallen behind it catches up. */
  known: LineState | undefined;
  /** The id of the store's log, and how far the worker has read it. */
  copy: string;
  cursor: number;
  ballot?: BallotReport;
}

/** What a worker's copy of the line is built from. */
export interface LineUpdate {
  mark: LineState;
  copy: string;
  cursor: number;
  changes: LineChange[];
}

export interface SyncResult extends LineUpdate {
  /** Unexpired passes whose buyers have not claimed a unit. */
  inside: number;
  /** One for each join. */
  numbers: number[];
  /** One for each look-up; 0 for a buyer without a number. */
  found: number[];
  /** How many of the bans have no number left to evict. */
  bansDone: number;
  /** For the announcer: the next part of the log that has yet to be announced, and where it ends. */
  unannounced: LineChange[];
  unannouncedEnd: number;
}

export interface RoomStore {
  /** One atomic step, which is safe to repeat. */
  exchange(report: SyncRequest): Promise<SyncResult>;
  close(): void;
}
