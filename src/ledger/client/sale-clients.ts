import { existsSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import type { Config, EventsConfig, Limits, SaleConfig } from '../../config/config.js';
import type { CampaignConfig } from '../../config/sales.js';
import { within } from '../../lib/deadline.js';
import { MetricRegistry, type Sample } from '../../telemetry/metric-registry.js';
import { CatalogueSync } from '../catalogue/catalogue-sync.js';
import { configOf } from '../catalogue/entry.js';
import { adoptStoredSales } from '../catalogue/stored-sales.js';
import { EventSinks } from '../events/event-sinks.js';
import { Lookup } from '../lookup/lookup.js';
import { uniqueId } from '../model/ids.js';
import { DATABASE_NODE_PREFIX } from '../model/records.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import { PendingWork } from '../record/pending-work.js';
import { journalFolder, prepareStateDir } from '../record/state-dir.js';
import { RecoveryTasks } from '../recovery/recovery-tasks.js';
import type { Store } from '../stores/store.js';
import { Callbacks } from './callbacks.js';
import { FileSales } from './file-sales.js';
import { PartialRefunds } from './partial-refunds.js';
import { SaleActivity, type SalesByName } from './sale-activity.js';
import { SaleClient } from './sale-client.js';
import { SaleFinder } from './sale-finder.js';
import { type LedgerContext, SETTLEMENTS_PENDING, type SyncContext } from './sale-sync.js';
import { SaleView } from './sale-view.js';
import { takerFor } from './taker.js';

type StoreConfig = Pick<Config, 'redis' | 'listen' | 'events' | 'recovery' | 'folder'>;

/** One worker's store, its catalogue, and its view and client of each sale. They outlive a reload. */
export class SaleClients {
  readonly catalogue: CatalogueSync;
  readonly activity: SaleActivity;
  readonly finder: SaleFinder;
  readonly callbacks: Callbacks;
  readonly refunds: PartialRefunds;
  /** Rises whenever a sale is added, changed or removed. */
  version = 0;
  /** Those of the live config. */
  campaigns: ReadonlyMap<string, CampaignConfig> = new Map();
  /** `limits.loop_lag` of the live config. */
  loopLag: Limits['loop_lag'] = 'off';
  readonly #context: SyncContext;
  readonly #sales: SalesByName;
  #fileSales: FileSales | undefined;
  readonly #config: StoreConfig;
  readonly #openStore: () => Promise<Store>;
  readonly #views = new Map<string, SaleView>();
  readonly #clients = new Map<string, SaleClient>();
  /** The series of the index. */
  readonly #metrics = new MetricRegistry();
  readonly #recovery = new RecoveryTasks();
  /** Only the lead worker delivers events. */
  readonly #sinks: EventSinks | undefined;
  #events: EventsConfig;
  #store: Store | undefined;
  #state: 'new' | 'prepared' | 'active' | 'closed' = 'new';

  constructor(context: LedgerContext, config: StoreConfig, openStore: () => Promise<Store>) {
    this.#config = config;
    this.#openStore = openStore;
    const catalogue = new CatalogueSync({
      ...context,
      onChange: (names, isEdit) => this.#onChange(names, isEdit),
      onReturn: () => {
        void this.#context.pending.catchUp();
        this.activity.checkAll();
      },
    });
    const sales = { view: (name: string) => this.#views.get(name), client: (view: SaleView) => this.clientOf(view) };
    this.catalogue = catalogue;
    this.#sales = sales;
    this.#context = {
      ...context,
      catalogue,
      recovery: config.recovery,
      pending: new PendingWork(context),
      storeFor: (name) => (this.#state === 'active' && catalogue.entry(name) ? this.#store : undefined),
      lookup: () => this.finder.lookup,
      pollInterval: () => this.activity.pollInterval,
      onWake: (sync) => this.activity.onWake(sync),
    };
    this.activity = new SaleActivity(this.#context, sales);
    const { clock, log, lead } = context;
    const metricsOf = (sale: string) => this.clientOf(this.#views.get(sale) as SaleView).sync.metrics;
    this.#sinks = lead
      ? new EventSinks({ clock, log, folder: config.folder, sales: this.activity, metricsOf })
      : undefined;
    this.#events = config.events;
    this.finder = new SaleFinder(catalogue, this.activity, sales);
    this.refunds = new PartialRefunds(this.#context, this.finder);
    this.callbacks = new Callbacks(this.#context, this.finder, this.refunds);
    // It is not known yet which sales these are for.
    const { name, help } = SETTLEMENTS_PENDING;
    this.#metrics.gauge(name, help, { sale: '' }, () => this.finder.lookup?.owed ?? 0);
  }

  /** Undefined unless a config has needed the ledger. */
  get store(): Store | undefined {
    return this.#store;
  }

  /** Whether the store has taken every settlement. */
  get settled(): boolean {
    return [...this.activity.active].every(({ owed }) => owed === 0) && !this.finder.lookup?.owed;
  }

  /** A sale that is not in the catalogue yet refuses every claim. */
  viewOf(config: SaleConfig): SaleView {
    const view = this.#views.get(config.name) ?? new SaleView(config, this.#context.clock, this.catalogue);
    this.#views.set(config.name, view);
    return view;
  }

  /** Undefined unless the catalogue has the sale, which may be a removed one. */
  find(name: string): SaleView | undefined {
    return this.catalogue.entry(name) && this.#views.get(name);
  }

  clientOf(view: SaleView): SaleClient {
    const client =
      this.#clients.get(view.config.name) ?? new SaleClient(view, this.#context, this.#recovery, () => this.loopLag);
    this.#clients.set(view.config.name, client);
    return client;
  }

  /** The series of the file's sales, and of others while they are active. */
  samples(): Sample[] {
    const inFile = [...this.catalogue.file.sales.keys()].flatMap((name) => this.#clients.get(name)?.sync ?? []);
    const ofSales = [...new Set([...inFile, ...this.activity.active])].flatMap(({ metrics }) => metrics.samples());
    ofSales.push(...this.#recovery.samples(), ...(this.#store?.samples?.() ?? []), ...(this.#sinks?.samples() ?? []));
    return this.finder.lookup?.usesIndex ? [...ofSales, ...this.#metrics.samples()] : ofSales;
  }

  /** Connects, and reads the catalogue's copy and the journals of the file's sales. It sends the store no command. */
  async prepare(sales: readonly SaleConfig[]): Promise<void> {
    const { lead, stateDir, pending, node = uniqueId() } = this.#context;
    const { redis, listen } = this.#config;
    this.#store ??= await this.#openStore();
    const store = this.#store;
    if (this.#state === 'new') {
      if (lead) await Promise.all([this.callbacks.load(), this.refunds.load()]);
      const { database } = store;
      if (database) pending.useDatabase(database.pending, takerFor(this));
      const gateway = database ? DATABASE_NODE_PREFIX + node : prepareStateDir(stateDir);
      const workerId = `${gateway} ${listen.host}:${listen.port}/${threadId}`;
      await this.catalogue.load({ log: store.catalogue, workerId, isShared: redis !== undefined, database });
      this.finder.lookup = this.#newLookup(store);
      await this.finder.lookup.sync.load();
      this.#recovery.start(store, this.#context, this.#config, () => this.campaigns);
      this.#state = 'prepared';
    }
    const added = sales.filter(({ name }) => !this.catalogue.file.sales.has(name));
    for (const { name } of added) if (existsSync(journalFolder(stateDir, name))) await store.load(name);
  }

  /**
   * Makes these the file's sales, and keeps those in `named` active. It never rejects, and waits for the store only
   * for a few call timeouts.
   */
  async apply(sales: readonly SaleConfig[], named: ReadonlySet<string>): Promise<void> {
    const store = this.#store;
    if (!store || this.#state === 'new' || this.#state === 'closed') return;
    const isFirst = this.#state === 'prepared';
    this.#state = 'active';
    this.activity.start(store, named);
    if (isFirst) this.useEvents(this.#events);
    const running = this.catalogue.file.sales;
    if (!isFirst && sales.length === running.size && sales.every((sale) => running.get(sale.name) === sale)) return;
    const sending = this.catalogue.setFile(sales);
    // A start waits for a large catalogue, since the copy on disk may lack sales that are under way.
    await (isFirst ? sending : within(CALL_TIMEOUT_MS, sending).catch(() => {}));
    if (isFirst && this.#context.lead) {
      const adopting = adoptStoredSales(this.catalogue, store, this.#context.stateDir);
      await within(CALL_TIMEOUT_MS, adopting).catch(() => {});
    }
    // Once a sale has been opened, an index that does not exist yet is taken for a lost one.
    await this.finder.lookup?.sync.start();
    if (isFirst) await this.#startTakingOver();
    await this.activity.catchUp(isFirst);
    this.refunds.start();
    if (isFirst) await this.callbacks.doubtInterrupted();
  }

  /** Makes these the sinks of events, now or once a config needs the ledger. */
  useEvents(config: EventsConfig): void {
    this.#events = config;
    if (!this.#store || this.#state !== 'active') return;
    this.#store.useEvents?.(config);
    this.#sinks?.use(config, this.#store);
  }

  /** `isLast` resolves to true if the gateway stops cleanly, once its other workers have. It then leaves its sales. */
  async close(isLast?: Promise<boolean>): Promise<void> {
    await this.#recovery.close();
    const { pending } = this.#context;
    const stopping = Promise.all([
      this.callbacks.close(),
      pending.stopTakingOver(),
      this.activity.close(),
      this.#sinks?.close(),
      this.finder.lookup?.sync.close(),
      this.refunds.close(),
    ]);
    await this.catalogue.close();
    await stopping;
    this.#state = 'closed';
    for (const { sync } of this.#clients.values()) sync.close();
    if (await isLast) await this.#recovery.depart(Boolean(this.finder.lookup?.owed));
    await pending.close();
    await this.#store?.close();
  }

  /** The gateways before this one may have left payments. Sales hold their buyers back until those have been sent. */
  async #startTakingOver(): Promise<void> {
    const { pending } = this.#context;
    pending.start();
    const catchingUp = pending.catchUp();
    if (catchingUp) await within(CALL_TIMEOUT_MS, catchingUp).catch(() => {});
  }

  #newLookup(store: Store): Lookup {
    const { log, stateDir, pending, lead } = this.#context;
    const inFiles = new FileSales(this.catalogue, this.activity, this.#sales, store);
    const syncOf = (sale: string) => this.clientOf(this.#views.get(sale) as SaleView).sync;
    this.#fileSales = inFiles;
    return new Lookup(
      {
        ...{ store, log, stateDir, pending, lead },
        campaigns: () => this.campaigns,
        fileSales: (campaign) => inFiles.withClaims(campaign),
        call: (sale, command) => syncOf(sale).call(command),
        settle: (sale, command) => syncOf(sale).settle(command),
      },
      this.catalogue,
    );
  }

  #onChange(names: Iterable<string>, isEdit: boolean): void {
    this.#fileSales?.onCatalogueChange();
    this.finder.lookup?.sync.onCatalogueChange();
    if (isEdit) this.version++;
    for (const name of names) {
      const entry = this.catalogue.entry(name);
      if (!entry) continue;
      const config = configOf(entry);
      const view = this.viewOf(config);
      view.config = config;
      const client = this.#clients.get(name);
      // If it returns, it is a new sale to the gateways that have taken its product for an ordinary one.
      if (client && entry.removed) client.isAnnounced = false;
      this.activity.onEntry(entry, view);
    }
  }
}
