import type { Host } from 'sluice-gateway/sdk';
import { FadingCounts } from './counts.js';
import type { ChallengeTerms } from './options.js';

/** The load is an average over about this long. */
const LOAD_PERIOD_MS = 10_000;

/** One customer may have a whole /48, with 65,536 networks of /64. It counts as this many addresses. */
const ADDRESSES_PER_SITE = 16;

/** The /48 of a /64 such as `2001:db8::/64`, which the field `ip` gives for an IPv6 client. */
const siteOf = (network: string) => [...network.slice(0, network.indexOf('::')).split(':'), 0, 0].slice(0, 3).join(':');

/**
 * Sets the work of each new challenge. Challenges count when they are issued, solved or not, so fetching many before
 * solving any gains nothing.
 */
export class Difficulty {
  readonly #terms: ChallengeTerms;
  readonly #byAddress: FadingCounts;
  readonly #load: FadingCounts;
  /** The count of `#load` at the rate `busy`. */
  readonly #busyLoad: number;

  constructor(terms: ChallengeTerms, host: Host) {
    this.#terms = terms;
    this.#byAddress = new FadingCounts(host, `addresses ${terms.name}`, terms.lasts);
    this.#load = new FadingCounts(host, `load ${terms.name}`, LOAD_PERIOD_MS);
    this.#busyLoad = Math.max(1, (terms.busy.count * LOAD_PERIOD_MS) / terms.busy.period);
  }

  /** Counts a challenge, and returns the most tries that it may take. */
  next(address: string, now: number): number {
    const { work, perAddress } = this.#terms;
    const bySite = address.includes(':') ? this.#byAddress.add(siteOf(address), now) / ADDRESSES_PER_SITE : 0;
    const use = Math.max(this.#byAddress.add(address, now), bySite) / perAddress;
    // An address past its allowance adds no load, or one client could make everyone's work the hardest.
    const load = this.#load.add('', now, use <= 1 ? 1 : 0) / this.#busyLoad;
    return Math.min(work.max, Math.round(work.min * Math.max(1, use) * Math.max(1, load)));
  }

  /** Takes in how many challenges an address has solved on all gateways. */
  learn(address: string, solved: number, now: number): void {
    this.#byAddress.raiseTo(address, now, solved);
  }
}
