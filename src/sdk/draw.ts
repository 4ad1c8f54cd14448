import { createHash } from 'node:crypto';
import { Shuffle } from './shuffle.js';

// A ballot's draw. docs/ballot.md describes it to those who check one, so no step of it may change.

/** The lane of all who fit no other. */
const GENERAL_LANE = 'general';

/** Each lane's entries, by their ids, in the order in which they were made. */
export type BallotEntries = Readonly<Record<string, readonly string[]>>;

/** What a ballot publishes. `seed` and `entries` are added after the draw. */
export interface BallotDocument {
  readonly format: 1;
  readonly sale: string;
  readonly opens_at: string;
  readonly closes_at: string;
  readonly commitment: string;
  readonly seed?: string;
  readonly entries?: BallotEntries;
}

export const commitmentOf = (seed: string): string => createHash('sha256').update(seed).digest('hex');

/** It depends on every entry, so the seed alone does not tell who wins. */
export function drawKey(seed: string, entries: BallotEntries): string {
  const hash = createHash('sha256').update(`${seed}\n`);
  for (const lane of Object.keys(entries).sort()) {
    const ids = entries[lane] as readonly string[];
    if (ids.length > 0) hash.update(`${lane} ${ids.length}\n${ids.join('\n')}\n`);
  }
  return hash.digest('hex');
}

/** The order of a lane that has `count` entries. */
export const laneShuffle = (key: string, lane: string, count: number): Shuffle =>
  new Shuffle(count, lane === GENERAL_LANE ? key : `${key} ${lane}`);
