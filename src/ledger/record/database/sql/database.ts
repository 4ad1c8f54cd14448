import { randomInt } from 'node:crypto';
import type { DatabaseConfig } from '../../../../config/config.js';
import { Coalescer } from '../../../../lib/coalescer.js';
import { unlessAborted } from '../../../../lib/deadline.js';
import { messageOf, OperatorError } from '../../../../lib/errors.js';
import type { Log } from '../../../../sdk/index.js';
import type { Database } from '../tables.js';
import { CALL_TIMEOUT_MS, type Connect, type SqlConnection } from './connection.js';
import { DatabaseError } from './errors.js';
import { ConnectionPool, type TransactionOptions, type Transactions, timeLimit } from './pool.js';
import { SqlSaleTables } from './sale-tables.js';
import { SqlSearchTables } from './search-tables.js';
import type { Session } from './session.js';
import { loadDriver, setUp, warningsOf } from './setup.js';
import { SqlCatalogueTables } from './shared/catalogue.js';
import { SqlIndexMarkTable } from './shared/index-marks.js';
import { SqlPendingTables } from './shared/pending.js';

/** Probes are spread over this many rows, so that workers seldom wait for each other. */
const PROBE_ROWS = 64;

type DatabaseLog = Pick<Log, 'info' | 'warn'>;

class SqlDatabase implements Database, Transactions {
  readonly sales: SqlSaleTables;
  readonly search = new SqlSearchTables(this);
  readonly pending = new SqlPendingTables(this);
  readonly catalogue = new SqlCatalogueTables(this);
  readonly indexMarks = new SqlIndexMarkTable(this);
  readonly #config: DatabaseConfig;
  readonly #connect: Connect;
  readonly #log: DatabaseLog | undefined;
  readonly #pool: ConnectionPool;
  readonly #setup = new Coalescer(() => this.#setUp());
  #setupConnection: SqlConnection | undefined;
  #state: 'new' | 'ready' | 'closed' = 'new';

  constructor(config: DatabaseConfig, connect: Connect, log: DatabaseLog | undefined) {
    this.sales = new SqlSaleTables(this, config.pool);
    this.#config = config;
    this.#connect = connect;
    this.#log = log;
    this.#pool = new ConnectionPool(config, connect);
  }

  async start(): Promise<void> {
    try {
      await this.#setup.join();
    } catch (error) {
      if (!(error instanceof DatabaseError)) throw error;
      if (error.isMisconfigured) throw new OperatorError(error.message);
      this.#log?.warn({}, `${messageOf(error)}; sales take no orders until it works`);
    }
  }

  async run<Tables, Result>(
    work: (session: Session<Tables>) => Promise<Result>,
    options?: TransactionOptions,
  ): Promise<Result> {
    if (this.#state === 'new') {
      const { signal, clear } = timeLimit(options?.timeout ?? CALL_TIMEOUT_MS);
      await unlessAborted(this.#setup.join(), signal).finally(clear);
    }
    return this.#pool.run(work, options);
  }

  probe(): Promise<void> {
    return this.run((session: Session<{ probes: { id: number; probed_at: Date } }>) =>
      session.upsert('probes', ['id'], [{ id: randomInt(PROBE_ROWS), probed_at: new Date() }]),
    );
  }

  async close(): Promise<void> {
    this.#state = 'closed';
    this.#setupConnection?.close();
    this.#pool.close();
  }

  async #setUp(): Promise<void> {
    if (this.#state !== 'new') return;
    this.#setupConnection = this.#connect();
    const { server, schema } = await setUp(this.#setupConnection, this.#config);
    if (this.#state === 'new') this.#state = 'ready';
    for (const { version } of schema.pending) this.#log?.info({ version }, "migrated the database's tables");
    for (const warning of warningsOf(server)) this.#log?.warn({}, warning);
  }
}

/**
 * For a gateway. It rejects with an `OperatorError` if the config is wrong, as with a wrong password. If the database
 * is only unreachable, each call tries again to set it up.
 */
export async function openDatabase(config: DatabaseConfig, log?: DatabaseLog): Promise<Database> {
  const database = new SqlDatabase(config, await loadDriver(config), log);
  await database.start();
  return database;
}

/** For a command, which may not need the database at all. The first call connects. */
export async function openDatabaseOnDemand(config: DatabaseConfig): Promise<Database> {
  return new SqlDatabase(config, await loadDriver(config), undefined);
}
