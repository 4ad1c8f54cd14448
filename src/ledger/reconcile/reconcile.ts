import { type SaleConfig, skusOf } from '../../config/sales.js';
import { OperatorError } from '../../lib/errors.js';
import { isPutOff } from '../model/commands.js';
import { type Claim, isTaken, versionOf } from '../model/records.js';
import type { OperatorSales } from '../operator/sales.js';
import type { Store } from '../stores/store.js';
import { type CompareOptions, type Comparison, compare, type Difference } from './compare.js';
import type { OrdersRead } from './read-orders.js';

export interface ReconcileOptions extends Omit<CompareOptions, 'savedAt' | 'now'> {
  /** Undefined for a file that is being made now, such as a pipe. */
  savedAt: number | undefined;
  /** Settles the doubts that the file decides. */
  apply?: boolean;
  /** Told of each doubt that has been settled, with the claims that the step changed. */
  onSettled?(before: Claim, after: Claim[]): void;
}

export interface Reconciliation extends Comparison {
  differences: (Difference & { settled: boolean })[];
}

/** Compares a sale's ledger with a shop's orders. The sale goes on meanwhile. */
export async function reconcile(
  store: Store,
  sales: OperatorSales,
  sale: SaleConfig,
  file: OrdersRead,
  { savedAt, complete, apply, onSettled }: ReconcileOptions,
): Promise<Reconciliation> {
  const { hasLedger, status } = await sales.standing(sale.name);
  const claims: Claim[] = [];
  for await (const batch of hasLedger ? store.scan(sale.name) : [])
    for (const claim of batch) if (claim.quantity > 0) claims.push(claim);
  const ledger = { sale: sale.name, claims, ...(await ordersOfOtherSales(store, sales, sale)) };
  const comparison = compare(file, ledger, { complete, savedAt: savedAt ?? status.now, now: status.now });

  const doubts = new Map(claims.filter(({ state }) => state === 'in_doubt').map((claim) => [claim.id, claim]));
  const differences: Reconciliation['differences'] = [];
  for (const difference of comparison.differences) {
    const { settlement: how, claim: id, detail } = difference;
    if (!apply || !how || !id) {
      differences.push({ ...difference, settled: false });
      continue;
    }
    // A payment may have reached the claim since it was read, and the file knows nothing of that.
    const doubt = doubts.get(id) as Claim;
    const step = { op: 'settle', id, how, per_user: sale.per_user, if_version: versionOf(doubt) } as const;
    const result = await store.apply(sale.name, step);
    if (isPutOff(result) || result.code === 'ended')
      throw new OperatorError(`${sale.name} was lost or archived meanwhile; run the command again`);
    const settled = result.code === 'ok';
    if (settled) onSettled?.(doubt, result.claims);
    const changed = { settlement: null, detail: `${detail}, but the claim has just changed; run the command again` };
    differences.push({ ...difference, ...(!settled && changed), settled });
  }
  return { ...comparison, differences };
}

/** A programme sells one product in many slots, and one export has the orders of them all. */
async function ordersOfOtherSales(store: Store, sales: OperatorSales, sale: SaleConfig) {
  const skus = new Set(skusOf(sale));
  const others = sales
    .names({ withRemoved: true })
    .filter((name) => name !== sale.name && skusOf(sales.terms(name) ?? { sku: [] }).some((sku) => skus.has(sku)));
  const hasUnits = new Map<string, boolean>();
  for (const { name, hasLedger } of await sales.standings(others)) {
    for await (const claims of hasLedger ? store.scan(name) : [])
      for (const { order, state } of claims)
        if (order !== undefined) hasUnits.set(order, hasUnits.get(order) || isTaken(state));
  }
  const otherOrders = [...hasUnits.keys()];
  return { otherOrders, lapsedOrders: otherOrders.filter((order) => !hasUnits.get(order)) };
}
