import { setTimeout as sleep } from 'node:timers/promises';
import { between, chance } from './machine/random.js';
import { scheduler } from './machine/scheduler.js';
import { SHOP_TIMEOUT_MS } from './plan.js';
import { trace } from './trace.js';

/** The longest that a request waits for a connection to the shop. A pause in that time makes it late. */
const MAX_CONNECT_MS = 200;

/** What the shop and its buyers know of one claim. */
const newOrder = (claim, sale, buyer) => ({
  ...{ claim, sale, buyer },
  /** The shop's own id, once it has taken the order. */
  id: undefined,
  /** A gateway has taken the answer that gave that id. */
  isNamed: false,
  /** How often the shop has accepted it from the queue. */
  deliveries: 0,
  /** Until this time, the buyer has been promised the units. */
  heldUntil: 0,
  /** When a gateway was last allowed to send a request for it. */
  grantedAt: scheduler.now,
  /** A checkout has been let through for it. */
  hasPaymentBegun: false,
  isPaid: false,
  isRefunded: false,
  /** A gateway has answered that it is sold. */
  isConfirmed: false,
  /** A gateway has taken the news of its payment, or its refund, and so must not lose it. */
  isPaymentTaken: false,
  isRefundTaken: false,
});

/** A shop with no idea of stock, whose own record judges the gateways. */
export class Shop {
  /** By claim. */
  orders = new Map();
  /** While this is set, it turns some requests down, and gives no clear answer to others. */
  isMoody = true;
  /** Rises whenever an order may have come to count against a limit. */
  version = 0;
  /** When an operator found each of these claims unpaid. Requests that are granted after that are refused. */
  cancelled = new Map();
  #numbered = 0;
  #judge;
  #onPaid;

  constructor(judge, onPaid) {
    this.process = scheduler.process;
    this.#judge = judge;
    this.#onPaid = onPaid;
  }

  /** Notes that a gateway may send a request for the claim. */
  granted(claim, sale, buyer) {
    const order = this.orders.get(claim) ?? newOrder(claim, sale, buyer);
    this.orders.set(claim, order);
    return this.update(order, { grantedAt: scheduler.now });
  }

  update(order, facts) {
    trace('order', order.claim, order.buyer.name, facts);
    this.version++;
    return Object.assign(order, facts);
  }

  cancel(claim) {
    if (!this.cancelled.has(claim)) this.cancelled.set(claim, scheduler.now);
    if (this.orders.has(claim)) this.update(this.orders.get(claim), { heldUntil: 0 });
  }

  pay(order) {
    if (order.isPaid) return;
    this.update(order, { isPaid: true });
    this.process.after(0, () => this.#onPaid(order));
  }

  /**
   * Sends a request as a gateway's proxy would, and returns what the answer says: `success`, `failure` or `unknown`, or
   * `unsent` if it was too late to send it. With `pays`, it sells the orders.
   */
  async send(orders, { pays, sendBy = Infinity }) {
    const grantedAt = scheduler.now;
    await sleep(between(0, MAX_CONNECT_MS));
    if (Date.now() > sendBy) return 'unsent';
    if (pays && orders[0].sale.isGuarded) this.#judge.checkInTime(orders[0], grantedAt);
    const answer = this.process.call(() => this.#answer(orders, pays, grantedAt));
    return Promise.race([answer, sleep(SHOP_TIMEOUT_MS, 'unknown')]);
  }

  async #answer(orders, pays, grantedAt) {
    const isRepeat = orders.every((order) => (pays ? order.isPaid : order.id));
    const isRefused =
      (this.isMoody && chance(0.15)) || orders.some(({ claim }) => this.cancelled.get(claim) < grantedAt);
    const acts = isRepeat || !isRefused;
    for (const order of acts ? orders : []) {
      order.id ??= String(++this.#numbered);
      if (pays) this.pay(order);
    }
    await sleep(between(1, 300));
    if (this.isMoody && chance(0.1)) return 'unknown';
    return acts ? 'success' : 'failure';
  }
}
