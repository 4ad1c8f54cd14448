import { type Mark, StockError } from '../model.js';
import type { Connection } from './connect.js';

/** Inside a call's own time limit. */
const WAIT_TIME = 500;

export interface FenceKeys {
  events: string;
  fence: string;
}

/**
 * Waits until one sale's events are on `min_replicas` replicas.
 *
 * WAIT stalls its connection and counts only that connection's writes, so it has a connection of its own, on which it
 * checks that the events are on this master and then writes a fence behind them. Replication is in order: a replica
 * that has the fence has the events. All who arrive during one wait share the next.
 */
export class Replication {
  readonly #redis: Connection;
  readonly #keys: FenceKeys;
  readonly #replicas: number;
  #running: Promise<unknown> = Promise.resolve();
  #next: { events: Set<string>; done: Promise<void> } | undefined;

  constructor(redis: Connection, keys: FenceKeys, replicas: number) {
    this.#redis = redis;
    this.#keys = keys;
    this.#replicas = replicas;
  }

  secure({ seq, nonce }: Mark): Promise<void> {
    if (!this.#next) {
      const events = new Set<string>();
      const done = this.#running.then(() => {
        this.#next = undefined;
        return this.#fence([...events]);
      });
      this.#next = { events, done };
      this.#running = done.catch(() => {});
    }
    this.#next.events.add(`${seq}-${nonce}`);
    return this.#next.done;
  }

  async #fence(events: string[]): Promise<void> {
    const pipeline = this.#redis.pipeline().set(this.#keys.fence, '', 'PX', 60_000);
    for (const id of events) pipeline.xrange(this.#keys.events, id, id);
    const replies = (await pipeline.wait(this.#replicas, WAIT_TIME).exec()) ?? [];
    for (const [error] of replies) if (error) throw error;
    const values = replies.map(([, value]) => value);
    if (values.slice(1, -1).some((found) => (found as unknown[]).length === 0))
      throw new Error('the master has changed');
    const reached = Number(values.at(-1) ?? 0);
    if (reached < this.#replicas) {
      throw new StockError(
        `${reached} replicas answered within ${WAIT_TIME} ms, and min_replicas is ${this.#replicas}`,
      );
    }
  }
}
