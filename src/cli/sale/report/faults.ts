import type { SaleFacts } from './facts.js';
import { counted, number } from './format.js';
import type { SaleTraffic } from './traffic.js';

const CALL_RESULTS: Record<string, string> = {
  server_error: 'got a status of 500 or above',
  failed: 'found no connection, or lost it',
  timed_out: 'timed out',
  not_sent: 'could not be sent in time',
};

/** A sentence for each thing that went wrong by the ledger's account, the gravest first. */
export function ledgerFaults({ sale, tally, timeline }: SaleFacts, clock: (time: number) => string): string[] {
  const { in_doubt, refund_due, sold } = tally.states;
  const doubted = timeline?.periods.reduce((sum, period) => sum + period.in_doubt, 0) ?? 0;
  const changes = (type: string) => timeline?.changes.filter((change) => change.type === type) ?? [];
  return [
    sale.sold > sale.stock && `Sold beyond the final stock: ${counted(sale.sold - sale.stock, 'unit')}.`,
    in_doubt.claims > 0 && `Still in doubt, and to be settled: ${counted(in_doubt.claims, 'claim')}.`,
    refund_due.claims > 0 && `Paid for without a unit, and to be refunded: ${counted(refund_due.claims, 'claim')}.`,
    sale.sold > sold.units &&
      `Sold by the shop's count, with no known claim: ${counted(sale.sold - sold.units, 'unit')}.`,
    ...changes('recovered').map(
      ({ at, automatic }) =>
        `The sale had frozen, and was recovered by ${automatic ? 'a gateway' : 'an operator'} at ${clock(at)}.`,
    ),
    ...changes('shop_sold_out').map(({ at }) => `The shop said that it had run out, at ${clock(at)}.`),
    tally.givenUp > 0 && `Given up in the queue: ${counted(tally.givenUp, 'order')}.`,
    doubted > 0 && `Fell into doubt, for lack of a clear answer from the shop: ${counted(doubted, 'unit')}.`,
    tally.retried > 0 && `Tried more than once from the queue: ${counted(tally.retried, 'order')}.`,
  ].filter((fault) => fault !== false);
}

export function trafficFaults({ alerts, failedCalls = [] }: SaleTraffic, clock: (time: number) => string): string[] {
  return [
    ...alerts.map(
      ({ name, about, from, to }) =>
        `The alert ${name}${about && ` (${about})`} fired between ${clock(from)} and ${clock(to)}.`,
    ),
    ...failedCalls.map(
      ({ server, result, count }) => `Calls to ${server} that ${CALL_RESULTS[result] ?? result}: ${number(count)}.`,
    ),
  ];
}
