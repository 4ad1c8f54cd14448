import { setTimeout as sleep } from 'node:timers/promises';
import { Coalescer } from '../../../lib/coalescer.js';
import { messageOf } from '../../../lib/errors.js';
import type { Log } from '../../../sdk/index.js';
import { MetricRegistry } from '../../../telemetry/metric-registry.js';
import { compareMarks, type EventMark } from '../../model/records.js';
import { type ChangeSource, SourceError } from './changes.js';
import { DatabaseHealth } from './health.js';
import { RecordedSale, type RecordedSaleContext } from './recorded-sale.js';
import type { Database, SaleRow } from './tables.js';

/** The least time between two reads of sales' rows, so that a crowd of payers cannot become a crowd of queries. */
const READ_INTERVAL_MS = 5;

const COMMITS = 'sluice_database_commits_total';
const COMMITS_HELP = 'Waits for the database to have a step, by how they ended.';

export interface DatabaseRecordOptions {
  database: Database;
  source: ChangeSource;
  log: Log;
  /** Called after an outage of the database. */
  onBack(): void;
}

/** One worker's or command's record in the database. */
export class DatabaseRecord {
  readonly metrics = new MetricRegistry();
  readonly #database: Database;
  readonly #log: Log;
  readonly #health: DatabaseHealth;
  readonly #context: RecordedSaleContext;
  readonly #sales = new Map<string, RecordedSale>();
  /** The sales whose last use of the database failed, and whether that has been logged. */
  readonly #failing = new Map<string, boolean>();
  readonly #following = new Set<string>();
  readonly #toRead = new Set<string>();
  readonly #reads = new Coalescer(() => this.#read());
  #readAt = -Infinity;
  /** A command waits for as long as the database's own limits allow. */
  #sells = false;
  readonly #commits = {
    ok: this.metrics.counter(COMMITS, COMMITS_HELP, { result: 'ok' }),
    refused: this.metrics.counter(COMMITS, COMMITS_HELP, { result: 'refused' }),
    failed: this.metrics.counter(COMMITS, COMMITS_HELP, { result: 'failed' }),
  };
  readonly #durations = this.metrics.histogram(
    'sluice_database_commit_duration_seconds',
    'Time that a step waits for the database to have it.',
    {},
  );

  constructor({ database, source, log, onBack }: DatabaseRecordOptions) {
    this.#database = database;
    this.#log = log;
    this.#health = new DatabaseHealth(database, log, onBack);
    this.#context = {
      source,
      tables: database.sales,
      readRow: async (sale) => {
        this.#toRead.add(sale);
        return (await this.#reads.run()).get(sale) as SaleRow;
      },
      onLostCommits: (sale) => log.error({ sale }, 'the database has lost commits; they are copied from Redis again'),
    };
    const help = 'Workers on which the database does not take a probe or a commit in time.';
    this.metrics.gauge('sluice_database_workers_down', help, {}, () =>
      Number(this.#health.isDown || this.#failing.size > 0),
    );
  }

  /** For a gateway: begins to probe the database, and to limit each wait to what a buyer can bear. */
  start(): void {
    this.#sells = true;
    this.#health.start();
  }

  close(): void {
    this.#sells = false;
    this.#health.stop();
  }

  /** Whether a step of the sale would only wait for the database in vain. */
  isDown(sale: string): boolean {
    return this.#health.isDown || (this.#sells && this.#failing.has(sale));
  }

  /** The last event that the database is known to have. */
  headOf(sale: string): EventMark | undefined {
    return this.#sales.get(sale)?.head;
  }

  /** The same, by a query that begins after this call. */
  readHead(sale: string): Promise<EventMark> {
    return this.#use(sale, (recorded) => recorded.refresh());
  }

  /** See `RecordedSale.commit`. If it rejects, the event may or may not be committed. */
  async commit(sale: string, mark: EventMark): Promise<boolean> {
    const began = performance.now();
    try {
      const isCommitted = await this.#use(sale, (recorded) => recorded.commit(mark));
      this.#commits[isCommitted ? 'ok' : 'refused'].add(1);
      return isCommitted;
    } catch (error) {
      this.#commits.failed.add(1);
      throw error;
    } finally {
      this.#durations.observe((performance.now() - began) / 1000);
    }
  }

  /** Commits in the background what nobody waits for, such as expiries and other gateways' events. It also ends a sale's failure. */
  follow(sale: string, mark: EventMark): void {
    const head = this.headOf(sale);
    const isLevel = head !== undefined && compareMarks(head, mark) >= 0 && !this.#failing.has(sale);
    if (isLevel || this.#health.isDown || this.#following.has(sale)) return;
    this.#following.add(sale);
    // Usually the worker that caused the events has committed them.
    void this.#use(sale, (recorded) => recorded.refresh().then(() => recorded.commit(mark)))
      .then(() => {
        if (this.#failing.get(sale)) this.#log.info({ sale }, "the database takes the sale's events again");
        this.#failing.delete(sale);
      })
      .catch(() => {})
      .finally(() => this.#following.delete(sale));
  }

  /** Commits what it can of the events up to `mark`. It never rejects. */
  async catchUp(sale: string, mark: EventMark): Promise<void> {
    await this.#use(sale, (recorded) => recorded.commit(mark)).catch(() => {});
  }

  rest(sale: string): void {
    this.#failing.delete(sale);
    this.#sales.get(sale)?.rest();
  }

  async #use<T>(sale: string, work: (recorded: RecordedSale) => Promise<T>): Promise<T> {
    const recorded = this.#sales.get(sale) ?? new RecordedSale(sale, this.#context);
    this.#sales.set(sale, recorded);
    try {
      return await (this.#sells ? this.#health.limit(work(recorded)) : work(recorded));
    } catch (error) {
      if (!(error instanceof SourceError)) void this.#onFailure(sale, error);
      throw error;
    }
  }

  /** An outage of the whole database is logged once, and not for each sale. */
  async #onFailure(sale: string, error: unknown): Promise<void> {
    if (!this.#sells || this.#failing.get(sale)) return;
    this.#failing.set(sale, false);
    await this.#health.check();
    if (!this.#sells || this.#health.isDown || this.#failing.get(sale) !== false) return;
    this.#failing.set(sale, true);
    this.#log.error({ sale, cause: messageOf(error) }, "cannot commit the sale's events, so it grants no unit");
  }

  async #read(): Promise<Map<string, SaleRow>> {
    const names = [...this.#toRead];
    this.#toRead.clear();
    const pause = this.#readAt + READ_INTERVAL_MS - performance.now();
    if (pause > 0) await sleep(pause);
    this.#readAt = performance.now();
    const rows = await this.#database.sales.readRows(names);
    return new Map(rows.map((row) => [row.name, row]));
  }
}
