import { performance } from 'node:perf_hooks';
import { threadId } from 'node:worker_threads';
import type { Limits } from '../config/config.js';
import { toleranceOf } from '../lib/overload-detector.js';
import { SheddingQueue } from '../lib/shedding-queue.js';
import { throttleLog } from '../lib/throttle.js';
import type { Histogram, Log, Metrics } from '../sdk/index.js';

const CHECK_INTERVAL_MS = 100;

/**
 * A round starts chains for this long, and no more than this many: most of what a request costs may come in later
 * rounds, with the answers of the store and the shop.
 */
const SLICE_MS = 2;
const SLICE_REQUESTS = 64;

/** Even a queue that shrinks keeps no request for longer, unless `loop_lag` is longer still. */
const MAX_WAIT_MS = 10_000;

/** The rounds in which a worker reads, handles and writes. */
export interface Rounds {
  /** Calls `task` in the next round, once its bytes have been handled. */
  afterWork(task: () => void): void;
}

/** A request that waits for its turn. It gets one of the two calls. */
export interface QueuedRequest {
  run(): void;
  shed(): void;
}

interface LagGuardOptions {
  readonly log: Log;
  readonly metrics: Metrics;
  readonly rounds: Rounds;
}

/**
 * Protects one worker from more work than it can do. Each round starts only a slice of the requests, and the rest queue
 * in the order of their arrival. Rounds thus stay short, a request that has started ends soon, and the queue shows how
 * far the worker lags. In an overload, those that have queued for too long are shed.
 */
export class LagGuard {
  readonly #isOff: boolean;
  readonly #rounds: Rounds;
  readonly #queue: SheddingQueue<QueuedRequest>;
  readonly #lags: Histogram;
  /** `#endRound` is due. */
  #isScheduled = false;
  #sliceEnd = 0;
  #sliceLeft = 0;
  #timer: NodeJS.Timeout | undefined;
  readonly #onEmpty: (() => void)[] = [];

  constructor({ loop_lag, connections }: Limits, { log, metrics, rounds }: LagGuardOptions) {
    const help = "How late a worker's event loop runs a timer that is due ten times a second.";
    const warn = throttleLog((facts) => log.warn(facts, 'the event loop lags; shedding requests'));
    this.#lags = metrics.histogram('sluice_event_loop_lag_seconds', help, { worker: String(threadId) });
    this.#isOff = loop_lag === 'off';
    this.#rounds = rounds;
    this.#queue = new SheddingQueue({
      capacity: connections,
      maxWait: Math.max(MAX_WAIT_MS, toleranceOf(loop_lag).standing),
      toleratedWait: () => loop_lag,
      onShed: (request) => request.shed(),
      onOverload: (wait) => warn({ lag: Math.round(wait) }),
    });
  }

  get lagging(): boolean {
    return this.#queue.isOverloaded;
  }

  /** `previous` is the guard of the config that this one replaces. */
  start(previous?: LagGuard): void {
    if (previous && !this.#isOff) this.#queue.continueFrom(previous.#queue);
    let last = performance.now();
    this.#timer = setInterval(() => {
      const now = performance.now();
      this.#lags.observe(Math.max(0, now - last - CHECK_INTERVAL_MS) / 1000);
      last = now;
      this.#queue.review();
    }, CHECK_INTERVAL_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  /** Whether a new request may start at once. If not, it is for `enqueue`. */
  admits(): boolean {
    if (this.#isOff) return true;
    this.#queue.countArrival();
    if (this.#queue.length > 0) return false;
    if (this.#isScheduled) return this.#takeTurn();
    this.#startSlice();
    this.#schedule();
    return true;
  }

  enqueue(request: QueuedRequest): void {
    this.#queue.join(request);
    this.#schedule();
  }

  /** Calls `task` as soon as no request is queued, which may be at once. */
  whenEmpty(task: () => void): void {
    if (this.#queue.length === 0) task();
    else this.#onEmpty.push(task);
  }

  #startSlice(): void {
    this.#sliceEnd = performance.now() + SLICE_MS;
    this.#sliceLeft = SLICE_REQUESTS - 1;
  }

  #takeTurn(): boolean {
    return this.#sliceLeft-- > 0 && performance.now() < this.#sliceEnd;
  }

  #schedule(): void {
    if (!this.#isScheduled) this.#rounds.afterWork(this.#endRound);
    this.#isScheduled = true;
  }

  readonly #endRound = (): void => {
    const queue = this.#queue;
    if (queue.length > 0) {
      this.#startSlice();
      do queue.shift()?.run();
      while (queue.length > 0 && this.#takeTurn());
      queue.shedLate();
    }
    this.#isScheduled = false;
    if (queue.length > 0) this.#schedule();
    else while (this.#onEmpty.length > 0) this.#onEmpty.shift()?.();
  };
}
