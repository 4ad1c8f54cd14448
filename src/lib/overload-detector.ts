/** How often the detector is given the state of a busy queue. */
export const TICK_MS = 50;

/** A queue counts as growing after this many ticks, in each of which it grew by this share of what it served. */
const GROWING_TICKS = 3;
const MIN_GROWTH = 0.1;
/** A shorter queue grows by chance. */
const MIN_GROWING_LENGTH = 64;

/** A queue counts as standing if, for this many ticks, it gets requests, is late, and keeps this share of its length. */
const STANDING_TICKS = 20;
const STANDING_SHARE = 0.9;
/** One stall counts for no more than this many of them. */
const MAX_STALL_TICKS = 4;

/** A surge is this many times the usual rate of requests, which is an average over about `USUAL_TICKS`. */
const SURGE_FACTOR = 10;
const USUAL_TICKS = 40;
/** How long a surge may queue before it is judged. */
const SURGE_TICKS = 40;

/** An overload is over after this many ticks with nothing to shed. */
const COOLDOWN_TICKS = 20;

/** Milliseconds that items may keep on waiting before it counts as an overload. With `off`, it never does. */
export type ToleratedWait = number | 'auto' | 'off';

/** The tolerated milliseconds in a queue that grows, and in one that stands. */
export interface Tolerance {
  readonly growing: number;
  readonly standing: number;
}

/** It acts early on a growing queue, so that nobody waits for as long as in a standing one. */
const AUTO: Tolerance = { growing: 100, standing: 250 };
const OFF: Tolerance = { growing: Infinity, standing: Infinity };

export function toleranceOf(wait: ToleratedWait): Tolerance {
  if (typeof wait === 'number') return { growing: wait, standing: wait };
  return wait === 'auto' ? AUTO : OFF;
}

export interface QueueState {
  /** The time since the last tick, in `TICK_MS`. It is more than 1 after a stall, or for a queue that was idle. */
  readonly ticks: number;
  /** Requests that came since the last tick, whether they had to wait or not. */
  readonly arrived: number;
  /** Requests that were shed since the last tick. */
  readonly shed: number;
  /** Requests that left the queue to be served since the last tick. */
  readonly taken: number;
  readonly length: number;
  /** Milliseconds that the first in the queue has waited. */
  readonly wait: number;
}

/**
 * Tells an overload, in which a queue grows or stands, from what will pass by itself: a burst or a stall, after which
 * the queue shrinks, and the opening of a sale, which is a surge that costs much only until the units are gone.
 */
export class OverloadDetector {
  isOverloaded = false;
  #usualArrivals = 0;
  #surgeTicksLeft = 0;
  /** The queue has not been empty since a surge, whose last requests may be accepted well after they were sent. */
  #followsSurge = false;
  #lastLength = 0;
  #growingTicks = 0;
  #lateTicks = 0;
  /** The queue's greatest length in those ticks. */
  #longest = 0;
  #ticksSinceShed = 0;

  /** Takes over what another has learnt of the load, but not of its queue. */
  continueFrom(other: OverloadDetector): void {
    this.isOverloaded = other.isOverloaded;
    this.#usualArrivals = other.#usualArrivals;
    this.#surgeTicksLeft = other.#surgeTicksLeft;
    this.#followsSurge = other.#followsSurge;
    this.#ticksSinceShed = other.#ticksSinceShed;
  }

  tick(queue: QueueState, { growing, standing }: Tolerance): void {
    const isSurge = this.#isSurge(queue);
    this.#followsSurge = isSurge || (this.#followsSurge && queue.length > 0);
    const grows = this.#grows(queue, growing) && !this.#followsSurge;
    const stands = this.#stands(queue, standing);
    if (this.isOverloaded) {
      this.#ticksSinceShed = (queue.shed > 0 ? -1 : this.#ticksSinceShed) + queue.ticks;
      this.isOverloaded = this.#ticksSinceShed < COOLDOWN_TICKS;
    } else if (!isSurge && (grows || stands)) {
      this.#ticksSinceShed = 0;
      this.isOverloaded = true;
    }
  }

  #isSurge({ ticks, arrived }: QueueState): boolean {
    const rate = arrived / ticks;
    this.#surgeTicksLeft -= ticks;
    if (this.#surgeTicksLeft <= 0 && rate > SURGE_FACTOR * (this.#usualArrivals + 1))
      this.#surgeTicksLeft = SURGE_TICKS;
    this.#usualArrivals += (rate - this.#usualArrivals) * (1 - Math.exp(-ticks / USUAL_TICKS));
    return this.#surgeTicksLeft > 0;
  }

  #grows({ taken, length, wait }: QueueState, toleratedWait: number): boolean {
    // With nothing taken, it may be only a stall of whatever takes them.
    this.#growingTicks = taken > 0 && length - this.#lastLength > taken * MIN_GROWTH ? this.#growingTicks + 1 : 0;
    this.#lastLength = length;
    const isLong = length >= MIN_GROWING_LENGTH && wait > toleratedWait;
    return isLong && this.#growingTicks >= GROWING_TICKS;
  }

  #stands({ ticks, arrived, length, wait }: QueueState, toleratedWait: number): boolean {
    const isLate = wait > toleratedWait && arrived > 0 && length >= this.#longest * STANDING_SHARE;
    this.#lateTicks = isLate ? this.#lateTicks + Math.min(ticks, MAX_STALL_TICKS) : 0;
    this.#longest = isLate ? Math.max(this.#longest, length) : 0;
    return this.#lateTicks >= STANDING_TICKS;
  }
}
