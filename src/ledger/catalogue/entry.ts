import { isDeepStrictEqual } from 'node:util';
import type { SaleConfig, SaleDefinition } from '../../config/sales.js';

// The catalogue's records. These shapes are written to Redis and to the disk: see docs/storage.md.

/** Sales that are not removed. */
export const MAX_SALES = 200_000;

/** One key that a file has changed. A value is null where the key is left out. */
export interface FileEdit {
  revision: number;
  key: keyof SaleDefinition;
  from: unknown;
  to: unknown;
  /** A starting gateway made it, and so left the ledger's stock alone. */
  at_start?: true;
}

export interface CatalogueEntry {
  name: string;
  /** From 1. It rises with each change, and goes on rising if a removed sale returns. */
  revision: number;
  /** The store's time, made to rise with `revision`. */
  changed_at: number;
  source: 'file' | 'api';
  definition: SaleDefinition;
  /** Its product is an ordinary one. Its claims can still be settled. */
  removed?: true;
  /** The `changed_at` of the latest change of `stock` that the ledger is to follow. */
  restocked_at?: number;
  /** When a file first listed it. */
  filed_at?: number;
  /** The latest edits by files, oldest first. */
  edits?: FileEdit[];
}

/** One change of the catalogue. Batches give the same catalogue in any order, and however often each is added. */
export interface CatalogueBatch {
  entries?: CatalogueEntry[];
  /** The sales that have a ledger in the store. */
  opened?: string[];
}

type EntryVersion = Pick<CatalogueEntry, 'revision' | 'changed_at'>;

export const supersedes = (entry: EntryVersion, other: EntryVersion | undefined): boolean =>
  !other || (entry.revision - other.revision || entry.changed_at - other.changed_at) > 0;

export const configOf = ({ name, definition }: CatalogueEntry): SaleConfig => ({ name, ...definition });

export const definitionOf = ({ name: _name, ...definition }: SaleConfig): SaleDefinition => definition;

/** Older gateways may sell a file's sale without writing to the index, so such a sale is asked directly. */
export const isIndexed = (entry: CatalogueEntry): boolean => entry.filed_at === undefined;

/** The keys whose values differ. */
export function changedKeys(a: SaleDefinition, b: SaleDefinition): (keyof SaleDefinition)[] {
  const keys = Object.keys({ ...a, ...b }) as (keyof SaleDefinition)[];
  return keys.filter((key) => !isDeepStrictEqual(a[key], b[key]));
}

/** The next revision of an entry. */
export function revised<Entry extends CatalogueEntry>(
  entry: Entry,
  changes: Partial<CatalogueEntry>,
  now: number,
): Entry {
  return {
    ...entry,
    ...changes,
    revision: entry.revision + 1,
    changed_at: Math.max(Math.floor(now), entry.changed_at + 1),
  };
}

/** An entry before its first revision. */
export function blankEntry(sale: SaleConfig, source: CatalogueEntry['source']): CatalogueEntry {
  return { name: sale.name, revision: 0, changed_at: 0, source, definition: definitionOf(sale), removed: true };
}

/** The entry that the API or an import makes of a sale, or undefined if `known` says the same already. */
export function entryFromApi(
  sale: SaleConfig,
  known: CatalogueEntry | undefined,
  now: number,
): CatalogueEntry | undefined {
  const [before, definition] = [known ?? blankEntry(sale, 'api'), definitionOf(sale)];
  if (!before.removed && changedKeys(before.definition, definition).length === 0) return undefined;
  const entry = revised(before, { source: 'api', definition, removed: undefined, edits: undefined }, now);
  return before.definition.stock === definition.stock ? entry : { ...entry, restocked_at: entry.changed_at };
}
