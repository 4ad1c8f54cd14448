import type { BrokerMessage, PublishResult } from '../sdk/index.js';
import { unsent } from './driver.js';

const MAX_WAITING = { messages: 10_000, bytes: 32 * 2 ** 20 };
/** Half of what a Kafka topic takes by default. A larger message goes alone. */
const MAX_BATCH = { messages: 1000, bytes: 512 * 2 ** 10 };
/** The default limit of RabbitMQ 4. */
const MAX_MESSAGE_BYTES = 16 * 2 ** 20;

const FULL = unsent('unavailable', 'too many messages are waiting for the broker');
const TOO_LARGE = unsent('too_large', 'the message is larger than 16MB');

function sizeOf({ id, type, key, body, headers = {} }: BrokerMessage): number {
  return [id, type, key, body, ...Object.entries(headers).flat()].reduce(
    (sum, part) => sum + Buffer.byteLength(part),
    0,
  );
}

/** A message and its result. The first result stands. */
export class Outgoing {
  readonly message: BrokerMessage;
  readonly bytes: number;
  readonly result: Promise<PublishResult>;
  /** Whether it has left the outbox for the connection. */
  isTaken = false;
  isSettled = false;
  #resolve: ((result: PublishResult) => void) | undefined;

  constructor(message: BrokerMessage) {
    this.message = message;
    this.bytes = sizeOf(message);
    this.result = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  settle(result: PublishResult): void {
    this.isSettled = true;
    this.#resolve?.(result);
  }
}

/** The messages that wait for their turn, in order and within limits. */
export class BrokerOutbox {
  readonly #waiting: Outgoing[] = [];
  #bytes = 0;

  get isEmpty(): boolean {
    return this.#waiting.length === 0;
  }

  add(messages: readonly BrokerMessage[]): Outgoing[] {
    const entries = messages.map((message) => new Outgoing(message));
    // Once one does not fit, a smaller one must not overtake it.
    let isFull = false;
    for (const entry of entries) {
      if (entry.bytes > MAX_MESSAGE_BYTES) {
        entry.settle(TOO_LARGE);
        continue;
      }
      isFull ||= this.#waiting.length >= MAX_WAITING.messages || this.#bytes + entry.bytes > MAX_WAITING.bytes;
      if (isFull) entry.settle(FULL);
      else {
        this.#waiting.push(entry);
        this.#bytes += entry.bytes;
      }
    }
    return entries;
  }

  /** The next batch. */
  take(maxMessages = MAX_BATCH.messages): Outgoing[] {
    let [count, bytes] = [0, 0];
    for (const entry of this.#waiting) {
      if (count === maxMessages || (count > 0 && bytes + entry.bytes > MAX_BATCH.bytes)) break;
      entry.isTaken = true;
      count++;
      bytes += entry.bytes;
    }
    this.#bytes -= bytes;
    return this.#waiting.splice(0, count);
  }

  refuseAll(cause: string): void {
    for (const entry of this.#waiting.splice(0)) entry.settle(unsent('unavailable', cause));
    this.#bytes = 0;
  }
}
