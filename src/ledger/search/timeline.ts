import { type SaleEvent, seqOf } from '../model/events.js';
import { type Claim, isTaken } from '../model/records.js';
import type { EventLog } from './source.js';

/** Of more changes, the first and the latest are kept. */
export const MAX_CHANGES = 500;
/** With more periods than this that have had an event, periods become longer. */
export const MAX_PERIODS = 600;
/** Each is a multiple of the one before, so that periods can be merged. */
const PERIOD_SECONDS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 21_600, 86_400, 604_800];

export const FLOWS = [
  'claimed',
  'sold',
  'expired',
  'released',
  'in_doubt',
  'failed',
  'refund_due',
  'refunded',
] as const;

/** The units of the claims that were made, and of those that entered each state. */
export type UnitFlows = Record<(typeof FLOWS)[number], number>;

export interface TimelinePeriod extends UnitFlows {
  at: number;
}

export interface TimelineChange {
  at: number;
  /** The type of a sale's event, or `all_taken` or `sold_out`, which follow from the claims. */
  type: string;
  stock: number;
  automatic?: true;
}

/** What has happened in a sale, in a size that does not depend on its number of claims. An archive file keeps it. */
export interface Timeline {
  changes: TimelineChange[];
  changes_left_out: number;
  period_ms: number;
  /** In order. A period in which nothing happened is left out. */
  periods: TimelinePeriod[];
  /** The time of the first event that was read, and of the first claim among them. */
  from?: number;
  first_claim_at?: number;
  /** Some events had been trimmed or lost. */
  lacks_events: boolean;
  /** Whether `changes` has every `all_taken` and `sold_out`. */
  has_levels: boolean;
}

export const noFlows = (): UnitFlows => Object.fromEntries(FLOWS.map((flow) => [flow, 0])) as UnitFlows;

/** Adds up units by time, in the shortest periods of which there are few enough. */
export class PeriodCounter {
  #step = 0;
  #periods = new Map<number, TimelinePeriod>();

  get period_ms(): number {
    return (PERIOD_SECONDS[this.#step] as number) * 1000;
  }

  get periods(): TimelinePeriod[] {
    return [...this.#periods.values()].map((period) => ({ ...period })).sort((a, b) => a.at - b.at);
  }

  add(at: number, flow: keyof UnitFlows, units: number): void {
    this.#periodAt(at)[flow] += units;
    while (this.#periods.size > MAX_PERIODS && this.#step < PERIOD_SECONDS.length - 1) {
      const shorter = this.#periods.values();
      this.#step++;
      this.#periods = new Map();
      for (const period of shorter) for (const flow of FLOWS) this.#periodAt(period.at)[flow] += period[flow];
    }
  }

  #periodAt(time: number): TimelinePeriod {
    const at = time - (time % this.period_ms);
    const period = this.#periods.get(at) ?? { at, ...noFlows() };
    this.#periods.set(at, period);
    return period;
  }
}

const flowOf = (type: string) => (type === 'queued' ? 'claimed' : FLOWS.find((flow) => flow === type));

/** Makes a timeline from a sale's events. It can stop anywhere, and later reads only what is new. */
export class TimelineBuilder {
  readonly #maxClaims: number;
  readonly #counter = new PeriodCounter();
  readonly #changes: TimelineChange[] = [];
  #changesLeftOut = 0;
  #position = 0;
  #seq = 0;
  #lacksEvents = false;
  #from: number | undefined;
  #firstClaimAt: number | undefined;
  #stock = 0;
  /** The units of each claim that has some, negative once they are sold. Undefined if they cannot all be known. */
  #units: Map<string, number> | undefined = new Map();
  #taken = 0;
  #sold = 0;
  /** Holds come and go, so `all_taken` is noted only once for each supply of stock. */
  #wasAllTaken = false;
  #isSoldOut = false;

  /** To tell when the units ran out, it remembers up to `maxClaims` claims that have some. */
  constructor(maxClaims: number) {
    this.#maxClaims = maxClaims;
  }

  get timeline(): Timeline {
    const { period_ms, periods } = this.#counter;
    return {
      ...{ changes: [...this.#changes], changes_left_out: this.#changesLeftOut, period_ms, periods },
      ...{ from: this.#from, first_claim_at: this.#firstClaimAt },
      ...{ lacks_events: this.#lacksEvents, has_levels: this.#units !== undefined },
    };
  }

  /** Resolves with whether it got to the log's end before the time was up. Calls must not overlap. */
  async read(log: EventLog, timeIsUp?: AbortSignal): Promise<boolean> {
    this.#position = Math.max(this.#position, log.start);
    while (this.#position < log.end) {
      const { events, next } = await log.read(this.#position);
      for (const event of events) this.#add(event);
      this.#position = next;
      if (timeIsUp?.aborted) break;
    }
    return this.#position >= log.end;
  }

  #add({ id, type, at, claim, stock, automatic, key }: SaleEvent): void {
    this.#from ??= at;
    if (seqOf(id) !== this.#seq + 1) {
      this.#lacksEvents = true;
      this.#units = undefined;
    }
    this.#seq = seqOf(id);
    if (claim) this.#addClaim(type, at, claim);
    else if (key === undefined && type !== 'noted' && stock !== undefined) {
      if (stock > this.#stock) this.#wasAllTaken = false;
      this.#stock = stock;
      this.#addChange({ at, type, stock, automatic });
    }
    if (this.#units) this.#noteLevels(at);
  }

  #addClaim(type: string, at: number, { id, state, quantity }: Claim): void {
    if (quantity === 0) return;
    const flow = flowOf(type);
    if (flow) this.#counter.add(at, flow, quantity);
    if (flow === 'claimed') this.#firstClaimAt ??= at;
    const units = this.#units;
    if (!units) return;
    const before = units.get(id) ?? 0;
    const after = state === 'sold' ? -quantity : isTaken(state) ? quantity : 0;
    this.#taken += Math.abs(after) - Math.abs(before);
    this.#sold += Math.max(0, -after) - Math.max(0, -before);
    if (after === 0) units.delete(id);
    else if (units.set(id, after).size > this.#maxClaims) this.#units = undefined;
  }

  #noteLevels(at: number): void {
    const stock = this.#stock;
    if (this.#taken > 0 && this.#taken >= stock && !this.#wasAllTaken) {
      this.#wasAllTaken = true;
      this.#addChange({ at, type: 'all_taken', stock });
    }
    const isSoldOut = this.#sold > 0 && this.#sold >= stock;
    if (isSoldOut && !this.#isSoldOut) this.#addChange({ at, type: 'sold_out', stock });
    this.#isSoldOut = isSoldOut;
  }

  #addChange(change: TimelineChange): void {
    if (this.#changes.push(change) <= MAX_CHANGES) return;
    this.#changes.splice(MAX_CHANGES / 2, 1);
    this.#changesLeftOut++;
  }
}
