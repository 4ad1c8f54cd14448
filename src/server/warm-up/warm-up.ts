import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../lib/errors.js';
import { TaskScope } from '../../lib/task-scope.js';
import type { Worker } from '../worker.js';
import { OptimiserThreshold } from './optimiser.js';

/** Made-up buyers come for this long at a start. The start waits a little longer for the last of them, but no more. */
const AT_START = { runMs: 1500, waitMs: 1700 };

/** A warm-up before a `starts_at` runs for `runMs`, between these two times before it. */
const AHEAD = { runMs: 10_000, earliestMs: 30_000, latestMs: 3000 };

/** One such warm-up serves every sale that opens within this time of it. */
const LASTS_MS = 5 * 60_000;

const CHECK_INTERVAL_MS = 1000;

/** A worker that is busy at this many checks in a row is past the opening, and under a load that lasts. */
const LASTING_LOAD_CHECKS = 2;

/** Real requests have the worker to themselves for this long after each wave. */
const PAUSE_MS = 20;

/** A worker is busy if real work takes more than this share of its time. */
const BUSY = 0.25;

/** Gets one worker's code compiled before buyers need it: at the start, and again before a sale opens. */
export class WarmUp {
  readonly #worker: Worker;
  readonly #tasks = new TaskScope((error) => this.#logFailure(error));
  readonly #threshold: OptimiserThreshold;
  #usesHandles = false;
  /** The `starts_at` of each sale, as of one version of the catalogue. */
  #openings = { version: -1, times: [] as number[] };

  constructor(worker: Worker) {
    this.#worker = worker;
    this.#threshold = new OptimiserThreshold(worker.memory);
    this.#tasks.open();
  }

  /** Warms up now, and from then on before each opening. It never rejects, and `close` ends the wait. */
  async start(usesHandles: boolean): Promise<void> {
    this.#usesHandles = usesHandles;
    const done = new AbortController();
    const waiting = sleep(AT_START.waitMs, undefined, { signal: done.signal }).catch(() => {});
    this.#tasks.run(async (signal) => {
      if (this.#worker.config.warmUp) await this.#run('start', AT_START.runMs, signal, () => true);
      done.abort();
      await this.#watchOpenings(signal);
    });
    await waiting;
  }

  /** Resolves when nothing of a warm-up is left. */
  close(): Promise<void> {
    return this.#tasks.close();
  }

  async #watchOpenings(signal: AbortSignal): Promise<void> {
    let lastAt = -Infinity;
    let busyChecks = 0;
    let orders: number | undefined;
    for (;;) {
      const isIdle = await staysIdle(CHECK_INTERVAL_MS, signal);
      busyChecks = isIdle ? 0 : busyChecks + 1;
      if (busyChecks >= LASTING_LOAD_CHECKS) this.#threshold.restore();
      if (!isIdle || !this.#worker.config.warmUp) continue;
      const now = this.#worker.live.ledger.saleClients.catalogue.now();
      const opensAt = this.#firstOpeningAfter(Math.max(now + AHEAD.latestMs, lastAt + LASTS_MS));
      if (opensAt - now > AHEAD.earliestMs) continue;
      // A warm-up delays real requests by tens of milliseconds, so it waits for a check without a running sale's orders.
      const earlierOrders = orders;
      orders = this.#countOrders();
      if (orders !== earlierOrders) continue;
      lastAt = now;
      const runMs = Math.min(AHEAD.runMs, opensAt - now - AHEAD.latestMs);
      // Two pauses, since a garbage collection or the last wave's work can fill one.
      const isStillIdle = async () => (await staysIdle(PAUSE_MS, signal)) || staysIdle(5 * PAUSE_MS, signal);
      await this.#run('starts_at', runMs, signal, isStillIdle);
    }
  }

  /** The requests so far on routes that guard stock, but for those that came before their sale. */
  #countOrders(): number {
    const { registry, live } = this.#worker;
    const guarded = new Set<unknown>(live.routes.routes.filter(({ guards }) => guards).map(({ name }) => name));
    return registry
      .samples()
      .filter(({ name }) => name === 'sluice_requests_total')
      .filter(({ labels }) => guarded.has(labels.route) && labels.outcome !== 'not_started')
      .reduce((sum, { value }) => sum + value, 0);
  }

  #firstOpeningAfter(time: number): number {
    const { version, catalogue } = this.#worker.live.ledger.saleClients;
    if (version !== this.#openings.version) {
      const times = catalogue
        .entries()
        .flatMap(({ removed, definition }) => (removed ? [] : (definition.starts_at ?? [])));
      this.#openings = { version, times: [...new Set(times)].sort((a, b) => a - b) };
    }
    return this.#openings.times.find((opensAt) => opensAt > time) ?? Infinity;
  }

  /** Never rejects. */
  async #run(before: string, runMs: number, signal: AbortSignal, mayGoOn: () => Promise<boolean> | boolean) {
    const { live, log } = this.#worker;
    const began = performance.now();
    const hasTime = () => performance.now() < began + runMs;
    const options = { usesHandles: this.#usesHandles, signal };
    try {
      const { runStandIn } = await import('./stand-in.js');
      // V8 compiles code for the very objects that it has seen, if it has seen only one of a kind. After a first short
      // run, the second compiles code that suits any gateway, and so the real one.
      const answers = await this.#threshold.lowerDuring(async () => {
        const first = await runStandIn(live, { ...options, wantsMore: () => false });
        return hasTime() ? runStandIn(live, { ...options, wantsMore: () => hasTime() && mayGoOn() }) : first;
      });
      if (!signal.aborted) log.info({ before, ms: Math.round(performance.now() - began), answers }, 'warmed up');
    } catch (error) {
      if (!signal.aborted) this.#logFailure(error);
    }
  }

  #logFailure(error: unknown): void {
    this.#worker.log.warn({ cause: messageOf(error) }, 'the warm-up has failed, so the first buyers may wait longer');
  }
}

/** Waits, and says whether the worker was idle for most of that time. */
async function staysIdle(milliseconds: number, signal: AbortSignal): Promise<boolean> {
  const before = performance.eventLoopUtilization();
  await sleep(milliseconds, undefined, { signal });
  return performance.eventLoopUtilization(before).utilization < BUSY;
}
