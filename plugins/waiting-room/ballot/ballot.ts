import { createHash, randomBytes } from 'node:crypto';
import { type BallotDocument, commitmentOf, drawKey, type Keyring, laneShuffle } from 'sluice-gateway/sdk';
import type { BallotTerms } from '../options.js';
import {
  type BallotReport,
  isUsed,
  LANE_SPAN,
  type LineState,
  laneIndexOf,
  WITHDRAWN,
  withinLane,
} from '../store/model.js';
import type { LineView } from '../sync/line-view.js';

/** What has become of an entry. */
export type EntryResult = 'entered' | 'drawing' | 'waiting' | 'won' | 'bought' | 'expired' | 'evicted';

/** An entry as operators and events see it. */
export interface EntryFacts {
  entry: string;
  lane: string | undefined;
  place: number | undefined;
  account: string | undefined;
}

/**
 * The entries and the draw of one ballot. An entry is a random id, and for a buyer who has an account, a colon and the
 * account's id, encrypted. A guest's entry that has moved to another session has two colons and the number of moves.
 * The order depends on the seed and on every id, so the seed alone does not tell who will win.
 */
export class Ballot {
  readonly terms: BallotTerms;
  /** The members of the document that are known from the start. */
  readonly announcement: Pick<BallotDocument, 'opens_at' | 'closes_at' | 'commitment'>;
  readonly #sale: string;
  readonly #view: LineView;
  readonly #keyring: Keyring;
  /** Derived from `secret`, so that no loss of data can break the commitment. */
  readonly #seed: string;
  #draw: { of: string; draw: BallotReport['draw'] } | undefined;

  constructor(sale: string, terms: BallotTerms, view: LineView, keyring: Keyring) {
    this.terms = terms;
    this.#sale = sale;
    this.#view = view;
    this.#keyring = keyring;
    this.#seed = createHash('sha256')
      .update(keyring.sign(`ballot ${terms.opens_at}`))
      .digest('hex');
    this.announcement = {
      opens_at: new Date(terms.opens_at).toISOString(),
      closes_at: new Date(terms.closes_at).toISOString(),
      commitment: commitmentOf(this.#seed),
    };
  }

  /** The entries are final, and there has been no draw. */
  get isDue(): boolean {
    const { mark } = this.#view;
    return mark?.closed === true && mark.seed === '';
  }

  newEntry(account: string | undefined): string {
    const id = randomBytes(12).toString('hex');
    return account === undefined ? id : `${id}:${this.#keyring.seal(Buffer.from(account), id)}`;
  }

  /** What the store adds to the entry of a guest who logs in. The entry's id may not have reached this worker yet. */
  sealFor(buyer: string, account: string): string {
    return this.#keyring.seal(Buffer.from(account), buyer);
  }

  /** Undefined for a number that is not an entry's. */
  idOf(number: number): string | undefined {
    return this.#view.entries.get(number)?.entry.split(':')[0];
  }

  numberWithId(id: string): number | undefined {
    for (const [number, { entry }] of this.#view.entries) {
      if (entry.startsWith(id) && this.idOf(number) === id) return number;
    }
    return undefined;
  }

  /** Whether the number is in the draw, or will be. */
  includes(number: number): boolean {
    return !this.#view.mark?.closed || withinLane(number) <= (this.#view.laneOf(number)?.drawn ?? 0);
  }

  resultOf(number: number, now: number): EntryResult {
    const view = this.#view;
    if (view.evicted.has(number)) return 'evicted';
    const place = view.placeOf(number);
    if (place === undefined) return view.mark?.closed ? 'drawing' : 'entered';
    const pass = view.passes.get(place);
    if (!pass || pass.state === WITHDRAWN) return 'waiting';
    return isUsed(pass.state) ? 'bought' : pass.until > now ? 'won' : 'expired';
  }

  factsOf(number: number): EntryFacts {
    const view = this.#view;
    const { buyer = '', entry: stored = '' } = view.entries.get(number) ?? {};
    const [entry = '', sealed] = stored.split(':');
    const place = view.placeOf(number);
    const opened = sealed ? (this.#keyring.open(sealed, entry) ?? this.#keyring.open(sealed, buyer)) : undefined;
    const account = opened?.toString();
    return { entry, lane: view.laneOf(number)?.name, place: place && withinLane(place), account };
  }

  /** The draw to propose to the store, once it is due. */
  draw(): BallotReport['draw'] {
    const { read, mark, entries, evicted } = this.#view;
    if (!mark || !this.isDue) return undefined;
    const of = `${read.copy} ${entries.size} ${evicted.size}`;
    if (this.#draw?.of === of) return this.#draw.draw;
    const seed = drawKey(this.#seed, this.#idsByLane(mark));
    const shuffles = mark.lanes.map(({ name, drawn }) => laneShuffle(seed, name, drawn));
    const dropped = [...evicted.keys()].map(
      (number) => number - withinLane(number) + (shuffles[laneIndexOf(number)]?.placeOf(withinLane(number)) ?? 0),
    );
    this.#draw = { of, draw: { seed, dropped } };
    return this.#draw.draw;
  }

  /** The seed and the entries are in it only after the draw. */
  document(): BallotDocument {
    const { mark } = this.#view;
    const drawn = mark?.seed ? { seed: this.#seed, entries: this.#idsByLane(mark) } : {};
    return { format: 1, sale: this.#sale, ...this.announcement, ...drawn };
  }

  #idsByLane({ lanes }: LineState): Record<string, string[]> {
    const idsOf = (base: number, length: number) =>
      Array.from({ length }, (_, index) => this.idOf(base + index + 1) ?? '');
    const entered = lanes.map(({ name, drawn }, index) => [name, idsOf(index * LANE_SPAN, drawn)] as const);
    // A lane that is added after the draw must not change the document.
    return Object.fromEntries(entered.filter(([, ids], index) => index === 0 || ids.length > 0));
  }
}
