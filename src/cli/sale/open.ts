import { OperatorError } from '../../lib/errors.js';
import { NAME_ARGUMENT } from './arguments.js';
import { saleCommand } from './command.js';
import type { CommandReport } from './context.js';
import { DEFAULT_WAIT_MS, incomplete, recoveryOf, reopen, withLease } from './recovery.js';

export const open = saleCommand('open', 'open a new sale whose starts_at has passed', async (context, name: string) => {
  const { stock } = context.configured(name);
  const { status, hasLedger } = await context.standing(name);
  const isSound = status.seq > 0 && !status.frozen;
  if (isSound && hasLedger) return context.report(name, status, `${name} was open already.`);
  // A sale that the catalogue knows to be new is opened by any step.
  const openNew = async () => context.report(name, await context.must(name, { op: 'status' }));
  if (isSound) return (await context.audited(name, status, openNew)) as CommandReport;
  const recovery = recoveryOf(context, name);
  if (!recovery) return context.report(name, await context.must(name, { op: 'open', stock }));

  const openUnder = async (lease: string) => {
    const evidence = await recovery.gather(DEFAULT_WAIT_MS, { lease });
    if (evidence.claims.size > 0 || evidence.terms?.unlisted) {
      throw new OperatorError(`${name} is not new: units have been claimed; run: sluice sale recover ${name}`);
    }
    if (evidence.missing.length > 0 || (evidence.terms && !evidence.isComplete)) return incomplete(name, evidence);
    return context.report(name, await reopen(context, name, recovery, evidence));
  };
  const report = await context.audited(name, status, () => withLease(context, name, status, openUnder));
  return report ?? context.report(name, (await context.standing(name)).status, `${name} was open already.`);
}).argument(...NAME_ARGUMENT);
