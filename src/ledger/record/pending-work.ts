import type { Log } from '../../sdk/index.js';
import type { PendingKind, PendingTables } from './database/shared-tables.js';
import { FileOutbox, type Outbox } from './outbox.js';
import { callbacksFolder, owedFolder, refundsFolder, reportsFolder } from './pending.js';
import { PendingRows } from './pending-rows.js';
import { journalFolder } from './state-dir.js';
import { Takeover, type Taker } from './takeover.js';

interface PendingWorkOptions {
  readonly stateDir: string;
  readonly log: Log;
  readonly lead: boolean;
}

const FOLDERS: Record<PendingKind, (stateDir: string, sale: string) => string> = {
  owed: (stateDir, sale) => owedFolder(journalFolder(stateDir, sale)),
  callback: callbacksFolder,
  refund: refundsFolder,
  report: reportsFolder,
  unmatched: reportsFolder,
};

/** Where one worker records the work that must outlive it: in the database if there is one, and otherwise in files. */
export class PendingWork {
  readonly #options: PendingWorkOptions;
  #rows: PendingRows | undefined;
  #takeover: Takeover | undefined;
  #isClosed = false;

  constructor(options: PendingWorkOptions) {
    this.#options = options;
  }

  /** Whether other workers may have work that must be done before buyers are let in. */
  get isBehind(): boolean {
    return this.#takeover?.isBehind === true;
  }

  /** To be called before anything is added. */
  useDatabase(tables: PendingTables, taker: Taker): void {
    this.#rows = new PendingRows(tables, this.#options.log, () => !this.#isClosed && taker.isAble());
    this.#takeover = new Takeover(tables, this.#rows, taker, this.#options);
  }

  /** Files are read even with a database, since a run without one may have left some. */
  outbox<T>(kind: PendingKind, sale = ''): Outbox<T> {
    const { stateDir, log } = this.#options;
    const files = new FileOutbox<T>(FOLDERS[kind](stateDir, sale), log);
    return {
      add: (value, onFailure) => this.#rows?.add(kind, sale, value) ?? files.add(value, onFailure),
      read: () => files.read(),
    };
  }

  start(): void {
    this.#takeover?.start();
  }

  /** See `Takeover.catchUp`. Undefined without a database, since no worker can then read another's work. */
  catchUp(): Promise<void> | undefined {
    return this.#takeover?.catchUp();
  }

  /** Takes no more work from others. */
  async stopTakingOver(): Promise<void> {
    await this.#takeover?.close();
  }

  /** Leaves what is still pending to the other gateways. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#rows?.close();
  }
}
