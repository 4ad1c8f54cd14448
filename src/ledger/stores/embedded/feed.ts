import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Coalescer } from '../../../lib/coalescer.js';
import type { SaleEvent } from '../../model/events.js';
import type { SaleRecord } from '../../model/records.js';
import { journalFiles, readEntries } from '../../record/journal.js';

/** A webhook that is further behind gets its events from the journal. */
const MAX_EVENTS_IN_MEMORY = 10_000;

const seqOf = (id: string) => Number.parseInt(id, 10);

/** One sale's events that the webhook has yet to get. Its position is stored beside the journal. */
export class Feed {
  readonly #folder: string;
  readonly #file: string;
  readonly #maxUnread: number;
  readonly #events = new Map<number, SaleEvent>();
  #readTo: number;
  /** Where the last reading of the journal stopped. It lies before every event that is not in memory. */
  #resumeAt: { file: string; offset: number } | undefined;
  readonly #journalReads = new Coalescer(() => this.#readJournal());

  constructor(journalFolder: string, maxUnread: number) {
    this.#folder = journalFolder;
    this.#file = join(journalFolder, 'webhook.seq');
    this.#maxUnread = maxUnread;
    // Losing this figure only sends events again.
    this.#readTo = (existsSync(this.#file) && seqOf(readFileSync(this.#file, 'utf8'))) || 0;
  }

  /** Takes a step's events, and brings the sale's `read_to` and `events_dropped` up to date. */
  add(events: readonly SaleEvent[], sale: SaleRecord): void {
    // An archived sale's earlier events are gone.
    if (sale.archived === 'purged') this.#skipTo(sale.seq - 1);
    const excess = sale.seq - this.#readTo - this.#maxUnread;
    if (excess > 0) {
      sale.events_dropped = (sale.events_dropped ?? 0) + excess;
      this.#skipTo(this.#readTo + excess);
    }
    for (const event of events) this.#keep(event);
    sale.read_to = this.#readTo;
  }

  async next(done: string | undefined, sale: SaleRecord): Promise<SaleEvent | undefined> {
    if (done !== undefined && this.#events.has(seqOf(done))) {
      this.#skipTo(seqOf(done));
      writeFileSync(this.#file, `${this.#readTo}\n`);
    }
    if (this.#readTo >= sale.seq) this.#resumeAt = undefined;
    else if (!this.#events.has(this.#readTo + 1)) await this.#journalReads.join();
    sale.read_to = this.#readTo;
    return this.#events.get(this.#readTo + 1);
  }

  #keep(event: SaleEvent): void {
    const ahead = seqOf(event.id) - this.#readTo;
    if (ahead > 0 && ahead <= MAX_EVENTS_IN_MEMORY) this.#events.set(seqOf(event.id), event);
  }

  #skipTo(seq: number): void {
    while (this.#readTo < seq) this.#events.delete(++this.#readTo);
  }

  /** Reads on until it has the next event. */
  async #readJournal(): Promise<void> {
    const files = journalFiles(this.#folder);
    const resumeAt = this.#resumeAt;
    const resumed = files.indexOf(resumeAt?.file ?? '');
    for (const file of files.slice(resumed >= 0 ? resumed : await lastStartingBy(files, this.#readTo))) {
      let offset = file === resumeAt?.file ? resumeAt.offset : 0;
      for await (const { entries, end } of readEntries(file, offset)) {
        this.#resumeAt = { file, offset };
        offset = end;
        const unread = entries.flatMap(({ events = [] }) => events).filter(({ id }) => seqOf(id) > this.#readTo);
        if (!unread[0]) continue;
        // There is a gap if an operator has removed a damaged line.
        this.#skipTo(seqOf(unread[0].id) - 1);
        for (const event of unread) this.#keep(event);
        return;
      }
    }
  }
}

/** The index of the last file whose first step came no later than the event `seq`, or 0. */
async function lastStartingBy(files: string[], seq: number): Promise<number> {
  for (let index = files.length - 1; index > 0; index--) {
    for await (const { entries } of readEntries(files[index] as string)) {
      if (entries.some(({ mark }) => mark.seq <= seq)) return index;
      break;
    }
  }
  return 0;
}
