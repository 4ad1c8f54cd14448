import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../config/config.js';
import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import type { Clock, Counter, Histogram, Log } from '../../sdk/index.js';
import { MetricRegistry } from '../../telemetry/metric-registry.js';
import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import { openingStep, restockingStep } from '../catalogue/opening.js';
import type { Lookup } from '../lookup/lookup.js';
import { type Command, type CommandResult, isPutOff } from '../model/commands.js';
import type { SaleStatus } from '../model/records.js';
import {
  CALL_TIMEOUT_MS,
  CATCH_UP_MS,
  COMMIT_TIMEOUT_MS,
  MAX_CATCH_UP_WAIT_MS,
  OUTAGE_POLL_MS,
} from '../model/timing.js';
import type { Stored } from '../record/outbox.js';
import type { PendingWork } from '../record/pending-work.js';
import type { Store } from '../stores/store.js';
import { OwedCommands } from './owed-commands.js';
import { logStatusChange, logUnitlessPayment } from './sale-log.js';
import type { SaleView } from './sale-view.js';
import { StoreHealth } from './store-health.js';

const MIN_POLL_MS = 20;
const MAX_LOGGED_CAUSES = 10;

export const SETTLEMENTS_PENDING = {
  name: 'sluice_settlements_pending',
  help: 'Settlements that are waiting for the store.',
};

export interface LedgerContext {
  readonly clock: Clock;
  readonly log: Log;
  readonly stateDir: string;
  /** One worker of each gateway takes over what earlier runs have left undone. */
  readonly lead: boolean;
  /** Names this run of the gateway, on all of its workers. */
  readonly node?: string;
}

/** What the sales of one worker share. */
export interface SyncContext extends LedgerContext {
  readonly catalogue: CatalogueSync;
  readonly recovery: Config['recovery'];
  readonly pending: PendingWork;
  /** Undefined until the sale may be opened, and once the worker has stopped. */
  storeFor(sale: string): Store | undefined;
  /** Undefined unless a config has needed the ledger. */
  lookup(): Lookup | undefined;
  /** Milliseconds between an active sale's polls. */
  pollInterval(): number;
  /** The sale has begun to poll. */
  onWake(sync: SaleSync): void;
}

/**
 * Syncs one sale between a worker and the store: it keeps the view fresh, and retries settlements until accepted.
 * It polls only while the sale is active, which any call makes it.
 */
