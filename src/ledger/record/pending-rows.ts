import { Coalescer } from '../../lib/coalescer.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import type { Log } from '../../sdk/index.js';
import { uniqueId } from '../model/ids.js';
import type { PendingKind, PendingOwner, PendingRow, PendingTables } from './database/shared-tables.js';
import type { Stored } from './outbox.js';

/** One worker's rows of one kind. Further work of that kind is kept only in memory. */
const MAX_ROWS_PER_KIND = 100_000;
const MAX_CHANGES_PER_WRITE = 500;
const MAX_LOGGED_ROWS = 1000;

type RowChange = { op: 'add'; row: PendingRow; mayBeWritten?: true } | { op: 'adopt' | 'remove' };

/** One worker's pending work in the database. Changes are written in their order, many in one transaction. */
export class PendingRows {
  readonly ownerId = uniqueId();
  readonly #tables: PendingTables;
  readonly #log: Log;
  readonly #isAble: () => boolean;
  /** The rows whose work this worker is doing, with the kind of each. */
  readonly #held = new Map<string, PendingKind>();
  readonly #counts = new Map<PendingKind, number>();
  /** By the row's id, oldest first. */
  readonly #unwritten = new Map<string, RowChange>();
  readonly #writes = new Coalescer(() => this.#write());
  readonly #outage: OutageTracker;
  readonly #overflow: OutageTracker;
  #beats = 0;

  /** `isAble` says whether this worker can do its work at present. If not, the others are asked to. */
  constructor(tables: PendingTables, log: Log, isAble: () => boolean) {
    this.#tables = tables;
    this.#log = log;
    this.#isAble = isAble;
    const risk = 'they are lost if the gateway stops before they are sent';
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ cause }, `cannot write pending settlements to the database; ${risk}`),
      onUp: () => log.info({}, 'pending settlements are written to the database again'),
    });
    this.#overflow = new OutageTracker({
      onDown: (kind) => log.error({ kind }, `too many settlements are pending to record more; ${risk}`),
    });
  }

  get isEmpty(): boolean {
    return this.#held.size + this.#unwritten.size === 0;
  }

  /** Whether this worker is doing the row's work, or has done it. */
  knows(id: string): boolean {
    return this.#held.has(id) || this.#unwritten.get(id)?.op === 'remove';
  }

  /** Never rejects. While the database is down it does not wait, and `beat` writes the row later. */
  async add<T>(kind: PendingKind, sale: string, value: T): Promise<Stored<T>> {
    if ((this.#counts.get(kind) ?? 0) >= MAX_ROWS_PER_KIND) {
      this.#overflow.failed(kind);
      return { value, isDurable: false, remove: async () => {} };
    }
    const row = { id: uniqueId(), kind, sale, value };
    const stored = this.hold<T>(row);
    this.#unwritten.set(row.id, { op: 'add', row });
    while (this.#unwritten.has(row.id) && !this.#outage.isDown) await this.#writes.run();
    return { ...stored, isDurable: !this.#unwritten.has(row.id) };
  }

  /** For a row whose work this worker does from now on, whoever owns it. */
  hold<T>({ id, kind, value }: PendingRow): Stored<T> {
    this.#held.set(id, kind);
    this.#count(kind, 1);
    return { value: value as T, isDurable: true, remove: async () => this.#remove(id) };
  }

  /** Makes this worker the owner of rows that it knows. Returns whether the database has that. */
  async adopt(ids: readonly string[]): Promise<boolean> {
    for (const id of ids) if (this.#held.has(id) && !this.#unwritten.has(id)) this.#unwritten.set(id, { op: 'adopt' });
    while (ids.some((id) => this.#unwritten.has(id)) && !this.#outage.isDown) await this.#writes.run();
    return !ids.some((id) => this.#unwritten.has(id));
  }

  /** Shows the others that this worker is alive, and tries again what could not be written. It never rejects. */
  async beat(): Promise<void> {
    if (!this.isEmpty || this.#outage.isDown) await this.#writes.run();
    else this.#overflow.succeeded();
  }

  /** Writes what is left. What the database does not take is logged, so that an operator can settle it. */
  async close(): Promise<void> {
    if (!this.isEmpty) await this.#writes.run();
    while (this.#unwritten.size > 0 && !this.#outage.isDown) await this.#writes.run();
    const lost = [...this.#unwritten.values()].flatMap((change) => (change.op === 'add' ? change.row : []));
    for (const { kind, sale, value } of lost.slice(0, MAX_LOGGED_ROWS)) {
      const facts = { kind, sale, ...(value as object), answer: undefined, of: lost.length };
      this.#log.error(facts, 'stopping with a settlement that the database did not take');
    }
  }

  /** It does not wait for the database: a row that stays is only acted on once more. */
  #remove(id: string): void {
    const [kind, change] = [this.#held.get(id), this.#unwritten.get(id)];
    if (!kind) return;
    this.#held.delete(id);
    this.#count(kind, -1);
    this.#unwritten.delete(id);
    if (change?.op === 'add' && !change.mayBeWritten) return;
    this.#unwritten.set(id, { op: 'remove' });
    if (!this.#outage.isDown) void this.#writes.run();
  }

  #count(kind: PendingKind, change: number): void {
    this.#counts.set(kind, (this.#counts.get(kind) ?? 0) + change);
  }

  /** Never rejects. */
  async #write(): Promise<void> {
    const batch = new Map<string, RowChange>();
    const write = { add: [] as PendingRow[], adopt: [] as string[], remove: [] as string[] };
    for (const [id, change] of this.#unwritten) {
      if (batch.size === MAX_CHANGES_PER_WRITE) break;
      batch.set(id, change);
      if (change.op === 'add') {
        change.mayBeWritten = true;
        write.add.push(change.row);
      } else {
        write[change.op].push(id);
      }
    }
    try {
      await this.#tables.write({ owner: this.#nextBeat(), ...write });
    } catch (error) {
      this.#outage.failed(error);
      return;
    }
    this.#outage.succeeded();
    for (const [id, change] of batch) if (this.#unwritten.get(id) === change) this.#unwritten.delete(id);
    if (this.#unwritten.size > 0) void this.#writes.run();
  }

  #nextBeat(): PendingOwner {
    this.#beats++;
    return { id: this.ownerId, beat: this.#isAble() ? this.#beats : -this.#beats };
  }
}
