import { randomBytes } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { BloomFilter } from '../../../../lib/bloom-filter.js';
import { OperatorError } from '../../../../lib/errors.js';

// A table is a file of rows in the order of their keys, and never changes once it is written. It holds blocks of
// `KEY TAB VALUE` lines, then a Bloom filter of the keys, then a JSON list of the blocks. Only those two stay in memory.

/** The share of absent keys for which a table's Bloom filter does not spare a read. */
const FALSE_POSITIVES = 0.0025;

const BLOCK_BYTES = 8 * 1024;

/** Blocks are read into this. A new buffer for each would keep the garbage collector busy. */
const blockBuffer = Buffer.allocUnsafeSlow(2 * BLOCK_BYTES);

/** The writer gives the event loop a turn after this many rows, which take a few milliseconds. */
const ROWS_PER_TURN = 2000;

/** Neither part has a tab or a line break. An empty value says that the key was deleted. */
export type Row = [key: string, value: string];

type Block = [firstKey: string, start: number, bytes: number, checksum: number];

/** What it takes to open a table. The checksum is of the filter and the list of blocks. */
export interface TableInfo {
  name: string;
  rows: number;
  filterStart: number;
  listStart: number;
  checksum: number;
}

export class DamagedCheckpoint extends OperatorError {}

/** Writes `rows`, of which there are at most `maxRows`, and syncs them. A deletion is kept only if it hides something. */
export async function writeTable(
  folder: string,
  rows: Iterable<Row>,
  { maxRows, older, signal }: { maxRows: number; older: readonly SortedTable[]; signal?: AbortSignal },
): Promise<SortedTable> {
  const name = `${randomBytes(8).toString('hex')}.table`;
  const file = await open(join(folder, name), 'wx');
  try {
    const filter = BloomFilter.sizedFor(maxRows, FALSE_POSITIVES);
    const list: string[] = [];
    const unwritten: Buffer[] = [];
    let [block, firstKey, size, read, kept] = ['', '', 0, 0, 0];
    const endBlock = () => {
      const bytes = Buffer.from(block);
      // As text at once: a key that was cut from another table's block would keep all of that block in memory.
      list.push(JSON.stringify([firstKey, size, bytes.length, crc32(bytes)] satisfies Block));
      unwritten.push(bytes);
      size += bytes.length;
      block = '';
    };

    for (const [key, value] of rows) {
      if (++read % ROWS_PER_TURN === 0) {
        await file.writeFile(Buffer.concat(unwritten.splice(0)));
        signal?.throwIfAborted();
      }

      if (value === '' && !older.some((table) => table.mayHave(key))) continue;
      filter.add(key);
      kept++;
      if (block === '') firstKey = key;
      block += `\n${key}\t${value}`;
      if (block.length >= BLOCK_BYTES) endBlock();
    }
    if (block !== '') endBlock();

    const footer = Buffer.concat([filter.bytes, Buffer.from(`[${list.join()}]`)]);
    await file.writeFile(Buffer.concat([...unwritten, footer]));
    await file.datasync();
    const listStart = size + filter.bytes.length;
    return new SortedTable(folder, { name, rows: kept, filterStart: size, listStart, checksum: crc32(footer) });
  } catch (error) {
    await rm(join(folder, name), { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

/** Reads a table on demand. Whatever it reads is checked first, and a mismatch throws `DamagedCheckpoint`. */
export class SortedTable {
  readonly info: TableInfo;
  readonly path: string;
  readonly #filter: BloomFilter;
  readonly #blocks: Block[];
  readonly #descriptor: number;
  /** The file is closed when this comes to zero. */
  #users = 1;
  /** Lookups often follow the order of the keys. */
  #lastRead = { index: -1, text: '' };

  constructor(folder: string, info: TableInfo) {
    const { name, filterStart, listStart, checksum } = info;
    this.info = info;
    this.path = join(folder, name);
    this.#descriptor = openSync(this.path, 'r');
    try {
      const footer = this.#read(filterStart, fstatSync(this.#descriptor).size - filterStart, checksum);
      this.#filter = new BloomFilter(Buffer.from(footer.subarray(0, listStart - filterStart)), FALSE_POSITIVES);
      this.#blocks = JSON.parse(footer.toString('utf8', listStart - filterStart));
    } catch (error) {
      this.release();
      throw error;
    }
  }

  mayHave(key: string): boolean {
    return this.#filter.mayHave(key);
  }

  get(key: string): string | undefined {
    const block = this.#text(this.#blockOf(key));
    const found = block.indexOf(`\n${key}\t`);
    if (found < 0) return undefined;
    const start = found + key.length + 2;
    const end = block.indexOf('\n', start);
    return block.slice(start, end < 0 ? undefined : end);
  }

  /** The rows from the key `from` on. */
  *rows(from = ''): Generator<Row> {
    for (let index = this.#blockOf(from), hasBegun = false; index < this.#blocks.length; index++) {
      for (const line of this.#text(index).split('\n').slice(1)) {
        const tab = line.indexOf('\t');
        const key = line.slice(0, tab);
        hasBegun ||= key >= from;
        if (hasBegun) yield [key, line.slice(tab + 1)];
      }
    }
  }

  /** Keeps the table readable until one more `release`, even if its file is removed. */
  retain(): this {
    if (this.#users > 0) this.#users++;
    return this;
  }

  release(): void {
    if (this.#users > 0 && --this.#users === 0) closeSync(this.#descriptor);
  }

  /** The last block that begins at or before `key`, or else the first. */
  #blockOf(key: string): number {
    let [low, high] = [0, this.#blocks.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if ((this.#blocks[middle] as Block)[0] <= key) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  #text(index: number): string {
    if (this.#lastRead.index !== index) {
      const [, start, bytes, checksum] = this.#blocks[index] as Block;
      this.#lastRead = { index, text: this.#read(start, bytes, checksum, blockBuffer).toString() };
    }
    return this.#lastRead.text;
  }

  /** Into `spare`, if it fits. */
  #read(start: number, length: number, checksum: number, spare?: Buffer): Buffer {
    if (this.#users === 0) throw new OperatorError('the sale was closed while it was being read; try again');
    try {
      const bytes = spare && length <= spare.length ? spare.subarray(0, length) : Buffer.allocUnsafe(length);
      if (readSync(this.#descriptor, bytes, 0, length, start) === length && crc32(bytes) === checksum) return bytes;
    } catch (error) {
      throw new DamagedCheckpoint(`cannot read ${this.path}: ${(error as Error).message}`);
    }
    throw new DamagedCheckpoint(`${this.path} is damaged after byte ${start}`);
  }
}
