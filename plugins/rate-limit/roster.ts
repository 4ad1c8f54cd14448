import { lock, unlock } from 'sluice-gateway/sdk';
import type { Description } from './subject.js';
import type { Table } from './table.js';

const SEATS = 512;
const WAYS = 8;
const TEXT_BYTES = 1024;

// The cells of a seat: its record in the table, that record's mark, and the length of its text.
const AT = 0;
const MARK = 1;
const LENGTH = 2;
const CELLS = 3;
const LOCK = SEATS * CELLS;

export type Entry = Description & { readonly limit: string };

/** Says whose the table's busiest records are, since the table does not know. Threads share it. */
export class Roster {
  static readonly BYTES = SEATS * TEXT_BYTES + (LOCK + 1) * 4;
  readonly #table: Table;
  readonly #texts: Buffer;
  readonly #cells: Int32Array;

  /** Each doubling of a key's requests earns it a try for a seat, so that nearly all requests skip the roster. */
  static isDue(requests: number): boolean {
    return requests >= 8 && (requests & (requests - 1)) === 0;
  }

  constructor(memory: SharedArrayBuffer, table: Table) {
    this.#table = table;
    this.#texts = Buffer.from(memory, 0, SEATS * TEXT_BYTES);
    this.#cells = new Int32Array(memory, SEATS * TEXT_BYTES);
  }

  nominate(at: number, now: number, describe: () => Entry): void {
    if (this.#seatFor(at, now) < 0) return;
    const text = Buffer.from(JSON.stringify(describe()));
    if (text.length > TEXT_BYTES) return;
    lock(this.#cells, LOCK);
    const seat = this.#seatFor(at, now);
    if (seat >= 0)
      this.#cells.set([at, this.#table.markOf(at), text.copy(this.#texts, seat * TEXT_BYTES)], seat * CELLS);
    unlock(this.#cells, LOCK);
  }

  /** The busiest first. */
  entries(now: number): (Entry & { requests: number; refused: number })[] {
    const found = [];
    for (let seat = 0; seat < SEATS; seat++) {
      lock(this.#cells, LOCK);
      const requests = this.#weight(seat, now);
      const refused = this.#table.refusals(this.#cell(seat, AT));
      const text = this.#texts.toString('utf8', seat * TEXT_BYTES, seat * TEXT_BYTES + this.#cell(seat, LENGTH));
      unlock(this.#cells, LOCK);
      if (requests > 0) found.push({ ...(JSON.parse(text) as Entry), requests, refused });
    }
    return found.sort((a, b) => b.requests - a.requests);
  }

  /** The seat of a key with less than half the requests, or -1 if there is none or the record is seated. */
  #seatFor(at: number, now: number): number {
    const mark = this.#table.markOf(at);
    const first = (mark & (SEATS / WAYS - 1)) * WAYS;
    let chosen = -1;
    let least = this.#table.requests(at) / 2;
    for (let seat = first; seat < first + WAYS; seat++) {
      if (this.#cell(seat, AT) === at && this.#cell(seat, MARK) === mark) return -1;
      const weight = this.#weight(seat, now);
      if (weight >= least) continue;
      chosen = seat;
      least = weight;
    }
    return chosen;
  }

  #weight(seat: number, now: number): number {
    const at = this.#cell(seat, AT);
    const taken = this.#cell(seat, LENGTH) > 0 && this.#table.markOf(at) === this.#cell(seat, MARK);
    return taken && this.#table.isLive(at, now) ? this.#table.requests(at) : 0;
  }

  #cell(seat: number, cell: number): number {
    return this.#cells[seat * CELLS + cell] as number;
  }
}
