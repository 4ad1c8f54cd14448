import TinyQueue from 'tinyqueue';
import type { RoomFile } from '../file.js';
import {
  GENERAL,
  LANE_SPAN,
  type LaneState,
  type LineState,
  laneIndexOf,
  MAX_LANES_EVER,
  PRESENCE_MS,
  SILENCE_MS,
  type SyncRequest,
} from '../model.js';
import type { RoomData, RoomEntry } from './room-data.js';

/** A lane, with who is present in it. Presence is not written to the file, since buyers poll again within seconds. */
export class StoredLane {
  readonly state: LaneState;
  /** What its numbers and places start from. */
  readonly base: number;
  skips = 0;
  turn = 0;
  /** When each place that is present was last seen. */
  readonly seen = new Map<number, number>();
  readonly #order = new TinyQueue<number>();

  constructor(state: LaneState, index: number) {
    this.state = { ...state };
    this.base = index * LANE_SPAN;
  }

  get firstPresent(): number | undefined {
    while (this.#order.length > 0 && !this.seen.has(this.#order.peek() as number)) this.#order.pop();
    return this.#order.peek();
  }

  notePresent(place: number, now: number): void {
    if (!this.seen.has(place)) this.#order.push(place);
    this.seen.set(place, now);
  }
}

const emptyLane = (name: string): LaneState => ({ name, joined: 0, drawn: 0, served: 0, admitted: 0 });

/** What the parts of the embedded store work on. It matches head.lua. */
export class StoredLine {
  readonly data: RoomData;
  readonly head: Omit<LineState, 'lanes'>;
  readonly lanes: StoredLane[];
  now = 0;
  credit = 0;
  skipFrom = 0;
  withdrawnAt = 0;
  readonly #file: RoomFile<RoomEntry>;

  constructor(data: RoomData, file: RoomFile<RoomEntry>, newEpoch: string) {
    const empty = { epoch: newEpoch, closed: false, seed: '', out: false, round: 1, lanes: [emptyLane(GENERAL)] };
    const { lanes, ...head } = data.mark ?? empty;
    this.data = data;
    this.#file = file;
    this.head = head;
    this.lanes = lanes.map((lane, index) => new StoredLane(lane, index));
    // A crash can come between a join and the mark that counts it.
    for (const number of data.numbers.values()) {
      const { state, base } = this.laneOf(number);
      state.joined = Math.max(state.joined, number - base);
    }
    // A ballot's winners are not asked to poll again.
    for (const place of data.withdrawn) this.laneOf(place).notePresent(place, 0);
  }

  get mark(): LineState {
    return { ...this.head, lanes: this.lanes.map(({ state }) => ({ ...state })) };
  }

  laneOf(numberOrPlace: number): StoredLane {
    return this.lanes[laneIndexOf(numberOrPlace)] as StoredLane;
  }

  laneNamed(name: string | undefined): StoredLane | undefined {
    return this.lanes.find(({ state }) => state.name === name);
  }

  record(entry: RoomEntry): void {
    this.data.apply(entry);
    this.#file.add(entry);
  }

  /** The mark is recorded at once, so that the file names a lane before any of its numbers. */
  addLanes({ lanes }: SyncRequest): void {
    for (const { name } of lanes) {
      if (this.laneNamed(name) || this.lanes.length >= MAX_LANES_EVER) continue;
      this.lanes.push(new StoredLane(emptyLane(name), this.lanes.length));
      this.record(['mark', this.mark]);
    }
  }

  keepTime(time: number, { rate, skip_rate, closes_at, grace, nonce, ballot }: SyncRequest): void {
    const { head } = this;
    const now = Math.max(this.now, time);
    const elapsed = now - this.now;
    const closes = !head.closed && now >= closes_at;
    for (const lane of this.lanes) {
      const { joined, served } = lane.state;
      if (elapsed > SILENCE_MS && joined > served) this.skipFrom = Math.max(this.skipFrom, now + PRESENCE_MS);
      lane.skips = Math.min(skip_rate, lane.skips + (elapsed * skip_rate) / 1000);
      if (closes) lane.state.drawn = joined;
      if (closes && joined > 0) this.skipFrom = Math.max(this.skipFrom, now + grace);
    }
    this.credit = Math.min(Math.max(1, rate), this.credit + (elapsed * rate) / 1000);
    this.now = now;
    head.closed ||= closes;
    if (closes && !ballot) head.seed = nonce.slice(12);
  }
}
