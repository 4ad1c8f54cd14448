import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { AppendLog } from '../../lib/append-log.js';
import { Coalescer } from '../../lib/coalescer.js';
import { messageOf, OperatorError } from '../../lib/errors.js';
import { lineNumber, nextLineAfter, readLines } from '../../lib/read-lines.js';
import type { SaleEvent } from '../model/events.js';
import {
  type Adjustment,
  CLAIM_STATES,
  type Claim,
  type EventMark,
  type OrderNews,
  type SaleTerms,
} from '../model/records.js';
import { syncFolder } from './outbox.js';

const FORMAT = 1;
const FILE_NAME = /^\d+\.jsonl$/;

/** To find their last marks, a sale's files are read whole up to this size in all, and the rest only at their ends. */
const MAX_CHECKED_BYTES = 2 ** 20;
const TAIL_BYTES = 4096;

/** A file's first line, with the format. */
export interface JournalHeader {
  sale: string;
  gateway: string;
  store: 'embedded' | 'redis';
}

/** Any later line: one step of the store, and the records that it changed. */
export interface JournalEntry {
  op: string;
  at: number;
  mark: EventMark;
  terms?: SaleTerms;
  /** The gateways that have joined the sale, by name, and where each listens. */
  gateways?: Record<string, string>;
  /** With `gateways` that came from another journal: the last event at which each was seen on the roster. */
  listed?: Record<string, EventMark>;
  /** The event by which each of these gateways left the roster. Its claims up to then are in this journal. */
  left?: Record<string, EventMark>;
  claims?: Claim[];
  /** The embedded ledger writes these in place of `claims`, since its journal is also its stream of events. */
  events?: SaleEvent[];
  /** The records that the step set, or with an `expires_at` of 0, removed. */
  news?: OrderNews[];
  adjustments?: Adjustment[];
  /** Only in the spool: encrypted requests, by claim. */
  requests?: Record<string, string>;
}

// These schemas only validate. The parsed line itself is used, so members that they do not name are kept.
const wholeNumber = z.int().min(0);
const headerSchema = z.object({ format: wholeNumber, sale: z.string(), gateway: z.string(), store: z.string() });
const claimSchema = z.object({
  ...{ id: z.string(), buyer: z.string(), state: z.enum(CLAIM_STATES) },
  ...{ quantity: wholeNumber, expires_at: wholeNumber, rev: wholeNumber },
});
const markSchema = z.object({ generation: wholeNumber, seq: wholeNumber, nonce: z.string().regex(/^\d+$/) });
const entrySchema = z.object({
  mark: markSchema,
  listed: z.record(z.string(), markSchema).optional(),
  left: z.record(z.string(), markSchema).optional(),
  terms: z.object({ terms_seq: wholeNumber, stock: wholeNumber, unlisted: wholeNumber }).optional(),
  claims: z.array(claimSchema).optional(),
  events: z.array(z.object({ id: z.string(), type: z.string(), claim: claimSchema.optional() })).optional(),
  news: z.array(z.object({ order: z.string(), expires_at: z.number() })).optional(),
  adjustments: z.array(z.object({ key: z.string(), delta: z.int(), seq: wholeNumber })).optional(),
  requests: z.record(z.string(), z.string()).optional(),
});

export const claimsIn = ({ claims, events = [] }: Pick<JournalEntry, 'claims' | 'events'>): Claim[] =>
  claims ?? events.flatMap(({ claim }) => claim ?? []);

/** A folder's journal files, oldest first. */
export function journalFiles(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => FILE_NAME.test(name)) : [];
  return names.sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10)).map((name) => join(folder, name));
}

/**
 * Reads one file in batches, from the line that begins at `start`. Only its last line may be damaged: a crash tore it,
 * so it was never acted on. A batch's `end` is where the next begins.
 */
export async function* readEntries(
  file: string,
  start = 0,
): AsyncGenerator<{ header: JournalHeader; entries: JournalEntry[]; end: number }> {
  let header: JournalHeader | undefined;
  if (start > 0) for await ({ header } of readEntries(file)) break;
  let damagedEnd: number | undefined;
  for await (const lines of readLines(file, start)) {
    const entries: JournalEntry[] = [];
    let offset = start;
    for (const { text, end } of lines) {
      if (text.trim() === '') continue;
      if (damagedEnd) {
        const number = await lineNumber(file, damagedEnd);
        throw new OperatorError(`${file}:${number} is damaged; restore the file, or mend that line`);
      }
      const value = parseOrUndefined(text);
      if (!(header ? entrySchema : headerSchema).safeParse(value).success) damagedEnd = end;
      else if (header) {
        entries.push(value as JournalEntry);
        offset = end;
      } else if ((value as { format: number }).format === FORMAT) header = value as JournalHeader;
      else throw new OperatorError(`${file} was written by a later version of Sluice; this one reads format ${FORMAT}`);
    }
    if (header && entries.length > 0) yield { header, entries, end: offset };
  }
}

