import { open, stat } from 'node:fs/promises';
import type { SaleEvent } from '../model/events.js';
import { type JournalEntry, journalFiles } from '../record/journal.js';
import type { EventLog, EventPage } from './source.js';

const NEWLINE = 10;
/** A page is parsed in one turn of the event loop. A search for one claim parses only the lines that name it. */
const PAGE_BYTES = 256 * 1024;
const SEARCH_BYTES = 4 * PAGE_BYTES;
const PROBE_BYTES = 4096;

interface PlacedFile {
  path: string;
  start: number;
  end: number;
}

/** A file's header has no events, nor has a line that a crash tore or that was read from its middle. */
function eventsIn(line: string): SaleEvent[] {
  try {
    return (JSON.parse(line) as JournalEntry).events ?? [];
  } catch {
    return [];
  }
}

function linesWith(text: string, bytes: Buffer): string[] {
  const lines: string[] = [];
  for (let at = bytes.indexOf(text); at >= 0; ) {
    const end = bytes.indexOf(NEWLINE, at);
    lines.push(bytes.toString('utf8', bytes.lastIndexOf(NEWLINE, at) + 1, end));
    at = bytes.indexOf(text, end);
  }
  return lines;
}

/** The embedded ledger's events. A position counts the bytes of the sale's journal files, one after the other. */
export class JournalEvents implements EventLog {
  readonly start = 0;
  readonly end: number;
  readonly pageSize = PAGE_BYTES;
  readonly #files: readonly PlacedFile[];

  static async open(folder: string): Promise<JournalEvents> {
    const files: PlacedFile[] = [];
    const sized = journalFiles(folder).map(async (path) => ({ path, size: (await stat(path)).size }));
    for (const { path, size } of await Promise.all(sized)) {
      const start = files.at(-1)?.end ?? 0;
      files.push({ path, start, end: start + size });
    }
    return new JournalEvents(files);
  }

  private constructor(files: readonly PlacedFile[]) {
    this.#files = files;
    this.end = files.at(-1)?.end ?? 0;
  }

  async timeAt(position: number): Promise<number> {
    for (let from = position; from < this.end; ) {
      const { events, next } = await this.#page(from, PROBE_BYTES);
      if (events[0]) return events[0].at;
      from = next;
    }
    return Infinity;
  }

  read(position: number, claimId?: string): Promise<EventPage> {
    return this.#page(position, claimId === undefined ? PAGE_BYTES : SEARCH_BYTES, claimId);
  }

  /** It ends at the end of a line, and takes more than `size` bytes only for a line that is longer. */
  async #page(position: number, size: number, claimId?: string): Promise<EventPage> {
    const file = this.#files.find(({ end }) => position < end);
    if (!file) return { events: [], next: this.end };
    const length = Math.min(size, file.end - position);
    const handle = await open(file.path);
    const reading = handle.read(Buffer.allocUnsafe(length), 0, length, position - file.start);
    const { buffer, bytesRead } = await reading.finally(() => handle.close());
    const bytes = buffer.subarray(0, buffer.subarray(0, bytesRead).lastIndexOf(NEWLINE) + 1);
    const isFileEnd = position + length === file.end;
    if (bytes.length === 0 && !isFileEnd) return this.#page(position, size * 4, claimId);

    const lines = claimId === undefined ? bytes.toString().split('\n').slice(0, -1) : linesWith(claimId, bytes);
    const events = lines.flatMap(eventsIn).filter(({ claim }) => claimId === undefined || claim?.id === claimId);
    return { events, next: isFileEnd ? file.end : position + bytes.length };
  }
}
