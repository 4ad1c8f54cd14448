import { afterWrite, Tables } from './tables.js';

/** As the ledger sets them on its connections to a real one. */
export const CALL_TIMEOUT_MS = 2000;
const SILENCE_TIMEOUT_MS = 3000;

/** A database that never loses a commit. Each statement ends in a call of `reply(error, result)`. */
export class DatabaseServer {
  tables = new Tables();
  /** Of sales' rows. */
  commits = 0;
  #outages = 0;
  #readOnlySpells = 0;
  /** By sale, the transaction that has its lock, and then those that wait for it. */
  #locks = new Map();

  /** The returned function starts it again. */
  stop() {
    this.#outages++;
    for (const line of this.#locks.values()) for (const transaction of line.toReversed()) this.rollBack(transaction);
    return () => this.#outages--;
  }

  /** The returned function ends that. */
  refuseWrites() {
    this.#readOnlySpells++;
    return () => this.#readOnlySpells--;
  }

  /** The ledger asks no read-only server for anything, since that may be a replica that lags. */
  get #refusal() {
    if (this.#outages > 0) return 'the database is down';
    return this.#readOnlySpells > 0 ? 'the database is read-only' : undefined;
  }

  run(work, reply) {
    if (this.#refusal) reply(this.#refusal);
    else reply(undefined, work());
  }

  /** `transaction` is `{ name }` at first. It replies with the sale's row once it has the lock. */
  lock(transaction, reply) {
    if (this.#refusal) return reply(this.#refusal);
    const line = this.#locks.get(transaction.name) ?? [];
    this.#locks.set(transaction.name, line);
    transaction.onTurn = reply;
    this.#limit(transaction, CALL_TIMEOUT_MS);
    if (line.push(transaction) === 1) this.#grant(transaction);
  }

  save(transaction, write, reply) {
    if (!transaction.sale) return reply('the transaction has ended');
    transaction.sale = afterWrite(transaction.sale, write);
    this.#limit(transaction, SILENCE_TIMEOUT_MS);
    reply(transaction.sale ? undefined : 'two changes have one seq');
  }

  commit(transaction, reply) {
    const refusal = transaction.sale ? this.#refusal : 'the transaction has ended';
    if (!refusal) {
      this.tables.sales.set(transaction.name, transaction.sale);
      this.commits++;
    }
    this.rollBack(transaction);
    reply(refusal);
  }

  rollBack(transaction) {
    const line = this.#locks.get(transaction.name) ?? [];
    const place = line.indexOf(transaction);
    if (place < 0) return;
    clearTimeout(transaction.timer);
    transaction.onTurn?.('the lock was not to be had');
    Object.assign(transaction, { sale: undefined, onTurn: undefined });
    line.splice(place, 1);
    if (place === 0 && line[0]) this.#grant(line[0]);
  }

  #grant(transaction) {
    const { onTurn } = transaction;
    Object.assign(transaction, { sale: this.tables.sale(transaction.name), onTurn: undefined });
    this.#limit(transaction, SILENCE_TIMEOUT_MS);
    onTurn(undefined, transaction.sale.row);
  }

  #limit(transaction, milliseconds) {
    clearTimeout(transaction.timer);
    transaction.timer = setTimeout(() => this.rollBack(transaction), milliseconds);
  }
}
