import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Event, SaleRecord } from '../model.js';

const seqOf = (id: string) => Number.parseInt(id, 10);

/** One sale's events that the webhook has yet to get. How far it has come is kept beside the journal. */
export class Feed {
  readonly #file: string;
  readonly #most: number;
  readonly #events = new Map<number, Event>();
  #readTo: number;

  constructor(journalFolder: string, most: number) {
    this.#file = join(journalFolder, 'webhook.seq');
    this.#most = most;
    // Losing this figure only sends events again.
    this.#readTo = (existsSync(this.#file) && seqOf(readFileSync(this.#file, 'utf8'))) || 0;
  }

  add(events: readonly Event[], sale: SaleRecord): void {
    for (const event of events) if (seqOf(event.id) > this.#readTo) this.#events.set(seqOf(event.id), event);
    while (sale.seq - this.#readTo > this.#most) {
      if (this.#events.delete(++this.#readTo)) sale.events_dropped = (sale.events_dropped ?? 0) + 1;
    }
    sale.read_to = this.#readTo;
  }

  next(done: string | undefined, sale: SaleRecord): Event | undefined {
    if (done !== undefined && this.#events.delete(seqOf(done))) {
      this.#readTo = seqOf(done);
      writeFileSync(this.#file, `${this.#readTo}\n`);
    }
    // An archived sale's earlier events are gone.
    while (this.#readTo < sale.seq && !this.#events.has(this.#readTo + 1)) this.#readTo++;
    sale.read_to = this.#readTo;
    return this.#events.get(this.#readTo + 1);
  }
}
