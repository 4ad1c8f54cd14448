import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import type { SaleView } from '../../ledger/client/sale-view.js';
import type { SaleTrouble, TroubleSummary } from './page/figures.js';
import { type CountedClaims, UnservedClaims } from './unserved-claims.js';

/** As in the alert SluiceQueueBacklog. */
const QUEUE_BACKLOG_SECONDS = 60;
/** A failed order stays failed, so it counts as a trouble only for this long after it was placed. */
const FAILED_ORDER_MS = 3_600_000;
/** For each kind of trouble. */
const MAX_NAMED_SALES = 3;

/** The age in seconds of the sale's oldest queued order. */
export const queuedFor = (view: SaleView): number =>
  view.status?.oldest_queued ? Math.max(0, view.now() - view.status.oldest_queued.at) / 1000 : 0;

/** The `stock` that this gateway's file gives the sale, if the ledger has another. */
export function unusedFileStock(ledger: LiveLedger, { name, view: { status } }: LiveSale): number | undefined {
  const inFile = ledger.saleClients.catalogue.file.sales.get(name)?.stock;
  return !status?.seq || status.frozen || status.archived || status.stock === inFile ? undefined : inFile;
}

export interface TroubleSurvey {
  /** The sales that have any, removed ones included. */
  readonly bySale: ReadonlyMap<LiveSale, SaleTrouble[]>;
  readonly summaries: TroubleSummary[];
  /** How many sales have not been searched for failed orders and due refunds yet. */
  readonly unchecked: number;
}

/** Finds what is wrong with each sale. It goes by this worker's views, and makes no sale active. */
export class SaleTroubles {
  readonly unserved = new UnservedClaims();
  readonly #gateway: { readonly ledger: LiveLedger };

  constructor(gateway: { readonly ledger: LiveLedger }) {
    this.#gateway = gateway;
  }

  /** The worst first. Failed orders and due refunds are as of the last survey. */
  of(sale: LiveSale): SaleTrouble[] {
    const { view } = sale;
    const { status } = view;
    const found: SaleTrouble[] = view.up ? [] : [{ kind: 'store_down' }];
    if (status?.frozen) return [...found, { kind: 'frozen' }];
    const { failed, refund_due } = this.unserved.of(sale) ?? {};
    const counted = ({ count, hasMore }: CountedClaims) => ({ count, has_more: hasMore });
    const isOnSale = view.state !== 'ended' && !view.removed;
    const fileStock = unusedFileStock(this.#gateway.ledger, sale);
    if (refund_due?.count) found.push({ kind: 'refund_due', ...counted(refund_due) });
    if (failed?.count && (failed.hasMore ? isOnSale : view.now() - failed.newestAt < FAILED_ORDER_MS)) {
      found.push({ kind: 'failed', ...counted(failed) });
    }
    if (status?.in_doubt) found.push({ kind: 'in_doubt', count: status.in_doubt });
    if (queuedFor(view) > QUEUE_BACKLOG_SECONDS) found.push({ kind: 'backlog' });
    if (isOnSale && status?.paused) found.push({ kind: 'paused' });
    if (isOnSale && fileStock !== undefined) found.push({ kind: 'file_stock', count: fileStock });
    return found;
  }

  /** Looks at every sale that has a ledger or is in the file. It never rejects. */
  async survey(): Promise<TroubleSurvey> {
    const { ledger } = this.#gateway;
    const { store, activity } = ledger.saleClients;
    const sales = [...new Set([...ledger.inFile, ...[...activity.watched].map((view) => ledger.saleOf(view))])];
    const unchecked = store ? await this.unserved.refresh(sales, store) : 0;
    const bySale = new Map<LiveSale, SaleTrouble[]>();
    const summaries = new Map<SaleTrouble['kind'], TroubleSummary>();
    for await (const batch of inTurns(sales)) {
      for (const sale of batch) {
        const troubles = this.of(sale);
        if (troubles.length > 0) bySale.set(sale, troubles);
        for (const trouble of troubles) {
          const summary = summaries.get(trouble.kind) ?? { kind: trouble.kind, sales: 0, first: [] };
          if (++summary.sales <= MAX_NAMED_SALES) summary.first.push({ sale: sale.name, ...trouble });
          summaries.set(trouble.kind, summary);
        }
      }
    }
    return { bySale, summaries: [...summaries.values()], unchecked };
  }
}
