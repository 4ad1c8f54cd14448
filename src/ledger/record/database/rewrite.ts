import type { SaleContents, SaleRow, SaleTables, SaleWrite } from './tables.js';

/** Records in one transaction. Queued requests are far larger than the others. */
const BATCH_SIZE = { claims: 1000, news: 1000, adjustments: 1000, requests: 50 };

/**
 * Changes a sale's rows other than by its events, as a recovery or an import does. From `begin` to `finish` the sale
 * takes no events, so its rows can be read in pages. The latest rewrite to begin is the only one that can write.
 */
export class SaleRewrite {
  readonly #tables: SaleTables;
  readonly #sale: string;
  readonly #id: string;
  readonly #overtaken: () => Error;

  constructor(tables: SaleTables, sale: string, id: string, overtaken: () => Error) {
    this.#tables = tables;
    this.#sale = sale;
    this.#id = id;
    this.#overtaken = overtaken;
  }

  /** It rejects unless the row is still as `isExpected` wants it. */
  begin(isExpected: (row: SaleRow) => boolean): Promise<SaleRow> {
    return this.#tables.withLock(this.#sale, async ({ row, save }) => {
      if (!isExpected(row)) throw this.#overtaken();
      await save({ row: { ...row, recovery: this.#id } });
      return row;
    });
  }

  async write({ claims, news, adjustments, requests }: SaleContents): Promise<void> {
    await this.#inBatches(Object.entries(requests), BATCH_SIZE.requests, (some) => ({
      requests: Object.fromEntries(some),
    }));
    await this.#inBatches(claims, BATCH_SIZE.claims, (claims) => ({ claims }));
    await this.#inBatches(news, BATCH_SIZE.news, (news) => ({ news }));
    await this.#inBatches(adjustments, BATCH_SIZE.adjustments, (adjustments) => ({ adjustments }));
  }

  /** From now on the sale takes the events that follow the row's head, which is stored as a change of this type. */
  finish(row: SaleRow, type: string, at: number, automatic?: true): Promise<void> {
    return this.#save({
      row: { ...row, recovery: undefined },
      changes: [{ ...row.head, type, at, stock: row.terms.stock, automatic }],
    });
  }

  async #inBatches<Item>(items: Item[], size: number, toWrite: (items: Item[]) => SaleWrite): Promise<void> {
    for (let from = 0; from < items.length; from += size) await this.#save(toWrite(items.slice(from, from + size)));
  }

  #save(write: SaleWrite): Promise<void> {
    return this.#tables.withLock(this.#sale, async ({ row, save }) => {
      if (row.recovery !== this.#id) throw this.#overtaken();
      await save(write);
    });
  }
}
