import { hash } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import type { QueryResult } from 'kysely';
import mysql from 'mysql2';
import type { DatabaseConfig } from '../../../../config/config.js';
import { CALL_TIMEOUT_MS, type ServerFacts, SILENCE_TIMEOUT_MS, type SqlConnection } from './connection.js';
import { DatabaseError, fromDriver, readOnlyError } from './errors.js';

const OLDEST_VERSIONS = { MySQL: '8.0', MariaDB: '10.6' };
const SILENCE_SECONDS = SILENCE_TIMEOUT_MS / 1000;
/** The caller's time limit is shorter, and ends the wait. */
const NAMED_LOCK_SECONDS = 600;

/** A refused login, a missing grant, no such database, or a mismatch of TLS. */
const isMisconfigured = (code: string, message: string) =>
  /ACCESS_DENIED|^ER_(?:BAD_DB|HOST_NOT_PRIVILEGED|SECURE_TRANSPORT)|^HANDSHAKE_NO_SSL/.test(code) ||
  (code === 'HANDSHAKE_SSL_ERROR' && /certificate/i.test(message));

/**
 * The driver escapes parameters with backslashes and for UTF-8, so neither `sql_mode` nor the character set may be left
 * to the server. With `autocommit` off, the first statement begins a transaction.
 */
const SETTINGS = `set names utf8mb4, session
  sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', autocommit = 0, completion_type = 0,
  wait_timeout = ${SILENCE_SECONDS}, net_read_timeout = ${SILENCE_SECONDS}, net_write_timeout = ${SILENCE_SECONDS},
  innodb_lock_wait_timeout = ${CALL_TIMEOUT_MS / 1000}, lock_wait_timeout = ${CALL_TIMEOUT_MS / 1000}`;

/** Servers give a switch as a number or as a word. */
const isOff = (value: unknown) => value === 0 || value === 'OFF';

export class MysqlConnection implements SqlConnection {
  /** MySQL has one timeout for silence, within a transaction or not. So an idle connection is given up before that. */
  readonly maxIdleMs = SILENCE_TIMEOUT_MS - 1000;
  readonly #config: DatabaseConfig;
  readonly #socket: Socket;
  readonly #client: mysql.Connection;

  constructor(config: DatabaseConfig) {
    const { host, port, user, password, name, tls } = config;
    this.#config = config;
    this.#socket = connect({ host, port, noDelay: true });
    // For an IP address the driver tells TLS no host. Node then checks the certificate against this, or else "localhost".
    Object.assign(this.#socket, { _host: tls?.servername ?? host });
    this.#client = mysql.createConnection({
      stream: this.#socket,
      host: tls?.servername ?? host,
      user,
      password,
      database: name,
      ssl: tls && {
        ca: tls.ca,
        cert: tls.cert,
        key: tls.key,
        rejectUnauthorized: tls.verify !== 'none',
        verifyIdentity: tls.verify === 'full',
      },
      // Without TLS, MySQL's default login needs the server's key whenever the server has restarted.
      allowPublicKeyRetrieval: true,
      charset: 'utf8mb4_bin',
      timezone: 'Z',
      connectTimeout: 0,
      // A server could otherwise ask for any file of this machine.
      flags: ['-LOCAL_FILES'],
    });
    this.#client.on('error', () => this.close());
  }

  get isClosed(): boolean {
    return this.#socket.destroyed;
  }

  async open(): Promise<void> {
    await this.#guard((done) => this.#client.connect(done));
    await this.query(SETTINGS);
    await this.query('set session transaction isolation level read committed');
  }

  async query<Row>(text: string, parameters: readonly unknown[] = []): Promise<QueryResult<Row>> {
    const result = await this.#guard((done) => this.#client.query(text, parameters as mysql.QueryValues, done));
    if (Array.isArray(result)) return { rows: result };
    return { rows: [], numAffectedRows: BigInt((result as mysql.ResultSetHeader).affectedRows) };
  }

  /** A failover can make a server read-only under its open connections, so each transaction asks. */
  async begin(): Promise<void> {
    const { rows } = await this.query<object>('select @@global.read_only, @@global.innodb_read_only');
    if (Object.values(rows[0] ?? {}).every(isOff)) return;
    this.close();
    throw readOnlyError();
  }

  async describeServer(): Promise<ServerFacts> {
    const { rows } = await this.query<Record<string, unknown>>(
      `select @@version as version, @@innodb_flush_log_at_trx_commit as flush_log,
        @@log_bin as log_bin, @@sync_binlog as sync_binlog`,
    );
    const { version, flush_log, log_bin, sync_binlog } = rows[0] ?? {};
    const product = /mariadb/i.test(String(version)) ? 'MariaDB' : 'MySQL';
    const [number = ''] = String(version).split('-');
    const oldest = OLDEST_VERSIONS[product];
    const isTooOld = number.localeCompare(oldest, 'en', { numeric: true }) < 0;
    return {
      version: `${product} ${number}`,
      unfit: isTooOld ? `is ${product} ${number}, and ${oldest} is the least` : undefined,
      risks: [
        // MariaDB's 3 flushes more often than 1.
        ...(flush_log === 1 || flush_log === 3 ? [] : [`innodb_flush_log_at_trx_commit is ${flush_log}, not 1`]),
        ...(isOff(log_bin) || sync_binlog === 1 ? [] : [`sync_binlog is ${sync_binlog}, not 1`]),
      ],
    };
  }

  async hasTable(name: string): Promise<boolean> {
    const { rows } = await this.query(
      'select 1 from information_schema.tables where table_schema = database() and table_name = ?',
      [name],
    );
    return rows.length > 0;
  }

  /** MySQL cannot roll DDL back, but it checks the grants of a statement that is only prepared. */
  async tryCreating(name: string): Promise<void> {
    await this.query('prepare trial from ?', [`create table ${name} (id integer)`]);
  }

  async lock(name: string): Promise<void> {
    // All of a server's databases share these names, which have at most 64 characters.
    const key = hash('sha256', `${this.#config.name} ${name}`);
    const { rows } = await this.query<{ got: unknown }>('select get_lock(?, ?) as got', [key, NAMED_LOCK_SECONDS]);
    if (rows[0]?.got !== 1) throw new DatabaseError(`did not grant the lock ${name}`);
  }

  close(): void {
    // The goodbye is written at once if no statement is under way, and keeps a complaint out of the server's log.
    if (!this.isClosed) this.#client.end(() => {});
    this.#socket.destroy();
  }

  /** The driver does not call back once it has been told to end, so the socket's closing ends the wait too. */
  #guard(call: (done: (error: Error | null, result?: unknown) => void) => void): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const onClose = () => done(new Error('the connection was closed'));
      const done = (error: Error | null, result?: unknown) => {
        this.#socket.off('close', onClose);
        if (!error) return resolve(result);
        this.close();
        reject(fromDriver(error, isMisconfigured));
      };
      if (this.isClosed) return onClose();
      this.#socket.on('close', onClose);
      call(done);
    });
  }
}
