import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoff } from '../lib/backoff.js';
import { unlessAborted } from '../lib/deadline.js';
import { messageOf } from '../lib/errors.js';
import { OutageTracker } from '../lib/outage-tracker.js';
import { throttleLog } from '../lib/throttle.js';
import type { BrokerTarget, Consumer, MessageHandler, ReceivedMessage } from '../sdk/index.js';
import { addressOf, BrokerConnection } from './connection.js';
import { type BrokerContext, RECONNECT } from './driver.js';

const MAX_MESSAGE_BYTES = 2 ** 20;
/** A connection that has lasted this long ends an outage, as does a message. */
const STABLE_MS = 10_000;

interface Subscription {
  readonly handler: MessageHandler;
  readonly calls: Set<Promise<void>>;
}

/** It is connected for as long as it has a handler, so a reload that overlaps two of them does not interrupt it. */
export class BrokerConsumer implements Consumer {
  readonly #target: BrokerTarget;
  readonly #from: string;
  readonly #folder: string;
  /** The newest gets the messages. */
  readonly #subscriptions: Subscription[] = [];
  readonly #outage: OutageTracker;
  readonly #warn: Record<'dropped' | 'failed', (facts: object) => void>;
  #running: { stop: AbortController; ended: Promise<void> } | undefined;
  #failures = 0;

  constructor(target: BrokerTarget, from: string, { log, folder }: BrokerContext) {
    const names = { broker: addressOf(target), from };
    const warning = (message: string) => throttleLog((facts) => log.warn({ ...names, ...facts }, message));
    this.#target = target;
    this.#from = from;
    this.#folder = folder;
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ ...names, cause }, 'cannot consume from the broker'),
      onUp: () => log.info(names, 'the broker delivers messages again'),
      maxCauses: 5,
    });
    this.#warn = {
      dropped: warning('a message of more than 1MB was dropped'),
      failed: warning('a message could not be handled, and will be tried again'),
    };
  }

  async run(handler: MessageHandler, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const subscription: Subscription = { handler, calls: new Set() };
    this.#subscriptions.push(subscription);
    if (!this.#running) {
      const stop = new AbortController();
      this.#running = { stop, ended: this.#stayConnected(stop.signal) };
    }
    await once(signal, 'abort');
    this.#subscriptions.splice(this.#subscriptions.indexOf(subscription), 1);
    await Promise.allSettled(subscription.calls);
    const running = this.#running;
    if (!running || this.#subscriptions.length > 0) return;
    this.#running = undefined;
    running.stop.abort();
    await running.ended;
  }

  async #stayConnected(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const error = await this.#consume(stop);
      if (stop.aborted) return;
      this.#outage.failed(error);
      await sleep(backoff(this.#failures++, RECONNECT), undefined, { signal: stop }).catch(() => {});
    }
  }

  /** Resolves with what ended the connection. */
  async #consume(stop: AbortSignal): Promise<unknown> {
    const connection = new BrokerConnection(this.#target, this.#folder);
    let onLost: (error: Error) => void;
    const lost = new Promise<Error>((resolve) => {
      onLost = resolve;
    });
    const opening = connection.open((driver, signal) =>
      driver.openReceiver(this.#from, { deliver: (message) => this.#deliver(message), onLost }, signal),
    );
    const stable = setTimeout(() => this.#recover(), STABLE_MS);
    try {
      const receiver = await unlessAborted(opening, stop);
      return await unlessAborted(lost, stop).catch(async () => {
        // The acknowledgements of the last calls are written first.
        await connection.close(sleep(0).then(() => receiver.close()));
      });
    } catch (error) {
      return error;
    } finally {
      clearTimeout(stable);
      connection.destroy();
    }
  }

  #recover(): void {
    this.#failures = 0;
    this.#outage.succeeded();
  }

  async #deliver(message: ReceivedMessage): Promise<boolean> {
    const subscription = this.#subscriptions.at(-1);
    if (!subscription) return false;
    this.#recover();
    if (message.body.length > MAX_MESSAGE_BYTES) {
      this.#warn.dropped({ bytes: message.body.length });
      return true;
    }
    const call = (async () => subscription.handler(message))();
    subscription.calls.add(call);
    try {
      await call;
      return true;
    } catch (error) {
      this.#warn.failed({ cause: messageOf(error) });
      return false;
    } finally {
      subscription.calls.delete(call);
    }
  }
}
