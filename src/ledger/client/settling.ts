import { type Refusal, type SettlementTarget, STOCK_REFUSALS } from '../../sdk/index.js';
import type { ClaimSelector, Command, CommandResult } from '../model/commands.js';
import { orderKey, type SettlementReport } from '../model/records.js';
import type { SaleClient } from './sale-client.js';
import type { FoundSales } from './sale-finder.js';

/** The sales that were told of a settlement, and the result of each that answered. */
export interface SaleAnswers extends FoundSales {
  results: (CommandResult | undefined)[];
}

/** Why the settlement may not have reached all of its claims yet, if that is so. */
export function refusalIn({ clients, doubt, results }: SaleAnswers): Refusal | undefined {
  if (results.every((result) => result && result.code !== 'sale_frozen')) return doubt;
  return clients.find(({ sync }) => sync.view.outage)?.sync.view.outage ?? STOCK_REFUSALS.store_unavailable;
}

export const selectorOf = (target: SettlementTarget): ClaimSelector =>
  'order' in target ? { order: orderKey(target.order) } : { id: target.claim };

/**
 * Tells each of these sales, and returns their results; a sale whose store did not answer has none. With `durable`, the
 * report is then retried, and is also kept for an order whose id is not known yet.
 */
export function report(
  clients: readonly SaleClient[],
  target: SettlementTarget,
  what: SettlementReport & { if_version?: string },
  { durable }: { durable: boolean },
): Promise<(CommandResult | undefined)[]> {
  const reporting = clients.map(({ sync }) => {
    const command: Command = { op: 'settle', ...selectorOf(target), ...what, per_user: sync.view.config.per_user };
    return durable ? sync.settle({ ...command, keep: true }) : sync.call(command);
  });
  return Promise.all(reporting);
}