export class SaleSync {
  readonly view: SaleView;
  /** The sale's own series, which are shown only for some sales. */
  readonly metrics = new MetricRegistry();
  /** The `performance.now()` of the last call that someone waited for. */
  usedAt = -Infinity;
  readonly #context: SyncContext;
  readonly #log: Log;
  readonly #health: StoreHealth;
  readonly #latency: Histogram;
  readonly #onChange: () => void;
  readonly #calls = new Map<string, Counter>();
  readonly #owed: OwedCommands;
  readonly #flushes = new Coalescer(() =>
    this.#owed.flush(async (command) => (await this.#send(command)) !== undefined),
  );
  /** Set from the end of an outage until the settlements queued during it have been sent. */
  #catchingUp: Promise<unknown> | undefined;
  /** Set during an outage: the sale's `next_due` when the outage began, or 0 if that is not known. */
  #dueInOutage: number | undefined;
  #isActive = false;
  /** Set from a wake until its first poll has ended. */
  #waking: Promise<void> | undefined;
  #isLoaded = false;
  #opened = false;
  readonly #outage: OutageTracker;
  #timer: NodeJS.Timeout | undefined;
  #pollAt = Infinity;
  readonly #polls = new Coalescer(() => this.#poll());
  #polling = false;

  constructor(view: SaleView, context: SyncContext, onChange: () => void) {
    const { log, pending } = context;
    const { config } = view;
    const { metrics } = this;
    this.view = view;
    this.#context = context;
    this.#health = new StoreHealth(view, metrics);
    this.#owed = new OwedCommands(config.name, pending.outbox('owed', config.name), log);
    this.#log = log;
    this.#latency = metrics.histogram('sluice_store_duration_seconds', LATENCY_HELP, { sale: config.name });
    this.#onChange = onChange;
    const sale = config.name;
    metrics.gauge(SETTLEMENTS_PENDING.name, SETTLEMENTS_PENDING.help, { sale }, () => this.owed);
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ sale, cause }, 'the store is unavailable'),
      onUp: () => log.info({ sale }, 'the store is back'),
      maxCauses: MAX_LOGGED_CAUSES,
    });
  }

  get owed(): number {
    return this.#owed.size;
  }

  get store(): Store {
    const store = this.#context.storeFor(this.view.config.name);
    if (!store) throw new Error('the ledger is not open');
    return store;
  }

  /** Whether it has work of its own in hand. */
  get isBusy(): boolean {
    return this.#polling || this.#waking !== undefined || this.#catchingUp !== undefined || this.owed > 0;
  }

  /** Like `wake`, for a caller that needs the sale to stay active for a while. */
  use(): Promise<void> | undefined {
    this.usedAt = performance.now();
    return this.wake();
  }

  /** Makes the sale active. Unless it is so already, returns a promise for its first poll, which never rejects. */
  wake(): Promise<void> | undefined {
    if (this.#isActive) return this.#waking;
    const { catalogue, pending, storeFor, onWake } = this.#context;
    this.#isActive = storeFor(this.view.config.name) !== undefined;
    if (!this.#isActive) return undefined;
    // Other gateways may owe this sale payments from the outage.
    if (catalogue.isReturning || catalogue.isOutOfReach) this.#dueInOutage = 0;
    else if (pending.isBehind) this.#dueInOutage = Infinity;
    onWake(this);
    this.#waking = this.#polls.run().then(() => {
      this.#waking = undefined;
    });
    return this.#waking;
  }

  /** Resolves after a poll that begins after this call, and so applies the catalogue's latest restock. */
  refresh(): Promise<void> {
    return this.wake()?.then(() => this.refresh()) ?? (this.#isActive ? this.#polls.run() : Promise.resolve());
  }

  /** Stops polling, until the next call. */
  rest(): void {
    this.#isActive = false;
    this.#pollAt = Infinity;
    this.#dueInOutage = undefined;
    clearTimeout(this.#timer);
    this.view.rest();
  }

  close(): void {
    this.rest();
    if (this.owed === 0) return;
    const facts = { sale: this.view.config.name, settlements: this.owed };
    this.#log.warn(facts, 'stopping with settlements that the store did not take; the next start sends them');
  }

  /**
   * After an outage, a payment that was accepted during it must get its unit back before anyone else can take it.
   * Returns a promise only while such payments may be in flight. It resolves to false if the wait times out.
   */
  caughtUp(): Promise<boolean> | undefined {
    const index = this.#context.lookup()?.caughtUp(this.view.config.name);
    if (!this.#catchingUp) return index;
    return within(MAX_CATCH_UP_WAIT_MS, this.#catchingUp).then(
      () => index ?? true,
      () => false,
    );
  }

  /** Undefined if the store did not answer, in which case the command may or may not have run. */
  call(command: Command): Promise<CommandResult | undefined> {
    return this.use()?.then(() => this.#call(command)) ?? this.#call(command);
  }

  async #call(command: Command): Promise<CommandResult | undefined> {
    const { view } = this;
    const before = view.status;
    this.#count(command.op);
    const began = performance.now();
    try {
      const result = await within(this.#timeout, this.#apply(command));
      this.#health.observe(command, result);
      view.isRecordDown = this.#isActive && result.is_record_down === true;
      if (view.isRecordDown) this.#pollIn(OUTAGE_POLL_MS);
      const { status } = result;
      // Only an update that was published during the call can be fresher than its result.
      const stale = view.status !== before && view.status && !status.frozen && follows(view.status, status);
      // The steps of one batch share their status.
      if (!stale && status !== view.status) this.#adopt(status);
      return result;
    } catch (error) {
      this.#health.observe(command, undefined);
      this.#onCallFailed(error);
      return undefined;
    } finally {
      this.#latency.observe((performance.now() - began) / 1000);
    }
  }

  get #timeout(): number {
    return CALL_TIMEOUT_MS + (this.store.database ? COMMIT_TIMEOUT_MS : 0);
  }

  #apply(command: Command): Promise<CommandResult> {
    const { store } = this;
    return (this.#context.lookup() ?? store).apply(this.view.config.name, command);
  }

  /** Tries now. If the store does not take the command, it is recorded, and is tried again until the store does. */
  async settle(command: Command): Promise<CommandResult | undefined> {
    const heard = Math.floor(this.view.now());
    const waking = this.use();
    if (waking) await waking;
    const result = await this.#send(command);
    const countsByArrival = command.op === 'settle' || command.op === 'ordered';
    if (!result) await this.#owed.add(countsByArrival ? { ...command, heard: command.heard ?? heard } : command);
    return result;
  }

  /** Sends a command that another worker owed. It resolves after the first try. */
  async takeOver(stored: Stored<Command>): Promise<void> {
    this.#owed.takeOver(stored);
    await this.use();
    await this.#flushes.run();
  }

  /** Queues a command until the store is back. The returned function withdraws it, and says if it may have been sent. */
  sendWhenBack(command: Command): () => boolean {
    void this.use();
    return this.#owed.addInMemory(command);
  }

  /** Undefined unless the store has taken the command. */
  async #send(command: Command): Promise<CommandResult | undefined> {
    const result = this.view.outage ? undefined : await this.#call(command);
    if (result?.code === 'try_again') this.#pollIn(OUTAGE_POLL_MS);
    if (!result || isPutOff(result)) return undefined;
    logUnitlessPayment(this.#log, this.view.config.name, command, result);
    return result;
  }

  /** To be called whenever the store may have become unreachable or reachable. */
  #trackOutage(before: SaleStatus | undefined): void {
    const { outage, isRecordDown, status } = this.view;
    if (outage || isRecordDown) {
      this.#dueInOutage ??= before ? (before.next_due ?? Infinity) : 0;
    } else if (this.#dueInOutage !== undefined && status) {
      const mayHaveLapsed = this.#dueInOutage <= status.now;
      this.#dueInOutage = undefined;
      const others = this.#context.pending.catchUp()?.then(() => this.#flushes.run());
      const catchingUp = Promise.all([this.#flushes.join(), others, mayHaveLapsed && sleep(CATCH_UP_MS)]).then(() => {
        if (this.#catchingUp === catchingUp) this.#catchingUp = undefined;
      });
      this.#catchingUp = catchingUp;
    }
  }

  async #poll(): Promise<void> {
    if (!this.#isActive) return;
    this.#polling = true;
    this.#pollAt = Infinity;
    const result = (await this.#load()) ? await this.#call(this.#pollingStep()) : undefined;
    if (result && this.#isActive) {
      const isOpening = !this.#opened && result.code === 'ok';
      this.view.answers = await this.#restock(result);
      this.#trackOutage(result.status);
      if (this.view.up) this.#outage.succeeded();
      this.#health
        .probe((command) => this.#probe(command), this.#context.pollInterval())
        .catch((error) => this.#logFailure(error));
      if (isOpening) this.#onOpened(this.view.status ?? result.status);
      await this.#flushes.join();
      this.#onChange();
    }
    this.#polling = false;
    const requestedDelay = this.#pollAt - performance.now();
    this.#pollAt = Infinity;
    this.#pollIn(Math.min(requestedDelay, this.view.reachable ? this.#context.pollInterval() : OUTAGE_POLL_MS));
  }

  /** Reads the sale's journal, and the settlements that earlier runs still owed. Returns whether it could. */
  async #load(): Promise<boolean> {
    if (this.#isLoaded) return true;
    try {
      await this.store.load(this.view.config.name);
      if (this.#context.lead) await this.#owed.load();
      this.#isLoaded = true;
    } catch (error) {
      this.#onCallFailed(error);
    }
    return this.#isLoaded;
  }

  #pollingStep(): Command {
    const { name, per_user } = this.view.config;
    const { catalogue } = this.#context;
    const entry = this.#opened ? undefined : catalogue.entry(name);
    return entry ? openingStep(entry, catalogue.isOpened(name)) : { op: 'status', per_user };
  }

  /** Makes the ledger follow the catalogue's latest edit of `stock`. Returns false if the store did not answer. */
  async #restock({ code, status }: CommandResult): Promise<boolean> {
    const entry = this.#context.catalogue.replica.entries.get(this.view.config.name);
    const step = code === 'ok' && entry && restockingStep(entry, status);
    return !step || (await this.#call(step)) !== undefined;
  }

  #probe(command: Command): Promise<CommandResult> {
    this.#count('probe');
    return within(this.#timeout, this.store.apply(this.view.config.name, command));
  }

  #onOpened(status: SaleStatus): void {
    this.#opened = true;
    const { name, stock } = this.view.config;
    const { catalogue } = this.#context;
    void catalogue.markOpened(name);
    if (status.recorded !== undefined && !this.store.database && this.#context.lead) {
      const message = 'the sale is in a database, and this gateway has no "database", so a recovery needs its journal';
      this.#log.warn({ sale: name }, message);
    }
    if (status.stock === stock || status.archived || !catalogue.file.sales.has(name)) return;
    const message = `the ledger's stock stands, not the file's; to change it, run: sluice sale restock ${name} ${stock}`;
    this.#log.warn({ sale: name, ledger: status.stock, file: stock }, message);
  }

  /** Polls no later than this. */
  #pollIn(milliseconds: number): void {
    const delay = Math.max(MIN_POLL_MS, milliseconds);
    if (!this.#isActive || performance.now() + delay >= this.#pollAt) return;
    this.#pollAt = performance.now() + delay;
    clearTimeout(this.#timer);
    if (!this.#polling) this.#timer = setTimeout(() => this.#polls.run(), delay);
  }

  /** Adopts a published status that follows the known one. A gap, a freeze or new terms trigger a poll. */
  onPublished(status: SaleStatus | undefined): void {
    const known = this.view.status;
    const isContinuous = status && known && !status.frozen && !known.frozen && status.generation === known.generation;
    if (!isContinuous || status.terms_seq > known.terms_seq) this.#pollIn(0);
    if (isContinuous && follows(status, known)) this.#adopt(status);
  }

  #adopt(status: SaleStatus): void {
    const { name } = this.view.config;
    const before = this.view.status;
    const wasFrozen = before?.frozen;
    logStatusChange(this.#context, name, before, status);
    // A recovered sale may not have us on its list of gateways.
    if (status.frozen) this.#opened = false;
    this.view.adopt(status);
    if (status.frozen || wasFrozen || this.view.isRecordDown || this.#dueInOutage !== undefined)
      this.#trackOutage(before);
    if (status.next_due !== undefined && !status.frozen)
      this.#pollIn(Math.min(this.#context.pollInterval(), status.next_due - status.now));
    this.#onChange();
  }

  #logFailure(error: unknown): void {
    // Calls that fail because the gateway is stopping are no outage.
    if (this.#isActive) this.#outage.failed(error);
  }

  #onCallFailed(error: unknown): void {
    this.#logFailure(error);
    if (this.#isActive) this.view.answers = false;
    this.#trackOutage(this.view.status);
    this.#pollIn(OUTAGE_POLL_MS);
    this.#onChange();
  }

  #count(op: string): void {
    let counter = this.#calls.get(op);
    if (!counter) {
      counter = this.metrics.counter('sluice_store_calls_total', CALLS_HELP, { sale: this.view.config.name, op });
      this.#calls.set(op, counter);
    }
    counter.add(1);
  }
}

const LATENCY_HELP = 'Time until a call to the store is answered, fails or times out.';
const CALLS_HELP = 'Calls to the store, by the step that they ask for.';

const follows = (a: SaleStatus, b: SaleStatus) => a.generation === b.generation && a.seq > b.seq;
