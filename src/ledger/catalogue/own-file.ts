import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { overlapsIn, type SaleConfig } from '../../config/sales.js';
import { uniqueId } from '../model/ids.js';
import { type CatalogueEntry, changedKeys, configOf, definitionOf } from './entry.js';
import { type FileChange, type FiledSale, type FilePlan, planFileChange } from './file-edits.js';

const FORMAT = 1;
const MAX_CONFLICTS = 100;

type Entries = ReadonlyMap<string, CatalogueEntry>;

const shown = (key: string, value: unknown) =>
  key.endsWith('_at') && typeof value === 'number' ? new Date(value).toISOString() : (JSON.stringify(value) ?? 'unset');

/** The sales in one gateway's file, and how much of them the catalogue has yet to hear. */
export class OwnFile {
  sales = new Map<string, SaleConfig>();
  /** A hash of `sales`. */
  digest = '';
  /** Sales that the file had and has no more, until the catalogue has removed them or another file keeps them. */
  readonly dropped = new Set<string>();
  /** Undefined if the gateway keeps nothing on disk, and so counts as a new one at every start. */
  #path: string | undefined;
  #filed = new Map<string, FiledSale>();
  /** The sales to compare with the catalogue, and for each, whether a reload has changed its stock. */
  readonly #pending = new Map<string, boolean>();
  /** The sales in which the catalogue has never agreed with this gateway's file, or without `#path`, does not now. */
  readonly #overruled = new Set<string>();

  get hasPending(): boolean {
    return this.#pending.size > 0;
  }

  /** Reads what the last run's file gave. Without that record, this counts as a new gateway. */
  async load(stateDir: string): Promise<void> {
    this.#path = join(stateDir, 'catalogue', 'last-file');
    if (!existsSync(this.#path)) return;
    const { format, sales } = await readFile(this.#path, 'utf8')
      .then(JSON.parse)
      .catch(() => ({}));
    if (format === FORMAT) this.#filed = new Map(Object.entries(sales));
  }

  async save(): Promise<void> {
    if (this.#path === undefined) return;
    const draft = `${this.#path}.${uniqueId()}.draft`;
    await mkdir(dirname(this.#path), { recursive: true });
    await writeFile(draft, `${JSON.stringify({ format: FORMAT, sales: Object.fromEntries(this.#filed) })}\n`);
    await rename(draft, this.#path);
  }

  set(sales: readonly SaleConfig[]): void {
    const before = this.sales;
    this.sales = new Map(sales.map((sale) => [sale.name, sale]));
    const sorted = sales.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    this.digest = hash('sha256', JSON.stringify(sorted)).slice(0, 16);
    for (const sale of sales) {
      const old = before.get(sale.name);
      this.dropped.delete(sale.name);
      if (old && changedKeys(old, sale).length === 0) continue;
      this.#pending.set(sale.name, this.#pending.get(sale.name) || (old !== undefined && old.stock !== sale.stock));
    }
    for (const name of [...before.keys(), ...this.#filed.keys()]) {
      if (this.sales.has(name)) continue;
      this.dropped.add(name);
      this.#pending.delete(name);
      this.#filed.delete(name);
    }
  }

  /** To be called when the catalogue's entry has changed, since a sale that is listed here must not stay removed. */
  review({ name, removed, source, definition }: CatalogueEntry): void {
    const sale = this.sales.get(name);
    if (!sale || this.#pending.has(name)) return;
    if (removed || source === 'api') this.#pending.set(name, false);
    // The other file may be that of a gateway which is soon gone, as when a deploy is undone halfway.
    else if (this.#path === undefined && changedKeys(definition, definitionOf(sale)).length > 0)
      this.#overruled.add(name);
  }

  /** Offers again, as a new gateway would, the sales that lost to another gateway's file. */
  retryOverruled(): void {
    for (const name of this.#overruled) {
      if (this.#pending.has(name) || !this.sales.has(name)) continue;
      this.#filed.delete(name);
      this.#pending.set(name, false);
    }
    this.#overruled.clear();
  }

  /** What the pending sales would do to the catalogue. */
  plan(entries: Entries, fleet: Pick<FileChange, 'isAlone' | 'isUnanimous'>, now: number): Map<SaleConfig, FilePlan> {
    const plans = [...this.#pending].map(([name, restocks]) => {
      const sale = this.sales.get(name) as SaleConfig;
      const before = this.#filed.get(name);
      // It may be an old gateway that starts late, just as Redis has forgotten the others.
      const isAlone = fleet.isAlone && (before !== undefined || this.#path !== undefined);
      const change = { sale, before, restocks, ...fleet, isAlone };
      return [sale, planFileChange(change, entries.get(name), now)] as const;
    });
    return new Map(plans);
  }

  /** The catalogue has taken these plans. The file may have changed again meanwhile. */
  commit(plans: ReadonlyMap<SaleConfig, FilePlan>): void {
    for (const [sale, { filed, conflicts }] of plans) {
      const current = this.sales.get(sale.name);
      if (current) this.#filed.set(sale.name, filed);
      const isOverruled = filed.revision === 0 || (this.#path === undefined && conflicts.length > 0);
      this.#overruled[isOverruled ? 'add' : 'delete'](sale.name);
      if (current && changedKeys(current, sale).length === 0) this.#pending.delete(sale.name);
    }
  }

  /** A sentence for each way in which the file is not in force. */
  conflicts(entries: Entries): string[] {
    const differences = [...this.sales.values()].flatMap((sale) => {
      const inForce = entries.get(sale.name)?.definition;
      if (!inForce || this.#pending.has(sale.name)) return [];
      return changedKeys(inForce, definitionOf(sale)).map(
        (key) =>
          `sales.${sale.name}.${key}: this file's ${shown(key, sale[key])} is not in force, since another gateway's ` +
          `file has set ${shown(key, inForce[key])}; to change that, give the files that value first`,
      );
    });
    const others = [...entries.values()].filter(
      ({ name, removed }) => !removed && !this.sales.has(name) && !this.dropped.has(name),
    );
    const overlaps = (others.length > 0 ? overlapsIn([...others.map(configOf), ...this.sales.values()]) : [])
      .filter(({ sale }) => this.sales.has(sale.name))
      .map(({ sale, message }) => `sales.${sale.name}.sku: ${message}`);
    return [...differences, ...overlaps].slice(0, MAX_CONFLICTS);
  }
}
