import { between } from '../machine/random.js';
import { Process, scheduler } from '../machine/scheduler.js';
import { EPOCH } from '../machine/timers.js';
import { trace } from '../trace.js';
import { RedisServer } from './server.js';

export const [REDIS_PORT, SENTINEL_PORT] = [6379, 26379];

/** How far the clock of a Redis server may be from the true time. */
export const MAX_REDIS_SKEW_MS = 300;

/** A master with a replica, and a sentinel. All masters have one address, and each host reaches one of them. */
export class RedisService {
  master;
  #made = 0;
  #sentinel = Object.assign(new RedisServer(), { process: new Process('sentinel') });
  /** Hosts that have yet to leave an earlier master. */
  #leftBehind = new Map();
  /** While any replica has stopped following, no write is acknowledged by all. */
  #staleReplicas = 0;
  #onRecovery = [];

  constructor() {
    this.master = this.#newServer();
  }

  resolve(host, port) {
    if (port === SENTINEL_PORT) return this.#sentinel;
    const server = this.#leftBehind.get(host) ?? this.master;
    return server.outages > 0 ? undefined : server;
  }

  isLeftBehind(host) {
    return this.#leftBehind.has(host);
  }

  /** Kills the master. The returned function starts it again, with all of its keys. */
  stop() {
    const server = this.master;
    server.outages++;
    server.restart();
    return () => server.outages--;
  }

  /**
   * The replica stops following the master. The returned function promotes it, and leaves the hosts in `stay` with the
   * old master. That in turn returns the function that ends the old master.
   */
  cutOffReplica() {
    const snapshot = this.master.data.snapshot();
    this.#staleReplicas++;
    return (stay) => {
      const old = this.master;
      this.#staleReplicas--;
      this.master = this.#newServer();
      this.master.data.restore(snapshot);
      const staying = stay.filter((host) => !this.#leftBehind.has(host));
      for (const host of staying) this.#leftBehind.set(host, old);
      old.disconnect(({ peer }) => !staying.includes(peer.process.host));
      return () => {
        for (const host of staying) this.#leftBehind.delete(host);
        old.restart();
      };
    };
  }

  /** Resolves to the next process that sends a step of a recovery. */
  nextRecoverer() {
    const caller = scheduler.process;
    return new Promise((resolve) => this.#onRecovery.push((process) => caller.after(0, () => resolve(process))));
  }

  #onCommand(words, reply, process) {
    // A script's text and keys would drown its input.
    const shown = /^eval/.test(words[0]) ? [words[3], ...words.slice(3 + Number(words[2]))] : words;
    trace(process.name, ...shown, '->', reply);
    if (words.at(-1).includes('"inquiry"')) for (const tell of this.#onRecovery.splice(0)) tell(process);
  }

  #newServer() {
    const skew = between(-MAX_REDIS_SKEW_MS, MAX_REDIS_SKEW_MS);
    const server = new RedisServer({
      now: () => EPOCH + scheduler.now + skew,
      replicas: () => (server === this.master && this.#staleReplicas === 0 ? 1 : 0),
      onCommand: (words, reply, { peer }) => this.#onCommand(words, reply, peer.process),
    });
    return Object.assign(server, { process: new Process(`redis-${++this.#made}`), outages: 0 });
  }
}
