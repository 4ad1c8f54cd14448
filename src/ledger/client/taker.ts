import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import type { OrderReport } from '../lookup/order-reports.js';
import type { Command } from '../model/commands.js';
import type { Intent } from '../record/pending.js';
import type { TakenOver, Taker } from '../record/takeover.js';
import type { Callbacks } from './callbacks.js';
import type { PartialRefunds, PendingRefund } from './partial-refunds.js';
import type { SaleClient } from './sale-client.js';
import type { SaleFinder } from './sale-finder.js';
import type { SaleView } from './sale-view.js';

interface TakerParts {
  readonly catalogue: CatalogueSync;
  readonly finder: SaleFinder;
  readonly callbacks: Callbacks;
  readonly refunds: PartialRefunds;
  find(name: string): SaleView | undefined;
  clientOf(view: SaleView): SaleClient;
}

/** Gives each kind of another worker's pending work to the part of this worker that does such work. */
export const takerFor = (parts: TakerParts): Taker => ({
  isReady: () => parts.catalogue.isKnown,
  isAble: () => parts.catalogue.reachable && parts.catalogue.isKnown,
  accepts: ({ kind, sale }) => kind !== 'owed' || parts.find(sale) !== undefined,
  take({ kind, sale }, work) {
    if (kind === 'owed') return parts.clientOf(parts.find(sale) as SaleView).sync.takeOver(work as TakenOver<Command>);
    if (kind === 'callback') return parts.callbacks.takeOver(work as TakenOver<Intent>);
    if (kind === 'refund') return void parts.refunds.takeOver(work as TakenOver<PendingRefund>);
    return parts.finder.lookup?.sync.takeOver(work as TakenOver<OrderReport>);
  },
});
