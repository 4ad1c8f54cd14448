import { mkdir } from 'node:fs/promises';
import { mergeRows } from './merge.js';
import { type Row, SortedTable, type TableInfo, writeTable } from './table.js';

/** A table is merged with all newer ones once they have this many times its rows. So a row is rewritten log n times. */
const MERGE_RATIO = 3;

const MAX_CACHED = 2000;

/** Values by key, with `null` for a key that was deleted. */
type Changes = Map<string, unknown>;

/** Text that JSON writes as it is, as ids and buyers' hashes are. */
const PLAIN = /^[\w.:-]*$/;

/** Makes any text fit for use in a key: it leaves no tab, line break or lone surrogate. */
export const keyPart = (text: string): string => (PLAIN.test(text) ? text : JSON.stringify(text).slice(1, -1));

/** The first key after all that begin with `prefix`, which ends in a colon. */
export const endOf = (prefix: string): string => `${prefix.slice(0, -1)};`;

function* rowsOf(changes: Changes, from = '', to?: string): Generator<Row> {
  const keys: string[] = [];
  for (const key of changes.keys()) if (key >= from && (to === undefined || key < to)) keys.push(key);
  for (const key of keys.sort()) {
    const value = changes.get(key);
    yield [key, value === null ? '' : JSON.stringify(value)];
  }
}

/**
 * A sorted map from text to JSON values that lives mostly on disk (a log-structured merge tree). Recent changes are in
 * memory, and `flush` adds them to the tables. A value must not be changed once it is set.
 */
export class SortedMap {
  readonly #folder: string;
  /** Oldest first, like `#sealed`, which holds the changes that wait to be flushed. */
  #tables: SortedTable[] = [];
  #sealed: Changes[] = [];
  #changes: Changes = new Map();
  /** Recent lookups in `#sealed` and the tables. */
  readonly #cache: Changes = new Map();

  constructor(folder: string) {
    this.#folder = folder;
  }

  get tables(): TableInfo[] {
    return this.#tables.map(({ info }) => info);
  }

  /** Fills an empty map with tables that were written earlier. If one cannot be opened, the map stays empty. */
  open(tables: TableInfo[]): void {
    try {
      for (const info of tables) this.#tables.push(new SortedTable(this.#folder, info));
    } catch (error) {
      this.clear();
      throw error;
    }
  }

  get<Value>(key: string): Value | undefined {
    let value = this.#changes.get(key);
    if (value === undefined) value = this.#cache.get(key);
    if (value === undefined) {
      value = this.#lookUp(key);
      if (this.#cache.size >= MAX_CACHED) this.#cache.clear();
      this.#cache.set(key, value);
    }
    return (value ?? undefined) as Value | undefined;
  }

  /** With `undefined`, deletes the key. */
  set(key: string, value: unknown): void {
    this.#changes.set(key, value ?? null);
  }

  /** Up to `limit` entries with keys from `from`, and before `to`. */
  range<Value>(from: string, to: string, limit: number): [key: string, value: Value][] {
    const entries: [string, Value][] = [];
    for (const entry of this.#merge<Value>(this.#tables, [...this.#sealed, this.#changes], from, to)) {
      if (entries.push(entry) >= limit) break;
    }
    return entries;
  }

  /** All entries between those keys, as they are when the first is asked for. The map may change meanwhile. */
  *entries<Value>(from: string, to: string): Generator<[key: string, value: Value]> {
    const tables = this.#tables.map((table) => table.retain());
    try {
      yield* this.#merge<Value>(tables, [...this.#sealed, new Map(this.#changes)], from, to);
    } finally {
      for (const table of tables) table.release();
    }
  }

  /** Sets the changes so far aside for `flush`. It must not be called during one. */
  seal(): void {
    this.#sealed.push(this.#changes);
    this.#changes = new Map();
    this.#cache.clear();
  }

  /**
   * Writes the sealed changes, and calls `onFlushed` at the instant when `tables` gains them. After a failure they stay
   * in memory, for the next call.
   */
  async flush(onFlushed: () => void): Promise<void> {
    // Several are waiting only after a failure.
    const changes =
      this.#sealed.length === 1
        ? (this.#sealed[0] as Changes)
        : new Map(this.#sealed.flatMap((changes) => [...changes]));
    this.#sealed = [changes];
    await mkdir(this.#folder, { recursive: true });
    const table = await writeTable(this.#folder, rowsOf(changes), { maxRows: changes.size, older: this.#tables });
    this.#tables = [...this.#tables, table];
    this.#sealed = [];
    onFlushed();
  }

  /** Makes one merge, if one is due, and returns the tables that it has replaced. It may overlap a flush. */
  async compact(signal: AbortSignal): Promise<SortedTable[]> {
    const tables = this.#tables;
    const rowsFrom = (index: number) => tables.slice(index).reduce((sum, { info }) => sum + info.rows, 0);
    const first = tables.slice(0, -1).findIndex(({ info }, index) => info.rows * MERGE_RATIO <= rowsFrom(index + 1));
    if (first < 0) return [];
    const [older, replaced] = [tables.slice(0, first), tables.slice(first)];
    const rows = mergeRows(replaced.map((table) => table.rows()));
    const merged = await writeTable(this.#folder, rows, { maxRows: rowsFrom(first), older, signal });
    this.#tables = [...older, merged, ...this.#tables.slice(tables.length)];
    for (const table of replaced) table.release();
    return replaced;
  }

  /** Forgets everything, and leaves the files. Not to be called during a flush or a merge. */
  clear(): void {
    this.close();
    this.#tables = [];
    this.#sealed = [];
    this.#changes.clear();
    this.#cache.clear();
  }

  /** Reading a table throws from now on. */
  close(): void {
    for (const table of this.#tables) table.release();
  }

  *#merge<Value>(tables: SortedTable[], recent: Changes[], from: string, to: string): Generator<[string, Value]> {
    const sources = [...tables.map((table) => table.rows(from)), ...recent.map((changes) => rowsOf(changes, from, to))];
    for (const [key, value] of mergeRows(sources)) {
      if (key >= to) return;
      if (value !== '') yield [key, JSON.parse(value)];
    }
  }

  #lookUp(key: string): unknown {
    const changes = this.#sealed.findLast((changes) => changes.has(key));
    if (changes) return changes.get(key);

    for (let index = this.#tables.length - 1; index >= 0; index--) {
      const table = this.#tables[index] as SortedTable;
      const text = table.mayHave(key) ? table.get(key) : undefined;
      if (text !== undefined) return text === '' ? null : JSON.parse(text);
    }
    return null;
  }
}
