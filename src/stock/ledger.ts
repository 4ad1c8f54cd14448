import type { SaleConfig } from '../config/config.js';
import { unknown } from '../config/problems.js';
import { type Ledger, OptionError } from '../sdk/index.js';
import type { Surroundings } from './link.js';
import type { Store } from './model.js';
import { LiveSale } from './sale.js';

/** One worker's sales. Making it touches nothing; until it is opened, every claim is refused. */
export class LiveLedger implements Ledger {
  readonly sales: readonly LiveSale[];
  #store: Store | undefined;

  constructor(configs: readonly SaleConfig[], surroundings: Surroundings) {
    this.sales = configs.map((config) => new LiveSale(config, surroundings));
    const help = 'Settlements that are waiting for the store.';
    for (const { name, link } of this.sales) {
      surroundings.metrics.gauge('sluice_settlements_pending', help, { sale: name }, () => link.owed);
    }
  }

  sale(name: string): LiveSale {
    const sale = this.sales.find((sale) => sale.name === name);
    if (!sale)
      throw new OptionError(
        unknown(
          'sale',
          name,
          this.sales.map(({ name }) => name),
        ),
      );
    return sale;
  }

  /** Whether the store has taken every settlement. */
  get settled(): boolean {
    return this.sales.every(({ link }) => link.owed === 0);
  }

  async open(store: Store): Promise<void> {
    this.#store = store;
    await Promise.all(this.sales.map(({ link }) => link.open(store)));
  }

  async close(): Promise<void> {
    for (const { link } of this.sales) link.close();
    await this.#store?.close();
  }
}
