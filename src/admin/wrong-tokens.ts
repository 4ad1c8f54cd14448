import { LRUCache } from 'lru-cache';
import type { Clock } from '../sdk/index.js';

const MAX_WRONG_TOKENS = 10;
const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 10_000;

/** Counts each address's wrong tokens. Right tokens never come here, so nobody can lock an operator out. */
export class WrongTokens {
  readonly #clock: Clock;
  readonly #windows = new LRUCache<string, { end: number; count: number }>({ max: MAX_ADDRESSES });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Counts one. If the address is over the limit, returns the seconds for which it stays so. */
  count(address: string): number | undefined {
    const now = this.#clock.now();
    const known = this.#windows.get(address);
    const window = known && known.end > now ? known : { end: now + WINDOW_MS, count: 0 };
    this.#windows.set(address, window);
    return ++window.count > MAX_WRONG_TOKENS ? Math.ceil((window.end - now) / 1000) : undefined;
  }
}
