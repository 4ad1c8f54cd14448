import { SharedTable } from 'sluice-gateway/sdk';
import { END } from './algorithms.js';

/** After the algorithm's cells: until when Redis refuses the key, and two 32-bit counts that share a cell. */
export const REFUSED_UNTIL = 3;
const COUNTS = 4;
const CELLS = 5;

/** For all limits and workers together: 48 MB. Without a warm-up, only the part in use is resident. */
const MAX_RECORDS = 2 ** 20;

/** The top bit of the count of refusals: the key has met its own limit, and not only shared a request with one that has. */
const OVER_LIMIT = 2 ** 31;

/** A key that has met its limit outweighs any that has not. */
const REFUSED_WEIGHT = 2 ** 32;

const shapeOf = (records: number) => ({ records, groupSize: 8, cells: CELLS });

/** All limits' counts by key. A new key evicts the least used of its group, so one-off keys evict each other first. */
export class CounterTable extends SharedTable {
  readonly #counts: Uint32Array;

  /** `allocate` gives the memory that the workers share. */
  constructor(allocate: (bytes: number) => SharedArrayBuffer, records = MAX_RECORDS) {
    super(allocate(SharedTable.bytesFor(shapeOf(records))), shapeOf(records));
    this.#counts = new Uint32Array(this.cells.buffer, this.cells.byteOffset, this.cells.length * 2);
  }

  /** As `find`, but there is a blank record for a key that has none, or whose record has run out. */
  open(space: number, key: string, now: number): number {
    const found = this.find(space, key);
    if (found >= 0 && this.isLive(found, now)) return found;
    const at = found >= 0 ? found : this.assign(this.#leastUsed(now));
    this.clear(at);
    return at;
  }

  clear(at: number): void {
    for (let cell = at; cell < at + CELLS; cell++) this.cells[cell] = 0;
  }

  isLive(at: number, now: number): boolean {
    return now < (this.cells[at + END] as number) || now < (this.cells[at + REFUSED_UNTIL] as number);
  }

  requests(at: number): number {
    return this.#counts[(at + COUNTS) * 2] as number;
  }

  refusals(at: number): number {
    return (this.#counts[(at + COUNTS) * 2 + 1] as number) & ~OVER_LIMIT;
  }

  countRequest(at: number): number {
    return ++(this.#counts[(at + COUNTS) * 2] as number);
  }

  countRefusal(at: number): void {
    (this.#counts[(at + COUNTS) * 2 + 1] as number)++;
  }

  markRefused(at: number): void {
    (this.#counts[(at + COUNTS) * 2 + 1] as number) |= OVER_LIMIT;
  }

  #isRefused(at: number): boolean {
    return (this.#counts[(at + COUNTS) * 2 + 1] as number) >= OVER_LIMIT;
  }

  /** Of records that are used equally, the one that runs out first. */
  #leastUsed(now: number): number {
    let chosen = 0;
    let least = Infinity;
    let soonest = Infinity;
    for (let at = this.groupStart, groupEnd = this.groupEnd; at < groupEnd && least > 0; at += CELLS) {
      const end = this.cells[at + END] as number;
      const weight = this.isLive(at, now) ? 1 + this.requests(at) + (this.#isRefused(at) ? REFUSED_WEIGHT : 0) : 0;
      if (weight > least || (weight === least && end >= soonest)) continue;
      chosen = at;
      least = weight;
      soonest = end;
    }
    return chosen;
  }
}
