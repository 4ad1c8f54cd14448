import { Coalescer } from '../../../lib/coalescer.js';
import { markOfEvent, type SaleEvent, seqOf } from '../../model/events.js';
import { type SaleStatus, sameMark } from '../../model/records.js';
import type { DatabaseRecord } from './record.js';
import type { SaleTables, SinkCursor } from './tables.js';

/** After a loss of Redis, a sink gets the events of about this long a second time. */
const SAVE_CURSORS_MS = 1000;

/** What Redis has after a sink's cursor. */
export interface StreamRead {
  cursor: number;
  count: number;
  /** Without the lease nothing is sent, so it does not matter whether an event counts. */
  isLeased: boolean;
  status: SaleStatus;
  inStream: readonly SaleEvent[];
}

/**
 * What the database adds to the delivery of events. It decides which of the stream's events count, supplies those that
 * the stream has lost or trimmed, and keeps a copy of each sink's cursor.
 */
export class RecordedEvents {
  readonly #tables: SaleTables;
  readonly #record: DatabaseRecord;
  readonly #unsaved = new Map<string, SinkCursor>();
  readonly #saves = new Coalescer(() => this.#save());
  #timer: NodeJS.Timeout | undefined;

  constructor(tables: SaleTables, record: DatabaseRecord) {
    this.#tables = tables;
    this.#record = record;
  }

  /** The next events that count, in order. There are none while the database has yet to take the first. */
  async following(sale: string, { cursor, count, isLeased, status, inStream }: StreamRead): Promise<SaleEvent[]> {
    const first = inStream[0] ? seqOf(inStream[0].id) : status.seq + 1;
    if (first > cursor + 1) {
      // It finds none if the numbers themselves skip, as they can at a recovery.
      const changes = await this.#tables.readChanges(sale, {
        after: cursor,
        before: first,
        limit: isLeased ? count : 1,
      });
      if (changes.length > 0)
        return changes.map(({ generation: _, seq, nonce, ...event }) => ({ id: `${seq}-${nonce}`, ...event }));
    }
    const untilGap = inStream.filter(({ id }, index) => seqOf(id) === first + index);
    return isLeased ? this.#committed(sale, untilGap, status) : untilGap;
  }

  readCursor(sale: string, sink: string): Promise<number> {
    return this.#tables.readCursor(sale, sink);
  }

  /** It is written later, with all others. `done` is an event's id. */
  saveCursor(sale: string, sink: string, done: string): void {
    this.#unsaved.set(`${sale} ${sink}`, { sale, sink, seq: seqOf(done) });
    this.#saveSoon();
  }

  async close(): Promise<void> {
    await this.#saves.run();
    clearTimeout(this.#timer);
  }

  /** An event that the database never takes did not happen. It is asked only if nothing at hand says how far it is. */
  async #committed(sale: string, events: SaleEvent[], status: SaleStatus): Promise<SaleEvent[]> {
    const head = this.#record.headOf(sale);
    if (head && sameMark(head, status)) return events;
    const known = events.filter(({ id }) => seqOf(id) <= (status.recorded ?? 0));
    if (known.length > 0 || this.#record.isDown(sale)) return known;
    const marks = events.map(({ id }) => markOfEvent(id, status.generation));
    return events.slice(0, (await this.#tables.hasChanges(sale, marks)).lastIndexOf(true) + 1);
  }

  #saveSoon(): void {
    this.#timer ??= setTimeout(() => this.#saves.run(), SAVE_CURSORS_MS).unref();
  }

  /** It never rejects. A cursor that is out of date only makes for repeats. */
  async #save(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const saving = [...this.#unsaved];
    if (saving.length === 0) return;
    try {
      await this.#tables.saveCursors(saving.map(([, cursor]) => cursor));
      for (const [key, cursor] of saving) if (this.#unsaved.get(key) === cursor) this.#unsaved.delete(key);
    } catch {
      this.#saveSoon();
    }
  }
}
