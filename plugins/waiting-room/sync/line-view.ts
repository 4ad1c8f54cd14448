import { laneShuffle, type Shuffle } from 'sluice-gateway/sdk';
import {
  isUsed,
  type LaneState,
  type LineChange,
  type LineState,
  type LineUpdate,
  laneIndexOf,
  withinLane,
} from '../store/model.js';

export interface KnownPass {
  readonly until: number;
  readonly state: number;
}

interface KnownEntry {
  readonly buyer: string;
  readonly entry: string;
}

/** A worker's copy of the line, built from the store's log. It is kept while the store is unreachable. */
export class LineView {
  mark: LineState | undefined;
  /** The id of the store's log, and how far it has been read. */
  read = { copy: '', cursor: 0 };
  /** The latest pass of each place, past or not. */
  readonly passes = new Map<number, KnownPass>();
  /** Until when the buyer of each evicted number is barred. */
  readonly evicted = new Map<number, number>();
  /** How many of those were taken away, and not exchanged for a number in another lane. */
  evictions = 0;
  /** A ballot's entries by their numbers, and each entrant's number. */
  readonly entries = new Map<number, KnownEntry>();
  readonly entrants = new Map<string, number>();
  #shuffles: Shuffle[] = [];

  apply({ mark, copy, cursor, changes }: LineUpdate): void {
    if (mark.epoch !== this.mark?.epoch) {
      for (const known of [this.passes, this.evicted, this.entries, this.entrants]) known.clear();
      this.evictions = 0;
    }
    if (mark.seed !== this.mark?.seed || mark.lanes.length !== this.#shuffles.length) {
      this.#shuffles = mark.seed ? mark.lanes.map(({ name, drawn }) => laneShuffle(mark.seed, name, drawn)) : [];
    }
    this.mark = mark;
    this.read = { copy, cursor };
    for (const change of changes) {
      if (change[0] === 'pass') this.notePass(change[1], change[2], change[3]);
      else if (change[0] === 'evicted') this.#noteEviction(change[1], change[2]);
      else if (change[0] === 'entry') this.#noteEntry(change[1], change[2], change[3]);
    }
  }

  /** A pass never gets shorter, and one that is used stays so. */
  notePass(place: number, until: number, state: number): void {
    const known = this.passes.get(place);
    const isLater = until > (known?.until ?? 0);
    if (isLater || (until === known?.until && !isUsed(known.state))) this.passes.set(place, { until, state });
  }

  /** Undefined for a lane that this worker has yet to hear of. */
  laneOf(numberOrPlace: number): LaneState | undefined {
    return this.mark?.lanes[laneIndexOf(numberOrPlace)];
  }

  /** Undefined until the draw. */
  placeOf(number: number): number | undefined {
    const index = withinLane(number);
    const shuffle = this.#shuffles[laneIndexOf(number)];
    return shuffle && number - index + shuffle.placeOf(index);
  }

  /** 0 until the draw. */
  numberAt(place: number): number {
    const index = withinLane(place);
    const shuffle = this.#shuffles[laneIndexOf(place)];
    return shuffle ? place - index + shuffle.numberAt(index) : 0;
  }

  /** People before this place in its lane whom the line has yet to reach. */
  ahead(place: number): number {
    return Math.max(0, withinLane(place) - 1 - (this.laneOf(place)?.served ?? 0));
  }

  /** One count, summed over the lanes. */
  total(count: Exclude<keyof LaneState, 'name'>): number {
    return this.mark?.lanes.reduce((sum, lane) => sum + lane[count], 0) ?? 0;
  }

  /** What a Redis that has lost this line cannot learn from the mark or from polls. */
  toRestore(): LineChange[] {
    const changes: LineChange[] = [];
    for (const [number, until] of this.evicted) changes.push(['evicted', number, until]);
    if (this.entries.size === 0) return changes;
    for (const [number, { buyer, entry }] of this.entries) changes.push(['entry', number, buyer, entry]);
    for (const [place, { until, state }] of this.passes) changes.push(['pass', place, until, state]);
    return changes;
  }

  /** The entries, without their numbers, for a Redis that has begun another line. */
  toEnterAgain(): LineChange[] {
    const standing = [...this.entries].filter(([number]) => !this.evicted.has(number));
    return standing.map(([number, { buyer, entry }]) => ['entry', number - withinLane(number), buyer, entry]);
  }

  #noteEviction(number: number, barredUntil: number): void {
    if (barredUntil > 0 && !this.evicted.has(number)) this.evictions++;
    this.evicted.set(number, barredUntil);
  }

  #noteEntry(number: number, buyer: string, entry: string): void {
    const former = this.entries.get(number)?.buyer ?? '';
    if (this.entrants.get(former) === number) this.entrants.delete(former);
    this.entries.set(number, { buyer, entry });
    this.entrants.set(buyer, number);
  }
}
