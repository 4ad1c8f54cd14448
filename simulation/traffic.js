// Buyers, the payment provider and the queue's deliveries. In a gateway, each calls the ledger as its plugin does.
import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from '../dist/src/sdk/index.js';
import { between, chance, oneOf } from './machine/random.js';
import { scheduler } from './machine/scheduler.js';
import { HOLD_MS, SHOP_TIMEOUT_MS as timeout } from './plan.js';
import { MAX_REDIS_SKEW_MS } from './redis/service.js';
import { Shop } from './shop.js';
import { trace } from './trace.js';

const RESEND_MS = 700;
const QUEUE_POLL_MS = 150;
/** A buyer can count on a hold for this long, whichever server's clock ends it. */
const SURE_HOLD_MS = HOLD_MS - 2 * MAX_REDIS_SKEW_MS;

const asShopResult = (result, order) => ({
  result: result === 'unsent' ? 'failure' : result,
  order: result === 'success' && !order?.sale.isGuarded ? order?.id : undefined,
});

export class Traffic {
  /** Buyers and webhooks that are under way. */
  busy = 0;
  #round;
  /** What the queue's requests stand for, by claim. */
  #queued = new Map();

  constructor(round) {
    this.#round = round;
    this.shop = new Shop(round.judge, (order) => this.#mayRefund(order));
  }

  /** One buyer's visit: an order, and perhaps its payment. */
  visit(sale, buyer) {
    return this.#during(async () => {
      const request = (ledger, gateway) => this.#order(ledger, gateway, sale, buyer);
      const order = await this.#round.fleet.ask(request);
      if (order) await this.#mayPay(order);
    });
  }

  /** An order that sells at once, whatever the sale's mode. */
  buyNow(sale, buyer) {
    return this.#round.fleet.ask((ledger, gateway) => this.#order(ledger, gateway, sale, buyer, 'sell'));
  }

  /** Runs in a gateway for as long as that takes requests. */
  async deliverQueues(gateway) {
    const sales = this.#round.plan.sales.filter(({ queue }) => queue);
    while (sales.length > 0 && gateway.ledger) {
      const ready = sales.map(({ name }) => gateway.ledger.find(name)?.queue).find((queue) => queue?.readySince);
      const delivering = ready
        ?.take(2, timeout)
        .then((all) => Promise.all(all.map((one) => this.#deliver(gateway, one))));
      await gateway.track(delivering);
      await sleep(QUEUE_POLL_MS);
    }
  }

  async #during(work) {
    this.busy++;
    await work();
    this.busy--;
  }

  async #order(ledger, gateway, sale, buyer, mode) {
    const live = ledger.unready ? undefined : ledger.find(sale.name);
    if (!live && !ledger.unready) this.#round.judge.checkUnguarded(sale);
    const refusal = live ? live.refuses(buyer.quantity) : { reason: 'no such sale' };
    if (refusal) return trace('refuses at once', buyer.name, refusal.reason);
    if (sale.queue && !mode) return this.#enqueue(gateway, live, sale, buyer);
    const [sells, askedAt] = [(mode ?? sale.mode) === 'sell', scheduler.now];
    const attempt = { user: buyer.name, timeout, sells, named: !sale.isGuarded };
    const reservation = await live.claim(attempt, buyer.quantity);
    if (reservation instanceof Refusal) return trace('refuses', buyer.name, reservation.reason);
    const order = this.#granted(gateway, reservation.claims[0], sale, buyer);
    if (!sells) this.shop.update(order, { heldUntil: askedAt + SURE_HOLD_MS });
    const result = await this.shop.send([order], { pays: sells, sendBy: reservation.sendBy });
    const shopResult = asShopResult(result, order);
    if (shopResult.result === 'failure') this.shop.update(order, { heldUntil: 0 });
    await this.#settle(gateway, [order], result, sells, () => reservation.settle(shopResult));
    return result === 'success' ? order : undefined;
  }

  async #enqueue(gateway, { queue }, sale, buyer) {
    const request = (claim) => {
      this.#queued.set(claim, { sale, buyer });
      return `the request of ${claim}`;
    };
    const limits = { backlog: 100, maxTries: 3, maxAge: 2 * HOLD_MS, idempotent: sale.queue.idempotent };
    const entry = { user: buyer.name, quantity: buyer.quantity, named: !sale.isGuarded, request, ...limits };
    const receipt = await queue.join(entry);
    if (receipt instanceof Refusal) trace('refuses', buyer.name, receipt.reason);
    else this.#granted(gateway, receipt.id, sale, buyer);
  }

  async #deliver(gateway, queued) {
    // A request that cannot be read is never sent.
    if (queued.request === '') return queued.putBack(500, true);
    const { sale, buyer } = this.#queued.get(queued.id);
    const [order, sells] = [this.#granted(gateway, queued.id, sale, buyer), sale.mode === 'sell'];
    const result = await this.shop.send([order], { pays: sells, sendBy: queued.sendBy });
    if (result === 'unsent') return queued.putBack(200, true);
    if (result === 'success' && ++order.deliveries > 1 && !sale.queue.idempotent)
      this.#round.judge.deliveredTwice(order);
    await this.#settle(gateway, [order], result, sells, () => queued.settle(asShopResult(result, order), sells));
    if (result === 'success') this.shop.process.after(0, () => this.#during(() => this.#mayPay(order)));
  }

  #granted(gateway, claim, sale, buyer) {
    gateway.hasGranted = true;
    const order = this.shop.granted(claim, sale, buyer);
    this.#round.judge.checkRecorded(order, gateway.host);
    return order;
  }

  /** Gives the ledger the shop's answer, and notes what the ledger has thereby taken on. */
  async #settle(gateway, orders, result, sells, settle) {
    const answer = await settle();
    if (result !== 'success' || !gateway.keepsSettlements) return answer;
    for (const order of orders) this.shop.update(order, sells ? { isPaymentTaken: true } : { isNamed: true });
    return answer;
  }

  async #mayPay(order) {
    const { mode } = order.sale;
    if (mode === 'sell' || !this.shop.isMoody || chance(0.15)) return;
    await sleep(chance(0.8) ? between(0, 800) : between(0, 1.5 * HOLD_MS));
    if (mode === 'webhook') return this.#announcePayment(order);
    const request = mode === 'checkout' ? this.#checkOut : this.#callBack;
    for (let tries = 0; tries < 3 && !order.isPaid; tries++) {
      await this.#round.fleet.ask((ledger, gateway) => request.call(this, ledger, gateway, order));
      await sleep(RESEND_MS);
    }
  }

  async #checkOut(ledger, gateway, { sale, buyer }) {
    const held = [...this.shop.orders.values()].filter((order) => order.sale === sale && order.buyer === buyer);
    const reservation = await ledger.find(sale.name)?.pay({ user: buyer.name, timeout, sells: true });
    if (!reservation) return;
    if (reservation instanceof Refusal) return this.#round.judge.checkRefusedPayment(held, reservation);
    const orders = reservation.claims.map((claim) => this.#granted(gateway, claim, sale, buyer));
    for (const order of orders) order.hasPaymentBegun = true;
    const result = await this.shop.send(orders, { pays: true, sendBy: reservation.sendBy });
    await this.#settle(gateway, orders, result, true, () => reservation.settle(asShopResult(result)));
  }

  async #callBack(ledger, gateway, order) {
    // With journals, the guarantees assume that a gateway has heard of the sale. A new one on an empty Redis has not.
    if (!this.#round.plan.setup.hasDatabase && !ledger.find(order.sale.name)) return;
    const pending = await ledger.expect({ target: targetOf(order), how: 'confirm', timeout });
    if (pending instanceof Refusal) return;
    this.shop.granted(order.claim);
    const result = await this.shop.send([order], { pays: true });
    this.#hear(await this.#settle(gateway, [order], result, true, () => pending.settle(asShopResult(result))));
  }

  async #announcePayment(order) {
    if (this.shop.cancelled.has(order.claim)) return;
    this.shop.pay(order);
    await this.#sendWebhook(order, 'confirm');
    this.shop.update(order, { isPaymentTaken: true });
  }

  /** Refunds keep units coming back, so that buyers compete for the last one all through the round. */
  #mayRefund(order) {
    if (!this.shop.isMoody || chance(0.05)) return;
    void this.#during(async () => {
      await sleep(between(100, oneOf([1500, 4000, 8000])));
      // Mostly, a refund does not hide what becomes of a payment whose result no gateway has.
      if (order.isPaymentTaken || chance(0.4)) await this.refund(order);
    });
  }

  refund(order) {
    return this.#during(async () => {
      this.shop.update(order, { isRefunded: true });
      await this.#sendWebhook(order, 'refund');
      this.shop.update(order, { isRefundTaken: true });
    });
  }

  /** Resolves when a gateway has accepted it. */
  async #sendWebhook(order, how) {
    const { fleet, plan } = this.#round;
    const [target, at] = [targetOf(order), Date.now()];
    for (let tries = 0; ; tries++) {
      const answer = await fleet.ask((ledger) => ledger.settle(target, how, { at }).then((one) => this.#hear(one)));
      // Where a Redis that has lost the claim may answer, the sender has to insist.
      if (Array.isArray(answer) && (answer.length > 0 || plan.setup.answersTruly)) return;
      await sleep(RESEND_MS * 2 ** Math.min(tries, 2));
    }
  }

  #hear(answer) {
    trace('answers', answer instanceof Refusal ? answer.reason : answer);
    for (const { id, state } of answer instanceof Refusal ? [] : answer) {
      if (state === 'sold') this.shop.update(this.shop.orders.get(id), { isConfirmed: true });
    }
    return answer;
  }
}

const targetOf = ({ claim, id, sale, isNamed }) =>
  !sale.isGuarded && isNamed ? oneOf([{ order: id }, { claim }]) : { claim };
