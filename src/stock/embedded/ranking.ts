import TinyQueue from 'tinyqueue';
import type { Claim } from '../model.js';

export interface Ranked {
  at: number;
  id: string;
}

/** The claims to which `rank` gives a number, lowest first. An entry that no longer fits is dropped when it comes up. */
export class Ranking {
  readonly #claims: ReadonlyMap<string, Claim>;
  readonly #rank: (claim: Claim) => number | undefined;
  readonly #heap = new TinyQueue<Ranked>([], (a, b) => a.at - b.at || (a.id < b.id ? -1 : 1));

  constructor(claims: ReadonlyMap<string, Claim>, rank: (claim: Claim) => number | undefined) {
    this.#claims = claims;
    this.#rank = rank;
  }

  get first(): Ranked | undefined {
    for (let first = this.#heap.peek(); first; first = this.#heap.peek()) {
      const claim = this.#claims.get(first.id);
      if (claim && this.#rank(claim) === first.at) return first;
      this.#heap.pop();
    }
    return undefined;
  }

  /** To be called whenever a claim has changed. */
  note(claim: Claim): void {
    const at = this.#rank(claim);
    if (at !== undefined) this.#heap.push({ at, id: claim.id });
  }
}
