import { backoff } from '../../lib/backoff.js';
import { unlessAborted, within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import { TaskScope } from '../../lib/task-scope.js';
import type { Counter } from '../../sdk/index.js';
import type { SaleSync } from '../client/sale-sync.js';
import type { SaleView } from '../client/sale-view.js';
import type { Blocked, SaleStatus } from '../model/records.js';
import { CALL_TIMEOUT_MS, OUTAGE_POLL_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import type { RecoveryContext } from './context.js';
import type { Evidence } from './evidence.js';
import { journalsReported } from './journal-reports.js';
import { GATEWAY_LEASE_MS, RecoveryLease } from './lease.js';
import { lookupOptions } from './lookup-options.js';
import { obstacleIn, obstacleOf } from './obstacle.js';
import { OvertakenError } from './rebuild.js';

const TICK_MS = 100;
/** A recovery from journals mostly waits for the gateways. One from a database mostly waits for its connections. */
const MAX_AT_ONCE = { journals: 128, database: 16 };
/** Beyond those, so that a sale whose buyers are being refused never waits for the others. */
const SPARE_FOR_DEMAND = 16;
/** The pause between a recovery's looks for the gateways' answers, for each recovery that is under way. */
const POLL_MS = { each: 6, min: 50 };
/** The wait for a gateway that is not known to be running, and for one that is. */
const ABSENT_WAIT_MS = 2500;
const RUNNING_WAIT = { initial: 5000, max: 60_000 };
/** Added for each sale that is frozen, since a gateway that is asked about many is slow to answer about any. */
const RUNNING_WAIT_PER_SALE_MS = 100;
/** The whole fleet's pause after an attempt that lacked a journal. A gateway that returns cuts it short. */
const BLOCKED_RETRY = { initial: 15_000, max: 600_000 };
/** One gateway's pause after its own attempt. Each attempt has all journals read, but a database fails cheaply. */
const OWN_RETRY = { journals: { initial: 500, max: 60_000 }, database: { initial: 250, max: 2000 } };
/** So many blocked sales are checked in each tick for the journal of a gateway that has returned. */
const CHECKS_PER_TICK = 10;

const RESULTS = ['recovered', 'incomplete', 'failed', 'overtaken'] as const;
type RecoveryResult = (typeof RESULTS)[number];

interface FrozenSale {
  readonly sync: SaleSync;
  blocked: Blocked | undefined;
  isRunning: boolean;
  /** A journal that the last attempt lacked has come. */
  hasNewJournal: boolean;
  /** This gateway's attempts that left the sale frozen, and the cause of the last that failed. */
  attempts: number;
  cause?: string;
  /** By `performance.now()`. */
  notBefore: number;
  checkedAt: number;
}

function isOnSale(view: SaleView): boolean {
  const { starts_at = -Infinity, ends_at = Infinity } = view.config;
  return !view.removed && starts_at <= view.now() && view.now() < ends_at;
}

/** First the sales whose buyers are being refused, then those in their window, then the most recently used. */
const byDemand = ({ sync: a }: FrozenSale, { sync: b }: FrozenSale) =>
  b.view.refusedInOutage - a.view.refusedInOutage ||
  Number(isOnSale(b.view)) - Number(isOnSale(a.view)) ||
  Math.max(0, b.usedAt) - Math.max(0, a.usedAt);

/** Recovers the sales that a lead worker finds frozen. Every gateway tries, and the one that gets the lease does it. */
export class AutoRecovery {
  readonly #context: RecoveryContext;
  readonly #record: 'journals' | 'database';
  readonly #frozen = new Map<SaleSync, FrozenSale>();
  readonly #counters: Map<RecoveryResult, Counter>;
  readonly #tasks: TaskScope;
  #running = 0;
  /** Unset while no sale is frozen. */
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(context: RecoveryContext) {
    const { store, metrics, log } = context;
    const help = 'Automatic recoveries that this gateway has led, by their result.';
    this.#context = context;
    this.#record = store.database ? 'database' : 'journals';
    this.#counters = new Map(
      RESULTS.map((result) => [result, metrics.counter('sluice_recoveries_total', help, { result })]),
    );
    this.#tasks = new TaskScope((err) => log.error({ err }, 'an automatic recovery has broken off'));
    this.#tasks.open();
  }

  /** To be called with each status that the worker gets of a sale. */
  onStatus(sync: SaleSync, { frozen, blocked }: SaleStatus): void {
    const known = this.#frozen.get(sync);
    if (!frozen || this.#isClosed) {
      this.#frozen.delete(sync);
    } else if (known) {
      known.blocked = blocked;
    } else {
      const fresh = { isRunning: false, hasNewJournal: false, attempts: 0, notBefore: 0, checkedAt: 0 };
      this.#frozen.set(sync, { sync, blocked, ...fresh });
      this.#timer ??= setInterval(() => this.#tick(), TICK_MS);
    }
  }

  /** Gives up the leases, so that another gateway can take over at once. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    await this.#tasks.close();
  }

  #tick(): void {
    if (this.#frozen.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    const waiting = [...this.#frozen.values()].filter(({ isRunning, sync }) => !isRunning && sync.view.reachable);
    for (const sale of waiting.filter((sale) => this.#hasRoomFor(sale) && this.#isDue(sale)).sort(byDemand))
      if (this.#hasRoomFor(sale)) this.#tasks.run((signal) => this.#run(sale, signal));

    const before = performance.now() - POLL_INTERVAL_MS;
    const unchecked = waiting.filter(
      ({ isRunning, blocked, checkedAt }) => !isRunning && blocked?.heard && checkedAt < before,
    );
    for (const sale of unchecked.sort((a, b) => a.checkedAt - b.checkedAt).slice(0, CHECKS_PER_TICK))
      this.#tasks.run(() => this.#checkForJournals(sale));
  }

  #hasRoomFor({ sync }: FrozenSale): boolean {
    return this.#running < MAX_AT_ONCE[this.#record] + (sync.view.refusedInOutage > 0 ? SPARE_FOR_DEMAND : 0);
  }

  #isDue(sale: FrozenSale): boolean {
    if (performance.now() < sale.notBefore) return false;
    return !sale.blocked || sale.blocked.retry_at <= sale.sync.view.now() || this.#mayDoBetter(sale);
  }

  /** Whether an attempt from here would have a record that the last one lacked. */
  #mayDoBetter({ blocked, hasNewJournal }: FrozenSale): boolean {
    const { name } = this.#context.gateway;
    const { missing = {}, heard = {} } = blocked ?? {};
    return (
      hasNewJournal || Object.hasOwn(missing, name) || (this.#record === 'database' && !Object.hasOwn(heard, name))
    );
  }

  /** The last attempt's inquiry stands, so a gateway of any version answers it when it returns. */
  async #checkForJournals(sale: FrozenSale): Promise<void> {
    const { config, status } = sale.sync.view;
    sale.checkedAt = performance.now();
    if (status?.inquiry === undefined) return;
    const reading = journalsReported(this.#context.store.scripts, config.name, status.inquiry);
    const names = await within(CALL_TIMEOUT_MS, reading).catch(() => []);
    if (names.every((name) => Object.hasOwn(sale.blocked?.heard ?? {}, name))) return;
    sale.hasNewJournal = true;
    sale.notBefore = 0;
  }

  async #run(sale: FrozenSale, stopping: AbortSignal): Promise<void> {
    const lease = new RecoveryLease(this.#context.store.scripts, sale.sync.view.config.name);
    sale.isRunning = true;
    this.#running++;
    try {
      const reply = await lease.takeForGateway(this.#mayDoBetter(sale)).catch(() => undefined);
      if (reply) sale.hasNewJournal = false;
      if (reply) this.onStatus(sale.sync, reply.status);
      const pause = reply?.code === 'ok' ? await this.#lead(sale, lease, stopping) : untilFree(reply?.status);
      sale.notBefore = performance.now() + pause;
      if (reply && reply.code !== 'busy' && !stopping.aborted) void sale.sync.refresh();
    } finally {
      sale.isRunning = false;
      this.#running--;
    }
  }

  /** Makes one attempt, reports it and gives up the lease. Returns the pause before this gateway's next. */
  async #lead(sale: FrozenSale, lease: RecoveryLease, stopping: AbortSignal): Promise<number> {
    const { log, catalogue } = this.#context;
    const { name } = sale.sync.view.config;
    const [began, tries] = [performance.now(), sale.blocked?.tries ?? 0];
    const attempt = new AbortController();
    const signal = AbortSignal.any([attempt.signal, lease.signal]);
    const onStop = () => attempt.abort();
    stopping.addEventListener('abort', onStop);
    try {
      stopping.throwIfAborted();
      const { evidence, isRecovered } = await unlessAborted(
        this.#recover(sale.sync.view, lease, tries, signal),
        attempt.signal,
      );
      this.#counters.get(isRecovered ? 'recovered' : 'incomplete')?.add(1);
      if (isRecovered) {
        const facts = { sale: name, claims: evidence.claims.size, from: [...evidence.heard].sort() };
        log.warn({ ...facts, ms: Math.round(performance.now() - began) }, 'the sale was recovered automatically');
        this.#frozen.delete(sale.sync);
        void catalogue.markOpened(name);
        await lease.release();
        return 0;
      }
      await lease.release(obstacleIn(evidence, tries + 1), backoff(tries, BLOCKED_RETRY));
    } catch (error) {
      const isOvertaken = error instanceof OvertakenError || lease.signal.aborted;
      if (isOvertaken || stopping.aborted) {
        if (isOvertaken) this.#counters.get('overtaken')?.add(1);
        await lease.release();
        return OUTAGE_POLL_MS;
      }
      const cause = messageOf(error);
      this.#counters.get('failed')?.add(1);
      if (cause !== sale.cause)
        log.error({ sale: name, cause }, 'the automatic recovery has failed, and will be tried again');
      sale.cause = cause;
      await lease.release(obstacleOf(cause));
    } finally {
      stopping.removeEventListener('abort', onStop);
    }
    return backoff(sale.attempts++, OWN_RETRY[this.#record]);
  }

  async #recover(
    view: SaleView,
    lease: RecoveryLease,
    tries: number,
    signal: AbortSignal,
  ): Promise<{ evidence: Evidence; isRecovered: boolean }> {
    const { store, catalogue, live, campaigns } = this.#context;
    const { name } = view.config;
    const recovery = store.recoveryOf(name);
    const evidence = await recovery.gather(ABSENT_WAIT_MS, {
      ...{ lease: lease.holder, signal },
      // Just after a loss, the catalogue does not know yet who is running.
      running: async () => (catalogue.isReturning ? Infinity : (await live.names()).length),
      maxRunningWait: Math.min(
        RUNNING_WAIT.max,
        backoff(tries, RUNNING_WAIT) + RUNNING_WAIT_PER_SALE_MS * this.#frozen.size,
      ),
      pollMs: Math.max(POLL_MS.min, POLL_MS.each * this.#running),
    });
    // A purged sale has no claims left, so no journal could add anything to it.
    const isRecovered = evidence.isComplete || evidence.terms?.archived === 'purged';
    signal.throwIfAborted();
    if (isRecovered)
      await recovery.reopen(evidence, view.config, lookupOptions(name, store, catalogue.replica, campaigns()));
    return { evidence, isRecovered };
  }
}

/** When to ask again for a lease that was not to be had. A command may give its long lease up early. */
function untilFree(status: SaleStatus | undefined): number {
  const left = status?.lease ? status.lease.until - status.now : 0;
  return left > 0 ? Math.min(left, GATEWAY_LEASE_MS) : OUTAGE_POLL_MS;
}
