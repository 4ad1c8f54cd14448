import { type Host, SharedTable } from 'sluice-gateway/sdk';

// A record's cells: the count, when it was written, and the period over which it fades.
const COUNT = 0;
const WRITTEN = 1;
const PERIOD = 2;

/** 8 MB, for all challenges and workers together. */
const SHAPE = { records: 2 ** 18, groupSize: 8, cells: 3 };

/**
 * Counts by key that all workers share. A count fades exponentially, so at a steady pace it is the number of events in
 * one period. A new key evicts the lowest count of its group.
 */
export class FadingCounts {
  readonly #table: SharedTable;
  readonly #space: number;
  readonly #period: number;

  constructor({ state }: Host, name: string, period: number) {
    this.#table = new SharedTable(state.shared('counts', SharedTable.bytesFor(SHAPE)), SHAPE);
    this.#space = this.#table.space(name);
    this.#period = period;
  }

  /** Returns the new count. */
  add(key: string, now: number, amount = 1): number {
    return this.#update(key, now, (count) => Math.max(0, count + amount)) + amount;
  }

  /** Adds one, unless that would take the count past `limit`. */
  addWithin(key: string, now: number, limit: number): boolean {
    const fits = (count: number) => Math.round(count) < limit;
    return fits(this.#update(key, now, (count) => (fits(count) ? count + 1 : count)));
  }

  raiseTo(key: string, now: number, least: number): void {
    this.#update(key, now, (count) => Math.max(count, least));
  }

  /** Returns the count as it was before the change. */
  #update(key: string, now: number, change: (count: number) => number): number {
    const table = this.#table;
    const found = table.find(this.#space, key);
    const before = found < 0 ? 0 : this.#countAt(found, now);
    const at = found < 0 ? table.assign(this.#lowest(now)) : found;
    table.cells[at + COUNT] = change(before);
    table.cells[at + WRITTEN] = now;
    table.cells[at + PERIOD] = this.#period;
    table.release();
    return before;
  }

  #countAt(at: number, now: number): number {
    const { cells } = this.#table;
    const count = cells[at + COUNT] as number;
    const age = Math.max(0, now - (cells[at + WRITTEN] as number));
    return count && count * Math.exp(-age / (cells[at + PERIOD] as number));
  }

  #lowest(now: number): number {
    const { groupStart, groupEnd } = this.#table;
    let chosen = groupStart;
    let lowest = Infinity;
    for (let at = groupStart; at < groupEnd && lowest > 0; at += SHAPE.cells) {
      const count = this.#countAt(at, now);
      if (count < lowest) [chosen, lowest] = [at, count];
    }
    return chosen;
  }
}
