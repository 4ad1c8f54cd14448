import { randomInt } from 'node:crypto';
import { lock, unlock } from 'sluice-gateway/sdk';

const WAYS = 8;
const LOCKS = 1024;
const HEADER_BYTES = 64 + LOCKS * 4;
/** A 64-bit fingerprint; two counts; the time at which they will have run out. */
const SLOT_BYTES = 8 + 8 + 8;

export interface Window {
  /** Keeps this window's keys apart from every other's. */
  readonly space: number;
  readonly count: number;
  readonly period: number;
}

/**
 * Sliding-window counters in a fixed block of memory that threads share.
 *
 * A key has two counts, for the current period and the one before, and the earlier one weighs as much as it still
 * overlaps the last `period`. Periods begin with the key's first request. Keys are not stored, only seeded fingerprints.
 * A new key takes the least used of the eight slots that it may have, so one-off keys push out each other first.
 */
export class Counters {
  readonly #seeds: Int32Array;
  readonly #locks: Int32Array;
  readonly #prints: Int32Array;
  /** Four cells for each slot: the earlier count, the current one, and two that `#ends` covers. */
  readonly #counts: Int32Array;
  /** Two cells for each slot, of which the second is when both of its counts will have run out. */
  readonly #ends: Float64Array;
  readonly #groupMask: number;
  #high = 0;
  #low = 0;

  /** `slots` is a power of two, and at least eight. */
  static bytesFor(slots: number): number {
    return HEADER_BYTES + slots * SLOT_BYTES;
  }

  constructor(memory: SharedArrayBuffer) {
    const slots = (memory.byteLength - HEADER_BYTES) / SLOT_BYTES;
    this.#seeds = new Int32Array(memory, 0, 2);
    this.#locks = new Int32Array(memory, 64, LOCKS);
    this.#prints = new Int32Array(memory, HEADER_BYTES, slots * 2);
    this.#counts = new Int32Array(memory, HEADER_BYTES + slots * 8, slots * 4);
    this.#ends = new Float64Array(memory, HEADER_BYTES + slots * 8, slots * 2);
    this.#groupMask = slots / WAYS - 1;
    for (const index of [0, 1]) Atomics.compareExchange(this.#seeds, index, 0, randomInt(1, 2 ** 31));
  }

  /** A window's `space`, from a name that is the same on every thread. */
  space(name: string): number {
    this.#fingerprint(0, name);
    return this.#high;
  }

  /** Counts a request and returns 0, or counts nothing and returns the milliseconds until one would pass. */
  take({ space, count, period }: Window, key: string, now: number): number {
    const group = this.#lockGroup(space, key);
    const counts = this.#counts;
    let slot = this.#find(group);
    if (slot < 0) slot = this.#evict(group, now);

    let start = (this.#ends[slot * 2 + 1] as number) - 2 * period;
    let earlier = counts[slot * 4] as number;
    let current = counts[slot * 4 + 1] as number;
    if (now >= start + 2 * period) {
      earlier = current = 0;
      start = now;
    } else if (now >= start + period) {
      earlier = current;
      current = 0;
      start += period;
    } else if (now < start - period) {
      // The clock was set back.
      start = now;
    }
    // Rounded down, so that a client who keeps exactly to the rate is never refused.
    const carried = Math.floor(earlier * Math.min(1, 1 - (now + 1 - start) / period));
    const passes = carried + current < count;
    counts[slot * 4] = earlier;
    counts[slot * 4 + 1] = passes ? current + 1 : current;
    this.#ends[slot * 2 + 1] = start + 2 * period;
    unlock(this.#locks, group % LOCKS);

    if (passes) return 0;
    const periodsOn = current < count ? 1 - (count - current) / earlier : 2 - count / current;
    return Math.max(1, Math.floor(start + period * periodsOn - now) + 1);
  }

  /** Takes back the latest `take` that passed. */
  giveBack({ space }: Window, key: string): void {
    const group = this.#lockGroup(space, key);
    const slot = this.#find(group);
    const current = this.#counts[slot * 4 + 1] ?? 0;
    if (slot >= 0 && current > 0) this.#counts[slot * 4 + 1] = current - 1;
    unlock(this.#locks, group % LOCKS);
  }

  #lockGroup(space: number, key: string): number {
    this.#fingerprint(space, key);
    const group = this.#low & this.#groupMask;
    lock(this.#locks, group % LOCKS);
    return group;
  }

  #find(group: number): number {
    for (let slot = group * WAYS; slot < (group + 1) * WAYS; slot++) {
      if (this.#prints[slot * 2] === this.#high && this.#prints[slot * 2 + 1] === this.#low) return slot;
    }
    return -1;
  }

  #evict(group: number, now: number): number {
    let chosen = 0;
    let least = Infinity;
    let soonest = Infinity;
    for (let slot = group * WAYS; slot < (group + 1) * WAYS && least > 0; slot++) {
      const end = this.#ends[slot * 2 + 1] as number;
      const used = end <= now ? 0 : (this.#counts[slot * 4] as number) + (this.#counts[slot * 4 + 1] as number);
      if (used > least || (used === least && end >= soonest)) continue;
      chosen = slot;
      least = used;
      soonest = end;
    }
    this.#prints[chosen * 2] = this.#high;
    this.#prints[chosen * 2 + 1] = this.#low;
    this.#ends[chosen * 2 + 1] = -Infinity;
    return chosen;
  }

  /** Two multiply-and-rotate lanes. It leaves its result in `#high` and `#low`, to allocate nothing. */
  #fingerprint(space: number, key: string): void {
    let high = (this.#seeds[0] as number) ^ space;
    let low = (this.#seeds[1] as number) ^ key.length;
    for (let i = 0; i < key.length; i++) {
      const code = key.charCodeAt(i);
      high = Math.imul(high ^ code, 0x9e3779b1);
      high = (high << 13) | (high >>> 19);
      low = Math.imul(low ^ code, 0x85ebca77);
      low = (low << 17) | (low >>> 15);
    }
    this.#high = scramble(high + scramble(low));
    this.#low = scramble(low + this.#high);
  }
}

function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x7feb352d);
  const twice = Math.imul(once ^ (once >>> 15), 0x846ca68b);
  return twice ^ (twice >>> 16);
}
