import { isOrderId, type Settling } from '../sdk/index.js';
import type { Result } from './commands.js';
import { orderKey, saleOf } from './model.js';
import type { LiveSale } from './sale.js';

export type Target = { claim: string } | { order: string };

const LONGEST_CLAIM_ID = 128;

function settleClaim({ link, config }: LiveSale, id: string, how: Settling): Promise<Result | undefined> {
  if (how === 'confirm') return link.call({ op: 'confirm', id, per_user: config.per_user });
  return link.call({ op: 'release', id, refund: how === 'refund' });
}

async function settleOrder(sale: LiveSale, order: string, how: Settling): Promise<(Result | undefined)[]> {
  const result = await sale.link.call({ op: 'find', order: orderKey(order) });
  if (!result || result.code === 'sale_frozen') return [result];
  return Promise.all((result.found ?? []).map(({ id }) => settleClaim(sale, id, how)));
}

/** One result for each claim that the target names, or for each sale that is frozen. None if the store is away. */
export async function settleIn(
  sales: readonly LiveSale[],
  target: Target,
  how: Settling,
): Promise<Result[] | undefined> {
  const settling = sales.map(async (sale) => {
    if ('order' in target) return isOrderId(target.order) ? settleOrder(sale, target.order, how) : [];
    const { claim } = target;
    return saleOf(claim) === sale.name && claim.length <= LONGEST_CLAIM_ID ? [await settleClaim(sale, claim, how)] : [];
  });
  const results = (await Promise.all(settling)).flat();
  return results.every((result) => result !== undefined)
    ? results.filter(({ code }) => code !== 'not_found')
    : undefined;
}
