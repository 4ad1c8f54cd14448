import { randomInt } from 'node:crypto';

/** A set that may claim a key that it was never given, and never denies one that it was. */
export class BloomFilter {
  readonly #words: Int32Array;
  readonly #bits: number;
  readonly #probes: number;
  /** Random, so that no one can work out beforehand which absent keys pass. */
  readonly #seed: number;

  constructor(capacity: number, falsePositives: number, seed = randomInt(2 ** 31)) {
    const bitsPerKey = -Math.log(falsePositives) / Math.LN2 ** 2;
    // A very small filter falls well short of its theory, so none is very small.
    this.#words = new Int32Array(Math.ceil((Math.max(capacity, 1000) * bitsPerKey) / 32));
    this.#bits = this.#words.length * 32;
    this.#probes = Math.max(1, Math.round(bitsPerKey * Math.LN2));
    this.#seed = seed;
  }

  add(key: string): void {
    this.#probe(key, true);
  }

  mayHave(key: string): boolean {
    return this.#probe(key, false);
  }

  /** Two hashes stand in for all of them: probe `n` is a scrambling of `first + n * second`. */
  #probe(key: string, adding: boolean): boolean {
    let first = this.#seed;
    let second = ~this.#seed;
    for (let i = 0; i < key.length; i++) {
      first = scramble(first ^ key.charCodeAt(i));
      second = scramble(second + key.charCodeAt(i) + first);
    }
    for (let probe = 0; probe < this.#probes; probe++) {
      const bit = (scramble(first + Math.imul(probe, second | 1)) >>> 0) % this.#bits;
      const word = this.#words[bit >>> 5] as number;
      if (adding) this.#words[bit >>> 5] = word | (1 << bit);
      else if ((word & (1 << bit)) === 0) return false;
    }
    return true;
  }
}

/** The constants are those of MurmurHash3's final mix. */
function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
