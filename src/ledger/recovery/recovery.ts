import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SaleConfig } from '../../config/config.js';
import { OperatorError } from '../../lib/errors.js';
import { compareMarks, type SaleStatus, type SaleTerms, termsOf } from '../model/records.js';
import { CALL_TIMEOUT_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import { readQueue, readSnapshot } from '../stores/redis/reading.js';
import type { ScriptResult, Scripts } from '../stores/redis/scripts.js';
import { watchedIn } from './continuity.js';
import { Evidence } from './evidence.js';
import { collectReports, dropReports, dropReportsOf, isOutOfMemory, reportFields } from './journal-reports.js';
import { overtaken, type ReopenOptions, recoveredClaims, SaleRebuild } from './rebuild.js';
import { RollbackDetector } from './rollback-detector.js';

/** Every gateway that can reach Redis has polled within this time, even without pub/sub. */
const ROUND_MS = POLL_INTERVAL_MS + 500;

export interface GatherOptions {
  /** How many gateways are running. They are waited for too, even if no journal names them. */
  running?: () => Promise<number>;
  /** The longest wait for those. */
  maxRunningWait?: number;
  /** The pause between looks for their answers. */
  pollMs?: number;
  /** The holder of the caller's `RecoveryLease`. Once that has ended, the sale is not frozen again. */
  lease?: string;
  /** What is known already, and is to be added to. */
  evidence?: Evidence;
  /** The sale, as it stands, was frozen for a reason other than a loss. */
  isWhole?: (status: SaleStatus) => boolean;
  /** Ends the waits. */
  signal?: AbortSignal;
}

/** Rebuilds one sale on Redis. Each step leaves it frozen and loses no evidence, so any of them may fail or be repeated. */
export interface SaleRecovery {
  isSound(): Promise<boolean>;
  gather(maxWait: number, options?: GatherOptions): Promise<Evidence>;
  /** Writes the evidence as the ledger. The config's `stock` serves if the evidence has no terms. */
  reopen(
    evidence: Evidence,
    config: Pick<SaleConfig, 'stock' | 'per_user'>,
    options?: ReopenOptions,
  ): Promise<SaleStatus>;
  isOutOfMemory(): Promise<boolean>;
}

/** See lua/freeze.lua. */
export async function freeze(
  scripts: Scripts,
  sale: string,
  input: { lease?: string; inquiry?: string },
): Promise<ScriptResult> {
  const reply = await scripts.run(sale, { op: 'freeze', ...input });
  if (reply.code !== 'ok') throw overtaken();
  return reply;
}

/** A recovery from the gateways' journals. */
export class Recovery implements SaleRecovery {
  /** Names this recovery in the sale's record. */
  readonly inquiry = randomUUID();
  readonly #scripts: Scripts;
  readonly #sale: string;
  readonly #journals: readonly string[];

  /** `journals` are the folders that can be read from here. */
  constructor(scripts: Scripts, sale: string, journals: readonly string[]) {
    this.#scripts = scripts;
    this.#sale = sale;
    this.#journals = journals;
  }

  /** Whether the sale is open, knows all that our journals know, and is frozen by no gateway within a round of polls. */
  async isSound(): Promise<boolean> {
    return (await this.#check()) && sleep(ROUND_MS).then(() => this.#check());
  }

  /** Freezes the sale, and waits up to `maxWait` for every gateway that took part. */
  async gather(
    maxWait: number,
    {
      running,
      maxRunningWait = maxWait,
      pollMs = 100,
      lease,
      signal,
      isWhole,
      evidence = new Evidence(),
    }: GatherOptions = {},
  ): Promise<Evidence> {
    const scripts = this.#scripts;
    const sale = this.#sale;
    await this.#check();
    // A grant that is in flight reaches its journal within the call timeout, or is never acted on.
    await freeze(scripts, sale, { lease });
    await sleep(CALL_TIMEOUT_MS + 200, undefined, { signal });
    const outdated = await reportFields(scripts, sale);
    const { status, gateways } = await freeze(scripts, sale, { lease, inquiry: this.inquiry });
    const asked = performance.now();
    await dropReports(scripts, sale, outdated);

    const { claims } = await readSnapshot(scripts, sale, async () => status);
    const requests = await readQueue(scripts, sale);
    evidence.add({ mark: status, terms: status.seq > 0 ? termsOf(status) : undefined, gateways, claims, requests });
    for (const folder of this.#journals) await evidence.addJournal(folder, sale);
    let wasFull = false;
    let limit: number;
    do {
      await sleep(pollMs, undefined, { signal });
      wasFull ||= await isOutOfMemory(scripts, sale);
      await collectReports(scripts, sale, this.inquiry, evidence);
      const lostNothing =
        (status.frozen === 'recovering' || isWhole?.(status)) && compareMarks(evidence.latest, status) <= 0;
      evidence.watched = lostNothing ? status : watchedIn((await scripts.run(sale, { op: 'status' })).status);
      const isAwaited = !evidence.isComplete && evidence.answers < ((await running?.()) ?? 0);
      limit = Math.max(ROUND_MS, evidence.missing.length > 0 ? maxWait : 0, isAwaited ? maxRunningWait : 0);
    } while (performance.now() - asked < limit);

    if (wasFull && !evidence.isComplete) {
      // Reports that were cut short only take up room.
      await dropReportsOf(scripts, sale, this.inquiry);
      throw new OperatorError(
        `${sale} stays frozen: Redis is out of memory, so gateways cannot hand over their journals; ` +
          'raise its maxmemory or free some memory, and run the command again',
      );
    }
    return evidence;
  }

  isOutOfMemory(): Promise<boolean> {
    return isOutOfMemory(this.#scripts, this.#sale);
  }

  async reopen(
    evidence: Evidence,
    { stock, per_user }: Pick<SaleConfig, 'stock' | 'per_user'>,
    options: ReopenOptions = {},
  ): Promise<SaleStatus> {
    const { sold, paused } = options;
    const rebuild = new SaleRebuild(this.#scripts, this.#sale, this.inquiry);
    const known: SaleTerms = evidence.terms ?? { terms_seq: 0, stock, unlisted: 0 };
    const claims = recoveredClaims(evidence, sold);
    await rebuild.restore(claims, evidence);
    const { generation, seq } = evidence.latest;
    const reopen = (unlisted: number, stay_frozen?: true) => {
      const pinned = known.pinned || claims.length + unlisted > 0 || undefined;
      const terms = { ...known, unlisted, pinned, paused: known.paused ?? paused };
      const roster = { gateways: evidence.gateways, left: evidence.departed };
      return rebuild.run('reopen', { terms, ...roster, after: { generation, seq }, stay_frozen });
    };
    // Payments that are still owed come first: they need their units, and the shop's count includes them.
    await reopen(known.unlisted, true);
    const listed = (await rebuild.settlePending(claims, evidence, per_user, options)).sold;
    const status = await reopen(sold === undefined ? known.unlisted : Math.max(0, sold - listed));
    await dropReportsOf(this.#scripts, this.#sale, this.inquiry);
    return status;
  }

  /** Whether the sale is open. Like a gateway's call, this freezes it if it lacks an event that our journals have. */
  async #check(): Promise<boolean> {
    const detectors = await Promise.all(this.#journals.map((folder) => RollbackDetector.recall(folder)));
    const seen = detectors.flatMap((detector) => detector.seen);
    return (await this.#scripts.run(this.#sale, { op: 'status', seen })).code === 'ok';
  }
}
