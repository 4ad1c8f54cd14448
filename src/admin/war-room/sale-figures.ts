import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import { type Claim, isUnanswered, versionOf } from '../../ledger/model/records.js';
import { describeClaim, summarise } from '../../ledger/model/summary.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import type { ClaimList, DoubtFigures, SaleFigures } from './page/figures.js';
import { queuedFor, type SaleTroubles, unusedFileStock } from './sale-troubles.js';
import type { CountedClaims } from './unserved-claims.js';

const MAX_DOUBTS = 3;

export const shownStateOf = ({ view }: LiveSale): string =>
  view.status?.frozen ? 'frozen' : view.removed ? 'removed' : view.state;

export const describeListed = (claim: Claim) => ({ ...describeClaim(claim), version: versionOf(claim) });

/** An order's own request has the claim's id as its `attempt`. Any other request, and any callback, was to pay. */
export function describeDoubt(claim: Claim): DoubtFigures & Pick<Claim, 'state'> {
  const isOfOrder = !claim.callbacks && (claim.attempt === claim.id || isUnanswered(claim));
  return { ...describeListed(claim), about: isOfOrder ? 'order' : 'payment' };
}

const listOf = (claims: CountedClaims | undefined): ClaimList | null =>
  claims?.count ? { count: claims.count, has_more: claims.hasMore, oldest: claims.oldest.map(describeListed) } : null;

/** From this worker's view, so that the last known figures still show while the store is unreachable. */
export async function saleFigures(ledger: LiveLedger, sale: LiveSale, troubles: SaleTroubles): Promise<SaleFigures> {
  const { name, config, view } = sale;
  const { figures: status, up } = view;
  const summary = status && summarise(name, status, config);
  // A frozen sale's counters are those of a store that has lost data, and so mean nothing.
  const stock = summary && !summary.frozen ? summary : null;
  const unserved = stock ? troubles.unserved.of(sale) : undefined;
  const listDoubts = async () => {
    if (!stock?.in_doubt) return [];
    if (view.outage) return null;
    const page = await within(CALL_TIMEOUT_MS, sale.sync.store.page(name, { state: 'in_doubt', limit: MAX_DOUBTS }));
    return page.claims.map(describeDoubt);
  };
  return {
    name,
    state: shownStateOf(sale),
    store_up: up,
    stock,
    recovery: summary?.recovery?.message ?? null,
    file_stock: unusedFileStock(ledger, sale) ?? null,
    oldest_queued: queuedFor(view),
    has_queued: Boolean(status?.queued || status?.enqueued),
    doubts: await listDoubts().catch(() => null),
    failed: listOf(unserved?.failed),
    refund_due: listOf(unserved?.refund_due),
  };
}
