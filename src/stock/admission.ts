import { Line, Refusal, STOCK_REFUSALS } from '../sdk/index.js';

const MOST_CALLS = 100;
const LINE = { capacity: 20_000, patience: 2000 };

export interface Outlook {
  readonly available: number;
  refuses(quantity: number): Refusal | undefined;
}

interface Waiter {
  quantity: number;
  resolve(refusal: Refusal | undefined): void;
}

/**
 * Lets no more calls toward the store than could still succeed, so that it sees the stock and not the crowd.
 * The rest wait in order, to take the place of one that fails or to be refused here.
 */
export class Admission {
  readonly #outlook: Outlook;
  readonly #line = new Line<Waiter>(LINE, (waiter) => waiter.resolve(STOCK_REFUSALS.overloaded));
  #calls = 0;
  #units = 0;

  constructor(outlook: Outlook) {
    this.#outlook = outlook;
  }

  /** `call` must have brought the outlook up to date by the time it resolves. */
  async run<T>(quantity: number, call: () => Promise<T>): Promise<T | Refusal> {
    const refusal = await new Promise<Refusal | undefined>((resolve) => {
      if (this.#line.join({ quantity, resolve })) this.review();
      else resolve(STOCK_REFUSALS.overloaded);
    });
    if (refusal instanceof Refusal) return refusal;
    try {
      return await call();
    } finally {
      this.#calls--;
      this.#units -= quantity;
      this.review();
    }
  }

  /** To be called whenever the outlook changes. */
  review(): void {
    for (let waiter = this.#line.first; waiter; waiter = this.#line.first) {
      const refusal = this.#outlook.refuses(waiter.quantity);
      if (!refusal) {
        if (this.#calls >= MOST_CALLS || this.#units + waiter.quantity > this.#outlook.available) return;
        this.#calls++;
        this.#units += waiter.quantity;
      }
      this.#line.shift();
      waiter.resolve(refusal);
    }
  }
}
