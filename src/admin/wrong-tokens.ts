import { LRUCache } from 'lru-cache';
import type { Clock } from '../sdk/index.js';

const MAX_WRONG_TOKENS = 10;
const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 10_000;

/** As long as what `openssl rand -hex 16` makes. */
const UNGUESSABLE_LENGTH = 32;

interface Window {
  readonly end: number;
  count: number;
  /** The digests of the first different tokens. A program that repeats an old token is not guessing. */
  readonly guesses: Set<string>;
}

/** Counts each address's wrong tokens, and stops one that guesses from finding a right one. */
export class WrongTokens {
  readonly #clock: Clock;
  readonly #windows = new LRUCache<string, Window>({ max: MAX_ADDRESSES });
  /** Each address with the digest of a token that it has been served with. */
  readonly #signedIn = new LRUCache<string, true>({ max: MAX_ADDRESSES });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Counts one. If the address is over the limit, returns the seconds for which it stays so. */
  count(address: string, digest: string): number | undefined {
    const now = this.#clock.now();
    const window = this.#windowOf(address) ?? { end: now + WINDOW_MS, count: 0, guesses: new Set() };
    this.#windows.set(address, window);
    if (window.guesses.size < MAX_WRONG_TOKENS) window.guesses.add(digest);
    return ++window.count > MAX_WRONG_TOKENS ? Math.ceil((window.end - now) / 1000) : undefined;
  }

  /**
   * Whether to serve a right token of this length. Operators and the shop may share a proxy's address with someone who
   * guesses, so only a token that could have been a lucky guess is refused.
   */
  admits(address: string, digest: string, length: number): boolean {
    if (length >= UNGUESSABLE_LENGTH) return true;
    const pair = `${address} ${digest}`;
    const isGuessing = this.#windowOf(address)?.guesses.size === MAX_WRONG_TOKENS;
    if (isGuessing && !this.#signedIn.has(pair)) return false;
    this.#signedIn.set(pair, true);
    return true;
  }

  #windowOf(address: string): Window | undefined {
    const window = this.#windows.get(address);
    return window && window.end > this.#clock.now() ? window : undefined;
  }
}
