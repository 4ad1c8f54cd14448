import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, OperatorError } from '../../lib/errors.js';
import { CatalogueContents, sizeOf } from '../catalogue/contents.js';
import type { CatalogueBatch } from '../catalogue/entry.js';
import { CatalogueFiles } from '../catalogue/files.js';
import { type CatalogueLog, RETURN_MS } from '../catalogue/log.js';
import { readRecordedCatalogue } from '../catalogue/record.js';
import { CatalogueReplica } from '../catalogue/replica.js';
import type { Database } from '../record/database/tables.js';

/**
 * The catalogue for a command. Redis may have lost it while no gateway ran, so the database's catalogue and gateways'
 * copies are added to what Redis has. Nothing is written to Redis before `restore`.
 */
export class OperatorCatalogue {
  readonly replica: CatalogueReplica;
  readonly #stateDir: string | undefined;
  readonly #database: Database | undefined;
  /** What the database is known to have. */
  #recorded = new CatalogueContents();
  readonly #warn: (message: string) => void;
  /** What the copies have, and the store lacks. */
  #lost = new CatalogueContents();

  private constructor(
    log: CatalogueLog,
    stateDir: string | undefined,
    warn: (message: string) => void,
    database?: Database,
  ) {
    this.#database = database;
    this.#stateDir = stateDir;
    this.replica = new CatalogueReplica(log);
    this.#warn = warn;
  }

  /** `stateDir` is given if the store is Redis, and a gateway's state directory is known. */
  static async read(
    log: CatalogueLog,
    stateDir: string | undefined,
    warn: (message: string) => void,
    database?: Database,
  ): Promise<OperatorCatalogue> {
    const catalogue = new OperatorCatalogue(log, stateDir, warn, database);
    // Read first, so that a running gateway's copy cannot be ahead of the store's answer.
    const copy = stateDir === undefined ? undefined : await readCopy(stateDir).catch((error: Error) => error);
    const recorded = database && (await readRecordedCatalogue(database).catch((error: Error) => error));
    await catalogue.replica.pull();
    if (recorded) catalogue.#addRecorded(recorded);
    if (copy instanceof Error) {
      // A damaged copy must not keep an operator from pausing a sale that Redis has.
      if (catalogue.replica.size === 0) throw copy;
      warn(copy.message);
    } else if (copy) {
      // A running gateway's copy is known to be the latest, so it gets its chance to restore a loss first.
      const [{ replica }, end] = [catalogue, performance.now() + RETURN_MS];
      while (sizeOf(replica.missing(copy.snapshot())) > 0 && performance.now() < end)
        await sleep(100).then(() => replica.pull());
      catalogue.#add(copy);
    }
    return catalogue;
  }

  /** Adds the copy in another gateway's state directory, if it has one. */
  async addCopy(stateDir: string): Promise<void> {
    this.#add(await readCopy(stateDir));
  }

  /** Puts back what the store has lost, as a gateway would. Any change of a sale must come after this. */
  async restore(): Promise<void> {
    if (this.#lost.size === 0) return;
    await this.replica.append({ batch: this.#lost.snapshot(), kind: 'merge' });
    this.#lost = new CatalogueContents();
  }

  /** Tells the gateways that the sale has a ledger, so that they watch it and would notice its loss. */
  async markOpened(name: string): Promise<void> {
    const entry = this.replica.entries.get(name);
    if (!entry || this.replica.opened.has(name)) return;
    await this.#record({ entries: [entry] });
    await this.replica.append({ batch: { opened: [name] }, kind: 'merge' });
  }

  /**
   * For an edit that the live gateways have acknowledged. If none runs in the state directory, the edit is added to the
   * copy there, since it may be on no disk yet. With a database it is added there, and only then can this reject.
   */
  async updateCopy(): Promise<void> {
    if (this.#database) return this.#record(this.replica.snapshot());
    if (this.#stateDir === undefined) return;
    const [files, copy] = [new CatalogueFiles(this.#stateDir), new CatalogueContents()];
    try {
      // Only a gateway makes the folder, which another user's command could leave it unable to write to.
      const missing = (await files.readInto(copy)) ? copy.missing(this.replica.snapshot()) : {};
      if (sizeOf(missing) > 0) await files.add(missing);
    } catch (error) {
      this.#warn(messageOf(error));
    }
  }

  async #record(batch: CatalogueBatch): Promise<void> {
    const missing = this.#recorded.missing(batch);
    if (sizeOf(missing) === 0) return;
    await this.#database?.catalogue.add(missing).catch((error) => {
      throw new OperatorError(`the change is not confirmed (${messageOf(error)}); it is safe to run the command again`);
    });
    this.#recorded.add(missing);
  }

  /** Unlike a gateway's copy, the database is never behind, so it knows which sales have been opened. */
  #addRecorded(recorded: CatalogueContents | Error): void {
    if (recorded instanceof Error) {
      if (this.replica.size === 0) throw new OperatorError(recorded.message);
      this.#warn(`${recorded.message}; going on with the catalogue in Redis`);
      return;
    }
    this.#recorded = recorded;
    const { entries } = this.#lost.add(this.replica.add(recorded.snapshot()));
    if (entries.length > 0)
      this.#warn(`Redis has lost ${entries.length} of the catalogue's sales; going on with the database's`);
  }

  #add(copy: CatalogueContents): void {
    const { replica } = this;
    const lost = this.#lost.add(replica.add(copy.snapshot()));
    if (sizeOf(lost) > 0) this.#lost.add(replica.add({ opened: replica.maybeOpened(replica.now) }));
    if (lost.entries.length > 0)
      this.#warn(`Redis has lost ${lost.entries.length} of the catalogue's sales; going on with a gateway's copy`);
  }
}

async function readCopy(stateDir: string): Promise<CatalogueContents> {
  const contents = new CatalogueContents();
  await new CatalogueFiles(stateDir).readInto(contents);
  return contents;
}
