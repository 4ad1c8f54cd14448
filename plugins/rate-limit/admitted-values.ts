import { hash } from 'node:crypto';
import { END } from './algorithms.js';
import type { CounterTable } from './table.js';

/** In Redis, all of a key's values are in one record, which every check reads. */
export const MAX_CLUSTER_VALUES = 1000;

/** These two must match cluster.lua. */
const ID_LENGTH = 20;
const RENEWALS_PER_PERIOD = 10;

/** For a cluster limit on distinct values: what Redis has told this gateway of the values that each key has. */
export class AdmittedValues {
  readonly #table: CounterTable;
  readonly #period: number;
  /** Values that pass without a call. */
  readonly #renewed: number;
  /** Keys that have no room, and the values that those keys do have. Until one of them runs out, no other can join. */
  readonly #full: number;
  readonly #listed: number;

  constructor(table: CounterTable, name: string, count: number, period: number) {
    this.#table = table;
    this.#period = period;
    this.#renewed = table.space(`${name} renewed values`);
    // With the count in the name, a reload that raises it applies at once.
    this.#full = table.space(`${name} full at ${count}`);
    this.#listed = table.space(`${name} listed values`);
  }

  static idOf(pair: string): string {
    return hash('sha256', pair).slice(0, ID_LENGTH);
  }

  isRenewed(pair: string, now: number): boolean {
    return this.#timeLeft(this.#renewed, pair, now) > 0;
  }

  markRenewed(pair: string, now: number): void {
    this.#keep(this.#renewed, pair, now, this.#period / RENEWALS_PER_PERIOD);
  }

  /** Milliseconds for which Redis is sure to refuse this value. */
  refusedFor(key: string, pair: string, now: number): number {
    const wait = this.#timeLeft(this.#full, key, now);
    return wait > 0 && this.#timeLeft(this.#listed, AdmittedValues.idOf(pair), now) === 0 ? wait : 0;
  }

  /** `ids` are the key's values, joined. */
  markFull(key: string, ids: string, now: number, wait: number): void {
    for (let at = 0; at < ids.length; at += ID_LENGTH)
      this.#keep(this.#listed, ids.slice(at, at + ID_LENGTH), now, wait);
    this.#keep(this.#full, key, now, wait);
  }

  #timeLeft(space: number, key: string, now: number): number {
    const at = this.#table.find(space, key);
    const end = at < 0 ? 0 : (this.#table.cells[at + END] as number);
    this.#table.release();
    return Math.max(0, end - now);
  }

  #keep(space: number, key: string, now: number, time: number): void {
    const at = this.#table.open(space, key, now);
    this.#table.cells[at + END] = now + time;
    // Like a refused key, it is evicted last.
    if (space !== this.#renewed) this.#table.markRefused(at);
    this.#table.release();
  }
}
