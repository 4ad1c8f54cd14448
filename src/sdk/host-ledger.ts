import type { Catalogue } from './catalogue.js';
import type { Callback, PendingCallback, Sale, Settled, SettlementAction, SettlementTarget } from './ledger.js';
import type { Refusal } from './reply.js';

export interface SettlementOptions {
  /** The sender's own time, in milliseconds since 1970. */
  readonly at?: number;
  /** Makes a refund a partial one. It counts items of `sku`, or without that, units of stock. */
  readonly quantity?: number;
  /** Required with `quantity`: the refund's own id. A claim applies each key once. */
  readonly key?: string;
  /** The line of the order that is refunded. Without it, the order must have only one claim. */
  readonly sku?: string;
}

/** `host.ledger`. */
export interface Ledger {
  /**
   * Every sale in the catalogue, in order of `starts_at`. It is another array after each change, so read it when it is
   * needed. Until the config is live, as in `create`, it has only the file's sales.
   */
  readonly sales: readonly Sale[];
  /** Finds the sale of a SKU among `sales`, and is likewise replaced. */
  readonly catalogue: Catalogue;
  /** The refusal for a guarded request while this gateway has never had the catalogue, and so cannot tell what is on sale. */
  readonly unready: Refusal | undefined;
  /** Whether there may be sales that `find` does not know, as while the catalogue is out of reach. */
  readonly mayLackSales: boolean;
  /** The sales that this worker polls at present. Any sale with queued orders is among them. */
  readonly active: readonly Sale[];
  /** One of the file's sales, which then stays active. In `create`, an unknown name is reported as a mistake in the file. */
  sale(name: string): Sale;
  /** Any sale in the catalogue, even a removed one. */
  find(name: string): Sale | undefined;
  /** The sales that may have claims of a buyer or an order, removed ones too, in order of `starts_at`. */
  salesOf(whose: { user: string } | { order: string }): Promise<readonly Sale[] | Refusal>;
  /**
   * Settles a claim, or all claims of an order, and is safe to repeat. The list is empty if there is no such claim; an
   * order that becomes known later is settled then. `store_unavailable` and `sale_frozen` say that the store cannot be
   * reached, and the settlement is then sent when it can.
   */
  settle(target: SettlementTarget, how: SettlementAction, options?: SettlementOptions): Promise<Settled[] | Refusal>;
  /** Records a callback before it is forwarded to the shop. After a refusal it must not be forwarded. */
  expect(callback: Callback & SettlementOptions): Promise<PendingCallback | Refusal>;
}
