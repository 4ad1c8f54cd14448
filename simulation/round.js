// One seed's round: sales under faults, and then a calm in which everything must come right.
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseServer } from './database/server.js';
import { FAULTS } from './faults.js';
import { Fleet } from './fleet.js';
import { Judge } from './judge.js';
import { between, chance, oneOf, reseed, wholeBetween } from './machine/random.js';
import { Process, resetScheduler, runWhile, scheduler } from './machine/scheduler.js';
import { Operator } from './operator.js';
import { drawPlan, START_MS } from './plan.js';
import { RedisService } from './redis/service.js';
import { trace } from './trace.js';
import { Traffic } from './traffic.js';

const BURSTS = 7;
const MAX_BURST_SIZE = 8;
/** The longest wait between two bursts for the sales to open again. */
const MAX_LULL_MS = 8000;
/** Everything must have come right by this time, which is at least 100s after the last fault. */
const ROUND_MS = 200_000;

class Round {
  counts = { faults: 0, orders: 0, doubts: 0, manualRecoveries: 0, excused: 0, steps: 0 };
  judge = new Judge(this);
  /** What the round is waiting for, for the message if that never comes. */
  awaited = 'the start';
  isOver = false;
  redis = new RedisService();
  database = Object.assign(new DatabaseServer(), { process: new Process('database') });
  resolve = (host, port) => (port === 'database' ? this.database : this.redis.resolve(host, port));

  constructor(plan) {
    this.plan = plan;
    this.traffic = new Traffic(this);
    this.fleet = new Fleet(plan, this.resolve, {
      onLive: (gateway) => {
        // Without a database or `min_replicas`, nobody learns of a gateway that joins at an old master, or of what it takes.
        if (!plan.setup.keepsLimits && this.redis.isLeftBehind(gateway.host)) this.counts.excused = 1;
        return this.traffic.deliverQueues(gateway);
      },
      onPaidWithoutUnit: (claim) => this.operator.refundIfPaid(claim),
    });
    this.operator = new Operator(this);
  }

  async play() {
    const { plan, operator, traffic, judge } = this;
    trace({ ...plan, setup: undefined, buyers: plan.buyers.length });
    setTimeout(() => judge.fail('it never came right', `waiting for ${this.awaited}`), ROUND_MS);
    await Promise.all([sleep(START_MS), ...plan.sales.map((sale) => sale.source === 'api' && operator.create(sale))]);
    void this.#sendBuyers();
    for (const sale of plan.sales) void operator.attend(sale);
    const faults = await this.#injectFaults();
    trace('no more faults begin');
    traffic.shop.isMoody = false;
    this.awaited = 'the faults and restocks to end';
    await Promise.all(faults);
    this.awaited = 'payments and refunds to be accepted';
    while (traffic.busy > 0) await sleep(200);
    await Promise.all(plan.sales.map(async (sale) => judge.checkLedger(sale, await this.#sellOut(sale))));
    this.counts.orders = traffic.shop.orders.size;
    this.isOver = true;
  }

  async #injectFaults() {
    const { plan } = this;
    const faults = [];
    for (let burst = 0; burst < BURSTS; burst++) {
      await sleep(between(0, 1500));
      for (let left = wholeBetween(1, MAX_BURST_SIZE); left > 0; left--) {
        // A fault does most harm when orders are under way.
        this.#rush();
        await sleep(between(0, oneOf([10, 300])));
        const kind = oneOf(plan.faults);
        trace('FAULT', kind);
        this.counts.faults++;
        faults.push(FAULTS[kind](this));
        await sleep(between(0, 100));
      }
      await this.#untilSelling();
    }
    return faults;
  }

  /** Faults that meet only a frozen sale would show little. */
  async #untilSelling() {
    const { orders } = this.traffic.shop;
    const [before, end] = [orders.size, scheduler.now + MAX_LULL_MS];
    while (orders.size < before + 2 && scheduler.now < end) await sleep(100);
  }

  async #sendBuyers() {
    while (this.traffic.shop.isMoody) {
      this.#rush();
      await sleep(between(0, 600));
    }
  }

  /** Buyers who come at one instant, and so race for the last units. Some click twice. */
  #rush() {
    const { plan, traffic } = this;
    for (let left = wholeBetween(1, 4); left > 0; left--) {
      const buyer = oneOf(plan.buyers);
      do void traffic.visit(oneOf(plan.sales), buyer);
      while (chance(0.25));
    }
  }

  /** Settles what is open and sells what is left. Returns the ledger as it is then. */
  async #sellOut(sale) {
    const { operator, traffic, fleet } = this;
    for (let latecomers = 0; ; await sleep(500)) {
      const status = await operator.status(sale);
      this.awaited = `${sale.name} to sell out: ${JSON.stringify(status)}`;
      if (!status || status.frozen || (await operator.settleClaims(sale)) > 0) continue;
      const available = status.stock - status.sold - status.unlisted - status.held - status.in_doubt;
      const buy = () => traffic.buyNow(sale, { name: `latecomer-${sale.name}-${++latecomers}`, quantity: 1 });
      await Promise.all(Array.from({ length: available }, buy));
      const isQuiet = traffic.busy === 0 && fleet.gateways.every(({ ledger }) => ledger?.saleClients.settled);
      const ledger =
        isQuiet && available <= 0 && status.held + status.in_doubt === 0 && (await operator.snapshot(sale));
      if (ledger && ledger.status.seq === status.seq && !ledger.status.frozen) return ledger;
    }
  }
}

/** Returns the round's counts, and its `failure` if it had one. */
export async function playRound({ seed, setup, focus }) {
  reseed(seed);
  resetScheduler();
  scheduler.process = new Process('world');
  const round = new Round(drawPlan(setup, focus));
  const { judge, counts } = round;
  const onError = (error) => judge.fail('an error was not handled', error?.stack ?? error);
  process.on('uncaughtException', onError);
  scheduler.process.after(0, () => round.play());
  await runWhile(() => {
    counts.steps++;
    judge.checkStep();
    return !round.isOver && !judge.failure;
  });
  process.off('uncaughtException', onError);
  return { seed, setup, counts, failure: judge.failure };
}
