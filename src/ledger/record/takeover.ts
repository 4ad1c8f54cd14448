import { setTimeout as sleep } from 'node:timers/promises';
import { Coalescer } from '../../lib/coalescer.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import { TaskScope } from '../../lib/task-scope.js';
import type { Log } from '../../sdk/index.js';
import { OUTAGE_POLL_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import type { PendingKind, PendingOwner, PendingRow, PendingTables } from './database/shared-tables.js';
import type { Stored } from './outbox.js';
import { PENDING_PAGE_SIZE, pendingPages } from './pending.js';
import type { PendingRows } from './pending-rows.js';

/** An owner whose beat has not changed for this long is taken for dead. A mistake only has its work done twice. */
const SILENCE_MS = 3000;

/** The work that can give a buyer units back, and so must be done before others are let in after an outage. */
const URGENT_KINDS: readonly PendingKind[] = ['owed', 'callback', 'report'];

/** Work that another worker has recorded. That worker may be alive, and doing it too. */
export interface TakenOver<T> extends Stored<T> {
  /** Resolves within a few seconds, to whether the row is still there, or to undefined if that cannot be read. */
  isStillPending(): Promise<boolean | undefined>;
}

/** The worker that takes work over. */
export interface Taker {
  /** Whether it knows the sales. */
  isReady(): boolean;
  /** Whether it can reach the store too. */
  isAble(): boolean;
  /** False for a row that it has to leave for now, such as one of a sale that it has not heard of. */
  accepts(row: PendingRow): boolean;
  /** Resolves after the first try. It must not reject. */
  take(row: PendingRow, work: TakenOver<unknown>): Promise<unknown> | undefined;
}

/** Finds the pending work of other workers in the database, and gives it to this one. */
export class Takeover {
  readonly #tables: PendingTables;
  readonly #rows: PendingRows;
  readonly #taker: Taker;
  readonly #lead: boolean;
  readonly #log: Log;
  readonly #tasks: TaskScope;
  readonly #outage: OutageTracker;
  /** Each owner's beat, and since when it has been the same, by `performance.now`. No clock is compared with another. */
  #seen = new Map<string, { beat: number; since: number }>();
  /** Those who wait for `isStillPending`, by the row's id. */
  readonly #questions = new Map<string, (isPending: boolean | undefined) => void>();
  readonly #catchUps = new Coalescer(() => this.#catchUp());
  #catchingUp: Promise<void> | undefined;
  #isClosed = false;

  constructor(tables: PendingTables, rows: PendingRows, taker: Taker, { log, lead }: { log: Log; lead: boolean }) {
    this.#tables = tables;
    this.#rows = rows;
    this.#taker = taker;
    this.#lead = lead;
    this.#log = log;
    this.#tasks = new TaskScope((err) => log.error({ err }, 'the upkeep of pending settlements has failed'));
    this.#outage = new OutageTracker({
      onDown: (cause) => lead && log.error({ cause }, "cannot read other gateways' pending settlements"),
    });
  }

  /** Whether a catch-up has yet to end. */
  get isBehind(): boolean {
    return this.#catchingUp !== undefined;
  }

  start(): void {
    this.#everySecond(() => this.#rows.beat());
    this.#everySecond(() => this.#answerQuestions());
    if (this.#lead) this.#everySecond(() => this.#replaceAbsentOwners());
    this.#tasks.open();
  }

  /**
   * Tries all urgent work once, without waiting to see whether its owners are alive. It never rejects, and while the
   * database is down it does not resolve.
   */
  catchUp(): Promise<void> {
    const catchingUp: Promise<void> = this.#catchUps.run().then(() => {
      if (this.#catchingUp === catchingUp) this.#catchingUp = undefined;
    });
    this.#catchingUp = catchingUp;
    return catchingUp;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const answer of this.#questions.values()) answer(undefined);
    await this.#tasks.close();
  }

  #everySecond(job: () => Promise<void>): void {
    this.#tasks.run(async (signal) => {
      while (!signal.aborted) {
        await sleep(POLL_INTERVAL_MS, undefined, { signal, ref: false });
        await job().catch((error) => this.#outage.failed(error));
      }
    });
  }

  async #catchUp(): Promise<void> {
    while (!this.#isClosed) {
      try {
        if (this.#taker.isReady()) {
          for await (const rows of pendingPages(this.#tables, { kinds: URGENT_KINDS })) await this.#take(rows);
          return;
        }
      } catch (error) {
        if (!this.#isClosed) this.#outage.failed(error);
      }
      await sleep(OUTAGE_POLL_MS, undefined, { ref: false });
    }
  }

  /** Returns the ids of the rows that this worker now sees to. */
  async #take(rows: readonly PendingRow[]): Promise<string[]> {
    const accepted = this.#isClosed ? [] : rows.filter((row) => this.#taker.accepts(row));
    const taking = accepted.map((row) => {
      if (this.#rows.knows(row.id)) return undefined;
      return this.#taker.take(row, { ...this.#rows.hold(row), isStillPending: () => this.#ask(row.id) });
    });
    await Promise.all(taking);
    return accepted.map(({ id }) => id);
  }

  async #replaceAbsentOwners(): Promise<void> {
    // Owners could not write while the database was down, so a failed read begins every silence anew.
    const before = this.#seen;
    this.#seen = new Map();
    const owners = await this.#tables.readOwners();
    this.#outage.succeeded();
    const now = performance.now();
    for (const owner of owners) {
      const { id, beat } = owner;
      const last = before.get(id);
      const since = last?.beat === beat ? last.since : now;
      this.#seen.set(id, { beat, since });
      // Our own rows count too once we are idle, since a write that timed out may have been committed late.
      const isAbsent = (beat < 0 || now - since >= SILENCE_MS) && (id !== this.#rows.ownerId || this.#rows.isEmpty);
      if (isAbsent && this.#taker.isAble()) await this.#replace(owner);
    }
  }

  async #replace(owner: PendingOwner): Promise<void> {
    let [count, isWhole] = [0, true];
    for await (const rows of pendingPages(this.#tables, { owner: owner.id })) {
      const ids = await this.#take(rows);
      isWhole = (await this.#rows.adopt(ids)) && ids.length === rows.length && isWhole;
      count += ids.length;
    }
    if (count > 0) this.#log.info({ settlements: count }, 'took over the pending settlements of another worker');
    if (isWhole) await this.#tables.removeOwner(owner);
  }

  #ask(id: string): Promise<boolean | undefined> {
    return new Promise((resolve) => (this.#isClosed ? resolve(undefined) : this.#questions.set(id, resolve)));
  }

  async #answerQuestions(): Promise<void> {
    const all = [...this.#questions.keys()];
    for (let from = 0; from < all.length; from += PENDING_PAGE_SIZE) {
      const ids = all.slice(from, from + PENDING_PAGE_SIZE);
      const pending = await this.#stillPending(ids).catch(() => undefined);
      for (const id of ids) {
        this.#questions.get(id)?.(pending?.has(id));
        this.#questions.delete(id);
      }
    }
  }

  /** A callback that has ended may have left its payment owed. That is tried first, while the claims are still pinned. */
  async #stillPending(ids: readonly string[]): Promise<Set<string>> {
    const found = await this.#tables.read({ ids, limit: ids.length });
    if (found.length < ids.length)
      for await (const rows of pendingPages(this.#tables, { kinds: ['owed', 'report'] })) await this.#take(rows);
    return new Set(found.map(({ id }) => id));
  }
}
