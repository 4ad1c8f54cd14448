import type { Algorithm } from './algorithms.js';
import { type CounterTable, REFUSED_UNTIL } from './table.js';

/** A set of keys that are counted alike. */
export interface Quota {
  readonly space: number;
  readonly algorithm: Algorithm;
}

/** One worker's access to the gateway's counts. */
export class Counters {
  // Further results of the latest `take`, as fields to avoid allocating. The last two are set only if it passed.
  at = 0;
  requests = 0;
  delay = 0;
  remaining = 0;
  readonly #table: CounterTable;

  constructor(table: CounterTable) {
    this.#table = table;
  }

  /** Counts a request and returns 0, or returns the milliseconds until one would pass. */
  take({ space, algorithm }: Quota, key: string, now: number): number {
    const table = this.#table;
    const { cells } = table;
    const at = table.open(space, key, now);
    const wait = Math.max(algorithm.wait(cells, at, now), (cells[at + REFUSED_UNTIL] as number) - now);
    this.at = at;
    this.requests = table.countRequest(at);
    if (wait > 0) {
      table.markRefused(at);
      table.countRefusal(at);
    } else {
      this.delay = algorithm.delay(cells, at);
      algorithm.add(cells, at, 1);
      this.remaining = algorithm.remaining(cells, at, now);
    }
    table.release();
    return wait;
  }

  /** Counts a request that passes whatever the count. */
  force({ space, algorithm }: Quota, key: string, now: number): void {
    const table = this.#table;
    const at = table.open(space, key, now);
    algorithm.wait(table.cells, at, now);
    algorithm.add(table.cells, at, 1);
    table.release();
  }

  /** Takes back a `take` that passed, for a request that is refused after all. */
  giveBack({ space, algorithm }: Quota, key: string): void {
    const at = this.#table.find(space, key);
    if (at >= 0) {
      algorithm.add(this.#table.cells, at, -1);
      this.#table.countRefusal(at);
    }
    this.#table.release();
  }

  forget({ space }: Quota, key: string): void {
    const at = this.#table.find(space, key);
    if (at >= 0) this.#table.clear(at);
    this.#table.release();
  }

  /** Records a refusal by Redis, which every worker then repeats until the given time. */
  markRefused({ space }: Quota, key: string, now: number, until: number): void {
    const at = this.#table.open(space, key, now);
    this.#table.cells[at + REFUSED_UNTIL] = until;
    this.#table.markRefused(at);
    this.#table.release();
  }

  /** Milliseconds for which the key is still refused. */
  refusedFor({ space }: Quota, key: string, now: number): number {
    const at = this.#table.find(space, key);
    const until = at < 0 ? 0 : (this.#table.cells[at + REFUSED_UNTIL] as number);
    this.#table.release();
    return Math.max(0, until - now);
  }
}
