import type { SaleConfig, WebhookConfig } from '../config/config.js';
import { unknown } from '../config/problems.js';
import { type Ledger, OptionError, type Refusal, type Settled, type Settling, STOCK_REFUSALS } from '../sdk/index.js';
import type { Surroundings } from './link.js';
import type { Store } from './model.js';
import { LiveSale } from './sale.js';
import { settleIn, type Target } from './settling.js';
import { Webhook } from './webhook.js';

/** One worker's sales. Making it touches nothing; until it is opened, every claim is refused. */
export class LiveLedger implements Ledger {
  readonly sales: readonly LiveSale[];
  readonly #surroundings: Surroundings;
  #store: Store | undefined;
  #webhooks: Webhook[] = [];

  constructor(configs: readonly SaleConfig[], surroundings: Surroundings) {
    this.#surroundings = surroundings;
    this.sales = configs.map((config) => new LiveSale(config, surroundings));
    const help = 'Settlements that are waiting for the store.';
    for (const { name, link } of this.sales) {
      surroundings.metrics.gauge('sluice_settlements_pending', help, { sale: name }, () => link.owed);
    }
  }

  sale(name: string): LiveSale {
    const sale = this.sales.find((sale) => sale.name === name);
    const names = () => this.sales.map(({ name }) => name);
    if (!sale) throw new OptionError(unknown('sale', name, names()));
    return sale;
  }

  async settle(target: Target, how: Settling): Promise<Settled[] | Refusal> {
    const results = await settleIn(this.sales, target, how);
    if (!results) return STOCK_REFUSALS.store_unavailable;
    if (results.some(({ code }) => code === 'sale_frozen')) return STOCK_REFUSALS.sale_frozen;
    return results.flatMap(({ claims }) => claims.map(({ id, state }) => ({ id, state })));
  }

  /** Whether the store has taken every settlement. */
  get settled(): boolean {
    return this.sales.every(({ link }) => link.owed === 0);
  }

  /** One worker of each gateway is given the webhook. */
  async open(store: Store, webhook: WebhookConfig | undefined): Promise<void> {
    this.#store = store;
    await Promise.all(this.sales.map(({ link }) => link.open(store)));
    if (webhook)
      this.#webhooks = this.sales.map(({ name, link }) => new Webhook(name, link, webhook, this.#surroundings));
  }

  async close(): Promise<void> {
    await Promise.all(this.#webhooks.map((webhook) => webhook.stop()));
    for (const { link } of this.sales) link.close();
    await this.#store?.close();
  }
}
