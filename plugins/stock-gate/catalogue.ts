import { foldSku, type Sale } from 'sluice-gateway/sdk';

const WHOLE_NUMBER = /^(?:0|[1-9]\d*)$/;

/** Finds the sale that a SKU belongs to. */
export class Catalogue {
  /** Each SKU's sales, in the order in which they run. */
  readonly #bySku = new Map<string, Sale[]>();
  readonly #numbers = new Set<number>();

  constructor(sales: readonly Sale[]) {
    for (const sale of sales) {
      for (const sku of sale.skus) {
        this.#bySku.set(sku, [...(this.#bySku.get(sku) ?? []), sale]);
        if (WHOLE_NUMBER.test(sku)) this.#numbers.add(Number(sku));
      }
    }
  }

  /** The sale that is running; failing that the next, or else the last. */
  find(written: string): Sale | 'ambiguous' | undefined {
    const sku = foldSku(written);
    const sales = this.#bySku.get(sku);
    if (!sales) return this.#mayBeReadAsOurs(sku) ? 'ambiguous' : undefined;
    if (sales.length === 1) return sales[0];
    return sales.find((sale) => sale.now() < (sale.endsAt ?? Infinity)) ?? sales.at(-1);
  }

  /** A shop with numeric ids may take `042`, `42.0`, `4.2e1` or `42abc` for 42, and a collation `phóne` for `phone`. */
  #mayBeReadAsOurs(sku: string): boolean {
    if (WHOLE_NUMBER.test(sku)) return false;
    const plain = sku.normalize('NFKD').replace(/[\p{M}\p{C}]/gu, '');
    const numbers = [
      Number.parseInt(plain, 10),
      Number.parseFloat(plain),
      Number(plain.replaceAll('_', '') || Number.NaN),
    ];
    return this.#bySku.has(foldSku(plain)) || numbers.some((number) => this.#numbers.has(Math.trunc(number)));
  }
}
