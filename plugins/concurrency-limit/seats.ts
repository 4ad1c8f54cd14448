import { Fingerprint, lock, unlock } from 'sluice-gateway/sdk';

const WAYS = 16;
const GROUPS = 2 ** 14;
const SLOTS = GROUPS * WAYS;
const LOCKS = 1024;
const HEADER_BYTES = 64 + LOCKS * 4;

// The cells of a key: requests in flight, requests waiting, the latest ticket, and the earliest ticket that is known
// to be waiting (zero for none).
const ACTIVE = 0;
const WAITING = 1;
const TICKETS = 2;
const NEXT = 3;
const CELLS = 4;

/** A request's hold on a key's slot, which is the key's own for as long as any request has such a hold. */
export interface Hold {
  readonly slot: number;
  /** Its number in the queue, or zero if it had no need to wait. */
  readonly ticket: number;
}

/** Requests in flight and in line by key, in a fixed block of memory that threads share. No count is ever dropped. */
export class Seats {
  static readonly BYTES = HEADER_BYTES + SLOTS * (8 + CELLS * 8);
  readonly #print: Fingerprint;
  readonly #locks: Int32Array;
  readonly #prints: Int32Array;
  readonly #cells: Float64Array;

  constructor(memory: SharedArrayBuffer) {
    this.#print = Fingerprint.seededIn(memory);
    this.#locks = new Int32Array(memory, 64, LOCKS);
    this.#prints = new Int32Array(memory, HEADER_BYTES, SLOTS * 2);
    this.#cells = new Float64Array(memory, HEADER_BYTES + SLOTS * 8, SLOTS * CELLS);
  }

  space(name: string): number {
    return this.#print.of(0, name).high;
  }

  /** Takes a seat, or else a ticket, or else nothing. */
  enter(space: number, key: string, max: number, queue: number): Hold | undefined {
    const { high, low } = this.#print.of(space, key);
    const first = (low & (GROUPS - 1)) * WAYS;
    this.#lock(first);
    // A first half of zero marks a free slot.
    const slot = this.#slotFor(first, high | 1, low);
    let hold: Hold | undefined;
    if (slot >= 0 && this.#get(slot, ACTIVE) < max && this.#get(slot, WAITING) === 0) {
      this.#add(slot, ACTIVE, 1);
      hold = { slot, ticket: 0 };
    } else if (slot >= 0 && this.#get(slot, WAITING) < queue) {
      this.#add(slot, WAITING, 1);
      hold = { slot, ticket: this.#add(slot, TICKETS, 1) };
    }
    this.#unlock(first);
    return hold;
  }

  /** Trades a ticket for a seat, if one is free and no earlier ticket is known. Asking makes the ticket known. */
  sit({ slot, ticket }: Hold, max: number): boolean {
    this.#lock(slot);
    const next = Math.min(ticket, this.#get(slot, NEXT) || ticket);
    const sits = next === ticket && this.#get(slot, ACTIVE) < max;
    this.#cells[slot * CELLS + NEXT] = sits ? 0 : next;
    if (sits) {
      this.#add(slot, WAITING, -1);
      this.#add(slot, ACTIVE, 1);
    }
    this.#unlock(slot);
    return sits;
  }

  giveUp({ slot, ticket }: Hold): void {
    this.#lock(slot);
    if (this.#get(slot, NEXT) === ticket) this.#cells[slot * CELLS + NEXT] = 0;
    this.#drop(slot, WAITING);
    this.#unlock(slot);
  }

  leave(slot: number): void {
    this.#lock(slot);
    this.#drop(slot, ACTIVE);
    this.#unlock(slot);
  }

  #slotFor(first: number, high: number, low: number): number {
    const prints = this.#prints;
    let free = -1;
    for (let slot = first; slot < first + WAYS; slot++) {
      if (prints[slot * 2] === high && prints[slot * 2 + 1] === low) return slot;
      if (free < 0 && prints[slot * 2] === 0) free = slot;
    }
    if (free >= 0) {
      prints[free * 2] = high;
      prints[free * 2 + 1] = low;
    }
    return free;
  }

  #drop(slot: number, cell: number): void {
    this.#add(slot, cell, -1);
    if (this.#get(slot, ACTIVE) + this.#get(slot, WAITING) === 0) this.#prints[slot * 2] = 0;
  }

  #get(slot: number, cell: number): number {
    return this.#cells[slot * CELLS + cell] as number;
  }

  #add(slot: number, cell: number, amount: number): number {
    const sum = this.#get(slot, cell) + amount;
    this.#cells[slot * CELLS + cell] = sum;
    return sum;
  }

  #lock(slot: number): void {
    lock(this.#locks, Math.floor(slot / WAYS) % LOCKS);
  }

  #unlock(slot: number): void {
    unlock(this.#locks, Math.floor(slot / WAYS) % LOCKS);
  }
}
