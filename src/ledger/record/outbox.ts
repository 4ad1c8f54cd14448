import { existsSync } from 'node:fs';
import { mkdir, open, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf } from '../../lib/errors.js';
import type { Log } from '../../sdk/index.js';
import { uniqueId } from '../model/ids.js';

const FORMAT = 1;

/** A record of work that must outlive the process. */
export interface Stored<T> {
  readonly value: T;
  /** False if it could not be written, so that a crash may lose it. */
  readonly isDurable: boolean;
  /** Never rejects. A record that stays is acted on again after a restart, so that must be harmless. */
  remove(): Promise<void>;
}

/** Where the records of one kind of work are. */
export interface Outbox<T> {
  /** Never rejects. `onFailure` is called if the record is not written, and will not be. */
  add(value: T, onFailure: (cause: string) => void): Promise<Stored<T>>;
  /** What this gateway's earlier runs have left on its disk, oldest first. */
  read(): Promise<Stored<T>[]>;
}

/**
 * One file for each record. Records are few and short-lived, and this way any number of workers can share a folder with
 * nothing to compact.
 */
export class FileOutbox<T> implements Outbox<T> {
  readonly #folder: string;
  readonly #log: Pick<Log, 'error'>;

  constructor(folder: string, log: Pick<Log, 'error'>) {
    this.#folder = folder;
    this.#log = log;
  }

  /** A durable record survives a power cut. */
  async add(value: T, onFailure: (cause: string) => void): Promise<Stored<T>> {
    const stored = this.#stored(`${uniqueId()}.json`, value);
    try {
      const created = await mkdir(this.#folder, { recursive: true });
      await writeFile(stored.path, `${JSON.stringify({ format: FORMAT, value })}\n`, { flush: true });
      await Promise.all([syncFolder(this.#folder), created && syncFolder(dirname(this.#folder))]);
      return stored;
    } catch (error) {
      await stored.remove();
      onFailure(messageOf(error));
      return { ...stored, isDurable: false };
    }
  }

  /** A crash can tear only a file whose `add` had not resolved. */
  async read(): Promise<Stored<T>[]> {
    const records: Stored<T>[] = [];
    for (const name of existsSync(this.#folder) ? (await readdir(this.#folder)).sort() : []) {
      const file = join(this.#folder, name);
      try {
        const { format, value } = JSON.parse(await readFile(file, 'utf8'));
        if (format !== FORMAT) throw new Error('a later version of Sluice wrote it');
        records.push(this.#stored(name, value));
      } catch (error) {
        // A running gateway has just removed it.
        if ((error as NodeJS.ErrnoException).code === 'ENOENT') continue;
        this.#log.error({ file, cause: (error as Error).message }, 'cannot read a pending settlement; remove the file');
      }
    }
    return records;
  }

  #stored(name: string, value: T): Stored<T> & { path: string } {
    const path = join(this.#folder, name);
    return { value, path, isDurable: true, remove: () => rm(path, { force: true }).catch(() => {}) };
  }
}

export async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, 'r');
  await handle.sync().finally(() => handle.close());
}
