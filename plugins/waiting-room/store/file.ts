import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { AppendLog, readLines } from 'sluice-gateway/sdk';
import { FORMAT } from './model.js';

/** The file of a waiting room without Redis. What `flush` has written outlives the process, though not a power cut. */
export class RoomFile<Entry> {
  readonly #path: string;
  /** The bytes of whole lines that the file had when it was read. */
  readonly #size: number;
  /** Undefined until the first `flush`, before which the file is only read. */
  #log: AppendLog | undefined;
  #unwritten: unknown[];

  private constructor(path: string, size: number) {
    this.#path = path;
    this.#size = size;
    this.#unwritten = size === 0 ? [{ format: FORMAT }] : [];
  }

  /** Hands over every entry that is there. A last line that a crash cut short was never answered, and is dropped. */
  static async open<Entry>(path: string, onEntry: (entry: Entry) => void): Promise<RoomFile<Entry>> {
    let size = 0;
    try {
      for await (const lines of readLines(path)) {
        for (const { text, end } of lines.filter(({ isUnfinished }) => !isUnfinished)) {
          const value = JSON.parse(text);
          if (size > 0) onEntry(value);
          else if (value.format !== FORMAT) throw new Error(`expected format ${FORMAT}, got ${value.format}`);
          size = end;
        }
      }
    } catch (error) {
      const { code, message: cause } = error as NodeJS.ErrnoException;
      if (code === 'ENOENT') return new RoomFile(path, 0);
      throw new Error(`cannot read the waiting room ${path} at byte ${size} (${cause}); remove it to start a new line`);
    }
    return new RoomFile(path, size);
  }

  add(entry: Entry): void {
    this.#unwritten.push(entry);
  }

  /** If it throws, the next call writes the same entries. */
  flush(): void {
    if (!this.#log) mkdirSync(dirname(this.#path), { recursive: true });
    this.#log ??= AppendLog.resume(this.#path, this.#size);
    this.#log.append(this.#unwritten);
    this.#unwritten = [];
  }

  close(): void {
    void this.#log?.close();
  }
}
