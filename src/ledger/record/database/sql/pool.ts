import type { DatabaseConfig } from '../../../../config/config.js';
import { unlessAborted } from '../../../../lib/deadline.js';
import { WaitQueue } from '../../../../lib/wait-queue.js';
import { CALL_TIMEOUT_MS, type Connect, type SqlConnection } from './connection.js';
import { DatabaseError } from './errors.js';
import { Session } from './session.js';

/** Calls that wait for a connection. */
const MAX_WAITING = 10_000;

export interface TransactionOptions {
  /** Milliseconds, which include the wait for a connection. */
  timeout?: number;
}

/** All that the code of a table needs. */
export interface Transactions {
  /**
   * Runs `work` in a transaction on a writable server, and commits unless it throws. When the time is up it rejects and
   * closes the connection. A transaction that rejects may still have been committed.
   */
  run<Tables, Result>(
    work: (session: Session<Tables>) => Promise<Result>,
    options?: TransactionOptions,
  ): Promise<Result>;
}

/** Aborts its signal when the time is up. Sockets are read once more first, as in `within`. */
export function timeLimit(milliseconds: number): { signal: AbortSignal; renew(): void; clear(): void } {
  const controller = new AbortController();
  let lastLook: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    lastLook = setImmediate(() => controller.abort(new DatabaseError(`did not answer within ${milliseconds} ms`)));
  }, milliseconds);
  return {
    signal: controller.signal,
    renew() {
      clearImmediate(lastLook);
      timer.refresh();
    },
    clear() {
      clearImmediate(lastLook);
      clearTimeout(timer);
    },
  };
}

interface Waiter {
  resolve(): void;
  reject(error: Error): void;
}

interface IdleConnection {
  connection: SqlConnection;
  since: number;
  timer: NodeJS.Timeout;
}

const closedError = () => new DatabaseError('connections have been closed');

/** The drivers' own pools cannot cut off a call, nor bound the wait for a connection. */
export class ConnectionPool implements Transactions {
  readonly #config: DatabaseConfig;
  readonly #connect: Connect;
  readonly #idle: IdleConnection[] = [];
  readonly #busy = new Set<SqlConnection>();
  readonly #waiting: WaitQueue<Waiter>;
  /** Calls that have had their turn, and have not ended. */
  #running = 0;
  #hasTimedOut = false;
  #isClosed = false;

  constructor(config: DatabaseConfig, connect: Connect) {
    this.#config = config;
    this.#connect = connect;
    this.#waiting = new WaitQueue({ capacity: MAX_WAITING, maxWait: CALL_TIMEOUT_MS }, ({ reject }) =>
      reject(new DatabaseError(`is slow: none of ${config.pool} connections was free within ${CALL_TIMEOUT_MS} ms`)),
    );
  }

  async run<Tables, Result>(
    work: (session: Session<Tables>) => Promise<Result>,
    { timeout = CALL_TIMEOUT_MS }: TransactionOptions = {},
  ): Promise<Result> {
    const { signal, renew, clear } = timeLimit(timeout);
    try {
      return await this.#inTurn(async () => {
        const connection = await this.#acquire(signal);
        const session = new Session<Tables>(connection, this.#config, renew);
        return this.#use(
          connection,
          signal,
          transact(connection, timeout, () => work(session)),
        );
      });
    } finally {
      clear();
    }
  }

  close(): void {
    this.#isClosed = true;
    while (this.#waiting.length > 0) this.#waiting.shift()?.reject(closedError());
    for (const connection of this.#busy) connection.close();
    this.#closeIdle();
  }

  async #inTurn<Result>(call: () => Promise<Result>): Promise<Result> {
    if (this.#running < this.#config.pool) this.#running++;
    else {
      await new Promise<void>((resolve, reject) => {
        if (!this.#waiting.join({ resolve, reject })) reject(new DatabaseError(`is slow: ${MAX_WAITING} calls wait`));
      });
    }
    try {
      return await call();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.resolve();
      else this.#running--;
    }
  }

  async #acquire(signal: AbortSignal): Promise<SqlConnection> {
    if (this.#isClosed) throw closedError();
    signal.throwIfAborted();
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      const { connection, since, timer } = idle;
      clearTimeout(timer);
      // The timer is late if the process was suspended.
      if (!connection.isClosed && performance.now() - since < connection.maxIdleMs) return connection;
      connection.close();
    }
    const connection = this.#connect();
    this.#busy.add(connection);
    try {
      await unlessAborted(this.#open(connection), signal);
      return connection;
    } catch (error) {
      this.#busy.delete(connection);
      connection.close();
      throw error;
    }
  }

  async #open(connection: SqlConnection): Promise<void> {
    await connection.open();
    if (!this.#hasTimedOut) return;
    // That call may have waited for the lock of a stalled gateway.
    this.#hasTimedOut = false;
    await connection.endStalledTransactions?.();
  }

  async #use<Result>(connection: SqlConnection, signal: AbortSignal, call: Promise<Result>): Promise<Result> {
    this.#busy.add(connection);
    try {
      return await unlessAborted(call, signal);
    } finally {
      this.#busy.delete(connection);
      this.#hasTimedOut ||= signal.aborted;
      if (signal.aborted || this.#isClosed) connection.close();
      // After a failover, the other connections lead to the old server too.
      if (connection.isClosed) this.#closeIdle();
      else this.#keep(connection);
    }
  }

  #keep(connection: SqlConnection): void {
    const timer = setTimeout(() => connection.close(), connection.maxIdleMs).unref();
    this.#idle.push({ connection, since: performance.now(), timer });
  }

  #closeIdle(): void {
    for (const { connection, timer } of this.#idle.splice(0)) {
      clearTimeout(timer);
      connection.close();
    }
  }
}

async function transact<Result>(
  connection: SqlConnection,
  timeout: number,
  work: () => Promise<Result>,
): Promise<Result> {
  await connection.begin(timeout);
  try {
    const result = await work();
    await connection.query('commit');
    return result;
  } catch (error) {
    // A rollback that fails closes the connection, which has the same effect.
    if (!connection.isClosed) await connection.query('rollback').catch(() => {});
    throw error;
  }
}
