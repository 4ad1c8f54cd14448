import type { CatalogueBatch } from '../../catalogue/entry.js';
import type { IndexMark } from '../../lookup/sale-index.js';

// What a gateway without a database has in its state directory, besides its journals. These calls only store and fetch
// rows. Each has a time limit, and one that rejects may still have been committed.

/** A `report` of an order has yet to reach the index. An `unmatched` one has, and found no sale. */
export type PendingKind = 'owed' | 'callback' | 'refund' | 'report' | 'unmatched';

/** One piece of work that must outlive the gateway that has it. */
export interface PendingRow {
  /** As `uniqueId` makes it, so that rows sort by age. */
  id: string;
  kind: PendingKind;
  /** Empty unless the work is known to be for one sale. */
  sale: string;
  /** Any JSON. */
  value: unknown;
}

/** One run of one worker that has, or has had, pending rows. */
export interface PendingOwner {
  id: string;
  /**
   * It changes with each of the owner's writes, which shows that the owner is alive. It is below 0 if the owner cannot do
   * the work, because it has stopped or cannot reach Redis.
   */
  beat: number;
}

export interface PendingWrite {
  /** Added, or given its new `beat`. */
  owner: PendingOwner;
  /** They belong to `owner`. A row whose id is there already stays as it is. */
  add: readonly PendingRow[];
  /** Those of these rows that exist now belong to `owner`. */
  adopt: readonly string[];
  /** Removed last, whoever owns them. */
  remove: readonly string[];
}

/** A row must match every member that is given. A list is never empty. */
export interface PendingQuery {
  ids?: readonly string[];
  kinds?: readonly PendingKind[];
  sale?: string;
  owner?: string;
  /** Only rows with a greater id. */
  after?: string;
  limit: number;
}

export interface PendingTables {
  /** One transaction. */
  write(write: PendingWrite): Promise<void>;
  /** In the order of their ids. */
  read(query: PendingQuery): Promise<PendingRow[]>;
  readOwners(): Promise<PendingOwner[]>;
  /** Does nothing if the owner has another `beat` by now. It removes no pending row. */
  removeOwner(owner: PendingOwner): Promise<void>;
}

export interface CatalogueTables {
  /** All of it, in any order. */
  read(): Promise<Required<CatalogueBatch>>;
  /**
   * One transaction, in which no name comes twice in a list. An entry is stored only if it `supersedes` the one of its
   * name. A name in `opened` need not have an entry.
   */
  add(batch: Required<CatalogueBatch>): Promise<void>;
}

/** The latest write to the index that one run of one worker has relied on. */
export interface IndexMarkRow {
  worker: string;
  mark: IndexMark;
}

export interface IndexMarkTable {
  read(): Promise<IndexMarkRow[]>;
  /** Replaces the worker's row. */
  save(row: IndexMarkRow): Promise<void>;
  /** Does nothing if the worker's mark has another nonce by now. */
  remove(row: IndexMarkRow): Promise<void>;
}

export interface SharedTables {
  readonly pending: PendingTables;
  readonly catalogue: CatalogueTables;
  readonly indexMarks: IndexMarkTable;
}
