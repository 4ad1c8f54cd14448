import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { backoff } from '../../lib/backoff.js';
import { unlessAborted, within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import { TaskScope } from '../../lib/task-scope.js';
import { throttleLog } from '../../lib/throttle.js';
import type { Log } from '../../sdk/index.js';
import type { SaleView } from '../client/sale-view.js';
import type { SaleEvent } from '../model/events.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import type { Store } from '../stores/store.js';
import { isWanted, messageFor } from './message.js';
import { type CursorOwner, SaleCursor, unsentOf } from './sale-cursor.js';
import type { EventSink, SendResult } from './sink.js';
import { SinkMetrics } from './sink-metrics.js';

/** How often the active sales are checked for new events, and all sales. A check reads only this worker's views. */
const CHECK_MS = { active: 100, all: 1000 };
/** With many sales, each waits this much longer for every other, so that the calls to the store stay bounded. */
const WAIT_PER_SALE_MS = 2;
const RETRY = { initial: 250, max: 10_000 };
/** The lease of a gateway that has died runs out, and the others ask for it, well within 15 seconds. */
const LEASE = { ms: 8000, renew_ms: 2000, ask_ms: 2000, margin_ms: 1000 };
/** While the sink is not ready here, other gateways may be sending. Their progress is read this often, for the lag. */
const LOOK = { min_ms: 5000, per_sale_ms: 5 };
/** When the delivery stops, what is being sent gets this long to be confirmed. */
const DRAIN_MS = 1000;
const MAX_LOGGED_CAUSES = 10;
/** In place of a wait: the sale has more events, and queues for its next turn. */
const AT_ONCE = -1;

/** The sales of the worker that delivers. */
export interface WatchedSales {
  /** All that have a ledger, also those that are idle or were removed. */
  readonly watched: ReadonlySet<SaleView>;
  readonly active: ReadonlySet<{ readonly view: SaleView }>;
  /** Polls an idle sale once. */
  visit(view: SaleView): void;
}

export interface DeliveryOptions {
  name: string;
  sink: EventSink;
  types: readonly string[] | undefined;
  store: Store;
  sales: WatchedSales;
  log: Log;
}

/**
 * Delivers every sale's events to one sink, at least once. Sales that have unsent events take turns, and a turn is one
 * batch: take the lease and read, send, and move the cursor past what was confirmed. No event is kept between turns.
 */
export class EventDelivery {
  readonly metrics: SinkMetrics;
  readonly #options: DeliveryOptions;
  readonly #owner: CursorOwner;
  readonly #behind = new Map<SaleView, SaleCursor>();
  readonly #failing = new Set<SaleCursor>();
  readonly #limit: LimitFunction;
  readonly #tasks: TaskScope;
  readonly #givingUp = new AbortController();
  readonly #outage: OutageTracker;
  readonly #logUnreadable: (facts: object) => void;
  #failedSale: string | undefined;
  #isReady = false;

  constructor(options: DeliveryOptions) {
    const { name, sink, store, log } = options;
    this.#options = options;
    this.#owner = { store, sink: name, holder: randomUUID() };
    this.#limit = pLimit(sink.concurrency);
    this.metrics = new SinkMetrics(name, this.#behind);
    setMaxListeners(0, this.#givingUp.signal);
    this.#outage = new OutageTracker({
      onDown: (cause) =>
        log.warn({ sink: name, sale: this.#failedSale, cause }, `${sink.title} fails; its events wait`),
      onUp: () => log.info({ sink: name }, `${sink.title} works again`),
      maxCauses: MAX_LOGGED_CAUSES,
    });
    this.#logUnreadable = throttleLog((facts) => log.warn({ sink: name, ...facts }, "cannot read a sale's events"));
    this.#tasks = new TaskScope((err) => log.error({ sink: name, err }, 'the delivery of events has broken off'));
    this.#tasks.open();
    this.#tasks.run((stopping) => this.#run(stopping));
  }

  /** It stores what was confirmed and gives up its leases, so that another gateway can go on at once. */
  async stop(): Promise<void> {
    const closing = this.#tasks.close();
    await within(DRAIN_MS, closing).catch(() => {});
    this.#givingUp.abort();
    const releasing = closing.then(() => this.#limit.map(this.#failing, (cursor) => cursor.read(0)));
    await within(CALL_TIMEOUT_MS, releasing).catch(() => {});
    this.#limit.clearQueue();
    await this.#options.sink.close();
  }

  async #run(stopping: AbortSignal): Promise<void> {
    const { sink, sales } = this.#options;
    for (let checkAllAt = 0; !stopping.aborted; ) {
      for (const { view } of sales.active) this.#check(view);
      if (performance.now() >= checkAllAt) {
        checkAllAt = performance.now() + CHECK_MS.all;
        for (const view of sales.watched) this.#check(view);
      }
      if (this.#behind.size > 0) this.#isReady = await unlessAborted(sink.ready(), stopping);
      const now = performance.now();
      for (const cursor of this.#behind.values()) {
        if (cursor.dueAt === Infinity) continue;
        if (cursor.unsent === 0) this.#forget(cursor);
        else if (now >= cursor.dueAt && (this.#isReady || now >= cursor.lookAt)) this.#queueTurn(cursor);
      }
      const pause = Math.min(Math.max(CHECK_MS.active, sales.active.size * WAIT_PER_SALE_MS), CHECK_MS.all);
      await sleep(pause, undefined, { signal: stopping });
    }
  }

  #check(view: SaleView): void {
    if (unsentOf(view, this.#options.name) > 0 && !this.#behind.has(view))
      this.#behind.set(view, new SaleCursor(view, this.#owner));
  }

  #forget(cursor: SaleCursor): void {
    this.#behind.delete(cursor.view);
    this.#onProgress(cursor);
  }

  #queueTurn(cursor: SaleCursor): void {
    const { view } = cursor;
    if (view.outage) return;
    cursor.dueAt = Infinity;
    this.#tasks.run(async (stopping) => {
      const wait = await this.#limit(() => (stopping.aborted ? 0 : this.#turn(cursor))).catch((error: unknown) => {
        if (!stopping.aborted) this.#logUnreadable({ sale: view.config.name, cause: messageOf(error) });
        return backoff(cursor.stalls++, RETRY);
      });
      cursor.dueAt = wait > 0 ? performance.now() + Math.max(wait, this.#behind.size * WAIT_PER_SALE_MS) : 0;
      if (wait === AT_ONCE) this.#queueTurn(cursor);
    });
  }

  /** Returns the milliseconds until the sale's next turn. With 0, a few events gather until the next check. */
  async #turn(cursor: SaleCursor): Promise<number> {
    const { sink, sales } = this.#options;
    const { signal } = this.#givingUp;
    if (!this.#isReady) {
      // It takes no lease, so that a gateway which can reach the sink does. This also creates the cursor.
      await cursor.read(0, 1, signal);
      cursor.lookAt = performance.now() + Math.max(LOOK.min_ms, this.#behind.size * LOOK.per_sale_ms);
      return 0;
    }

    // A retry sends only the event that failed. A broker would take the ones behind it again with every try.
    const count = cursor.failures > 0 ? 1 : sink.batchSize;
    const { events, isLeased } = await cursor.read(LEASE.ms, count, signal);
    if (events.length === 0) {
      if (cursor.unsent === 0) return 0;
      // The database has yet to take the events, or Redis has lost them. A poll deals with both.
      sales.visit(cursor.view);
      if (isLeased) await cursor.read(0);
      return backoff(cursor.stalls++, RETRY);
    }
    cursor.stalls = 0;
    if (!isLeased) return LEASE.ask_ms;

    const { failure } = await this.#send(cursor, events);
    const isCutShort = cursor.done !== events.at(-1)?.id;
    const retryIn = failure && !signal.aborted ? this.#onFailure(cursor, failure.cause) : 0;
    // The lease lasts until the retry, or every gateway would add retries of its own.
    await cursor.read(retryIn && retryIn + LEASE.margin_ms);
    return retryIn || (isCutShort || events.length === count ? AT_ONCE : 0);
  }

  /** Sends the events that the sink wants, and sets `done` to the last one before the first that it did not confirm. */
  async #send(cursor: SaleCursor, events: readonly SaleEvent[]): Promise<SendResult> {
    const { sink, types } = this.#options;
    const sale = cursor.view.config.name;
    const wanted = events.filter((event) => isWanted(event, types));
    const messages = wanted.map((event) => messageFor(sale, event));
    const renewing = setInterval(() => cursor.read(LEASE.ms).catch(() => {}), LEASE.renew_ms);
    const result = wanted.length > 0 ? await sink.send(sale, messages, this.#givingUp.signal) : { confirmed: 0 };
    clearInterval(renewing);
    this.metrics.count(result);

    const unconfirmed = wanted[result.confirmed];
    const done = events[(unconfirmed ? events.indexOf(unconfirmed) : events.length) - 1];
    if (!done) return result;
    cursor.done = done.id;
    cursor.failures = 0;
    if (!('failure' in result)) this.#onProgress(cursor);
    return result;
  }

  /** Returns the wait before the retry. */
  #onFailure(cursor: SaleCursor, cause: string): number {
    this.#failing.add(cursor);
    this.#failedSale = cursor.view.config.name;
    this.#outage.failed(cause);
    return backoff(cursor.failures++, RETRY);
  }

  #onProgress(cursor: SaleCursor): void {
    this.#failing.delete(cursor);
    if (this.#failing.size === 0) this.#outage.succeeded();
  }
}
