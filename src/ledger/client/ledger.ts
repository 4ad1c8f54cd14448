import type { Config, SaleConfig } from '../../config/config.js';
import { unknown } from '../../config/problems.js';
import { byStart } from '../../config/sales.js';
import {
  type Callback,
  Catalogue,
  type Ledger,
  OptionError,
  type PendingCallback,
  Refusal,
  type Settled,
  type SettlementAction,
  type SettlementOptions,
  type SettlementTarget,
  STOCK_REFUSALS,
} from '../../sdk/index.js';
import { mayLackSales } from '../lookup/sale-directory.js';
import type { CommandResult } from '../model/commands.js';
import { buyerOf } from '../model/ids.js';
import { orderKey, type SettlementReport } from '../model/records.js';
import { partOf } from './partial-refunds.js';
import { LiveSale, lookalikeOf } from './sale.js';
import type { SaleClients } from './sale-clients.js';
import type { SaleView } from './sale-view.js';
import { refusalIn, report, type SaleAnswers } from './settling.js';

/** Redis's JSON keeps 14 digits of a number. */
const MAX_TIME = 1e14;

function checkedTime(at: number | undefined): number | undefined {
  if (at === undefined || (at >= 0 && at < MAX_TIME)) return at && Math.floor(at);
  throw new RangeError('"at" is in milliseconds since 1970');
}

const settledIn = (results: (CommandResult | undefined)[]): Settled[] =>
  results.flatMap((result) => result?.claims.map(({ id, state }) => ({ id, state })) ?? []);

/** The same order on every gateway, so that all choose the same sale for a product. */
const inOrder = (sales: LiveSale[]) => sales.sort((a, b) => byStart(a.config, b.config) || (a.name < b.name ? -1 : 1));

/** The ledger as the plugins of one config see it, on one worker. The constructor has no side effects. */
export class LiveLedger implements Ledger {
  readonly saleClients: SaleClients;
  /** The sales of this config's file. */
  readonly inFile: readonly LiveSale[];
  readonly #configs: readonly SaleConfig[];
  readonly #campaigns: Config['campaigns'];
  readonly #loopLag: Config['limits']['loop_lag'];
  /** Each config has its own, since plugins set their `door`. */
  readonly #sales = new Map<string, LiveSale>();
  /** The sales that plugins have asked for by name. */
  readonly #named = new Set<string>();
  #listing: { version: number; sales: readonly LiveSale[]; catalogue?: Catalogue };
  #isLive = false;

  constructor(
    { sales: configs, campaigns, limits }: Pick<Config, 'sales' | 'campaigns' | 'limits'>,
    saleClients: SaleClients,
  ) {
    this.#campaigns = campaigns;
    this.#loopLag = limits.loop_lag;
    this.saleClients = saleClients;
    this.#configs = configs;
    this.inFile = configs.map((config) => Object.assign(this.saleOf(saleClients.viewOf(config)), { proposed: config }));
    this.#listing = { version: -1, sales: this.inFile };
  }

  get sales(): readonly LiveSale[] {
    return this.#currentListing().sales;
  }

  get catalogue(): Catalogue {
    const listing = this.#currentListing();
    listing.catalogue ??= new Catalogue(listing.sales);
    return listing.catalogue;
  }

  get unready(): Refusal | undefined {
    const { catalogue, store } = this.saleClients;
    return catalogue.isUsable || !store ? undefined : STOCK_REFUSALS.store_unavailable;
  }

  get mayLackSales(): boolean {
    return mayLackSales(this.saleClients.catalogue);
  }

  get active(): LiveSale[] {
    return [...this.saleClients.activity.active].map(({ view }) => this.saleOf(view));
  }

  /** A sentence for each way in which the file's sales are not in force. */
  get conflicts(): string[] {
    const { catalogue } = this.saleClients;
    return catalogue.reachable ? catalogue.file.conflicts(catalogue.replica.entries) : [];
  }

  /** The sales that metrics and the war room show: the file's, and others while they are active, frozen or in doubt. */
  get shown(): LiveSale[] {
    const troubled = this.saleClients.activity.needingAttention().map((view) => this.saleOf(view));
    return [...new Set([...this.inFile, ...this.active, ...troubled])];
  }

