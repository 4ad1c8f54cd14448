// The checks. They go by what the shop has sold and what buyers were told, and ask the ledger only at the end.
import { STOCK_REFUSALS } from '../dist/src/sdk/index.js';
import { scheduler } from './machine/scheduler.js';
import { DEADLINE_MS, HOLD_MS } from './plan.js';
import { trace } from './trace.js';

const unitsIn = (orders) => orders.reduce((sum, { buyer }) => sum + buyer.quantity, 0);
const isKept = ({ isPaid, isRefunded }) => isPaid && !isRefunded;

/** A payment that the gateway only hears of may come too late, so it counts once a gateway has confirmed it. */
const hasUnits = (order) =>
  !order.isRefunded && (order.heldUntil > scheduler.now || (order.sale.isGuarded ? order.isPaid : order.isConfirmed));

export class Judge {
  /** The first broken promise: `{ check, detail }`. */
  failure;
  #round;
  #checkedVersion = 0;

  constructor(round) {
    this.#round = round;
  }

  fail(check, detail) {
    trace('FAILS', check, detail);
    this.failure ??= { check, detail };
  }

  checkStep() {
    const { plan, traffic, database } = this.#round;
    const version = traffic.shop.version + database.commits;
    if (version === this.#checkedVersion) return;
    this.#checkedVersion = version;
    const orders = [...traffic.shop.orders.values()];
    if (plan.setup.keepsLimits) this.#checkLimits(orders.filter(hasUnits));
    if (plan.setup.hasDatabase) for (const order of orders) this.#checkRow(order);
  }

  /** No commit may take away what a gateway has acknowledged. */
  #checkRow({ claim, sale, isConfirmed, isRefunded }) {
    const state = this.#round.database.tables.sale(sale.name).claims.get(claim)?.state;
    if (!state) this.fail('a claim was lost', claim);
    else if (isConfirmed && !isRefunded && state !== 'sold') this.fail('a sale was lost', `${claim} is ${state}`);
  }

  #checkLimits(all) {
    const { plan } = this.#round;
    const check = (name, orders, limit) => {
      if (unitsIn(orders) <= limit) return;
      this.fail(name, `${unitsIn(orders)} units of ${limit}: ${orders.map(({ claim }) => claim).join(' ')}`);
    };
    for (const sale of plan.sales) {
      const orders = all.filter((order) => order.sale === sale);
      check('above the stock', orders, sale.stock);
      for (const own of byBuyer(orders)) check('above per_user', own, sale.perUser);
    }
    for (const own of plan.campaignLimit ? byBuyer(all) : [])
      check("above the campaign's limit", own, plan.campaignLimit);
  }

  /** A claim must be in the record before a gateway acts on it. */
  checkRecorded({ claim, sale }, { disk }) {
    const { plan, database } = this.#round;
    const isRecorded = plan.setup.hasDatabase
      ? database.tables.sale(sale.name).claims.has(claim)
      : disk.keeps(`${disk.root}/journal/${sale.name}/`, claim);
    if (!isRecorded) this.fail('granted before it was recorded', claim);
  }

  /** A gateway is about to pass the sale's product as an ordinary one. */
  checkUnguarded(sale) {
    const { plan, traffic } = this.#round;
    const hasBegun = [...traffic.shop.orders.values()].some((order) => order.sale === sale);
    if (plan.setup.hasDatabase && hasBegun) this.fail('passed unguarded', sale.name);
  }

  /** A request that would sell is about to be sent. */
  checkInTime({ claim }, grantedAt) {
    if (scheduler.now > grantedAt + DEADLINE_MS) this.fail('sent after its deadline', claim);
  }

  /** `orders` are those that the buyer had when the payment began. A claim in doubt cannot be paid for. */
  checkRefusedPayment(orders, refusal) {
    trace('refuses a payment', refusal.reason);
    if (!this.#round.plan.setup.answersTruly || refusal !== STOCK_REFUSALS.no_claim) return;
    const mayBeInDoubt = ({ hasPaymentBegun, heldUntil }) =>
      hasPaymentBegun || scheduler.now > heldUntil - HOLD_MS + DEADLINE_MS;
    const held = orders.find((order) => !mayBeInDoubt(order));
    if (held) this.fail('a hold was denied', held.claim);
  }

  deliveredTwice({ claim }) {
    if (this.#round.plan.setup.keepsLimits) this.fail('delivered twice', claim);
  }

  /** Only the late success of an order that had lost its units can come to this in a guarded sale. */
  checkRefundDue({ claim, sale, isConfirmed, isRefunded }) {
    if (this.#round.plan.setup.keepsLimits && (sale.isGuarded || isConfirmed) && !isRefunded)
      this.fail('a sale lost its units', claim);
  }

  /** At the end, when nothing is held or in doubt, and the sale has been sold out. */
  checkLedger(sale, { status, claims }) {
    if (this.#round.counts.excused) return;
    const orders = [...this.#round.traffic.shop.orders.values()].filter((order) => order.sale === sale);
    const states = new Map(claims.map(({ id, state }) => [id, state]));
    for (const order of orders) {
      const state = states.get(order.claim);
      if (!state) this.fail('a claim was lost', order.claim);
      else if (isKept(order) && state !== 'sold') this.fail('a sale was lost', `${order.claim} is ${state}`);
      else if (order.isRefundTaken && state !== 'refunded')
        this.fail('a refund was lost', `${order.claim} is ${state}`);
    }
    const sold = unitsIn(orders.filter(isKept));
    if (status.stock < sale.acceptedStock) this.fail('a restock was lost', `${status.stock} of ${sale.acceptedStock}`);
    if (sold < status.stock) this.fail('units are stranded', `${sale.name} sold ${sold} of ${status.stock}`);
    if (sold !== status.sold) this.fail('the count is wrong', `${sale.name} sold ${sold}, and counts ${status.sold}`);
  }
}

function byBuyer(orders) {
  const buyers = new Set(orders.map(({ buyer }) => buyer));
  return [...buyers].map((buyer) => orders.filter((order) => order.buyer === buyer));
}
