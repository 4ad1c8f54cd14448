import type { QueryResult } from 'kysely';

// What differs between PostgreSQL and MySQL, apart from the wording of statements.

/** The time for one call, or for one more page of it. */
export const CALL_TIMEOUT_MS = 2000;
/** The server ends a transaction whose client has been silent for this long, and so frees its locks. */
export const SILENCE_TIMEOUT_MS = 3000;

export interface ServerFacts {
  /** Such as "PostgreSQL 15.4". */
  version: string;
  /** Why Sluice cannot work with this server. */
  unfit?: string;
  /** Settings with which the server can lose a commit. */
  risks: string[];
}

/** One connection. Its calls have no time limit, and reject with a `DatabaseError`. Any failure closes it. */
export interface SqlConnection {
  readonly isClosed: boolean;
  /** The caller must not use it after it has been idle for longer. */
  readonly maxIdleMs: number;
  open(): Promise<void>;
  query<Row>(text: string, parameters?: readonly unknown[]): Promise<QueryResult<Row>>;
  /** Begins a READ COMMITTED transaction whose statements may each take `timeout`. Rejects on a read-only server. */
  begin(timeout: number): Promise<void>;
  describeServer(): Promise<ServerFacts>;
  hasTable(name: string): Promise<boolean>;
  /** Rejects unless the user may create that table. It creates nothing. */
  tryCreating(name: string): Promise<void>;
  /** Waits for the lock of this name, which it keeps until the connection is closed, or at least until the commit. */
  lock(name: string): Promise<void>;
  /** Ends other gateways' stalled transactions, where the server's own timeouts do not. */
  endStalledTransactions?(): Promise<void>;
  /** Does not wait for the server. Calls that are under way reject. */
  close(): void;
}

export type Connect = () => SqlConnection;
