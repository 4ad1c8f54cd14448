// Follows docs/runbook.md, knowing only what Sluice says and what the shop's record shows.
import { setTimeout as sleep } from 'node:timers/promises';
import { SaleEditor } from '../dist/src/admin/sales/editor.js';
import { runStep } from '../dist/src/admin/sales/statuses.js';
import { SaleContext } from '../dist/src/cli/sale/context.js';
import { recoverSale } from '../dist/src/cli/sale/recovery.js';
import { readSale } from '../dist/src/ledger/catalogue/import/index.js';
import { OperatorCatalogue } from '../dist/src/ledger/operator/catalogue.js';
import { journalFolder } from '../dist/src/ledger/record/state-dir.js';
import { openOperatorStore } from '../dist/src/ledger/stores/open.js';
import { logTo } from './gateway.js';
import { Host } from './machine/host.js';
import { between } from './machine/random.js';
import { Process, scheduler } from './machine/scheduler.js';
import { configFor, DEADLINE_MS, keysOf } from './plan.js';
import { trace } from './trace.js';

const RETRY_MS = 500;

/** The audit log is not simulated. */
const NO_AUDIT_TRAIL = { record() {} };

/** The admin API's errors, and those of a store that is out of reach, only make an operator try again. A bug does not. */
const orNothing = (work) =>
  work.catch((error) => {
    if (error instanceof TypeError) throw error;
    trace('the operator is told:', error.message);
  });

export class Operator {
  #round;
  #host;
  #adjustments = 0;

  constructor(round) {
    this.#round = round;
    this.#host = new Host('operator', round.resolve);
  }

  async create(sale) {
    const config = readSale(sale.name, keysOf(sale, this.#round.plan));
    const put = (ledger, { log }) => new SaleEditor({ ledger, log }).put(config, () => {}).then(() => true);
    while (!(await this.#round.fleet.ask((...args) => orNothing(put(...args))))) await sleep(RETRY_MS);
  }

  /** A file's sale gets its units by a reload of each gateway, and one from the API by an adjustment. */
  async restock(sale, delta) {
    sale.stock += delta;
    if (sale.source === 'file') return;
    const step = { op: 'adjust', delta, key: `restock-${++this.#adjustments}` };
    while ((await this.#step(sale, step))?.code !== 'ok') await sleep(RETRY_MS);
    sale.acceptedStock += delta;
  }

  /** Looks after a sale for as long as the round lasts. */
  async attend(sale) {
    const { plan, counts } = this.#round;
    for (;;) {
      await sleep(between(500, 1500));
      const status = await this.status(sale);
      if (status?.in_doubt > 0 && !status.frozen) await this.settleClaims(sale);
      // Gateways must cope by themselves with anything else, such as a journal that is missing for a while.
      const isUnwatched = status?.frozen && status.blocked?.watched === false && !plan.setup.hasDatabase;
      if (isUnwatched && (await this.#recover(sale))) counts.manualRecoveries++;
    }
  }

  /** Undefined unless a gateway answers. */
  async status(sale) {
    return (await this.#step(sale, { op: 'status' }))?.status;
  }

  snapshot({ name }) {
    return this.#round.fleet.ask(({ saleClients }) => orNothing(saleClients.store.snapshot(name)));
  }

  /** Settles the claims in doubt, and refunds those that are due. Returns how many it found. */
  async settleClaims(sale) {
    const { traffic, judge } = this.#round;
    const { claims = [] } = (await this.snapshot(sale)) ?? {};
    const open = claims.filter(({ state }) => state === 'in_doubt' || state === 'refund_due');
    for (const { id, state } of open) {
      const order = traffic.shop.orders.get(id);
      if (state === 'in_doubt' || !order?.isPaid) await this.#settleDoubt(sale, id, order);
      else if (!order.isRefunded) {
        judge.checkRefundDue(order);
        void traffic.refund(order);
      }
    }
    return open.length;
  }

  /** For a callback of unknown result whose claim has no unit. Only a gateway's log tells of it. */
  refundIfPaid(claim) {
    const { traffic } = this.#round;
    const order = traffic.shop.orders.get(claim);
    traffic.shop.process.after(0, () => order.isPaid && !order.isRefunded && traffic.refund(order));
  }

  /** Runs `sluice sale recover --complete`, with every gateway's journal. Returns whether it has recovered the sale. */
  async #recover({ name }) {
    const { plan, fleet } = this.#round;
    const command = new Process('operator', this.#host);
    const run = async () => {
      const config = configFor(plan, this.#host);
      const store = await openOperatorStore(config, logTo());
      const catalogue = await OperatorCatalogue.read(store.catalogue, config.stateDir, trace);
      const stateDirs = fleet.gateways.map(({ host }) => host.disk.root);
      for (const stateDir of stateDirs) await catalogue.addCopy(stateDir);
      const context = new SaleContext({ ...config, isComplete: true }, store, catalogue, NO_AUDIT_TRAIL);
      const journals = stateDirs.map((stateDir) => journalFolder(stateDir, name));
      return recoverSale(context, name, journals, { complete: true });
    };
    const report = await command.call(() => orNothing(run()));
    command.kill();
    trace('recover', name, report?.text ?? '');
    return report !== undefined && !report.failed;
  }

  async #settleDoubt(sale, id, order) {
    const { traffic, counts } = this.#round;
    // What a gateway has taken, it must settle by itself.
    if (order && (order.isPaymentTaken || scheduler.now < order.grantedAt + DEADLINE_MS)) return;
    if (!order?.isPaid) traffic.shop.cancel(id);
    const how = order?.isPaid ? 'confirm' : 'release';
    if (await this.#step(sale, { op: 'settle', id, how, per_user: sale.perUser })) counts.doubts++;
  }

  #step({ name }, step) {
    return this.#round.fleet.ask((ledger) => ledger.find(name) && orNothing(runStep(ledger, ledger.find(name), step)));
  }
}
