import type { Clock, Log } from '../../../sdk/index.js';
import type { Command, CommandResult } from '../../model/commands.js';
import type { FeedBatch, FeedQuery } from '../../model/events.js';
import { type Claim, markOf, type SaleRecord, type SaleStatus, termsOf } from '../../model/records.js';
import { Journal, type JournalEntry, type JournalHeader, journalFiles } from '../../record/journal.js';
import { readSpool, Spool } from '../../record/spool.js';
import { journalFolder } from '../../record/state-dir.js';
import { Checkpoint } from './checkpoint/checkpoint.js';
import { SortedMap } from './checkpoint/sorted-map.js';
import { DamagedCheckpoint } from './checkpoint/table.js';
import { Feed, type FeedContext } from './feed.js';
import { replay } from './replay.js';
import { SaleData, type SaleDataState } from './sale-data.js';
import { Transaction } from './transaction.js';
import { transition } from './transitions.js';

/** A checkpoint follows each stretch of journal of this size, so an opening replays about this much at most. */
const CHECKPOINT_BYTES = 2 * 2 ** 20;

export interface StoredSaleOptions {
  stateDir: string;
  gateway: string;
  clock: Clock;
  log: Log;
  feeds: FeedContext;
}

/** A step that has run, and is in the journal. */
export interface Applied {
  step: Transaction;
  result: CommandResult;
  /** Resolves when the result may be acted on, since a power cut cannot undo it. */
  durable: Promise<void>;
}

/** One sale of the embedded ledger: its data, and the files that keep it. */
export class StoredSale {
  // `open` sets these two.
  data!: SaleData;
  #spool!: Spool;
  readonly checkpoint: Checkpoint<SaleDataState>;
  readonly #folder: string;
  readonly #header: JournalHeader;
  readonly #clock: Clock;
  readonly #journal: Journal;
  readonly #feed: Feed;
  #bytesSinceSave = 0;

  /** With `isStart`, requests to the shop that the journal shows as under way belong to a process that has died. */
  static async open(
    sale: string,
    options: StoredSaleOptions,
    { isStart = true, isRetry = false } = {},
  ): Promise<StoredSale> {
    const stored = new StoredSale(sale, options);
    try {
      await stored.#load();
      if (isStart) await stored.#abandonAttempts();
      return stored;
    } catch (error) {
      if (error instanceof DamagedCheckpoint) stored.checkpoint.damage = error;
      await stored.close();
      if (isRetry || !stored.checkpoint.damage) throw error;
      return StoredSale.open(sale, options, { isStart, isRetry: true });
    }
  }

