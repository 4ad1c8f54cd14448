import type { Config } from '../../config/config.js';
import type { Log } from '../../sdk/index.js';
import type { Command, CommandResult } from '../model/commands.js';
import type { SaleStatus } from '../model/records.js';
import { describeObstacle } from '../model/summary.js';

// What the log tells an operator of the store's answers about one sale.

const FREEZE_MESSAGES = {
  lost: (name: string) => `the store has lost or rolled back this sale; run: sluice sale recover ${name}`,
  recovering: (name: string) => `a recovery has begun; if it does not finish, run: sluice sale recover ${name}`,
  unknown: (name: string) =>
    `the store has never heard of this sale, which should be under way; if it is new, run: sluice sale open ${name}` +
    `; if it has sold anything, run: sluice sale recover ${name}`,
};

const AUTO_FREEZE_MESSAGES = {
  lost: () => 'the store has lost or rolled back this sale; a gateway will try to recover it',
  recovering: () => 'a recovery has begun; if it does not finish, a gateway will take it over',
  unknown: () => 'the store has never heard of this sale, which should be under way; a gateway will try to recover it',
};

/** Logs what keeps the sale frozen, once, and again when that changes. The gateway that had an error logs that. */
function logObstacle(log: Log, sale: string, before: SaleStatus | undefined, { blocked }: SaleStatus): void {
  if (!blocked || blocked.error !== undefined || blocked.at === before?.blocked?.at) return;
  const { message, missing } = describeObstacle(sale, blocked);
  if (message !== (before?.blocked && describeObstacle(sale, before.blocked).message))
    log.error({ sale, missing: missing.map(({ gateway }) => gateway) }, `the sale stays frozen: ${message}`);
}

export function logStatusChange(
  { log, lead, recovery }: { log: Log; lead: boolean; recovery: Config['recovery'] },
  sale: string,
  before: SaleStatus | undefined,
  status: SaleStatus,
): void {
  const messages = recovery === 'auto' ? AUTO_FREEZE_MESSAGES : FREEZE_MESSAGES;
  if (status.frozen && !before?.frozen) log.error({ sale }, `frozen: ${messages[status.frozen](sale)}`);
  if (status.frozen && lead) logObstacle(log, sale, before, status);
  if (before?.frozen && !status.frozen) log.info({ sale }, 'the sale is no longer frozen');
  const dropped = (status.events_dropped ?? 0) - (before?.events_dropped ?? 0);
  if (dropped > 0) log.warn({ sale, dropped }, 'events were dropped before a reader had them; see events.max');
}

/** Logs a settlement whose claim has, or may have, been paid for without a unit. */
export function logUnitlessPayment(log: Log, sale: string, command: Command, result: CommandResult): void {
  const problem = problemWith(command, result);
  if (!problem) return;
  const claim = result.claims.map(({ id }) => id).join(', ') || ('id' in command ? command.id : undefined);
  log.error({ sale, claim, because: result.code }, problem);
}

function problemWith(command: Command, { code }: CommandResult): string | undefined {
  if (code === 'refund_due' || (command.op === 'ordered' && code !== 'ok')) {
    return 'the shop has sold a claim that has no unit; refund it';
  }
  const isLostDoubt = command.op === 'settle' && code === 'hold_expired';
  return isLostDoubt ? 'the shop may have been paid for a claim that has no unit; if so, refund it' : undefined;
}
