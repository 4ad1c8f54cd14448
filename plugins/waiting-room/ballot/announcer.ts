import { type Announcement, causeOf, type Host, type Sale, throttleLog } from 'sluice-gateway/sdk';
import { EXPIRED, type LineChange, RUNNING, type SyncResult } from '../store/model.js';
import type { LineView } from '../sync/line-view.js';
import type { Ballot } from './ballot.js';

/** Turns the store's log into the sale's events. The store hands out each part until it hears that it was announced. */
export class BallotAnnouncer {
  readonly #sale: Sale;
  readonly #ballot: Ballot;
  readonly #view: LineView;
  readonly #host: Host;
  readonly #complain: ReturnType<typeof throttleLog>;
  #done = { copy: '', cursor: 0 };
  #isBusy = false;

  constructor(sale: Sale, ballot: Ballot, view: LineView, host: Host) {
    this.#sale = sale;
    this.#ballot = ballot;
    this.#view = view;
    this.#host = host;
    this.#complain = throttleLog((facts) => host.log.warn(facts, "the ballot's events have to wait"));
  }

  /** How far in the log the events have been announced by this worker. */
  get announced(): number {
    return this.#done.copy === this.#view.read.copy ? this.#done.cursor : 0;
  }

  take({ copy, cursor, unannounced, unannouncedEnd }: SyncResult): void {
    const isDone = unannouncedEnd - unannounced.length < this.announced;
    // The view must have the entries that the events name.
    if (this.#isBusy || unannounced.length === 0 || isDone || cursor < unannouncedEnd) return;
    this.#isBusy = true;
    this.#host.background(async () => {
      const cause = await this.#announce(unannounced).catch(causeOf);
      if (cause) this.#complain({ sale: this.#sale.name, cause });
      else this.#done = { copy, cursor: unannouncedEnd };
      this.#isBusy = false;
    });
  }

  /** Returns why it failed, if it did. */
  async #announce(changes: readonly LineChange[]): Promise<string | undefined> {
    const events = {
      'ballot.drawn': changes.filter(([kind]) => kind === 'drawn').map(() => this.#drawn()),
      'ballot.won': this.#passes(changes, RUNNING),
      'ballot.expired': this.#passes(changes, EXPIRED),
    };
    for (const [type, items] of Object.entries(events)) {
      const refused = items.length > 0 && (await this.#sale.announce(type, items));
      if (refused) return refused.reason;
    }
    return undefined;
  }

  #drawn(): Announcement {
    const { commitment, seed } = this.#ballot.document();
    return { key: commitment, data: { commitment, seed, entries: this.#view.total('drawn') } };
  }

  #passes(changes: readonly LineChange[], state: number): Announcement[] {
    return changes.flatMap((change) => {
      if (change[0] !== 'pass' || change[3] !== state) return [];
      const [, place, until] = change;
      const number = this.#view.numberAt(place);
      if (!this.#ballot.includes(number) || this.#view.evicted.has(number)) return [];
      const data = { ...this.#ballot.factsOf(number), pass_until: new Date(until).toISOString() };
      return { key: `${number}-${until}`, data };
    });
  }
}
