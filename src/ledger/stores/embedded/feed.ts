import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { EventsConfig } from '../../../config/config.js';
import { sinksIn } from '../../../config/events.js';
import { type FeedQuery, type SaleEvent, seqOf } from '../../model/events.js';
import type { SaleRecord } from '../../model/records.js';
import { journalFiles, readEntries } from '../../record/journal.js';

/** Of all sales together. A sink that is further behind gets its events from the journal. */
const MAX_EVENTS_IN_MEMORY = 20_000;
/** A sink that has moved this far since it last read the journal looks for its place afresh. */
const MAX_EVENTS_SKIPPED = 10_000;

/** What the feeds of all sales share. */
export class FeedContext {
  sinks: readonly string[] = [];
  maxUnread = Infinity;
  /** The latest events, by sale and seq. */
  recent: LRUCache<string, SaleEvent> | undefined;

  use(config: EventsConfig | undefined): void {
    this.sinks = sinksIn(config);
    this.maxUnread = config?.max ?? Infinity;
    this.recent = this.sinks.length > 0 ? (this.recent ?? new LRUCache({ max: MAX_EVENTS_IN_MEMORY })) : undefined;
  }
}

interface JournalCursor {
  seq: number;
  /** Where the journal had the event after `seq`, when it was last read. */
  place?: { seq: number; file: string; offset: number };
}

/** One sale's events that the sinks have yet to get. Each sink's cursor is a file beside the journal. */
export class Feed {
  /** As `SaleRecord.sent`. It is kept apart from the record, so that no checkpoint has it. */
  sent: SaleRecord['sent'];
  readonly #sale: string;
  readonly #folder: string;
  readonly #context: FeedContext;
  readonly #cursors = new Map<string, JournalCursor>();

  constructor(sale: string, journalFolder: string, context: FeedContext) {
    this.#sale = sale;
    this.#folder = journalFolder;
    this.#context = context;
  }

  add(events: readonly SaleEvent[]): void {
    const { recent } = this.#context;
    if (recent) for (const event of events) recent.set(`${this.#sale} ${seqOf(event.id)}`, event);
  }

  /** Brings `sent`, and the sale's `read_to` and `events_dropped`, up to date. */
  review(sale: SaleRecord): void {
    const { sinks, maxUnread } = this.#context;
    if (sinks.length === 0) {
      if (this.sent) this.sent = sale.read_to = undefined;
      return;
    }
    // An archived sale's earlier events are gone.
    const isPurged = sale.archived === 'purged';
    const dropsTo = sale.seq - (isPurged ? 1 : maxUnread);
    const slowest = Math.min(...sinks.map((sink) => this.#cursorOf(sink).seq));
    if (dropsTo > slowest && !isPurged) sale.events_dropped = (sale.events_dropped ?? 0) + dropsTo - slowest;
    sale.read_to = Math.max(slowest, dropsTo);
    this.sent = {};
    for (const sink of sinks) {
      const cursor = this.#cursorOf(sink);
      this.sent[sink] = cursor.seq = Math.max(cursor.seq, dropsTo);
    }
  }

  /** Acknowledges `done`, and returns the events that follow, up to the sale's `last`. */
  async next({ sink, done, count }: FeedQuery, last: number): Promise<SaleEvent[]> {
    const cursor = this.#cursorOf(sink);
    if (done !== undefined && seqOf(done) > cursor.seq) {
      writeFileSync(this.#fileOf(sink), `${seqOf(done)}\n`);
      cursor.seq = seqOf(done);
    }
    const events: SaleEvent[] = [];
    while (events.length < count) {
      const event = this.#context.recent?.peek(`${this.#sale} ${cursor.seq + events.length + 1}`);
      if (!event) break;
      events.push(event);
    }
    return events.length > 0 || cursor.seq >= last ? events : this.#readJournal(cursor, count);
  }

  #fileOf(sink: string): string {
    return join(this.#folder, `${sink}.seq`);
  }

  #cursorOf(sink: string): JournalCursor {
    let cursor = this.#cursors.get(sink);
    if (!cursor) {
      const file = this.#fileOf(sink);
      // Losing this figure only sends events again.
      cursor = { seq: (existsSync(file) && seqOf(readFileSync(file, 'utf8'))) || 0 };
      this.#cursors.set(sink, cursor);
    }
    return cursor;
  }

  /** The events have a gap if an operator has removed a damaged line. */
  async #readJournal(cursor: JournalCursor, count: number): Promise<SaleEvent[]> {
    const { seq } = cursor;
    const files = journalFiles(this.#folder);
    const place = cursor.place && seq - cursor.place.seq <= MAX_EVENTS_SKIPPED ? cursor.place : undefined;
    const resumed = files.indexOf(place?.file ?? '');
    const unread: SaleEvent[] = [];
    for (const file of files.slice(resumed >= 0 ? resumed : await lastStartingBy(files, seq))) {
      let offset = file === place?.file ? place.offset : 0;
      for await (const { entries, end } of readEntries(file, offset)) {
        if (unread.length === 0) cursor.place = { seq, file, offset };
        offset = end;
        unread.push(...entries.flatMap(({ events = [] }) => events).filter(({ id }) => seqOf(id) > seq));
        if (unread.length >= count) return unread.slice(0, count);
      }
    }
    return unread;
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
