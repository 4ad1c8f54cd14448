import type { Command, CommandResult } from '../model/commands.js';
import type { SettlementReport } from '../model/records.js';
import type { LookupOwner } from './context.js';
import { IndexSync } from './index-sync.js';
import { IndexedSteps } from './indexed-steps.js';
import { type KnownSales, SaleDirectory, type SaleNames } from './sale-directory.js';
import { buyerKey, orderLinkKey } from './sale-index.js';

/** One worker's use of the index: it runs steps so that they can be found again, and finds their sales. */
export class Lookup {
  readonly sync: IndexSync;
  readonly #owner: LookupOwner;
  readonly #directory: SaleDirectory;
  readonly #steps: IndexedSteps;
  /** The archived sales whose links this worker has dropped. */
  readonly #dropped = new Set<string>();

  constructor(owner: LookupOwner, catalogue: KnownSales) {
    const directory = new SaleDirectory(catalogue);
    this.#owner = owner;
    this.#directory = directory;
    this.sync = new IndexSync(owner, directory);
    this.#steps = new IndexedSteps({ ...owner, directory, index: this.sync.index, marks: this.sync.marks });
  }

  get usesIndex(): boolean {
    return this.#directory.needsIndex;
  }

  /** The reports that wait for the index. */
  get owed(): number {
    return this.usesIndex ? this.sync.reports.owed : 0;
  }

  /** As `Store.apply`, with the links and the campaign's limit. A file's sale without a campaign has neither. */
  apply(sale: string, command: Command): Promise<CommandResult> {
    const directory = this.#directory;
    if (!directory.isIndexed(sale) && directory.entryOf(sale)?.definition.campaign === undefined)
      return this.#owner.store.apply(sale, command);
    return this.#steps.apply(sale, command).then((result) => {
      if (result.status.archived === 'purged') this.#drop(sale);
      return result;
    });
  }

  /** See `IndexSync.caughtUp`. The reports for a file's sale never wait for the index. */
  caughtUp(sale: string): Promise<boolean> | undefined {
    return this.#directory.isIndexed(sale) ? this.sync.caughtUp(sale) : undefined;
  }

  async ofBuyer(buyer: string): Promise<SaleNames> {
    return (await this.#find(() => this.#linkedTo(buyerKey(buyer)))).found;
  }

  async ofOrder(order: string): Promise<SaleNames> {
    return (await this.#find(() => this.#linkedTo(orderLinkKey(order)))).found;
  }

  /**
   * The sales that the caller must tell of a report, which must have `heard`. Indexed sales that learn of the order later
   * get it too, and so do those that are missing from an answer that is not complete.
   */
  async ofReport(order: string, report: SettlementReport): Promise<SaleNames> {
    const { found, isAnswered } = await this.#find(() => this.sync.reports.announce(order, report));
    if (!isAnswered) await this.sync.owe({ order, report, told: found.names });
    return found;
  }

  async #linkedTo(key: string): Promise<SaleNames> {
    return this.#directory.linked(await this.sync.index.run({ op: 'find', key }));
  }

  async #find(ask: () => Promise<SaleNames>): Promise<{ found: SaleNames; isAnswered: boolean }> {
    const { needsIndex, mayLackSales } = this.#directory;
    const [inFiles, linked] = await Promise.all([
      this.#owner.fileSales(),
      needsIndex ? ask().catch(() => undefined) : { names: [], isComplete: true },
    ]);
    const isAnswered = linked !== undefined && !mayLackSales;
    const names = [...new Set([...inFiles, ...(linked?.names ?? [])])];
    return { found: { names, isComplete: isAnswered && linked.isComplete }, isAnswered };
  }

  #drop(sale: string): void {
    if (this.#dropped.has(sale)) return;
    this.#dropped.add(sale);
    this.sync.inBackground(() => this.sync.index.drop(sale).catch(() => this.#dropped.delete(sale)));
  }
}
