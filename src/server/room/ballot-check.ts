import { OperatorError } from '../../lib/errors.js';
import { type BallotDocument, type BallotEntries, commitmentOf, drawKey, laneShuffle } from '../../sdk/draw.js';

/** What someone knows of a ballot from elsewhere. */
export interface BallotClaims {
  /** As it was published before the draw. */
  commitment?: string;
  /** An entrant's id, and the place that they were told. */
  entry?: string;
  place?: number;
}

export interface DrawnPlace {
  lane: string;
  place: number;
  entry: string;
}

/** A ballot's draw, recomputed from its document alone. */
export class BallotCheck {
  readonly key: string;
  readonly entries: BallotEntries;
  /** The place of the entry that was asked about. */
  readonly entrant: DrawnPlace | undefined;
  /** A sentence for each thing that does not match. */
  readonly mismatches: string[] = [];

  constructor({ sale, closes_at, commitment, seed, entries }: BallotDocument, claims: BallotClaims) {
    if (seed === undefined || entries === undefined) {
      const advice = `Keep its commitment for --commitment: ${commitment}`;
      throw new OperatorError(`the ballot of ${sale} has no draw yet; entries close at ${closes_at}. ${advice}`);
    }
    this.key = drawKey(seed, entries);
    this.entries = entries;
    this.#checkSeed(seed, commitment.toLowerCase(), claims.commitment?.toLowerCase());
    this.#checkRepeats();
    this.entrant = claims.entry === undefined ? undefined : this.#findEntrant(claims.entry, claims.place);
  }

  /** Each lane's places in order, up to the first `limit` of each. */
  *order(limit = Infinity): Generator<DrawnPlace> {
    for (const [lane, ids] of Object.entries(this.entries)) {
      const shuffle = laneShuffle(this.key, lane, ids.length);
      for (let place = 1; place <= Math.min(limit, ids.length); place++)
        yield { lane, place, entry: ids[shuffle.numberAt(place) - 1] as string };
    }
  }

  #checkSeed(seed: string, published: string, earlier = published): void {
    const actual = commitmentOf(seed);
    if (actual !== published)
      this.mismatches.push(`The seed is not the one committed to: its hash is ${actual}, and not ${published}.`);
    if (earlier !== published)
      this.mismatches.push(`The commitment has changed: it was ${earlier}, and is now ${published}.`);
  }

  /** An empty id stands for an entry whose record was lost, and there may be many. */
  #checkRepeats(): void {
    const seen = new Set<string>();
    const repeated = Object.values(this.entries)
      .flat()
      .filter((id) => id !== '' && (seen.has(id) || !seen.add(id)));
    const others = repeated.length > 1 ? `, and there are ${repeated.length - 1} more repeats` : '';
    if (repeated.length > 0) this.mismatches.push(`The entry ${repeated[0]} is listed more than once${others}.`);
  }

  #findEntrant(entry: string, told: number | undefined): DrawnPlace | undefined {
    for (const [lane, ids] of Object.entries(this.entries)) {
      const number = ids.indexOf(entry) + 1;
      if (number === 0) continue;
      const place = laneShuffle(this.key, lane, ids.length).placeOf(number);
      if (told !== undefined && told !== place)
        this.mismatches.push(`The draw gives the entry ${entry} place ${place}, and not place ${told}.`);
      return { lane, place, entry };
    }
    this.mismatches.push(`The entry ${entry} is not among the published entries.`);
    return undefined;
  }
}
