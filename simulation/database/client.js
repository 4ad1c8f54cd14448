import { CALL_TIMEOUT_MS } from './server.js';

/** As on a wire, nothing is shared, and undefined members are left out. */
const copyOf = (value) => (value === undefined || value instanceof Map ? value : JSON.parse(JSON.stringify(value)));

/** One connection, for one transaction. */
class Connection {
  #wire;
  #fail;
  #failure = new Promise((_resolve, reject) => {
    this.#fail = (cause) => reject(new Error(cause));
  });
  #timer = setTimeout(this.#fail, CALL_TIMEOUT_MS, `the database did not answer within ${CALL_TIMEOUT_MS} ms`);

  constructor(connect) {
    this.#wire = connect(() => this.#fail('the connection to the database was reset'));
  }

  /** `statement` runs on the server. */
  send(statement) {
    const answer = new Promise((resolve) => {
      const reply = (error, result) => {
        const copy = copyOf(result);
        this.#wire.toClient(() => (error ? this.#fail(error) : resolve(copy)));
      };
      this.#wire.toServer(() => statement(reply));
    });
    return Promise.race([this.#failure, answer]);
  }

  /** `onClose` runs on the server. */
  async use(work, onClose) {
    try {
      return await Promise.race([this.#failure, work()]);
    } finally {
      clearTimeout(this.#timer);
      this.#fail('the connection is closed');
      if (onClose) this.#wire.toServer(onClose);
    }
  }
}

/**
 * The ledger's `Database` on a `DatabaseServer`. `connect(onReset)` gives a connection's `{ toServer, toClient }`, each
 * of which runs a function at the other end.
 */
export function databaseOn(server, connect) {
  function call(work) {
    const connection = new Connection(connect);
    return connection.use(() => connection.send((reply) => server.run(work, reply)));
  }

  function withLock(name, work) {
    const [connection, transaction] = [new Connection(connect), { name }];
    const save = (write) => {
      const copy = copyOf(write);
      return connection.send((reply) => server.save(transaction, copy, reply));
    };
    async function transact() {
      const result = await work({ row: await connection.send((reply) => server.lock(transaction, reply)), save });
      await connection.send((reply) => server.commit(transaction, reply));
      return result;
    }
    return connection.use(transact, () => server.rollBack(transaction));
  }

  const database = { sales: { withLock }, probe: () => call(() => {}), close: async () => {} };
  for (const [group, functions] of [server.tables.reads, server.tables.writes].flatMap(Object.entries)) {
    database[group] ??= {};
    for (const [name, work] of Object.entries(functions)) {
      database[group][name] = (...args) => {
        const copies = args.map(copyOf);
        return call(() => work(...copies));
      };
    }
  }
  return database;
}
