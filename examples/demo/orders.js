import { setTimeout as sleep } from 'node:timers/promises';

/** Stands for a database's round trip and commit. */
const WRITE_TIME = 50;

/** The same as the sale's `hold`, so that the shop and the gateway put an unpaid unit back together. */
const TIME_TO_PAY = 15 * 60_000;

/** The shop's database. It is right for one buyer at a time, and oversells to a crowd. */
export class Orders {
  #stock;
  #rows = [];

  constructor(stock) {
    this.#stock = stock;
  }

  get placed() {
    return this.#rows.length;
  }

  get paid() {
    return this.#rows.filter((order) => order.paid).length;
  }

  /** The new order, or nothing if the stock is gone. */
  async place(buyer) {
    if (this.#standing().length >= this.#stock) return undefined;
    // The race: whoever checks while this write is under way sees the same unit still free.
    await sleep(WRITE_TIME);
    const order = { id: this.#rows.length + 1, buyer, paid: false, due: Date.now() + TIME_TO_PAY };
    this.#rows.push(order);
    return order;
  }

  /** The order that was paid, or nothing if the buyer owes nothing. */
  pay(buyer) {
    const order = this.#rows.findLast((order) => order.buyer === buyer && !order.paid);
    if (order) order.paid = true;
    return order;
  }

  latestOf(buyer) {
    return this.#rows.findLast((order) => order.buyer === buyer);
  }

  #standing() {
    return this.#rows.filter(({ paid, due }) => paid || due > Date.now());
  }
}
