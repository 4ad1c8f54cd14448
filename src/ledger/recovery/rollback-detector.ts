import { compareMarks, type EventMark, markOf, type SaleStatus, termsOf } from '../model/records.js';
import { Journal, type JournalEntry, type JournalHeader, lastMarks } from '../record/journal.js';
import { readSpool, Spool } from '../record/spool.js';
import type { ScriptCommand, ScriptResult } from '../stores/redis/scripts.js';

/** Steps that only give units back. If one is missing from the journal, a recovery errs on the safe side. */
const MAY_GO_UNRECORDED = new Set(['undo', 'unpay', 'unexpect', 'untake', 'unordered', 'doubt', 'renew', 'status']);

const MAX_MARKS = 256;

/** What one worker has seen of one sale on Redis. It detects lost data, and writes the journal for a recovery. */
export class RollbackDetector {
  /** The `terms_seq` of the latest terms in the journal. */
  termsSeq = -1;
  readonly #journal: Journal | undefined;
  readonly #spool: Spool | undefined;
  /** Events that the store must have. Each reply proves that it does, and replaces them with its latest. */
  #marks: EventMark[];
  /** The latest event heard of by pub/sub. It proves nothing about earlier ones, so it is kept apart from `#marks`. */
  #lastPublished: EventMark | undefined;

  /** Without `header` it writes nothing, as for the CLI or with a database. With `inherits`, it takes over earlier runs' spool files. */
  static async recall(folder: string, header?: JournalHeader, inherits = false): Promise<RollbackDetector> {
    const marks = await lastMarks(folder);
    const spool = header && new Spool(folder, header, inherits ? await readSpool(folder, () => {}) : []);
    return new RollbackDetector(
      marks.sort(compareMarks).slice(-MAX_MARKS),
      header && new Journal(folder, header),
      spool,
    );
  }

  private constructor(marks: EventMark[], journal: Journal | undefined, spool: Spool | undefined) {
    this.#spool = spool;
    this.#marks = marks;
    this.#journal = journal;
  }

  get seen(): readonly EventMark[] {
    return this.#lastPublished ? [...this.#marks, this.#lastPublished] : this.#marks;
  }

  /** Returns false if a published status is no newer than the last one, as after a rollback. */
  hear(status: SaleStatus): boolean {
    if (status.frozen) return true;
    if (this.#lastPublished && compareMarks(status, this.#lastPublished) <= 0) return false;
    this.#lastPublished = markOf(status);
    return true;
  }

  /** Takes in the reply to a call that carried `seen`. It is in the journal by the time this resolves. */
  async record(
    command: ScriptCommand,
    seen: readonly EventMark[],
    { status, claims: own, results, gateways, news, adjustments }: ScriptResult,
  ): Promise<void> {
    const claims = results?.flatMap(({ claims }) => claims) ?? own;
    if (status.frozen || status.seq === 0) return;
    const { op } = command;
    this.#spool?.prune(status);
    const mark = markOf(status);
    if (this.#marks.every((known) => compareMarks(known, mark) <= 0)) this.#marks = [mark];
    if (this.#lastPublished && seen.includes(this.#lastPublished)) this.#lastPublished = undefined;

    const newTerms = status.terms_seq !== this.termsSeq;
    if (!this.#journal) this.termsSeq = status.terms_seq;
    if (!this.#journal || (claims.length === 0 && !news && !adjustments && !newTerms)) return;
    const entry: JournalEntry = {
      op,
      at: status.now,
      mark,
      ...(newTerms && { terms: termsOf(status), gateways }),
      claims,
      news,
      adjustments,
    };
    try {
      if (status.archived === 'purged') {
        this.termsSeq = status.terms_seq;
        await this.#journal.replaceAllWith(entry);
        return;
      }
      this.#journal.append(entry);
      this.termsSeq = status.terms_seq;
      const spooled: (Promise<void> | undefined)[] = [];
      for (const [index, step] of 'batch' in command ? command.batch.entries() : []) {
        if (step.op === 'claim' && step.queue?.request && results?.[index]?.code === 'ok')
          spooled.push(this.#spool?.add(step.id, step.queue.request, status));
      }
      await Promise.all([this.#journal.sync(), ...spooled]);
    } catch (error) {
      if (!MAY_GO_UNRECORDED.has(op)) throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#journal?.close(), this.#spool?.close()]);
  }
}
