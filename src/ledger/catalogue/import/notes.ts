import { productsOf } from '../../../config/sales.js';
import type { CatalogueEntry } from '../entry.js';
import { quoted } from './problems.js';
import type { ImportedRow } from './read-sales.js';

const MAX_NOTES_OF_A_KIND = 5;

/** Each kind of note, with the words for the rows that are only counted. */
const KINDS = {
  stockKept: "whose stock is as last imported, and not the sale's present one",
  returns: 'with a removed sale that comes back',
  ended: 'with a new sale that has already ended',
  largePack: 'with a pack of more units than per_user',
  skuList: 'with a comma or a semicolon in a SKU',
};

type NoteKind = keyof typeof KINDS;

/** Collects a few notes of each kind, on rows that are valid but may not do what was meant. */
export class ImportNotes {
  readonly #kinds = new Map<NoteKind, { shown: string[]; more: number }>();

  onStockKept({ line, sale: { name, stock } }: ImportedRow, present: number): void {
    const remedy = `to set it, run: sluice sale restock ${name} ${stock}`;
    this.#add(
      'stockKept',
      line,
      `${name} keeps its stock of ${present}, since ${stock} is as last imported; ${remedy}`,
    );
  }

  /** For a row that adds or changes a sale. */
  onEdit({ line, sale }: ImportedRow, known: CatalogueEntry | undefined, now: number): void {
    const { name, sku, per_user, ends_at = Infinity } = sale;
    if (known?.removed) this.#add('returns', line, `${name} was removed, and this row brings it back with its claims`);
    if (!known && ends_at <= now) this.#add('ended', line, `${name} is new, and has already ended; check its ends_at`);

    const pack = sku.find(({ units }) => units > per_user);
    if (pack) {
      const sizes = `${quoted(pack.id)} takes ${pack.units} units and per_user is ${per_user}`;
      this.#add('largePack', line, `${sizes}, so nobody can buy it`);
    }
    // A list of numbers, such as "13,14", does count as several products.
    const list = sku.find((item) => /[,;，；、]/.test(item.id) && productsOf({ sku: [item] }).length === 1);
    if (list) this.#add('skuList', line, `${quoted(list.id)} is read as one SKU; put | between several`);
  }

  list(): string[] {
    return [...this.#kinds].flatMap(([kind, { shown, more }]) =>
      more > 0 ? [...shown, `and ${more} more ${more === 1 ? 'row' : 'rows'} ${KINDS[kind]}`] : shown,
    );
  }

  #add(kind: NoteKind, line: number, message: string): void {
    const notes = this.#kinds.get(kind) ?? { shown: [], more: 0 };
    this.#kinds.set(kind, notes);
    if (notes.shown.length < MAX_NOTES_OF_A_KIND) notes.shown.push(`line ${line}: ${message}`);
    else notes.more++;
  }
}
