import { backoff } from '../lib/backoff.js';
import { Coalescer } from '../lib/coalescer.js';
import { within } from '../lib/deadline.js';
import { messageOf } from '../lib/errors.js';
import { OutageTracker } from '../lib/outage-tracker.js';
import { throttleLog } from '../lib/throttle.js';
import type { BrokerMessage, BrokerTarget, Publisher, PublishResult } from '../sdk/index.js';
import { addressOf, BrokerConnection } from './connection.js';
import { type BrokerContext, type BrokerSender, RECONNECT, unknown, unsent } from './driver.js';
import { BrokerOutbox, type Outgoing } from './outbox.js';

const DEFAULT_TIMEOUT_MS = 10_000;
/** A batch that is unconfirmed for this long makes `ready` false. Orders then stay in the ledger, which outlives a crash. */
const SLOW_MS = 1000;
/** After this long, the messages that wait behind it are refused, and so are new ones. */
const STALL_MS = 5000;
/** After this much longer its connection is given up, unless the broker has said that it blocks publishers. */
const GIVE_UP_MS = 25_000;

const LATE = unsent('late', 'its time to be sent had passed');

interface PublisherLink {
  readonly connection: BrokerConnection;
  sender?: BrokerSender;
  /** Each is the cause, while it lasts. */
  blocked?: string;
  stalled?: string;
  /** When the batch that is on its way was sent, by `performance.now()`. */
  sentAt?: number;
  isLost?: boolean;
  /** Until the broker has taken a message, batches have only one. A refusal of one message is never ambiguous. */
  isProven?: boolean;
}

/** Sends one batch at a time, which keeps messages in order, and leaves at most one batch unknown after a failure. */
export class BrokerPublisher implements Publisher {
  readonly #target: BrokerTarget;
  readonly #context: BrokerContext;
  readonly #outbox = new BrokerOutbox();
  readonly #connecting = new Coalescer(() => this.#connect());
  readonly #sending = new Coalescer(() => this.#sendAll());
  readonly #outage: OutageTracker;
  readonly #warn: (facts: object) => void;
  #link: PublisherLink | undefined;
  #failures = 0;
  #lastCause = 'the broker is not connected';
  #isClosed = false;

