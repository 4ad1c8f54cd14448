import { type Claim, type SaleRecord, SWEEP_BATCH } from '../model.js';
import type { Book } from './book.js';

/** The changes of one step, which can be taken back if the journal will not have them. */
export class Transaction {
  readonly book: Book;
  readonly now: number;
  /** The claims for the result. */
  readonly shown: Claim[] = [];
  readonly #saleBefore: SaleRecord;
  readonly #claimsBefore = new Map<string, Claim | undefined>();

  constructor(book: Book, now: number) {
    this.book = book;
    this.now = now;
    this.#saleBefore = { ...book.sale };
  }

  get sale(): SaleRecord {
    return this.book.sale;
  }

  get changed(): boolean {
    return this.sale.seq !== this.#saleBefore.seq;
  }

  get changedTerms(): boolean {
    return this.sale.terms_seq !== this.#saleBefore.terms_seq;
  }

  get changedClaims(): Claim[] {
    return [...this.#claimsBefore.keys()].map((id) => this.book.claims.get(id) as Claim);
  }

  /** A buyer's open claims, oldest first. */
  openClaims(buyer: string): Claim[] {
    return [...this.book.buyer(buyer).open].sort().map((id) => this.book.claims.get(id) as Claim);
  }

  /** A change that was asked for. */
  change(claim: Claim, changes: Partial<Claim>): void {
    const changed = { ...claim, ...changes, rev: claim.rev + 1 };
    this.#write(changed);
    this.shown.push(changed);
  }

  changeTerms(changes: Partial<SaleRecord>): void {
    Object.assign(this.sale, changes);
    this.sale.terms_seq = ++this.sale.seq;
  }

  /** The changes that time has made: holds run out, and overdue answers become doubts. */
  sweep(): void {
    for (let swept = 0; swept < SWEEP_BATCH; swept++) {
      const due = this.book.nextDue;
      if (!due || due.at > this.now) return;
      const claim = this.book.claims.get(due.id) as Claim;
      this.#write(claim.attempt ? { ...claim, state: 'in_doubt' } : { ...claim, state: 'expired', lapsed: true });
    }
  }

  rollBack(): void {
    for (const [id, claim] of this.#claimsBefore) this.book.put(id, claim);
    this.book.sale = this.#saleBefore;
  }

  #write(claim: Claim): void {
    if (!this.#claimsBefore.has(claim.id)) this.#claimsBefore.set(claim.id, this.book.claims.get(claim.id));
    this.book.put(claim.id, claim);
    this.sale.seq++;
  }
}
