import { Fingerprint, lock, unlock } from 'sluice-gateway/sdk';
import { END } from './algorithms.js';

const WAYS = 8;
const LOCKS = 1024;
const HEADER_BYTES = 64 + LOCKS * 4;

/** After the algorithm's cells: until when Redis is known to refuse the key, and two counts that share a cell. */
export const SHUT_UNTIL = 3;
const TALLIES = 4;
const CELLS = 5;
const SLOT_BYTES = 8 + CELLS * 8;

/** A key that has been refused outweighs any that has not. */
const REFUSED_WEIGHT = 2 ** 32;

/**
 * Records by key, in a fixed block of memory that threads share. Keys are not stored, only seeded fingerprints.
 * A new key takes the least used of the eight slots that it may have, so one-off keys push out each other first.
 * A record is known by `at`, the index of its first cell.
 */
export class Table {
  readonly cells: Float64Array;
  readonly #tallies: Uint32Array;
  readonly #print: Fingerprint;
  readonly #locks: Int32Array;
  readonly #prints: Int32Array;
  readonly #groupMask: number;
  #group = 0;

  /** `slots` is a power of two, and at least eight. */
  static bytesFor(slots: number): number {
    return HEADER_BYTES + slots * SLOT_BYTES;
  }

  constructor(memory: SharedArrayBuffer) {
    const slots = (memory.byteLength - HEADER_BYTES) / SLOT_BYTES;
    this.#print = Fingerprint.seededIn(memory);
    this.#locks = new Int32Array(memory, 64, LOCKS);
    this.#prints = new Int32Array(memory, HEADER_BYTES, slots * 2);
    this.cells = new Float64Array(memory, HEADER_BYTES + slots * 8, slots * CELLS);
    this.#tallies = new Uint32Array(memory, HEADER_BYTES + slots * 8, slots * CELLS * 2);
    this.#groupMask = slots / WAYS - 1;
  }

  /** A number that keeps one limit's keys apart from every other's, from a name that is the same on every thread. */
  space(name: string): number {
    return this.#print.of(0, name).high;
  }

  /** Returns the key's record, or -1. Either way, `release` must follow. */
  find(space: number, key: string): number {
    const { high, low } = this.#print.of(space, key);
    const group = low & this.#groupMask;
    const prints = this.#prints;
    this.#group = group;
    lock(this.#locks, group % LOCKS);
    for (let slot = group * WAYS; slot < (group + 1) * WAYS; slot++) {
      if (prints[slot * 2] === high && prints[slot * 2 + 1] === low) return slot * CELLS;
    }
    return -1;
  }

  /** As `find`, but there is a blank record for a key that has none, or whose record has run out. */
  open(space: number, key: string, now: number): number {
    const found = this.find(space, key);
    if (found >= 0 && this.isLive(found, now)) return found;
    const at = found >= 0 ? found : this.#evict(now);
    this.clear(at);
    return at;
  }

  release(): void {
    unlock(this.#locks, this.#group % LOCKS);
  }

  clear(at: number): void {
    for (let cell = at; cell < at + CELLS; cell++) this.cells[cell] = 0;
  }

  isLive(at: number, now: number): boolean {
    return now < (this.cells[at + END] as number) || now < (this.cells[at + SHUT_UNTIL] as number);
  }

  /** Tells a record from a later one in the same place. */
  markOf(at: number): number {
    return this.#prints[(at / CELLS) * 2] as number;
  }

  requests(at: number): number {
    return this.#tallies[(at + TALLIES) * 2] as number;
  }

  refusals(at: number): number {
    return this.#tallies[(at + TALLIES) * 2 + 1] as number;
  }

  countRequest(at: number): number {
    return ++(this.#tallies[(at + TALLIES) * 2] as number);
  }

  countRefusal(at: number): void {
    (this.#tallies[(at + TALLIES) * 2 + 1] as number)++;
  }

  #evict(now: number): number {
    let chosen = 0;
    let least = Infinity;
    let soonest = Infinity;
    for (let slot = this.#group * WAYS; slot < (this.#group + 1) * WAYS && least > 0; slot++) {
      const at = slot * CELLS;
      const end = this.cells[at + END] as number;
      const weight = this.isLive(at, now) ? 1 + this.requests(at) + (this.refusals(at) > 0 ? REFUSED_WEIGHT : 0) : 0;
      if (weight > least || (weight === least && end >= soonest)) continue;
      chosen = slot;
      least = weight;
      soonest = end;
    }
    this.#prints[chosen * 2] = this.#print.high;
    this.#prints[chosen * 2 + 1] = this.#print.low;
    return chosen * CELLS;
  }
}
