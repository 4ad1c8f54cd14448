import { Coalescer } from '../../../lib/coalescer.js';
import { OperatorError } from '../../../lib/errors.js';
import { compareMarks, type EventMark, sameMark } from '../../model/records.js';
import { append, type ChangeBatch, type ChangeSource, notePurge } from './changes.js';
import { blankRow, type LockedSale, type SaleRow, type SaleTables } from './tables.js';

/** A worker remembers this many committed events, to answer without a query the callers whose turn came later. */
const MAX_REMEMBERED = 4000;

const idOf = ({ seq, nonce }: EventMark) => `${seq}-${nonce}`;

export interface RecordedSaleContext {
  readonly source: ChangeSource;
  readonly tables: Pick<SaleTables, 'hasChanges' | 'withLock'>;
  /** By a query that begins after the call. */
  readRow(sale: string): Promise<SaleRow>;
  /** The database has gone back to an earlier event. */
  onLostCommits(sale: string): void;
}

/** Copies one sale's events into the database, for one worker. Callers who overlap share a transaction. */
export class RecordedSale {
  /** The database's last event when this worker last heard from it. */
  head: EventMark | undefined;
  readonly #name: string;
  readonly #context: RecordedSaleContext;
  readonly #committed = new Set<string>();
  readonly #waiting: EventMark[] = [];
  readonly #rounds = new Coalescer(() => this.#round(this.#waiting.splice(0)));

  constructor(name: string, context: RecordedSaleContext) {
    this.#name = name;
    this.#context = context;
  }

  /**
   * Resolves to true once the database has this event and all before it. False means that it belongs to a history that
   * the database does not take, and that the sale has been frozen or recovered.
   */
  async commit(mark: EventMark): Promise<boolean> {
    if (this.#has(mark)) return true;
    this.#waiting.push(mark);
    return (await this.#rounds.run()).has(idOf(mark));
  }

  /** Reads the database's last event anew. */
  async refresh(): Promise<EventMark> {
    return (await this.#adopt(() => this.#context.readRow(this.#name))).head;
  }

  rest(): void {
    this.#committed.clear();
  }

  #has(mark: EventMark): boolean {
    return this.#committed.has(idOf(mark)) || (this.head !== undefined && sameMark(mark, this.head));
  }

  /** Returns the ids of those that are committed. */
  async #round(marks: EventMark[]): Promise<Set<string>> {
    const { source, tables } = this.#context;
    const latest = marks.reduce((a, b) => (compareMarks(a, b) < 0 ? b : a));
    const isBehind = () => compareMarks(this.head ?? blankRow(this.#name).head, latest) < 0;
    if (!this.head) await this.refresh();
    while (isBehind() && (await this.#advance()));

    const unknown = marks.filter((mark) => !this.#has(mark));
    const found = unknown.length > 0 ? await tables.hasChanges(this.#name, unknown) : [];
    const refused = unknown.filter((_mark, index) => !found[index]);
    for (const generation of new Set(refused.map(({ generation }) => generation)))
      await source.freeze(this.#name, { generation });
    const committed = new Set(marks.map(idOf));
    for (const mark of refused) committed.delete(idOf(mark));
    return committed;
  }

  /** Commits one batch, or learns of a later event. Returns false if it could do neither. */
  async #advance(): Promise<boolean> {
    const batch = await this.#context.source.read(this.#name, this.head as EventMark);
    const row = await this.#write(batch);
    const known = batch.changes.findIndex((change) => sameMark(change, row.head));
    for (const change of batch.changes.slice(0, known + 1)) this.#committed.add(idOf(change));
    for (const id of this.#committed) {
      if (this.#committed.size <= MAX_REMEMBERED) break;
      this.#committed.delete(id);
    }
    if (!sameMark(row.head, batch.after)) return true;
    // Freezing it would stop the gateways that are selling it from their journals.
    if (row.head.seq === 0 && !batch.continues && !batch.status.frozen)
      throw new OperatorError(
        'this database lacks the sale; check its URL, or if the sale began without it, run: sluice db import',
      );
    return false;
  }

  #write(batch: ChangeBatch): Promise<SaleRow> {
    const { tables, readRow } = this.#context;
    const locked = (work: (sale: LockedSale) => Promise<SaleRow>) =>
      this.#adopt(() => tables.withLock(this.#name, work));
    if (batch.changes.length > 0) return locked((sale) => append(sale, batch));
    if (batch.status.archived === 'purged') return locked((sale) => notePurge(sale, batch.status));
    return this.#adopt(() => readRow(this.#name));
  }

  /** Answers may cross, so one counts as a step back only against what was known before it was asked for. */
  async #adopt(ask: () => Promise<SaleRow>): Promise<SaleRow> {
    const before = this.head;
    const row = await ask();
    const hasLostCommits = before !== undefined && compareMarks(row.head, before) < 0;
    if (hasLostCommits) {
      this.#committed.clear();
      this.#context.onLostCommits(this.#name);
    }
    if (hasLostCommits || !this.head || compareMarks(row.head, this.head) >= 0) this.head = row.head;
    return row;
  }
}
