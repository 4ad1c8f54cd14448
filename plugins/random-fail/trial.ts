import type { Clock, Outcome, Watcher } from 'sluice-gateway/sdk';
import type { Governor } from './governor.js';

/** Not 500: in many shops, any one client can provoke that at will. */
const FAILURES = [502, 503, 504];

/** Tells the governor how one request fares. A slow one is reported once it is late, since it may never be answered. */
export class Trial implements Watcher {
  readonly #governor: Governor;
  readonly #entered: number;
  readonly #clock: Clock;
  readonly #timer: NodeJS.Timeout | undefined;
  #judged = false;

  constructor(governor: Governor, entered: number, clock: Clock, latency: number | undefined) {
    this.#governor = governor;
    this.#entered = entered;
    this.#clock = clock;
    this.#timer = latency === undefined ? undefined : setTimeout(() => this.#judge(false), latency);
  }

  onHead(status: number): void {
    this.#judge(!FAILURES.includes(status));
  }

  onEnd({ fault }: Outcome): void {
    clearTimeout(this.#timer);
    if (fault === 'upstream') this.#judge(false);
    this.#governor.leave();
  }

  #judge(good: boolean): void {
    if (!this.#judged) this.#governor.judge(this.#entered, good, this.#clock.now());
    this.#judged = true;
  }
}