/** Reads the whole of one file. */
export async function readJournal(
  file: string,
  onEntry: (entry: JournalEntry, header: JournalHeader) => void,
): Promise<void> {
  for await (const { header, entries } of readEntries(file)) for (const entry of entries) onEntry(entry, header);
}

/** The store's latest event as of the end of each of a folder's files. */
export async function lastMarks(folder: string): Promise<EventMark[]> {
  const marks: EventMark[] = [];
  let budget = MAX_CHECKED_BYTES;
  for (const file of journalFiles(folder)) {
    const { size } = statSync(file);
    const isChecked = size <= budget;
    if (isChecked) budget -= size;
    const entry = await lastEntry(file, size, isChecked ? size : TAIL_BYTES);
    if (entry) marks.push(entry.mark);
  }
  return marks;
}

/** Looks in the last `bytes` of a file, and further back if they hold no whole entry. */
async function lastEntry(file: string, size: number, bytes: number): Promise<JournalEntry | undefined> {
  const start = bytes < size ? await nextLineAfter(file, size - bytes) : 0;
  let last: JournalEntry | undefined;
  for await (const { entries } of readEntries(file, start)) last = entries.at(-1);
  return last ?? (start > 0 ? lastEntry(file, size, bytes * 4) : undefined);
}

function parseOrUndefined(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/** Appends to a sale's journal. Each writer has a new file to itself, so nothing ever follows a torn line. */
export class Journal {
  /** In all of this writer's files. */
  bytesWritten = 0;
  readonly #folder: string;
  readonly #header: JournalHeader;
  #file: AppendLog | undefined;
  /** Resolves when the earlier files have been synced and closed. */
  #closed: Promise<unknown> = Promise.resolve();
  /** Folders with a new entry that a power cut could still undo, each with `bytesWritten` as of that entry. */
  readonly #unsynced = new Map<string, number>();
  readonly #folderSyncs = new Coalescer(() => this.#syncFolders());
  /** The latest sync of the file, and of everything with it. */
  #lastSync: { file: Promise<void> | undefined; all: Promise<void> } | undefined;

  constructor(folder: string, header: JournalHeader) {
    this.#folder = folder;
    this.#header = header;
  }

  /** Once this returns, the entry survives the process. If it throws, the entry is not in the file. Returns its path. */
  append(entry: JournalEntry): string {
    this.#file ??= this.#create();
    const file = this.#file;
    const before = file.size;
    try {
      file.append(before === 0 ? [{ format: FORMAT, ...this.#header }, entry] : [entry]);
    } catch (error) {
      throw new OperatorError(`cannot write the journal ${file.path}: ${messageOf(error)}`);
    }
    this.bytesWritten += file.size - before;
    return file.path;
  }

  /** Once this resolves, all that was appended survives a power cut. Callers that overlap share one sync. */
  sync(): Promise<void> {
    const file = this.#file?.sync();
    if (file && file === this.#lastSync?.file) return this.#lastSync.all;
    const all = Promise.all([this.#closed, file, this.#unsynced.size > 0 && this.#folderSyncs.run()]).then(() => {});
    this.#lastSync = { file, all };
    return all;
  }

  /** The next entry begins a new file. */
  rotate(): void {
    // Entries must reach the disk in order, or a power cut could leave a gap in the journal.
    this.#file?.syncNowIfPending();
    this.#closed = Promise.all([this.#closed, this.#file?.close()]);
    this.#file = undefined;
  }

  /** Leaves nothing of the sale's journal but this entry. */
  async replaceAllWith(entry: JournalEntry): Promise<void> {
    await this.close();
    const older = journalFiles(this.#folder);
    this.append(entry);
    await this.sync();
    for (const path of older) rmSync(path, { force: true });
  }

  async close(): Promise<void> {
    this.rotate();
    await this.#closed;
  }

  #create(): AppendLog {
    const isNewFolder = mkdirSync(this.#folder, { recursive: true }) !== undefined;
    if (isNewFolder) this.#unsynced.set(dirname(this.#folder), 0);
    const latest = Number(/(\d+)\.jsonl$/.exec(journalFiles(this.#folder).at(-1) ?? '')?.[1] ?? 0);
    for (let number = latest + 1; ; number++) {
      const path = join(this.#folder, `${String(number).padStart(6, '0')}.jsonl`);
      try {
        const file = AppendLog.create(path);
        this.#unsynced.set(this.#folder, this.bytesWritten);
        return file;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      }
    }
  }

  async #syncFolders(): Promise<void> {
    const syncing = [...this.#unsynced].map(async ([folder, latest]) => {
      await syncFolder(folder);
      if (this.#unsynced.get(folder) === latest) this.#unsynced.delete(folder);
    });
    await Promise.all(syncing);
  }
}
