import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import { TaskScope } from '../../lib/task-scope.js';
import { CATCH_UP_MS, MAX_CATCH_UP_WAIT_MS, OUTAGE_POLL_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import type { Stored } from '../record/outbox.js';
import type { LookupContext, LookupOwner } from './context.js';
import { IndexClient } from './index-client.js';
import { IndexMarks } from './index-marks.js';
import { type OrderReport, OrderReports } from './order-reports.js';
import { IndexRebuild } from './rebuild.js';
import { MAX_UNLINKED, type SaleDirectory } from './sale-directory.js';
import type { IndexHead, IndexMark } from './sale-index.js';

/** The pause before another rebuild: another gateway may be at it, or a frozen sale may have been recovered. */
const REBUILD_PAUSE_MS = 1500;

/** How often a gateway reads the other workers' marks, in case one of them has died. */
const CHECK_MARKS_MS = 2000;

const REFUSED = Promise.resolve(false);

/** Keeps one worker in step with the index: it notices outages and losses, sends what is owed, and rebuilds. */
export class IndexSync {
  readonly index: IndexClient;
  readonly reports: OrderReports;
  readonly marks: IndexMarks | undefined;
  readonly #context: LookupContext;
  readonly #outage: OutageTracker;
  readonly #tasks: TaskScope;
  readonly #polls = new Coalescer(() => this.#poll());
  readonly #markFile: string;
  #savedMark: string | undefined;
  /** When the marks in the database were last checked. Unset at the start and by an outage, until they have been. */
  #checkedAt: number | undefined;
  #head: IndexHead | undefined;
  #catchingUp: Promise<unknown> | undefined;
  #isRebuilding = false;
  #state: 'new' | 'running' | 'closed' = 'new';
  /** Unset while the index is not needed. */
  #timer: NodeJS.Timeout | undefined;

  constructor(owner: LookupOwner, directory: SaleDirectory) {
    const { store, log, stateDir } = owner;
    this.index = new IndexClient(store.index, {
      mayBeNew: () => !this.index.seen && !directory.mayHaveLinks,
      isDown: () => this.isDown,
      onReply: (head) => this.#onReply(head),
      onFailure: (error) => this.#state === 'running' && this.#outage.failed(error),
    });
    this.marks = store.database && new IndexMarks(store.database.indexMarks, this.index);
    this.#context = { ...owner, directory, index: this.index, marks: this.marks };
    this.reports = new OrderReports(this.#context);
    this.#markFile = join(stateDir, 'index-mark.json');
    this.#outage = new OutageTracker({
      onDown: (cause) => {
        log.error({ cause }, 'the index is unavailable');
        this.#checkedAt = undefined;
        this.#pollIn(OUTAGE_POLL_MS);
      },
      onUp: () => this.#onBack(),
    });
    this.#tasks = new TaskScope((error) => log.warn({ cause: messageOf(error) }, 'the upkeep of the index has failed'));
  }

  /** An index that has yet to be checked against the database counts as down, since it may lack links unnoticed. */
  get isDown(): boolean {
    return this.#outage.isDown || (this.marks !== undefined && this.#checkedAt === undefined);
  }

  /** Reads what earlier runs have left. It sends the store no command. */
  async load(): Promise<void> {
    if (!this.#context.lead) return;
    await this.reports.load();
    // A mark that cannot be read only costs the check that Redis has kept what the last run saw.
    this.index.seen = await readFile(this.#markFile, 'utf8')
      .then((text) => markIn(JSON.parse(text)))
      .catch(() => undefined);
  }

  /** Resolves after the first try to send what is owed, whether or not the index was reachable. */
  async start(): Promise<void> {
    if (this.#state !== 'new') return;
    this.#state = 'running';
    this.#tasks.open();
    await this.#polls.run();
  }

  /** Makes the index before the first indexed sale is opened. After that, a missing index is taken for a lost one. */
  onCatalogueChange(): void {
    if (!this.#timer && this.#context.directory.needsIndex) void this.#polls.run();
  }

  /** Resolves when the report is recorded. */
  async owe(report: OrderReport): Promise<void> {
    await this.reports.owe(report);
    if (this.reports.owed === 1) this.#pollIn(OUTAGE_POLL_MS);
  }

  /** Resolves after the first try to send it. */
  takeOver(stored: Stored<OrderReport>): Promise<void> {
    this.reports.takeOver(stored);
    return this.#polls.run();
  }

  /** Whether the sale may grant units. It is a promise only while a payment for it may be known to the index alone. */
  caughtUp(sale: string): Promise<boolean> | undefined {
    const unlinked = this.#head ? this.#context.directory.unlinked(this.#head) : [];
    if (this.isDown || (unlinked.length > MAX_UNLINKED && unlinked.includes(sale))) return REFUSED;
    return (
      this.#catchingUp &&
      within(MAX_CATCH_UP_WAIT_MS, this.#catchingUp).then(
        () => !this.isDown,
        () => false,
      )
    );
  }

  /** Runs work that ends when the worker stops. */
  inBackground(task: () => Promise<unknown>): void {
    this.#tasks.run(task);
  }

  async close(): Promise<void> {
    this.#state = 'closed';
    clearTimeout(this.#timer);
    await this.#tasks.close();
    await this.#saveMark();
  }

  /** Never rejects. */
  async #poll(): Promise<void> {
    const { directory } = this.#context;
    if (this.#state !== 'running') return;
    try {
      if (directory.needsIndex || this.#outage.isDown) await this.index.head();
      await this.#checkMarks();
      await this.reports.flush();
      await this.#saveMark();
    } catch {
      // The outage has been logged, and the next poll tries again.
    }
    if (this.isDown || this.reports.owed > 0) this.#pollIn(OUTAGE_POLL_MS);
    else if (directory.needsIndex || !this.reports.isEmpty) this.#pollIn(POLL_INTERVAL_MS);
    else this.#timer = undefined;
  }

  async #checkMarks(): Promise<void> {
    const { lead, directory } = this.#context;
    const [last, now] = [this.#checkedAt, performance.now()];
    const checking = () => this.marks?.check({ mayCompact: lead });
    if (last === undefined) {
      await checking();
      this.#checkedAt = this.#outage.isDown ? undefined : now;
    } else if (lead && directory.needsIndex && now - last >= CHECK_MARKS_MS) {
      this.#checkedAt = now;
      await checking()?.catch(() => {});
    }
  }

  #pollIn(milliseconds: number): void {
    clearTimeout(this.#timer);
    if (this.#state === 'running') this.#timer = setTimeout(() => this.#polls.run(), milliseconds).unref();
  }

  #onReply(head: IndexHead): void {
    const { directory, lead, log } = this.#context;
    const before = this.#head;
    this.#head = head;
    this.#outage.succeeded();
    if (!directory.needsIndex) return;
    if (before && before.reset_at !== head.reset_at) {
      this.reports.oweUnmatched();
      this.#catchUp();
    }
    if (!lead) return;
    if (!head.is_whole && head.reset_at !== before?.reset_at) log.warn({}, 'the index may have lost links');
    if (!head.is_whole || head.unread?.length) this.#rebuild(head);
  }

  #rebuild(head: IndexHead): void {
    if (this.#isRebuilding) return;
    this.#isRebuilding = true;
    this.#tasks.run(async (signal) => {
      try {
        await new IndexRebuild(this.#context, signal).run(head);
      } finally {
        await sleep(REBUILD_PAUSE_MS, undefined, { signal });
        this.#isRebuilding = false;
      }
    });
  }

  #onBack(): void {
    this.#context.log.info({}, 'the index is back');
    this.#catchUp();
  }

  /** Holds buyers back until this worker, and any other that can reach the index, has sent what it owes. */
  #catchUp(): void {
    void this.#polls.join();
    const others = this.#context.pending.catchUp();
    const catchingUp: Promise<void> = Promise.all([sleep(CATCH_UP_MS, undefined, { ref: false }), others])
      .then(() => (this.#catchingUp === catchingUp ? this.#polls.run() : undefined))
      .then(() => {
        if (this.#catchingUp === catchingUp) this.#catchingUp = undefined;
      });
    this.#catchingUp = catchingUp;
  }

  /** Lets the next run notice that Redis was rolled back while no gateway ran. A database has `marks` instead. */
  async #saveMark(): Promise<void> {
    const { seen } = this.index;
    if (this.marks || !this.#context.lead || !seen?.seq || seen.nonce === this.#savedMark) return;
    this.#savedMark = seen.nonce;
    await writeFile(this.#markFile, `${JSON.stringify(seen)}\n`).catch(() => {});
  }
}

function markIn({ seq, nonce, at }: Partial<IndexMark>): IndexMark | undefined {
  return typeof seq === 'number' && typeof at === 'number' && typeof nonce === 'string' && /^\d+$/.test(nonce)
    ? { seq, nonce, at }
    : undefined;
}
