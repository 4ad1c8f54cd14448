import { unknown } from '../../../config/problems.js';
import { overlapsIn, type SaleConfig, type SaleDefinition } from '../../../config/sales.js';
import type { SaleRecord } from '../../model/records.js';
import { blankEntry, type CatalogueEntry, changedKeys, configOf, entryFromApi, MAX_SALES } from '../entry.js';
import { formatKey } from './format.js';
import { presentStock } from './ledgers.js';
import { ImportNotes } from './notes.js';
import { byLine, type RowProblem } from './problems.js';
import type { ImportedRow } from './read-sales.js';

const MAX_DESCRIBED = 200;

/** What the rows are checked against. */
export interface ImportBasis {
  entries: ReadonlyMap<string, CatalogueEntry>;
  now: number;
  /** The ledgers of the rows' sales, from `peekLedgers`. */
  records: ReadonlyMap<string, SaleRecord>;
  /** Undefined if they are not known, and then any campaign passes. */
  campaigns: readonly string[] | undefined;
}

export interface ImportProblem extends RowProblem {
  kind: 'duplicate' | 'in_file' | 'archived' | 'campaign' | 'overlap' | 'too_many' | 'damaged';
}

export interface ImportReport {
  added: string[];
  /** For the first of those, what a person checks before an import, such as `stock: 10`. */
  added_with: { name: string; keys: string[] }[];
  /** A change reads like `stock: 10 -> 20`. */
  changed: { name: string; changes: string[] }[];
  unchanged: number;
  problems: ImportProblem[];
  /** What is allowed, but may not be meant. */
  notes: string[];
}

export interface ImportPlan extends ImportReport {
  /** What to write, if there is no problem. */
  entries: CatalogueEntry[];
}

/** Checks rows against the catalogue, and works out what they change. For a single sale, pass one row. */
export function planImport(rows: readonly ImportedRow[], basis: ImportBasis): ImportPlan {
  const plan: ImportPlan = {
    added: [],
    added_with: [],
    changed: [],
    unchanged: 0,
    problems: [],
    notes: [],
    entries: [],
  };
  const notes = new ImportNotes();
  const names = new Map([...basis.entries.keys()].map((name) => [name.toLowerCase(), name]));
  const lines = new Map<string, number>();
  const edited: ImportedRow[] = [];

  for (const row of rows) {
    const { line, sale } = row;
    const { name } = sale;
    const [earlier, known] = [lines.get(name), basis.entries.get(name)];
    const twin = known ? name : (names.get(name.toLowerCase()) ?? name);
    if (earlier !== undefined || twin !== name) {
      const message =
        earlier === undefined
          ? `the name "${name}" differs only in letter case from the sale "${twin}"; use that name, or another`
          : `the name "${name}" is also on line ${earlier}`;
      plan.problems.push({ line, kind: 'duplicate', message });
      continue;
    }
    lines.set(name, line);
    names.set(name.toLowerCase(), name);

    const record = basis.records.get(name);
    // A ledger from before the catalogue has no entry, and must still follow the row's stock.
    const before = known ?? blankEntry({ ...sale, stock: record?.stock ?? sale.stock }, 'api');
    const stock = presentStock(before, record);
    const entry = entryOf(sale, before, stock, basis.now);
    const changes = entry && !before.removed ? describeChanges(before.definition, entry.definition, stock) : [];
    const isEditable = (before.source === 'api' || before.removed) && !record?.archived;
    if (isEditable && sale.stock !== stock && sale.stock === before.definition.stock) notes.onStockKept(row, stock);
    if (!entry || (!before.removed && changes.length === 0)) {
      plan.unchanged++;
      if (entry && isEditable) plan.entries.push(entry);
      continue;
    }
    const refusal = refusalOf(sale, before, changes, basis);
    if (refusal) {
      plan.problems.push({ line, ...refusal });
      continue;
    }
    if (before.removed) plan.added.push(name);
    else plan.changed.push({ name, changes });
    if (before.removed && plan.added_with.length < MAX_DESCRIBED)
      plan.added_with.push({ name, keys: describeNew(entry.definition) });
    plan.entries.push(entry);
    edited.push(row);
    notes.onEdit(row, known, basis.now);
  }
  plan.notes = notes.list();
  plan.problems = [...plan.problems, ...conflictsOf(edited, basis.entries)].sort(byLine);
  return plan;
}

/**
 * A row with the sale's present stock restocks nothing. Its figure is still written down, or the same row would count
 * as an edit after the next adjustment, and undo it.
 */
function entryOf(sale: SaleConfig, before: CatalogueEntry, stock: number, now: number): CatalogueEntry | undefined {
  const entry = entryFromApi(sale, before, now);
  return entry && sale.stock === stock ? { ...entry, restocked_at: before.restocked_at } : entry;
}

const describeNew = (sale: SaleDefinition): string[] =>
  (['stock', 'starts_at', 'ends_at'] as const).map((key) => `${key}: ${formatKey(sale, key) || 'none'}`);

/** `stock` is the sale's present one. */
function describeChanges(before: SaleDefinition, after: SaleDefinition, stock: number): string[] {
  const shown = (sale: SaleDefinition, key: keyof SaleDefinition) => formatKey(sale, key) || 'none';
  return changedKeys(before, after)
    .filter((key) => key !== 'stock' || after.stock !== stock)
    .map((key) => `${key}: ${shown({ ...before, stock }, key)} -> ${shown(after, key)}`);
}

/** Why this sale may not be added or changed, whatever the other rows say. */
function refusalOf(
  { name, campaign }: SaleConfig,
  before: CatalogueEntry,
  changes: readonly string[],
  { records, campaigns }: ImportBasis,
): Omit<ImportProblem, 'line'> | undefined {
  if (before.source === 'file' && !before.removed) {
    return { kind: 'in_file', message: `a config file defines "${name}", so change it there (${changes.join(', ')})` };
  }
  if (records.get(name)?.archived) {
    return { kind: 'archived', message: `the sale "${name}" has been archived; give the new sale another name` };
  }
  if (campaign !== undefined && campaigns && !campaigns.includes(campaign)) {
    return { kind: 'campaign', message: `campaign: ${unknown('campaign', campaign, campaigns)}` };
  }
  return undefined;
}

/** What the edited rows would make wrong in the catalogue as a whole. */
function conflictsOf(edited: readonly ImportedRow[], entries: ImportBasis['entries']): ImportProblem[] {
  const last = edited.at(-1);
  if (!last) return [];
  const lines = new Map(edited.map(({ line, sale }) => [sale.name, line]));
  const kept = [...entries.values()].filter(({ name, removed }) => !removed && !lines.has(name));
  const sales = [...kept.map(configOf), ...edited.map(({ sale }) => sale)];
  if (
    sales.length > MAX_SALES &&
    edited.some(({ sale }) => entries.get(sale.name)?.removed ?? !entries.has(sale.name))
  ) {
    const message = `there would be ${sales.length} sales, and the limit is ${MAX_SALES}; remove some that have ended`;
    return [{ line: last.line, kind: 'too_many', message }];
  }
  // The edited sales come last, so an overlap that involves one has it as `sale`.
  return overlapsIn(sales).flatMap(({ sale, message }) => {
    const line = lines.get(sale.name);
    return line === undefined ? [] : [{ line, kind: 'overlap' as const, message }];
  });
}
