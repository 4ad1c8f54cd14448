import { OperatorError } from '../../lib/errors.js';
import { IndexClient } from '../lookup/index-client.js';
import type { RecoveryStep } from '../lookup/recovery-campaign.js';
import { relink, settlementsOf } from '../lookup/relink.js';
import type { SaleIndex } from '../lookup/sale-index.js';
import type { Command } from '../model/commands.js';
import { type Claim, orderKey, type SaleStatus } from '../model/records.js';
import type { ScriptResult, Scripts } from '../stores/redis/scripts.js';
import { isBeingPaid } from './claim-versions.js';
import type { Evidence } from './evidence.js';

const RESTORE_BATCH_SIZE = 200;

export class OvertakenError extends OperatorError {}

export const overtaken = (): OperatorError =>
  new OvertakenError('another recovery began, or Redis lost data again; run the command again');

export interface ReopenOptions {
  /** The shop's own count of the units that it has sold. */
  sold?: number;
  /** Leaves the sale paused, so that it can be checked before buyers return. */
  paused?: true;
  /** Given for a sale that `isIndexed`. */
  index?: SaleIndex;
  /** Given for a sale that is in a campaign. */
  withinCampaign?: RecoveryStep;
}

/** A queued order goes back into the queue only if it is certain what has become of it, or safe to send it again. */
function requeued(claim: Claim, isComplete: boolean): Claim {
  if (claim.state !== 'queued' || isComplete) return claim;
  if (claim.idempotent) return { ...claim, reached: true };
  return { ...claim, state: 'in_doubt', failure: 'lost', reached: true, rev: claim.rev + 1 };
}

/**
 * Journals do not record expiry. One that had run out by `time` may have had its units sold again,
 * so it comes back without them. Those that run out later are left to the store, which tells the readers of its events.
 */
function lapsedBy(time: number, claim: Claim): Claim {
  if (isBeingPaid(claim) || claim.expires_at > time) return claim;
  if (claim.state === 'held') return { ...claim, state: 'expired', lapsed: true };
  return claim.state === 'queued' && !claim.reached ? { ...claim, state: 'failed', failure: 'age' } : claim;
}

/** The claims as they are to be restored. `sold` is the shop's count, if the operator gave it. */
export function recoveredClaims(evidence: Evidence, sold: number | undefined): Claim[] {
  // Without the shop's count, the caller has made sure that no unknown journal exists.
  const isComplete = sold === undefined ? evidence.missing.length === 0 : evidence.isComplete;
  const merged = evidence.terms?.archived === 'purged' ? [] : evidence.claims.merged();
  return merged.map((claim) => lapsedBy(evidence.latestAt, requeued(claim, isComplete)));
}

/**
 * Writes a frozen sale into Redis, as the recovery that `inquiry` names. It rejects once another has begun, or
 * once Redis has lost any of its steps.
 */
export class SaleRebuild {
  readonly #scripts: Scripts;
  readonly #sale: string;
  readonly #inquiry: string;
  #steps = 0;

  constructor(scripts: Scripts, sale: string, inquiry: string) {
    this.#scripts = scripts;
    this.#sale = sale;
    this.#inquiry = inquiry;
  }

  /** With `replaces`, whatever else Redis has of the sale is dropped, except for its events. */
  async restore(claims: readonly Claim[], evidence: Evidence, replaces?: true): Promise<void> {
    const places = claims.reduce((last, { place = 0 }) => Math.max(last, place), 0);
    for (let from = 0; from === 0 || from < claims.length; from += RESTORE_BATCH_SIZE) {
      const batch = claims.slice(from, from + RESTORE_BATCH_SIZE);
      // An order without its request has usually timed out, and will again. Otherwise its deliveries fail.
      const queued = batch.filter(({ state, place }) => state === 'queued' && place);
      const requests = Object.fromEntries(queued.map(({ id }) => [id, evidence.requests[id] ?? '']));
      await this.run('restore', { first: from === 0, replaces, places, claims: batch, requests });
    }
    if (evidence.terms?.archived) return;
    await this.#restoreRecords('news', [...evidence.news.values()]);
    await this.#restoreRecords('adjustments', [...evidence.adjustments.values()]);
  }

  /** Pins the claims of unanswered callbacks, and then applies the index's reports and the gateways' unsent commands. */
  async settlePending(
    claims: readonly Claim[],
    { owed, intents }: Evidence,
    per_user: number,
    { index, withinCampaign: runStep = (command, apply) => apply(command) }: ReopenOptions,
  ): Promise<SaleStatus> {
    const reports = index ? await this.#relink(index, claims, per_user) : [];
    const { now } = (await this.#scripts.run(this.#sale, { op: 'status' })).status;
    const pins = [...intents.values()].map(({ target, attempt, at, deadline }) => {
      const selector = 'order' in target ? { order: orderKey(target.order) } : { id: target.claim };
      return { op: 'expect', ...selector, attempt, at, within: Math.max(0, deadline - now), per_user } as const;
    });
    const run = (command: Command) => this.#send(command);
    for (const command of [...pins, ...reports, ...owed]) await runStep(command, run);
    return (await run({ op: 'status' })).status;
  }

  async run(op: string, input: object): Promise<SaleStatus> {
    const { code, status } = await this.#send({ op, ...input });
    if (code !== 'ok') throw overtaken();
    return status;
  }

  #send(input: { op: string }): Promise<ScriptResult> {
    return this.#scripts.run(this.#sale, { ...input, inquiry: this.#inquiry, step: ++this.#steps });
  }

  async #restoreRecords(kind: 'news' | 'adjustments', records: readonly object[]): Promise<void> {
    for (let from = 0; from < records.length; from += RESTORE_BATCH_SIZE) {
      await this.run('restore', { claims: [], [kind]: records.slice(from, from + RESTORE_BATCH_SIZE) });
    }
  }

  /** The index may have lost the links of these claims too. Returns the steps for the reports that it has of them. */
  async #relink(index: SaleIndex, claims: readonly Claim[], perUser: number): Promise<Command[]> {
    const orders = await relink(new IndexClient(index, { mayBeNew: () => false }), this.#sale, claims);
    return orders.flatMap(({ order, reports }) => settlementsOf(order, reports, perUser));
  }
}
