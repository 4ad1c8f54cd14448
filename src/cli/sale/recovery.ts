import { DATABASE_GATEWAY, type SaleStatus } from '../../ledger/model/records.js';
import type { Evidence } from '../../ledger/recovery/evidence.js';
import { RecoveryLease } from '../../ledger/recovery/lease.js';
import { lookupOptions } from '../../ledger/recovery/lookup-options.js';
import type { ReopenOptions } from '../../ledger/recovery/rebuild.js';
import type { GatherOptions, SaleRecovery } from '../../ledger/recovery/recovery.js';
import { RedisStore } from '../../ledger/stores/redis/store.js';
import { OperatorError } from '../../lib/errors.js';
import { counted } from '../words.js';
import type { CommandReport, SaleContext } from './context.js';

// The steps that `recover` and `open` share.

export const DEFAULT_WAIT_MS = 5000;

export interface RecoverOptions {
  all?: true;
  journal?: string[];
  sold?: number;
  wait?: number;
  complete?: true;
  force?: true;
  paused?: true;
}

export interface RecoveryReport extends CommandReport {
  /** The lines that still matter in a report on many sales. They name no sale, so that equal ones can be grouped. */
  findings: string[];
  /** No journal knows of the sale. */
  isUnknown?: boolean;
}

/** The embedded ledger is its own journal, so it has nothing to recover. */
export function recoveryOf({ store }: SaleContext, name: string, journals: string[] = []): SaleRecovery | undefined {
  if (!(store instanceof RedisStore)) return undefined;
  return store.recoveryOf(name, journals);
}

/**
 * Runs `work` while no gateway recovers the sale. Undefined if one has recovered it since it stood as `before`.
 * Without `before`, the work is done in any case.
 */
export async function withLease<T>(
  { store }: SaleContext,
  name: string,
  before: SaleStatus | undefined,
  work: (lease: string) => Promise<T>,
): Promise<T | undefined> {
  const lease = new RecoveryLease((store as RedisStore).scripts, name);
  if (!(await lease.takeForCommand(before?.generation))) return undefined;
  try {
    return await work(lease.holder);
  } finally {
    await lease.release();
  }
}

export async function reopen(
  context: SaleContext,
  name: string,
  recovery: SaleRecovery,
  evidence: Evidence,
  options: ReopenOptions = {},
): Promise<SaleStatus> {
  const { store, catalogue, config } = context;
  await catalogue.restore();
  const status = await recovery.reopen(evidence, context.configured(name), {
    ...options,
    ...lookupOptions(name, store, catalogue.replica, config.campaigns),
  });
  await catalogue.markOpened(name);
  return status;
}

/** Says why the journals cannot vouch for the whole sale, and what the operator can do. */
export function incomplete(name: string, evidence: Evidence): RecoveryReport {
  const missing = evidence.missing.map((gateway) => ({ gateway, listen: evidence.gateways[gateway] }));
  const watched = evidence.knowsAllGateways;
  const heard = [...evidence.heard];
  const named = (gateway: string) =>
    evidence.gateways[gateway] ? `${gateway} (listened on ${evidence.gateways[gateway]})` : gateway;
  const lines: string[] = [];
  if (missing.length > 0) {
    lines.push('These gateways took part, and have not been heard from:');
    lines.push(...evidence.missing.sort().map((gateway) => `  ${named(gateway)}`));
  }
  if (!watched) {
    lines.push(
      'No gateway watched the sale up to the loss, so one that these journals do not know of may have sold units.',
      `The journals at hand are those of: ${heard.toSorted().map(named).join(', ') || 'no gateway'}`,
    );
  }
  const remedies = [
    'Start the other gateways and try again, or add one or more of these options:',
    `  sluice sale recover ${name} --journal DIR   with each one's state_dir`,
    `  sluice sale recover ${name} --sold N        with the units that the shop has sold`,
    `  sluice sale recover ${name} --complete      if these journals are all there are`,
  ];
  return {
    json: { name, state: 'frozen', frozen: true, missing, watched, heard },
    text: [`${name} stays frozen.`, ...lines, ...remedies].join('\n'),
    findings: lines,
    failed: true,
  };
}

