import { appendFile, lchown, mkdir, readdir, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { readLines } from '../../lib/read-lines.js';
import { isEntry, MAX_PART_BYTES } from './entry.js';

const FULL_FILES = 8;
const FILE_BYTES = MAX_PART_BYTES / FULL_FILES;

const ifAbsent =
  <T>(fallback: T) =>
  (error: NodeJS.ErrnoException): T => {
    if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return fallback;
    throw error;
  };

/**
 * One part of the audit log in a state directory, as numbered files of JSON lines. A gateway and any number of commands
 * may write at once without a lock, since each only appends, and no file is ever renamed.
 */
export class AuditFiles {
  readonly #folder: string;
  readonly #part: string;
  /** How much of each file `readNew` has returned. */
  #offsets = new Map<number, number>();

  constructor(stateDir: string, part: string) {
    this.#folder = join(stateDir, 'audit');
    this.#part = part;
  }

  async append(lines: readonly string[]): Promise<void> {
    if (await mkdir(this.#folder, { recursive: true })) await this.#handToOwner(this.#folder);
    const numbers = await this.#numbers();
    const last = numbers.at(-1) ?? 1;
    const number = (await this.#sizeOf(last)) < FILE_BYTES ? last : last + 1;
    // The first line break ends any line that a crash has left unfinished.
    await appendFile(this.#path(number), `\n${lines.join('\n')}\n`, { flush: true });
    if (!numbers.includes(number)) await this.#handToOwner(this.#path(number));
    for (const old of numbers) if (old < number - FULL_FILES) await rm(this.#path(old), { force: true });
  }

  /** The lines that any process has added since the last call, in batches. */
  async *readNew(): AsyncIterable<string[]> {
    const numbers = await this.#numbers();
    this.#offsets = new Map(numbers.map((number) => [number, this.#offsets.get(number) ?? 0]));
    for (const [number, offset] of this.#offsets) {
      if ((await this.#sizeOf(number)) <= offset) continue;
      for await (const batch of readLines(this.#path(number), offset)) {
        const finished = batch.filter(({ isUnfinished }) => !isUnfinished);
        yield finished.map(({ text }) => text).filter(isEntry);
        for (const { end } of finished.slice(-1)) this.#offsets.set(number, end);
      }
    }
  }

  /** Otherwise a command that is run with sudo would leave files to which the gateway cannot append. */
  async #handToOwner(path: string): Promise<void> {
    if (process.getuid?.() !== 0) return;
    const { uid, gid } = await stat(dirname(this.#folder));
    if (uid !== 0) await lchown(path, uid, gid);
  }

  async #numbers(): Promise<number[]> {
    const pattern = new RegExp(`^${this.#part}-(\\d{1,9})\\.jsonl$`);
    const names = await readdir(this.#folder).catch(ifAbsent([]));
    return names.flatMap((name) => pattern.exec(name)?.slice(1).map(Number) ?? []).sort((a, b) => a - b);
  }

  #sizeOf(number: number): Promise<number> {
    return stat(this.#path(number)).then(({ size }) => size, ifAbsent(0));
  }

  #path(number: number): string {
    return join(this.#folder, `${this.#part}-${number}.jsonl`);
  }
}
