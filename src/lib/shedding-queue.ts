import { OverloadDetector, TICK_MS, type Tolerance, type ToleratedWait, toleranceOf } from './overload-detector.js';
import { WaitQueue, type WaitQueueLimits } from './wait-queue.js';

/** In an overload, an item is shed when it has waited for this share of the wait that a growing queue may have. */
const SHEDDING_WAIT_SHARE = 0.5;

/**
 * In an overload, a newcomer is shed at once if more are waiting than are taken in this share of the same wait. That
 * spares it the wait, and the garbage collector its memory. A queue may always fill one batch, though.
 */
const JOINING_WAIT_SHARE = 0.25;
const MIN_OVERLOAD_LENGTH = 64;

interface SheddingQueueOptions<Item> extends WaitQueueLimits {
  readonly toleratedWait: () => ToleratedWait;
  readonly onShed: (item: Item) => void;
  /** Called as an overload begins. */
  readonly onOverload?: (wait: number) => void;
  /** Monotonic milliseconds. */
  readonly now?: () => number;
}

/**
 * A first-in, first-out queue that lets a burst wait, but stays short in an overload, by shedding newcomers and what
 * has waited for too long. It has no timer of its own while it is empty.
 */
export class SheddingQueue<Item> {
  readonly #options: SheddingQueueOptions<Item>;
  readonly #now: () => number;
  readonly #queue: WaitQueue<{ item: Item; since: number }>;
  readonly #detector = new OverloadDetector();
  #tickedAt: number;
  #arrived = 0;
  #shed = 0;
  #taken = 0;
  #takenPerMs = 0;

  constructor(options: SheddingQueueOptions<Item>) {
    this.#options = options;
    this.#now = options.now ?? (() => performance.now());
    this.#queue = new WaitQueue(options, ({ item }) => options.onShed(item));
    this.#tickedAt = this.#now();
  }

  get length(): number {
    return this.#queue.length;
  }

  get first(): Item | undefined {
    return this.#queue.first?.item;
  }

  get isOverloaded(): boolean {
    return this.#detector.isOverloaded;
  }

  /** For a queue that replaces another. Without this, a steady overload would look like a new surge, and not be shed. */
  continueFrom(other: SheddingQueue<Item>): void {
    this.#detector.continueFrom(other.#detector);
    this.#takenPerMs = other.#takenPerMs;
    this.#tickedAt = this.#now();
  }

  /** Call it for every item, also for one that need not wait. */
  countArrival(): void {
    this.#arrived++;
  }

  /** The item may be shed at once. */
  join(item: Item): void {
    const isTooLong = this.isOverloaded && this.#isTooLongToJoin;
    if (isTooLong || !this.#queue.join({ item, since: this.#now() })) this.#refuse(item);
  }

  shift(): Item | undefined {
    this.#taken++;
    return this.#queue.shift()?.item;
  }

  /** Judges whether there is an overload. Call it often while items arrive. */
  review(): void {
    const now = this.#now();
    const ticks = (now - this.#tickedAt) / TICK_MS;
    if (ticks < 1) return;
    const wasOverloaded = this.isOverloaded;
    const wait = now - (this.#queue.first?.since ?? now);
    const state = { ticks, arrived: this.#arrived, shed: this.#shed, taken: this.#taken, length: this.length, wait };
    this.#detector.tick(state, this.#tolerance);
    this.#takenPerMs = this.#taken / (now - this.#tickedAt);
    this.#tickedAt = now;
    this.#arrived = this.#shed = this.#taken = 0;
    if (this.isOverloaded && !wasOverloaded) this.#options.onOverload?.(wait);
  }

  /** Call it when no more items can be taken for now. */
  shedLate(): void {
    this.review();
    if (!this.isOverloaded) return;
    const before = this.#now() - this.#tolerance.growing * SHEDDING_WAIT_SHARE;
    for (let first = this.#queue.first; first && first.since < before; first = this.#queue.first) {
      this.#queue.shift();
      this.#refuse(first.item);
    }
  }

  #refuse(item: Item): void {
    this.#shed++;
    this.#options.onShed(item);
  }

  get #isTooLongToJoin(): boolean {
    const { length } = this;
    return length >= MIN_OVERLOAD_LENGTH && length / this.#takenPerMs > this.#tolerance.growing * JOINING_WAIT_SHARE;
  }

  get #tolerance(): Tolerance {
    return toleranceOf(this.#options.toleratedWait());
  }
}
