import { performance } from 'node:perf_hooks';
/** A deadline that is moved far more often than it passes. Putting it off touches no timer. */
export class MovingDeadline {
  readonly #onPassed: () => void;
  /** By `performance.now()`. */
  #at = Infinity;
  #timerAt = Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(onPassed: () => void) {
    this.#onPassed = onPassed;
  }

  /** It may be true before `onPassed` is called, since a busy thread runs its timers late. */
  get hasPassed(): boolean {
    return performance.now() >= this.#at;
  }

  setIn(milliseconds: number): void {
    this.#at = performance.now() + milliseconds;
    if (this.#at < this.#timerAt) this.#startTimer();
  }

  clear(): void {
    this.#at = Infinity;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#at = this.#timerAt = Infinity;
  }

  #startTimer(): void {
    clearTimeout(this.#timer);
    this.#timerAt = this.#at;
    this.#timer = setTimeout(this.#onTimer, Math.ceil(this.#at - performance.now())).unref();
  }

  readonly #onTimer = (): void => {
    this.#timerAt = Infinity;
    if (this.hasPassed) this.#onPassed();
    else if (this.#at < Infinity) this.#startTimer();
  };
}
