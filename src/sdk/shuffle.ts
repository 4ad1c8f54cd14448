import { createHash } from 'node:crypto';

/** A number stays where it is with a chance of one half in each round, so the bias left is 2^-32. */
const ROUNDS = 32;

interface ShuffleRound {
  readonly pivot: number;
  readonly key: number;
}

/**
 * A shuffle of 1..size that tells where one number lands without looking at the others, so that a million places are
 * drawn by sharing one seed. It is "swap or not": each round pairs all numbers off, and a coin swaps each pair.
 */
export class Shuffle {
  readonly #size: number;
  readonly #rounds: readonly ShuffleRound[];
  readonly #reversed: readonly ShuffleRound[];

  constructor(size: number, seed: string) {
    this.#size = size;
    this.#rounds = Array.from({ length: ROUNDS }, (_, round) => {
      const bytes = createHash('sha256').update(`${seed} ${round}`).digest();
      return { pivot: bytes.readUIntBE(0, 6) % size, key: bytes.readInt32BE(6) };
    });
    this.#reversed = this.#rounds.toReversed();
  }

  /** Buyers who joined after the draw keep their order. */
  placeOf(number: number): number {
    return this.#through(this.#rounds, number);
  }

  /** The inverse of `placeOf`. Each round undoes itself. */
  numberAt(place: number): number {
    return this.#through(this.#reversed, place);
  }

  #through(rounds: readonly ShuffleRound[], number: number): number {
    if (number > this.#size) return number;
    let index = number - 1;
    for (const { pivot, key } of rounds) {
      const partner = pivot >= index ? pivot - index : pivot - index + this.#size;
      if (coin(Math.max(index, partner) ^ key)) index = partner;
    }
    return index + 1;
  }
}

/** The top bit of MurmurHash3's finaliser. Stored draws depend on it, so it cannot be replaced by another hash. */
function coin(value: number): boolean {
  const mixed = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  return Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) < 0;
}
