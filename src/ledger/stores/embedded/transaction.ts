import type { Command, ResultCode, ResultExtras } from '../../model/commands.js';
import type { SaleEvent } from '../../model/events.js';
import {
  type Adjustment,
  availableIn,
  type Claim,
  dueOf,
  isOpen,
  type OrderNews,
  type SaleRecord,
  SWEEP_FOR_UNITS,
} from '../../model/records.js';
import type { BuyerRecord, SaleData } from './sale-data.js';
import { overdue } from './time.js';

/** The changes of one step, which can be rolled back if the journal write fails. */
export class Transaction {
  readonly data: SaleData;
  readonly now: number;
  /** The claims for the result. */
  readonly shown: Claim[] = [];
  readonly extras: ResultExtras = {};
  readonly events: SaleEvent[] = [];
  readonly news: OrderNews[] = [];
  adjustment: Adjustment | undefined;
  /** The step's input had the shop's answer to a claim, and it is to be kept. */
  keepsAnswer = false;
  readonly #saleBefore: SaleRecord;
  readonly #claimsBefore = new Map<string, Claim | undefined>();
  readonly #newsBefore: OrderNews[] = [];
  #sweptForUnits = 0;
  /** Set once a sweep has left no claim overdue. */
  #isSwept = false;

  constructor(data: SaleData, now: number) {
    this.data = data;
    this.now = now;
    this.#saleBefore = { ...data.sale };
  }

  get sale(): SaleRecord {
    return this.data.sale;
  }

  get changedTerms(): boolean {
    return this.sale.terms_seq !== this.#saleBefore.terms_seq;
  }

  /** A claim, brought up to date: no step depends on how far the sweep has come. */
  claim(id: string): Claim | undefined {
    const claim = this.data.claims.get(id);
    if (!claim || (dueOf(claim) ?? Infinity) > this.now) return claim;
    const [event, changes] = overdue(claim, this.now);
    const changed = { ...claim, ...changes };
    this.#write(event, changed);
    return changed;
  }

  /** A buyer's `units` and `lapses`, and their open claims, oldest first, all up to date. */
  buyer(id: string): { units: number; lapses: number; claims: Claim[] } {
    const claims: Claim[] = [];
    for (const open of this.data.buyer(id).open.toSorted()) {
      const claim = this.claim(open);
      if (claim && isOpen(claim.state)) claims.push(claim);
    }
    const { units, lapses } = this.data.buyer(id);
    return { units, lapses, claims };
  }

  /** A buyer's record, up to date. Their claims are read only if one can be overdue. */
  buyerRecord(id: string): BuyerRecord {
    if (!this.#isSwept) this.buyer(id);
    return this.data.buyer(id);
  }

  /** Whether that many units are free, counting those of holds that are overdue. */
  isAvailable(quantity: number): boolean {
    while (quantity > availableIn(this.sale) && this.#sweptForUnits < SWEEP_FOR_UNITS && this.sweep(1)) {
      this.#sweptForUnits++;
    }
    return quantity <= availableIn(this.sale);
  }

  show(claims: Claim[], code: ResultCode = 'ok'): ResultCode {
    this.shown.push(...claims);
    return code;
  }

  /** A change made by a command, as opposed to a timeout. */
  change(event: string, claim: Claim, changes: Partial<Claim>): void {
    // V8 is several times slower to add members after a spread.
    const changed = Object.assign({}, claim, changes);
    changed.rev = claim.rev + 1;
    if (changed.callbacks && changed.state !== 'held' && changed.state !== 'in_doubt') changed.callbacks = undefined;
    if (claim.callbacks && !changed.callbacks) changed.paying_at = changed.cancel_pending = undefined;
    if (changed.cancelled && changed.state !== 'released') changed.cancelled = undefined;
    if (changed.state === 'sold' && claim.state !== 'sold') this.data.recentSales.add(claim.buyer, this.now);
    if (changed.state !== 'sold' && claim.state === 'sold') this.data.recentSales.forget(claim.buyer);
    this.#write(event, changed);
    this.shown.push(changed);
  }

  /** A change that is not worth an event, and that a restart may forget. */
  amend(claim: Claim): void {
    if (!this.#claimsBefore.has(claim.id)) this.#claimsBefore.set(claim.id, this.data.claims.get(claim.id));
    this.data.put(claim.id, claim);
  }

  changeTerms(event: string, changes: Partial<SaleRecord>): void {
    Object.assign(this.sale, changes);
    this.sale.terms_seq = this.record(event, { stock: this.sale.stock });
  }

  /** Sets an order's record, or removes it if `expires_at` is 0. */
  putNews(news: OrderNews): void {
    this.#newsBefore.push(this.data.news.get(news.order) ?? { order: news.order, expires_at: 0 });
    this.data.putNews(news);
    this.news.push(news);
  }

  putAdjustment(adjustment: Adjustment): void {
    this.data.adjustments.add(adjustment);
    this.adjustment = adjustment;
  }

  /** Brings up to `limit` overdue claims up to date. Returns whether there were any. */
  sweep(limit: number): boolean {
    for (let swept = 0; swept < limit; swept++) {
      const due = this.data.nextDue;
      this.#isSwept = !due || due.at > this.now;
      if (!due || this.#isSwept) return swept > 0;
      this.claim(due.id);
    }
    return true;
  }

  rollBack(): void {
    for (const [id, claim] of this.#claimsBefore) this.data.put(id, claim);
    for (const news of this.#newsBefore.toReversed()) this.data.putNews(news);
    if (this.adjustment) this.data.adjustments.removeLatest(this.adjustment);
    this.data.sale = this.#saleBefore;
  }

  #write(event: string, claim: Claim): void {
    this.amend(claim);
    this.record(event, { claim });
  }

  record(type: string, facts: Omit<SaleEvent, 'id' | 'type' | 'at'>): number {
    const seq = ++this.sale.seq;
    this.events.push({ id: `${seq}-0`, type, at: this.now, ...facts });
    return seq;
  }
}

/** The functions that carry out some of the commands. */
export type Steps<Ops extends Command['op']> = {
  [Op in Ops]: (step: Transaction, input: Extract<Command, { op: Op }>) => ResultCode;
};
