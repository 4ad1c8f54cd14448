import { Coalescer } from '../../lib/coalescer.js';
import { uniqueId } from '../model/ids.js';
import type { IndexMarkRow, IndexMarkTable } from '../record/database/shared-tables.js';
import type { IndexClient } from './index-client.js';

/** Beyond this many rows, a gateway replaces the others' marks by its own. */
const MAX_MARKS = 32;

/**
 * The marks in the database: for each worker, the latest write to the index that a claim has relied on. An index that
 * lacks one has lost links, which any gateway can then notice, whoever made them.
 */
export class IndexMarks {
  readonly #table: IndexMarkTable;
  readonly #index: IndexClient;
  readonly #worker = uniqueId();
  readonly #saves = new Coalescer(() => this.#save());
  #savedNonce: string | undefined;
  /** The nonces of the marks that the index was last seen to have. The client's own mark follows them. */
  #checked = new Set<string>();

  constructor(table: IndexMarkTable, index: IndexClient) {
    this.#table = table;
    this.#index = index;
  }

  /** Resolves to whether the database now covers every write that the index has shown this worker. */
  save(): Promise<boolean> {
    return this.#saves.run().then(
      () => true,
      () => false,
    );
  }

  /** Has the index start a rebuild if it lacks any mark. It rejects if the database or the index does not answer. */
  async check({ mayCompact }: { mayCompact: boolean }): Promise<void> {
    const rows = await this.#table.read();
    const unchecked = rows.filter(({ worker, mark }) => worker !== this.#worker && !this.#checked.has(mark.nonce));
    if (unchecked.length > 0) await this.#index.check(unchecked.map(({ mark }) => mark));
    this.#checked = new Set(rows.map(({ mark }) => mark.nonce));
    if (mayCompact && rows.length > MAX_MARKS) await this.#replace(rows);
  }

  /** A new row comes first. Two gateways that do this at once thus cannot each rely on a row that the other removes. */
  async #replace(rows: readonly IndexMarkRow[]): Promise<void> {
    const mark = this.#index.seen;
    if (!mark) return;
    await this.#table.save({ worker: uniqueId(), mark });
    for (const row of rows) await this.#table.remove(row);
  }

  async #save(): Promise<void> {
    const mark = this.#index.seen;
    if (!mark || mark.nonce === this.#savedNonce) return;
    await this.#table.save({ worker: this.#worker, mark });
    this.#savedNonce = mark.nonce;
  }
}