  saleOf(view: SaleView): LiveSale {
    const sale = this.#sales.get(view.config.name) ?? new LiveSale(view, this.saleClients);
    this.#sales.set(sale.name, sale);
    return sale;
  }

  find(name: string): LiveSale | undefined {
    const view = this.saleClients.find(name);
    return view ? this.saleOf(view) : this.#isLive ? undefined : this.#sales.get(name);
  }

  sale(name: string): LiveSale {
    const sale = this.#isLive ? this.find(name) : this.inFile.find((sale) => sale.name === name);
    const names = () => this.inFile.map(({ name }) => name);
    if (!sale) throw new OptionError(unknown('sale', name, names()));
    this.#named.add(name);
    return sale;
  }

  async salesOf(whose: { user: string } | { order: string }): Promise<LiveSale[] | Refusal> {
    const { finder } = this.saleClients;
    const finding = ['user' in whose ? finder.ofBuyer(buyerOf(whose.user)) : finder.ofTarget(whose)];
    // The sale of the order that the shop may take this one for must be asked too, so that it can refuse the payment.
    const lookalike = 'order' in whose ? lookalikeOf(orderKey(whose.order)) : undefined;
    if (lookalike !== undefined) finding.push(finder.ofTarget({ order: lookalike }));
    const found = await Promise.all(finding);
    const sales = new Set(found.flatMap(({ clients }) => clients.map(({ sync }) => this.saleOf(sync.view))));
    return found.find(({ doubt }) => doubt)?.doubt ?? inOrder([...sales]);
  }

  async settle(
    target: SettlementTarget,
    how: SettlementAction,
    options: SettlementOptions = {},
  ): Promise<Settled[] | Refusal> {
    const { refunds } = this.saleClients;
    const [what, part] = [{ how, at: checkedTime(options.at) }, partOf(how, options)];
    if (part && refunds.isFull) return STOCK_REFUSALS.overloaded;
    const answers = await (part ? refunds.apply(target, part) : this.#report(target, what));
    const refused = refusalIn(answers);
    if (refused) return refused;
    // The sender will not repeat what it is told has been taken, so a recovery must know to ask for this journal.
    const known = await Promise.all(answers.clients.map((client) => client.becomesKnown()));
    return known.includes(false) ? STOCK_REFUSALS.store_unavailable : settledIn(answers.results);
  }

  async #report(target: SettlementTarget, what: SettlementReport): Promise<SaleAnswers> {
    const found = await this.saleClients.finder.ofReport(target, what);
    return { ...found, results: await report(found.clients, target, what, { durable: true }) };
  }

  async expect(callback: Callback & SettlementOptions): Promise<PendingCallback | Refusal> {
    const part = partOf(callback.how, callback);
    const end = await this.saleClients.callbacks.begin({ ...callback, at: checkedTime(callback.at) }, part);
    return end instanceof Refusal ? end : { settle: async (shopResult) => settledIn(await end(shopResult)) };
  }

  /** May fail, and changes nothing. */
  prepare(): Promise<void> {
    return this.saleClients.prepare(this.#configs);
  }

  /** Adds the sales that are new to this worker's file, and leaves the others as they are. It never rejects. */
  activate(): Promise<void> {
    this.saleClients.campaigns = new Map([...this.#campaigns, ...this.saleClients.campaigns]);
    const running = this.saleClients.catalogue.file.sales;
    const added = this.#configs.filter(({ name }) => !running.has(name));
    return this.saleClients.apply([...running.values(), ...added], this.#named);
  }

  /** Puts the whole file in force. It never rejects, and resolves when the store has had its chance to take the edits. */
  commit(): Promise<void> {
    this.#isLive = true;
    this.saleClients.campaigns = this.#campaigns;
    this.saleClients.loopLag = this.#loopLag;
    for (const sale of this.inFile) sale.proposed = undefined;
    return this.saleClients.apply(this.#configs, this.#named);
  }

  /** Until the config goes live, it has only the file's sales. */
  #currentListing() {
    const { version, catalogue } = this.saleClients;
    if (!this.#isLive || version === this.#listing.version) return this.#listing;
    const views = catalogue
      .entries()
      .flatMap(({ name, removed }) => (removed ? [] : (this.saleClients.find(name) ?? [])));
    this.#listing = { version, sales: inOrder(views.map((view) => this.saleOf(view))) };
    return this.#listing;
  }
}
