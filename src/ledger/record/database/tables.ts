import type { SaleEvent } from '../../model/events.js';
import type { Adjustment, Claim, EventMark, OrderNews, SaleTerms } from '../../model/records.js';
import type { SharedTables } from './shared-tables.js';

// What the ledger asks of a database. These calls only store and fetch rows: the rules are in the callers.
// Each call has a time limit, and one that rejects may still have been committed.

/** A sale as the database has it. */
export interface SaleRow {
  name: string;
  /** The last event that the database has. A `seq` of 0 means that it has nothing of the sale. */
  head: EventMark;
  terms: SaleTerms;
  /** Units, for those who read the table. Sluice itself counts the claims. */
  units: { held: number; in_doubt: number; sold: number };
  /** The roster's gateways that keep a journal, and where each listens. */
  gateways: Record<string, string>;
  /** The recovery that is reading the sale. While it is set, no event is added. */
  recovery?: string;
}

export const blankRow = (name: string): SaleRow => ({
  name,
  head: { generation: 0, seq: 0, nonce: '0' },
  terms: { terms_seq: 0, stock: 0, unlisted: 0 },
  units: { held: 0, in_doubt: 0, sold: 0 },
  gateways: {},
});

/** One event of a sale. No two of a sale have the same `seq`. */
export interface Change extends EventMark, Omit<SaleEvent, 'id'> {}

/** The changes whose `seq` lies between these two, up to `limit` of them. */
export interface ChangeRange {
  after: number;
  before: number;
  limit: number;
}

/** The last of a sale's events that a sink is known to have confirmed. */
export interface SinkCursor {
  sale: string;
  sink: string;
  seq: number;
}

export interface SaleWrite {
  row?: SaleRow;
  changes?: readonly Change[];
  /** Each replaces the claim of its id, and no id comes twice. One that has a `place` and is not queued loses its request. */
  claims?: readonly Claim[];
  /** Encrypted, by claim id. A request that is there already stays. */
  requests?: Readonly<Record<string, string>>;
  /** Each replaces that of its order, and no order comes twice. */
  news?: readonly OrderNews[];
  /** Each replaces that of its key, and no key comes twice. */
  adjustments?: readonly Adjustment[];
  /** Removes the sale's news whose `expires_at` is not after this time. */
  forgetNewsTo?: number;
}

/** A sale's row under its lock, within one transaction. */
export interface LockedSale {
  readonly row: SaleRow;
  save(write: SaleWrite): Promise<void>;
}

/** All of a sale that a recovery needs, besides its row. */
export interface SaleContents {
  claims: Claim[];
  requests: Record<string, string>;
  news: OrderNews[];
  adjustments: Adjustment[];
}

export interface SaleTables {
  /** A sale without a row gets `blankRow`. Without `names`, every sale that has one. */
  readRows(names?: readonly string[]): Promise<SaleRow[]>;
  /** For each mark, whether the sale has a change with its `seq` and `nonce`. */
  hasChanges(sale: string, marks: readonly EventMark[]): Promise<boolean[]>;
  /** In order. The change that marks an import is no event, and is left out. */
  readChanges(sale: string, range: ChangeRange): Promise<Change[]>;
  /** 0 if there is none. */
  readCursor(sale: string, sink: string): Promise<number>;
  /** Each replaces that of its sale and sink, and no pair comes twice. */
  saveCursors(cursors: readonly SinkCursor[]): Promise<void>;
  /** It reads in pages, so the caller must see to it that the sale does not change meanwhile. */
  readContents(sale: string): Promise<SaleContents>;
  /** The units that a buyer has held, queued, in doubt or sold, by sale. Archived sales are left out. */
  unitsOf(buyer: string): Promise<Map<string, number>>;
  /** Runs `work` in a transaction that has locked the sale's row, which it creates if need be. Other sales may share it. */
  withLock<T>(sale: string, work: (locked: LockedSale) => Promise<T>): Promise<T>;
}

/** The reads of look-ups. They find the claims of archived sales too. */
export interface SearchTables {
  claimsWithIds(sale: string, ids: readonly string[]): Promise<Claim[]>;
  /** In all sales, newest first. */
  claimsOfBuyer(buyer: string, limit: number): Promise<Claim[]>;
  /** Up to `limit` claims whose ids follow `after`, oldest first. */
  claimsAfter(sale: string, after: string, limit: number): Promise<Claim[]>;
  /** In order. No index has the claim, so this costs as much as the range is long. */
  changesOfClaim(sale: string, id: string, range: Omit<ChangeRange, 'limit'>): Promise<Change[]>;
}

/** One worker's or command's connections to the database. */
export interface Database extends SharedTables {
  readonly sales: SaleTables;
  readonly search: SearchTables;
  /** Commits a small write, and so rejects if the database is unreachable, read-only or full. */
  probe(): Promise<void>;
  close(): Promise<void>;
}
