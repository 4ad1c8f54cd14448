import { setMaxListeners } from 'node:events';
import { TimeoutError, within } from '../lib/deadline.js';
import type { BrokerTarget } from '../sdk/index.js';
import { type BrokerDriver, BrokerError, CLOSE_TIMEOUT_MS, CONNECT_TIMEOUT_MS } from './driver.js';

/** The target's host and port, or several, for logs. */
export const addressOf = (target: BrokerTarget): string =>
  'amqp' in target ? new URL(target.amqp.url).host : target.kafka.brokers.join(',');

/** A client's library is loaded only here, when it is first needed. */
async function loadDriver(target: BrokerTarget, folder: string): Promise<BrokerDriver> {
  if ('amqp' in target) return new (await import('./amqp.js')).AmqpDriver(target.amqp, folder);
  return new (await import('./kafka.js')).KafkaDriver(target.kafka, folder);
}

/** The sockets of one attempt to use a broker. They end together, and are never used again. */
export class BrokerConnection {
  readonly #target: BrokerTarget;
  readonly #folder: string;
  readonly #sockets = new AbortController();

  constructor(target: BrokerTarget, folder: string) {
    this.#target = target;
    this.#folder = folder;
    setMaxListeners(0, this.#sockets.signal);
  }

  /** Runs one call of the driver, with a time limit. If it fails, the connection is destroyed. */
  async open<T>(call: (driver: BrokerDriver, signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = this.#sockets;
    try {
      const driver = await loadDriver(this.#target, this.#folder);
      signal.throwIfAborted();
      return await within(CONNECT_TIMEOUT_MS, call(driver, signal), { signal });
    } catch (error) {
      this.destroy();
      if (!(error instanceof TimeoutError)) throw error;
      const cause = `${addressOf(this.#target)} did not answer within ${CONNECT_TIMEOUT_MS / 1000} s`;
      throw new BrokerError(cause, 'amqp' in this.#target ? 'url' : 'brokers');
    }
  }

  /** Gives a polite goodbye a moment to finish. */
  async close(goodbye: Promise<unknown>): Promise<void> {
    await within(CLOSE_TIMEOUT_MS, goodbye).catch(() => {});
    this.destroy();
  }

  destroy(): void {
    this.#sockets.abort();
  }
}