export const staysFrozen = (name: string, error: string): RecoveryReport => ({
  json: { name, state: 'frozen', frozen: true, error },
  text: error,
  findings: [error],
  failed: true,
});

const UNANSWERED =
  'A running gateway has not handed over its journal in time; try again, perhaps with a longer --wait.';
const NO_JOURNAL = 'No journal at hand knows of any claim, but a gateway that is not running may have sold units.';

function sourcesOf({ heard }: Evidence): string {
  const journals = (count: number) => `the journals of ${counted(count, 'gateway')}`;
  if (!heard.has(DATABASE_GATEWAY)) return journals(heard.size);
  return heard.size === 1 ? 'the database' : `the database and ${journals(heard.size - 1)}`;
}

/** The sale once the store has expired the holds that ran out while it was frozen. Each call expires a batch. */
async function afterSweep(context: SaleContext, name: string, reopenedAt: number): Promise<SaleStatus> {
  for (;;) {
    const { status } = await context.standing(name);
    if (status.frozen || status.archived || (status.next_due ?? Infinity) > reopenedAt) return status;
  }
}

/** Undefined if the sale is not frozen. `journals` are the sale's folders, besides that of our own state_dir. */
export async function recoverSale(
  context: SaleContext,
  name: string,
  journals: string[],
  options: RecoverOptions,
  gathering: GatherOptions = {},
): Promise<RecoveryReport | undefined> {
  const { sold, force } = options;
  const recovery = recoveryOf(context, name, journals);
  const { status: before, hasLedger } = await context.standing(name);
  const isUnused = !hasLedger && before.seq > 0 && journals.length === 0 && sold === undefined;
  if (!recovery || isUnused || (!force && (await recovery.isSound()))) return undefined;
  const rebuild = (lease: string) => rebuildSale(context, name, recovery, options, { ...gathering, lease });
  return context.audited(name, before, () => withLease(context, name, force ? undefined : before, rebuild));
}

async function rebuildSale(
  context: SaleContext,
  name: string,
  recovery: SaleRecovery,
  { all, sold, complete, wait = DEFAULT_WAIT_MS, paused }: RecoverOptions,
  gathering: GatherOptions,
): Promise<RecoveryReport> {
  const evidence = await recovery.gather(wait, gathering);
  // A gateway that is asked about many sales may fall behind, and `--complete` must not pass over what it has sold.
  if (!evidence.isComplete && evidence.answers < ((await gathering.running?.()) ?? 0))
    return staysFrozen(name, UNANSWERED);
  const isNew = !evidence.terms && evidence.missing.length === 0;
  const isVouchedFor = sold !== undefined || complete || evidence.isComplete || evidence.terms?.archived;
  if (!isVouchedFor && !isNew) return incomplete(name, evidence);
  // A restored catalogue has every running sale as opened, in case a gateway has sold from it unseen.
  const mayBeUnused = all && !evidence.terms && context.catalogue.replica.opened.has(name);
  if (mayBeUnused && !complete) return staysFrozen(name, NO_JOURNAL);
  if (sold === undefined && !evidence.terms && !mayBeUnused) {
    const remedies = `give the shop's count with --sold N, or if it is new, run: sluice sale open ${name}`;
    throw new OperatorError(`${name} stays frozen, since no journal knows of it; ${remedies}`);
  }
  const status = await reopen(context, name, recovery, evidence, { sold, paused });
  const lines = [`${name} is recovered: ${counted(evidence.claims.size, 'claim')}, from ${sourcesOf(evidence)}.`];
  if (status.unlisted > 0 && !status.archived)
    lines.push(`${status.unlisted} sold units have no known claim, so their buyers' limits are lost.`);
  if (sold !== undefined && status.sold > sold)
    lines.push(`The journals show ${status.sold} units sold, and that stands.`);
  if (await recovery.isOutOfMemory())
    lines.push('Redis is out of memory, and refuses orders until you raise its maxmemory or free some memory.');
  const report = context.report(name, await afterSweep(context, name, status.now), ...lines);
  return { ...report, findings: lines.slice(1), isUnknown: !evidence.terms };
}
