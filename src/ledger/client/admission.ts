import type { ToleratedWait } from '../../lib/overload-detector.js';
import { SheddingQueue } from '../../lib/shedding-queue.js';
import { type Refusal, STOCK_REFUSALS } from '../../sdk/index.js';

const MAX_CALLS = 100;
const MAX_WAITING = 20_000;
const MAX_WAIT_MS = 2000;

export interface StockEstimate {
  readonly available: number;
  refuses(quantity: number): Refusal | undefined;
}

interface AdmissionWaiter {
  quantity: number;
  resolve(refusal: Refusal | undefined): void;
}

interface AdmissionOptions {
  readonly maxWait?: number;
  /** With it, requests are shed early when they keep coming faster than the store takes calls. */
  readonly toleratedWait?: () => ToleratedWait;
}

/**
 * Admits only as many store calls as could still succeed, so that the store's load follows the stock, not the demand.
 * The rest wait in order, to take the place of one that fails or to be refused here.
 */
export class Admission {
  readonly #estimate: StockEstimate;
  readonly #queue: SheddingQueue<AdmissionWaiter>;
  #calls = 0;
  #units = 0;

  constructor(estimate: StockEstimate, { maxWait = MAX_WAIT_MS, toleratedWait = () => 'off' }: AdmissionOptions = {}) {
    const onShed = ({ resolve }: AdmissionWaiter) => resolve(STOCK_REFUSALS.overloaded);
    // Waiting for the last units to be decided is no overload.
    const whileBusy = () => (this.#calls >= MAX_CALLS ? toleratedWait() : 'off');
    this.#queue = new SheddingQueue({ capacity: MAX_WAITING, maxWait, toleratedWait: whileBusy, onShed });
    this.#estimate = estimate;
  }

  /** `call` must have brought the estimate up to date by the time it resolves. */
  async run<T>(quantity: number, call: () => Promise<T>): Promise<T | Refusal> {
    this.#queue.review();
    this.#queue.countArrival();
    const isAdmitted = this.#queue.length === 0 && !this.#estimate.refuses(quantity) && this.#admit(quantity);
    const refusal = isAdmitted ? undefined : await this.#wait(quantity);
    if (refusal) return refusal;
    try {
      return await call();
    } finally {
      this.#calls--;
      this.#units -= quantity;
      this.review();
    }
  }

  /** To be called whenever the estimate changes. */
  review(): void {
    for (let waiter = this.#queue.first; waiter; waiter = this.#queue.first) {
      const refusal = this.#estimate.refuses(waiter.quantity);
      if (!refusal && !this.#admit(waiter.quantity)) break;
      this.#queue.shift();
      waiter.resolve(refusal);
    }
    this.#queue.shedLate();
  }

  /** Returns false if there is no room for the call. */
  #admit(quantity: number): boolean {
    if (this.#calls >= MAX_CALLS || this.#units + quantity > this.#estimate.available) return false;
    this.#calls++;
    this.#units += quantity;
    return true;
  }

  #wait(quantity: number): Promise<Refusal | undefined> {
    return new Promise((resolve) => {
      this.#queue.join({ quantity, resolve });
      this.review();
    });
  }
}
