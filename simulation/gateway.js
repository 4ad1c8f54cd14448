import { setTimeout as sleep } from 'node:timers/promises';
import { LiveLedger } from '../dist/src/ledger/client/ledger.js';
import { SaleClients } from '../dist/src/ledger/client/sale-clients.js';
import { openGatewayStore } from '../dist/src/ledger/stores/open.js';
import { Process } from './machine/scheduler.js';
import { configFor } from './plan.js';
import { trace } from './trace.js';

/** As in src/server/worker.ts. */
const SETTLE_TIMEOUT_MS = 5000;

// What the ledger logs.
const CANNOT_KEEP = /^cannot write pending settlements to the database/;
const CAN_KEEP = /^pending settlements are written to the database again/;
const PAID_WITHOUT_UNIT = /^the shop may have been paid for a claim that has no unit/;
const HAS_LEFT = /no recovery needs its state_dir/;

export const logTo = (onMessage) =>
  Object.fromEntries(
    ['debug', 'info', 'warn', 'error'].map((level) => [
      level,
      (facts, message) => {
        trace(level, message, facts);
        onMessage?.(message, facts);
      },
    ]),
  );

/** One run of a gateway: the real ledger, assembled as src/server/worker.ts does it, without HTTP and plugins. */
export class Gateway {
  /** Set while it takes requests. */
  ledger;
  /** False while it says that it has its pending settlements only in memory. */
  keepsSettlements = true;
  hasGranted = false;
  isStopping = false;
  /** It has stopped cleanly, and says that its disk is no longer needed. */
  hasLeft = false;
  log = logTo((message, facts) => {
    if (CANNOT_KEEP.test(message)) this.keepsSettlements = false;
    if (CAN_KEEP.test(message)) this.keepsSettlements = true;
    if (HAS_LEFT.test(message)) this.hasLeft = true;
    if (PAID_WITHOUT_UNIT.test(message)) this.#events.onPaidWithoutUnit(facts.claim);
  });
  #plan;
  #events;
  #saleClients;
  #inFlight = 0;

  /** `events` has `onLive`, for when it takes requests, and `onPaidWithoutUnit`. Both run in the gateway's process. */
  constructor(plan, host, events) {
    this.#events = events;
    this.#plan = plan;
    this.host = host;
    this.process = new Process(host.name, host);
    this.process.after(0, () => this.#start().then(() => events.onLive(this)));
  }

  get isBusy() {
    return this.process.isAlive && this.#inFlight > 0;
  }

  /** Runs a request in the gateway's process. It is dropped if the gateway is not listening by then. */
  handle(request) {
    this.process.after(0, () => this.ledger && this.track(request(this.ledger)));
  }

  /** A clean stop waits for this work. */
  async track(work) {
    this.#inFlight++;
    await work;
    this.#inFlight--;
  }

  reload() {
    this.handle(() => this.#load(configFor(this.#plan, this.host)));
  }

  stop() {
    this.handle(() => void this.#drain());
  }

  kill() {
    this.ledger = undefined;
    this.process.kill();
  }

  async #start() {
    const config = configFor(this.#plan, this.host);
    const context = { clock: Date, log: this.log, stateDir: config.stateDir, lead: true };
    this.#saleClients = new SaleClients(context, config, () => openGatewayStore(config, context));
    await this.#load(config, true);
  }

  async #load(config, isFirst) {
    const ledger = new LiveLedger(config, this.#saleClients);
    await ledger.prepare();
    await ledger.activate();
    const committing = ledger.commit();
    if (isFirst) await committing;
    if (isFirst || this.ledger) this.ledger = ledger;
  }

  async #drain() {
    this.isStopping = true;
    this.ledger = undefined;
    while (this.isBusy) await sleep(50);
    for (let waited = 0; !this.#saleClients.settled && waited < SETTLE_TIMEOUT_MS; waited += 50) await sleep(50);
    await this.#saleClients.close(Promise.resolve(true));
    trace('has stopped');
    this.kill();
  }
}
