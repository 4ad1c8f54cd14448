import { Socket } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import type { QueryResult } from 'kysely';
import pg from 'pg';
import type { DatabaseConfig } from '../../../../config/config.js';
import { CALL_TIMEOUT_MS, type ServerFacts, SILENCE_TIMEOUT_MS, type SqlConnection } from './connection.js';
import { fromDriver, readOnlyError } from './errors.js';

const APPLICATION = 'sluice';
const OLDEST_VERSION = 13;

/** A refused login, no such database, no such schema, a missing grant, or a server without TLS. */
const isMisconfigured = (code: string, message: string) =>
  /^(?:28...|3D000|3F000|42501)$/.test(code) || /does not support SSL|^SASL/.test(message);

/** Every setting lasts for one transaction, so a pooler may give the next one another session. */
const beginning = (timeout: number) => `
  begin isolation level read committed;
  select
    current_setting('transaction_read_only') as read_only,
    set_config('statement_timeout', '${timeout}', true),
    set_config('lock_timeout', '${timeout}', true),
    set_config('idle_in_transaction_session_timeout', '${SILENCE_TIMEOUT_MS}', true),
    case when current_setting('synchronous_commit') <> 'remote_apply'
      then set_config('synchronous_commit', 'on', true) end`;

/** No timeout of the server's covers a client that fell silent half way through sending a statement. */
const END_STALLED = `
  select pg_terminate_backend(pid) from pg_stat_activity
  where datname = current_database() and usename = current_user and application_name = '${APPLICATION}'
    and state = 'active' and wait_event = 'ClientRead'
    and state_change < clock_timestamp() - interval '${CALL_TIMEOUT_MS} ms'`;

function tlsOptions({ tls, host }: DatabaseConfig): pg.ClientConfig['ssl'] {
  if (!tls) return false;
  const { verify, ...options } = tls;
  return {
    ...options,
    rejectUnauthorized: verify !== 'none',
    checkServerIdentity: (_host, certificate) =>
      verify === 'full' ? checkServerIdentity(tls.servername ?? host, certificate) : undefined,
  };
}

export class PostgresConnection implements SqlConnection {
  readonly maxIdleMs = 30_000;
  readonly #socket = new Socket();
  readonly #client: pg.Client;
  #isOpen = false;

  constructor(config: DatabaseConfig) {
    const { host, port, user, password, name } = config;
    this.#client = new pg.Client({
      host,
      port,
      user,
      // As a function, so that pg does not look elsewhere for a password that is empty.
      password: () => password,
      database: name,
      ssl: tlsOptions(config),
      application_name: APPLICATION,
      stream: () => this.#socket,
    });
    this.#client.on('error', () => this.close());
  }

  get isClosed(): boolean {
    return this.#socket.destroyed;
  }

  async open(): Promise<void> {
    await this.#guard(this.#client.connect());
    this.#isOpen = true;
  }

  async query<Row>(text: string, parameters: readonly unknown[] = []): Promise<QueryResult<Row>> {
    const { rows, rowCount } = await this.#guard(this.#client.query(text, parameters as unknown[]));
    return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
  }

  async begin(timeout: number): Promise<void> {
    // Two statements give two results, which pg's types do not know.
    const results: unknown = await this.#guard(this.#client.query(beginning(timeout)));
    const [, settings] = results as pg.QueryResult<{ read_only: string }>[];
    if (settings?.rows[0]?.read_only === 'off') return;
    this.close();
    throw readOnlyError();
  }

  async describeServer(): Promise<ServerFacts> {
    const { rows } = await this.query<{ name: string; setting: string }>(
      `select name, setting from pg_settings where name in ('server_version', 'server_encoding', 'fsync')`,
    );
    const settings = Object.fromEntries(rows.map(({ name, setting }) => [name, setting]));
    const { server_version = '', server_encoding = '', fsync } = settings;
    const facts = {
      version: `PostgreSQL ${server_version.split(' ')[0]}`,
      risks: fsync === 'off' ? ['fsync is off'] : [],
    };
    if (Number.parseInt(server_version, 10) < OLDEST_VERSION)
      return { ...facts, unfit: `is ${facts.version}, and ${OLDEST_VERSION} is the least` };
    if (!['UTF8', 'SQL_ASCII'].includes(server_encoding))
      return { ...facts, unfit: `has the encoding ${server_encoding}, and needs UTF8` };
    return facts;
  }

  async hasTable(name: string): Promise<boolean> {
    // Not to_regclass(), whose cache may be older than a table that another gateway has just made.
    const { rows } = await this.query(
      'select 1 from pg_tables where tablename = $1 and schemaname = any(current_schemas(false))',
      [name],
    );
    return rows.length > 0;
  }

  /** The caller rolls its transaction back. */
  async tryCreating(name: string): Promise<void> {
    await this.query(`create table ${name} (id integer)`);
  }

  async lock(name: string): Promise<void> {
    await this.query('select pg_advisory_xact_lock(hashtext($1))', [name]);
  }

  async endStalledTransactions(): Promise<void> {
    await this.query(END_STALLED);
  }

  close(): void {
    // The goodbye is written at once, and keeps a complaint out of the server's log.
    if (this.#isOpen && !this.isClosed) this.#client.end(() => {});
    this.#socket.destroy();
  }

  async #guard<T>(call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      this.close();
      throw fromDriver(error, isMisconfigured);
    }
  }
}
