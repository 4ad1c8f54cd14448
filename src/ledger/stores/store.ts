import type { EventsConfig } from '../../config/config.js';
import type { Sample } from '../../telemetry/metric-registry.js';
import type { CatalogueLog } from '../catalogue/log.js';
import type { SaleIndex } from '../lookup/sale-index.js';
import type { Audit } from '../model/audit.js';
import type { Command, CommandResult } from '../model/commands.js';
import type { FeedBatch, FeedQuery } from '../model/events.js';
import type { Claim, ClaimPage, PageQuery, SaleRecord, SaleStatus, Snapshot } from '../model/records.js';
import type { Database } from '../record/database/tables.js';

/** The ledger's storage. A command may have run even if its call rejects. */
export interface Store {
  readonly catalogue: CatalogueLog;
  readonly index: SaleIndex;
  /** Set if the record is in a database, and not in the state directory. The store closes it. */
  readonly database?: Database;
  /** Reads what this gateway has on disk of a sale, and rejects if that is damaged. It sends no command. */
  load(sale: string): Promise<void>;
  apply(sale: string, command: Command): Promise<CommandResult>;
  /** The stored records of many sales, for less than a `status` of each: no hold expires, and no loss is noticed. */
  peek(sales: readonly string[]): Promise<(SaleRecord | undefined)[]>;
  /** Closes the files of a sale that has become idle. Its next use opens them again. */
  rest(sale: string): Promise<void>;
  page(sale: string, query: PageQuery): Promise<ClaimPage>;
  snapshot(sale: string): Promise<Snapshot>;
  /** Adds up the claims and compares them with the counters, without holding them all in memory. */
  audit(sale: string): Promise<Audit>;
  /** Every claim once, oldest first, in batches. */
  scan(sale: string): AsyncIterable<Claim[]>;
  /** Moves a sink's cursor, takes or gives up its lease, and reads the events that it is to get next. */
  feed(sale: string, query: FeedQuery): Promise<FeedBatch>;
  /** After a reload: which sinks there are, and how many events are kept for them. */
  useEvents?(config: EventsConfig): void;
  /** Tells of changes made elsewhere, or with `undefined`, that some may have been missed. Best effort. */
  watch(sale: string, listener: (status: SaleStatus | undefined) => void): void;
  /** The series of the database. */
  samples?(): Sample[];
  close(): Promise<void>;
}
