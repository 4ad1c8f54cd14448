import { Line } from 'sluice-gateway/sdk';
import type { Release } from './redis-level.js';
import { UNSHARED_FOR } from './store.js';

const MOST_WAITERS = 50_000;

/** Waiters sit through this many fetches that fail or hang. */
export const ATTEMPTS = 3;

/** While an old copy stands in for a failing shop, the shop is tried this often. */
const RETRY_AFTER = 1000;

/** `lead`: this waiter is to make the fetch. `look`: the shelf has changed, so look again. */
export type Cue = 'lead' | 'look' | 'failed' | 'timeout' | 'full';

/**
 * How a leader's turn ends. `settled`: there is nothing left to wait for. `refused`: a later step or the shop refused this one request.
 * `covered`: the fetch failed, and an old copy stands in.
 */
export type Ending = 'settled' | 'unshared' | 'refused' | 'failed' | 'covered';

/** Ends a leader's turn. */
export type Turn = (ending: Ending) => void;

/** The requests of one worker that want the same page. One at a time leads, and the others wait in line. */
export class Flight {
  /** Gives back the locks of the gateway and the fleet, while this flight has them. */
  #release: Release | undefined;
  #lapse: NodeJS.Timeout | undefined;
  #turn = 0;
  #failures = 0;
  #landed = false;
  readonly #line: Line<(cue: Cue) => void>;
  readonly #lockTime: number;
  readonly #onLanding: () => void;

  constructor(lockTime: number, onLanding: () => void) {
    this.#line = new Line({ capacity: MOST_WAITERS, patience: ATTEMPTS * lockTime }, (wake) => wake('timeout'));
    this.#lockTime = lockTime;
    this.#onLanding = onLanding;
  }

  get locked(): boolean {
    return this.#release !== undefined;
  }

  get landed(): boolean {
    return this.#landed;
  }

  wait(): Promise<Cue> {
    return new Promise((resolve) => this.#line.join(resolve) ?? resolve('full'));
  }

  /** The locks are kept for `lockTime`. A leader that takes longer goes on, but the next in line fetches too. */
  hold(release: Release): void {
    this.#release = release;
    if (this.#landed) this.#unlock();
    else this.#lapse = setTimeout(() => this.#replaceLeader('timeout'), this.#lockTime).unref();
  }

  takeTurn(): Turn {
    const turn = ++this.#turn;
    return (ending) => {
      // A leader that has been replaced may still bring what everyone is waiting for.
      if (ending === 'settled' || ending === 'unshared') this.land('look', ending === 'unshared' ? UNSHARED_FOR : 0);
      else if (turn !== this.#turn || this.#landed) return;
      else if (ending === 'failed') this.#replaceLeader('failed');
      else if (ending === 'refused') this.handOver();
      else this.#rest();
    };
  }

  handOver(): void {
    this.#turn++;
    const next = this.#line.shift();
    if (next) next('lead');
    else this.land('look');
  }

  land(cue: Cue, unsharedFor = 0): void {
    if (this.#landed) return;
    this.#landed = true;
    this.#unlock(unsharedFor);
    this.#onLanding();
    this.#wakeAll(cue);
  }

  #replaceLeader(cause: 'failed' | 'timeout'): void {
    this.#unlock();
    if (++this.#failures < ATTEMPTS) this.handOver();
    else this.land(cause);
  }

  /** Keeps the locks a little longer, so that every worker and gateway serves its old copy meanwhile. */
  #rest(): void {
    clearTimeout(this.#lapse);
    this.#lapse = setTimeout(() => this.land('look'), RETRY_AFTER).unref();
    this.#wakeAll('look');
  }

  #unlock(unsharedFor = 0): void {
    clearTimeout(this.#lapse);
    this.#release?.(unsharedFor);
    this.#release = undefined;
  }

  #wakeAll(cue: Cue): void {
    while (this.#line.length > 0) this.#line.shift()?.(cue);
  }
}
