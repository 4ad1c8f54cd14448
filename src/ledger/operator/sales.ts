import pLimit from 'p-limit';
import { byStart, type SaleConfig } from '../../config/sales.js';
import { NAME } from '../../config/schemas.js';
import { type CatalogueEntry, configOf } from '../catalogue/entry.js';
import { peekLedgers } from '../catalogue/import/ledgers.js';
import { openingStep, restockingStep } from '../catalogue/opening.js';
import type { Command, CommandResult } from '../model/commands.js';
import { NEVER_OPENED, type SaleStatus } from '../model/records.js';
import { journalledSales } from '../record/state-dir.js';
import type { Scripts } from '../stores/redis/scripts.js';
import type { RedisStore } from '../stores/redis/store.js';
import type { Store } from '../stores/store.js';
import type { OperatorCatalogue } from './catalogue.js';

const MAX_CALLS_AT_ONCE = 16;
const SCAN_BATCH = 10_000;

/** A sale's figures as an operator is to see them. */
export interface SaleStanding {
  name: string;
  /** For a sale that has yet to be opened, what it will be. Its `seq` is 0 if that is not known. */
  status: SaleStatus;
  hasLedger: boolean;
}

export interface OperatorSalesOptions {
  /** The valid sales of the command's config file. */
  inFile: readonly SaleConfig[];
  stateDir: string;
  /** The store is Redis, which can lose a sale's ledger. */
  isShared: boolean;
}

/** The sales for a command that runs beside the gateways, or without them. Only `apply` opens a sale. */
export class OperatorSales {
  readonly #store: Store;
  readonly #catalogue: OperatorCatalogue;
  readonly #options: OperatorSalesOptions;
  readonly #inFile: Map<string, SaleConfig>;

  constructor(store: Store, catalogue: OperatorCatalogue, options: OperatorSalesOptions) {
    this.#store = store;
    this.#catalogue = catalogue;
    this.#options = options;
    this.#inFile = new Map(options.inFile.map((sale) => [sale.name, sale]));
  }

  /** The file's sales in their order, and then the catalogue's others by their start. */
  names({ withRemoved = false } = {}): string[] {
    const others = [...this.#catalogue.replica.entries.values()]
      .filter(({ name, removed }) => !this.#inFile.has(name) && (withRemoved || !removed))
      .sort((a, b) => byStart(a.definition, b.definition) || (a.name < b.name ? -1 : 1));
    return [...this.#inFile.keys(), ...others.map(({ name }) => name)];
  }

  /** Every sale that has a ledger or a record, whether or not the catalogue has it. On Redis it scans all keys. */
  async stored(): Promise<string[]> {
    const inRedis = this.#options.isShared ? await salesInRedis((this.#store as RedisStore).scripts) : [];
    return [...new Set([...inRedis, ...(await this.#recorded())])].sort();
  }

  entry(name: string): CatalogueEntry | undefined {
    return this.#catalogue.replica.entries.get(name);
  }

  inFile(name: string): SaleConfig | undefined {
    return this.#inFile.get(name);
  }

  /** The catalogue's terms. The file's serve for a sale that no gateway has put there yet, or put back. */
  terms(name: string): SaleConfig | undefined {
    const entry = this.entry(name);
    if (!entry) return this.inFile(name);
    return (entry.removed && this.inFile(name)) || configOf(entry);
  }

  isRemoved(name: string): boolean {
    return this.entry(name)?.removed === true && !this.#inFile.has(name);
  }

  /** Whether it is a file's sale that neither this file lists nor a live gateway's, which the next start removes. */
  async isUnlisted(name: string): Promise<boolean> {
    if (this.#inFile.has(name) || this.entry(name)?.source === 'api') return false;
    return (await this.#catalogue.replica.pull({ wants_listed: true })).listed?.includes(name) === false;
  }

  async standing(name: string): Promise<SaleStanding> {
    const { code, status } = await this.#store.apply(name, { op: 'status' });
    if (code === 'no_sale') return this.#withoutLedger(name, status.now);
    const entry = this.entry(name);
    const isRestockDue = entry && !status.frozen && restockingStep(entry, status);
    return { name, status: isRestockDue ? { ...status, stock: entry.definition.stock } : status, hasLedger: true };
  }

  /** Asks only the sales that have a ledger or a record, which in a long programme are few. */
  async standings(names: readonly string[]): Promise<SaleStanding[]> {
    const [records, recorded] = [await peekLedgers(this.#store, names), new Set(await this.#recorded())];
    const { now } = this.#catalogue.replica;
    const limit = pLimit(MAX_CALLS_AT_ONCE);
    return Promise.all(
      names.map((name) =>
        records.has(name) || recorded.has(name) ? limit(() => this.standing(name)) : this.#withoutLedger(name, now),
      ),
    );
  }

  /** Runs a step as a gateway would: it first opens the sale, and makes its ledger follow an edit of `stock`. */
  async apply(name: string, command: Command): Promise<CommandResult & { before?: SaleStatus }> {
    await this.#catalogue.restore();
    const entry = this.entry(name);
    if (!entry) return this.#store.apply(name, command);
    let result = await this.#store.apply(name, { op: 'status' });
    if (result.code === 'no_sale') result = await this.#store.apply(name, this.#openingStep(entry));
    if (result.code !== 'ok') return result;
    await this.#catalogue.markOpened(name);
    // Left to the next gateway, that edit would undo a restock that is made now.
    const restock = restockingStep(entry, result.status);
    if (restock) result = await this.#store.apply(name, restock);
    return { ...(await this.#store.apply(name, command)), before: result.status };
  }

  /** The sales that have a journal, or events in the database. */
  async #recorded(): Promise<string[]> {
    const rows = (await this.#store.database?.sales.readRows()) ?? [];
    const inDatabase = rows.filter(({ head }) => head.seq > 0).map(({ name }) => name);
    return [...journalledSales(this.#options.stateDir), ...inDatabase];
  }

  #openingStep(entry: CatalogueEntry): Command {
    return openingStep(entry, this.#catalogue.replica.opened.has(entry.name));
  }

  #withoutLedger(name: string, now: number): SaleStanding {
    const entry = this.entry(name);
    const status = { ...NEVER_OPENED, now };
    if (!entry) return { name, status, hasLedger: false };
    const step = this.#openingStep(entry);
    const willFreeze = this.#options.isShared && step.op === 'open' && (step.starts_at ?? Infinity) <= now;
    if (!willFreeze) return { name, status: { ...status, seq: 1, stock: entry.definition.stock }, hasLedger: false };
    const frozen = this.#catalogue.replica.opened.has(name) ? 'lost' : 'unknown';
    return { name, status: { ...status, frozen }, hasLedger: false };
  }
}

async function salesInRedis(scripts: Scripts): Promise<string[]> {
  const { redis } = scripts;
  const names: string[] = [];
  for (const server of 'nodes' in redis ? redis.nodes('master') : [redis]) {
    for await (const keys of server.scanStream({ match: scripts.key('*', 'sale'), count: SCAN_BATCH })) {
      for (const key of keys as string[]) names.push(/\{(.*)\}/.exec(key)?.[1] ?? '');
    }
  }
  return names.filter((name) => NAME.test(name));
}