  private constructor(sale: string, { stateDir, gateway, clock, log, feeds }: StoredSaleOptions) {
    this.#folder = journalFolder(stateDir, sale);
    this.#header = { sale, gateway, store: 'embedded' };
    this.#clock = clock;
    this.#journal = new Journal(this.#folder, this.#header);
    this.#feed = new Feed(sale, this.#folder, feeds);
    this.checkpoint = new Checkpoint(this.#folder, log);
  }

  get status(): SaleStatus {
    const { data } = this;
    const first = data.queue.first;
    const oldest = first && data.claims.get(first.id);
    // The spread is last, since V8 is slow to add members to an object that begins with one.
    return {
      now: this.#clock.now(),
      next_due: data.nextDue?.at,
      next_retry: data.retries.first?.at,
      oldest_queued: oldest && { id: oldest.id, at: oldest.claimed_at },
      ...this.#reviewed(),
    };
  }

  /** If this throws, the journal has nothing of the step. So whatever may read the checkpoint comes before the append. */
  apply(command: Command): Applied {
    const { data } = this;
    const now = this.#clock.now();
    data.prune(now);
    // An archive must wait for a sink that a reload has just added.
    if (command.op === 'archive') this.#feed.review(data.sale);
    const step = new Transaction(data, now);
    const code = transition(step, command);
    const { events, news, adjustment } = step;
    const result: CommandResult = { code, status: this.status, claims: step.shown, ...step.extras };
    if (events.length + news.length === 0) {
      // A claim or an adjustment in the result may come from a step that is still waiting for the disk.
      const tellsOfSteps = step.shown.length > 0 || command.op === 'adjust';
      return { step, result, durable: this.#finish(result, tellsOfSteps ? this.#journal.sync() : undefined) };
    }

    const terms = step.changedTerms ? termsOf(data.sale) : undefined;
    const entry: JournalEntry = { op: command.op, at: now, mark: markOf(data.sale), terms, events };
    if (news.length > 0) entry.news = news;
    if (adjustment) entry.adjustments = [adjustment];
    const state = this.#isSaveDue ? data.state : undefined;
    let spooled: Promise<void> | undefined;
    try {
      if (command.op === 'claim' && command.queue?.request && code === 'ok') {
        spooled = this.#spool.add(command.id, command.queue.request, result.status);
      }
      const before = this.#journal.bytesWritten;
      this.#journal.append(entry);
      this.#bytesSinceSave += this.#journal.bytesWritten - before;
    } catch (error) {
      spooled?.catch(() => {});
      step.rollBack();
      throw error;
    }
    this.#feed.add(events);
    const reviewed = this.#reviewed();
    if (reviewed.sent) Object.assign(result.status, reviewed);
    if (terms?.archived === 'purged') return { step, result, durable: this.#purge(entry) };
    const synced = this.#journal.sync();
    const durable = this.#finish(result, spooled ? Promise.all([synced, spooled]) : synced);
    if (state) void this.#save(state).then(() => this.checkpoint.compact());
    return { step, result, durable };
  }

  /** There is one gateway, so it always gets the lease. */
  async feed(query: FeedQuery): Promise<FeedBatch> {
    const events = await this.#feed.next(query, this.data.sale.seq);
    const isLeased = query.lease > 0;
    // An event that a power cut could still undo must not get out.
    if (isLeased && events.length > 0) await this.#journal.sync();
    return { status: this.status, events, isLeased };
  }

  /** Closes the files that are being written. The next step begins new ones. */
  async rest(): Promise<void> {
    await Promise.all([this.#journal.close(), this.#spool.close()]);
  }

  async close(): Promise<void> {
    await Promise.all([this.#journal.close(), this.#spool?.close(), this.checkpoint.close()]);
  }

  /** The sale's record, with the sinks' cursors. */
  #reviewed(): SaleRecord {
    const { sale } = this.data;
    this.#feed.review(sale);
    return this.#feed.sent ? { ...sale, sent: this.#feed.sent } : sale;
  }

  get #isSaveDue(): boolean {
    return this.#bytesSinceSave >= CHECKPOINT_BYTES && !this.checkpoint.isSaving;
  }

  async #load(): Promise<void> {
    const { data, bytes } = await replay(this.#folder, this.checkpoint);
    this.data = data;
    this.#bytesSinceSave = bytes;
    if (this.#isSaveDue) await this.#save(data.state);
    this.#feed.review(data.sale);
    const spooled = await readSpool(this.#folder, (id, request) => {
      if (data.claims.get(id)?.state === 'queued') data.requests.set(id, request);
    });
    this.#spool = new Spool(this.#folder, this.#header, spooled);
  }

  async #abandonAttempts(): Promise<void> {
    const written: Promise<void>[] = [];
    try {
      for (const claim of [...this.data.attempts].map((id) => this.data.claims.get(id) as Claim)) {
        const call = { id: claim.id, attempt: claim.attempt as string };
        const command: Command =
          claim.state === 'held'
            ? { op: 'doubt', ...call }
            : { op: 'unordered', ...call, result: 'unknown', retry_in: 0 };
        written.push(this.apply(command).durable);
      }
    } finally {
      await Promise.all(written);
    }
  }

  async #finish({ status }: CommandResult, written: Promise<unknown> | undefined): Promise<void> {
    await written;
    this.#spool.prune(status);
  }

  /** A checkpoint covers whole files, so the journal goes on in a new one. */
  #save(state: SaleDataState): Promise<void> {
    this.#bytesSinceSave = 0;
    this.#journal.rotate();
    return this.checkpoint.save(state, journalFiles(this.#folder));
  }

  async #purge(entry: JournalEntry): Promise<void> {
    this.data = new SaleData(new SortedMap(this.#folder), { sale: this.data.sale });
    await this.checkpoint.close({ remove: true });
    await this.#journal.replaceAllWith(entry);
  }
}