  constructor(target: BrokerTarget, context: BrokerContext) {
    const { log } = context;
    const names = { broker: addressOf(target), to: 'amqp' in target ? target.amqp.exchange : target.kafka.topic };
    this.#target = target;
    this.#context = context;
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ ...names, cause }, 'cannot publish to the broker'),
      onUp: () => log.info(names, 'the broker takes messages again'),
      maxCauses: 5,
    });
    this.#warn = throttleLog((facts) => log.warn({ ...names, ...facts }, 'the broker did not take a message'));
  }

  async ready(): Promise<boolean> {
    await this.#connectIfDue();
    const isSlow = performance.now() - (this.#link?.sentAt ?? Infinity) > SLOW_MS;
    return this.#obstacle === undefined && !isSlow;
  }

  async publish(messages: readonly BrokerMessage[], { timeout = DEFAULT_TIMEOUT_MS } = {}): Promise<PublishResult[]> {
    await this.#connectIfDue();
    const obstacle = this.#obstacle;
    if (obstacle) return messages.map(() => unsent('unavailable', obstacle));
    const entries = this.#outbox.add(messages);
    void this.#sending.run();
    const results = Promise.all(entries.map(({ result }) => result));
    await within(timeout, results).catch(() => {
      const cause = this.#obstacle ?? `${addressOf(this.#target)} did not confirm within ${timeout} ms`;
      for (const entry of entries) entry.settle(entry.isTaken ? unknown(cause) : unsent('unavailable', cause));
    });
    return results;
  }

  /** The batch that is on its way gets a moment to be confirmed. */
  async close(): Promise<void> {
    this.#isClosed = true;
    const link = this.#link;
    if (link?.sender) await link.connection.close(this.#sending.idle().then(() => link.sender?.close()));
    else link?.connection.destroy();
  }

  /** Why nothing can be sent now. */
  get #obstacle(): string | undefined {
    if (this.#isClosed) return 'the gateway is stopping, or no longer uses this broker';
    return this.#link?.sender ? (this.#link.blocked ?? this.#link.stalled) : this.#lastCause;
  }

  async #connectIfDue(): Promise<void> {
    if (!this.#link?.sender && !this.#outage.isPaused) await this.#connecting.join();
  }

  async #connect(): Promise<void> {
    if (this.#isClosed) return;
    const link: PublisherLink = { connection: new BrokerConnection(this.#target, this.#context.folder) };
    this.#link = link;
    const listener = {
      onBlocked: (cause: string | undefined) => {
        link.blocked = cause;
        if (cause) this.#refuse(cause);
      },
      // Brokers and load balancers close idle connections, so this alone is no outage.
      onLost: () => {
        link.isLost = true;
        void this.#sending.run();
      },
    };
    try {
      link.sender = await link.connection.open((driver, signal) => driver.openSender(listener, signal));
    } catch (error) {
      this.#fail(link, messageOf(error));
    }
  }

  async #sendAll(): Promise<void> {
    for (;;) {
      if (this.#link?.isLost) this.#drop(this.#link);
      if (this.#outbox.isEmpty) return;
      await this.#connectIfDue();
      const [link, obstacle] = [this.#link as Required<PublisherLink>, this.#obstacle];
      if (obstacle) return this.#outbox.refuseAll(obstacle);
      const batch = this.#outbox.take(link.isProven ? undefined : 1);
      for (const entry of batch) if (this.#isLate(entry)) entry.settle(LATE);
      const timely = batch.filter(({ isSettled }) => !isSettled);
      if (timely.length > 0) await this.#send(link, link.sender, timely);
    }
  }

  async #send(link: PublisherLink, sender: BrokerSender, batch: Outgoing[]): Promise<void> {
    const stall = `${addressOf(this.#target)} does not confirm messages`;
    let timer = setTimeout(() => {
      link.stalled = stall;
      this.#refuse(link.blocked ?? stall);
      timer = setInterval(() => link.blocked || this.#fail(link, stall), GIVE_UP_MS);
    }, STALL_MS);
    const messages = batch.map(({ message }) => message);
    link.sentAt = performance.now();
    const results = await sender.send(messages, () => !batch.some((entry) => entry.isSettled || this.#isLate(entry)));
    clearTimeout(timer);
    link.sentAt = undefined;
    link.stalled = undefined;

    let failure: string | undefined;
    for (const [index, result] of results.entries()) {
      batch[index]?.settle(result);
      if (result.outcome === 'confirmed') continue;
      if (result.outcome === 'unknown' || result.reason === 'unavailable') failure ??= result.cause;
      else this.#warn({ cause: result.cause });
    }
    if (failure) return this.#fail(link, failure);
    link.isProven = true;
    this.#failures = 0;
    if (!link.blocked) this.#outage.succeeded();
  }

  #isLate({ message: { sendBy = Infinity } }: Outgoing): boolean {
    return this.#context.clock.now() > sendBy;
  }

  #drop(link: PublisherLink): void {
    link.connection.destroy();
    if (this.#link === link) this.#link = undefined;
  }

  #fail(link: PublisherLink, cause: string): void {
    if (this.#link !== link) return;
    this.#drop(link);
    this.#lastCause = cause;
    this.#outage.pause(backoff(this.#failures++, RECONNECT));
    this.#refuse(cause);
  }

  /** What is waiting must not overtake what may have been lost, so it goes back to its callers. */
  #refuse(cause: string): void {
    if (!this.#isClosed) this.#outage.failed(cause);
    this.#outbox.refuseAll(cause);
  }
}
