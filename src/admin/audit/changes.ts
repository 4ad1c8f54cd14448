import type { ImportReport } from '../../ledger/catalogue/import/plan.js';
import type { Claim, SaleStatus } from '../../ledger/model/records.js';
import type { AdminChange } from '../../sdk/admin.js';

// How the admin API and the commands describe their changes of sales, so that both read alike in the audit log.

export const saleTarget = (name: string): string => `sale ${name}`;

/** What a pause, a resume or a change of stock can alter. */
export const controlsOf = (status: SaleStatus | undefined) =>
  status && { paused: status.paused === true, stock: status.stock, shop_sold_out: status.shop_sold_out === true };

/** What a recovery or an archiving can alter. */
export const countsOf = ({ frozen, archived, paused, stock, held, in_doubt, sold, unlisted }: SaleStatus) => ({
  ...{ frozen: frozen !== undefined, archived: archived !== undefined, paused: paused === true },
  ...{ stock, held, in_doubt, sold: sold + unlisted },
});

/** What a settlement can alter of each claim, by its id. */
export const statesOf = (claims: readonly Claim[]) =>
  Object.fromEntries(claims.map(({ id, state, quantity }) => [id, { state, quantity }]));

/** A change in the report reads like `stock: 10 -> 20`, and so has both its values. */
export function importChange({ added, changed }: Pick<ImportReport, 'added' | 'changed'>): AdminChange {
  const lines = changed.map(({ name, changes }) => `${name}: ${changes.join(', ')}`);
  return { target: 'sales', after: { added, changed: lines } };
}
