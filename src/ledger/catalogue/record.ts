import { setTimeout as sleep } from 'node:timers/promises';
import { Coalescer } from '../../lib/coalescer.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import type { Log } from '../../sdk/index.js';
import { POLL_INTERVAL_MS } from '../model/timing.js';
import type { Database } from '../record/database/tables.js';
import { CatalogueContents, sizeOf } from './contents.js';
import type { CatalogueBatch } from './entry.js';

/** The catalogue that the database has. A sale with any event counts as opened, whether or not it was marked. */
export async function readRecordedCatalogue({ catalogue, sales }: Database): Promise<CatalogueContents> {
  const contents = new CatalogueContents();
  contents.add(await catalogue.read());
  const withEvents = (await sales.readRows()).filter(({ name, head }) => head.seq > 0 && contents.entries.has(name));
  contents.add({ opened: withEvents.map(({ name }) => name) });
  return contents;
}

export interface CatalogueRecordOwner {
  readonly log: Log;
  readonly lead: boolean;
  /** Takes all that the database has. If it rejects, the database is read again. */
  onRead(contents: CatalogueContents): Promise<void>;
  onSaved(): void;
}

/**
 * One worker's side of the catalogue in the database. It works in the background and tries again until it succeeds, so
 * that a slow database never keeps the worker from following Redis.
 */
export class CatalogueRecord {
  /** Whether the database has been read in this run. */
  isRead = false;
  readonly #database: Database;
  readonly #owner: CatalogueRecordOwner;
  readonly #outage: OutageTracker;
  readonly #rounds = new Coalescer(() => this.#round());
  /** What the database is known to have. */
  readonly #saved = new CatalogueContents();
  #unsaved = new CatalogueContents();
  #mustRead = false;
  #isRetrying = false;
  #isClosed = false;

  constructor(database: Database, owner: CatalogueRecordOwner) {
    const { log, lead } = owner;
    this.#database = database;
    this.#owner = owner;
    this.#outage = new OutageTracker({
      onDown: (cause) => lead && log.error({ cause }, 'cannot keep the catalogue of sales in the database'),
      onUp: () => lead && log.info({}, 'the catalogue of sales is in the database again'),
    });
  }

  get isFailing(): boolean {
    return this.#outage.isDown;
  }

  has(batch: CatalogueBatch): boolean {
    return sizeOf(this.#saved.missing(batch)) === 0;
  }

  /** Resolves after the first try, and never rejects. */
  read(): Promise<void> {
    this.#mustRead = true;
    return this.#rounds.run().catch(() => {});
  }

  add(batch: CatalogueBatch): void {
    const added = this.#unsaved.add(this.#saved.missing(batch));
    if (sizeOf(added) > 0 && !this.isFailing) this.#rounds.run().catch(() => {});
  }

  /** Resolves when the database has all that has been added, and rejects if it does not take it. */
  flush(): Promise<void> {
    return this.#rounds.run();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#rounds.idle();
  }

  async #round(): Promise<void> {
    try {
      if (this.#mustRead) await this.#read();
      await this.#save();
      this.#outage.succeeded();
    } catch (error) {
      this.#outage.failed(error);
      void this.#retry();
      throw error;
    }
  }

  async #read(): Promise<void> {
    this.#mustRead = false;
    try {
      const contents = await readRecordedCatalogue(this.#database);
      this.#saved.add(contents.snapshot());
      await this.#owner.onRead(contents);
      this.isRead = true;
    } catch (error) {
      this.#mustRead = true;
      throw error;
    }
  }

  async #save(): Promise<void> {
    const batch = this.#saved.missing(this.#unsaved.snapshot());
    if (sizeOf(batch) > 0) await this.#database.catalogue.add(batch);
    this.#saved.add(batch);
    const addedMeanwhile = this.#saved.missing(this.#unsaved.snapshot());
    this.#unsaved = new CatalogueContents();
    this.#unsaved.add(addedMeanwhile);
    if (this.#unsaved.size > 0) this.#rounds.run().catch(() => {});
    if (sizeOf(batch) > 0) this.#owner.onSaved();
  }

  async #retry(): Promise<void> {
    if (this.#isRetrying) return;
    this.#isRetrying = true;
    await sleep(POLL_INTERVAL_MS, undefined, { ref: false });
    this.#isRetrying = false;
    if (!this.#isClosed) await this.#rounds.run().catch(() => {});
  }
}
