/** Distinct lines in their order, up to a size, beyond which the first ones are dropped. */
export class SortedLines {
  readonly #maxBytes: number;
  readonly #onDrop: (line: string) => void;
  readonly #lines: string[] = [];
  #bytes = 0;

  constructor(maxBytes: number, onDrop: (line: string) => void) {
    this.#maxBytes = maxBytes;
    this.#onDrop = onDrop;
  }

  get all(): readonly string[] {
    return this.#lines;
  }

  /** Returns whether the line is new, and is kept. */
  add(line: string): boolean {
    const index = this.#countBefore(line);
    if (this.#lines[index] === line) return false;
    this.#lines.splice(index, 0, line);
    this.#bytes += Buffer.byteLength(line);
    let dropped = 0;
    for (; this.#bytes > this.#maxBytes; dropped++) {
      const first = this.#lines.shift() as string;
      this.#bytes -= Buffer.byteLength(first);
      this.#onDrop(first);
    }
    return index >= dropped;
  }

  /** The last `limit` lines that sort before `bound`. */
  before(bound: string, limit: number): string[] {
    const end = this.#countBefore(bound);
    return this.#lines.slice(Math.max(0, end - limit), end);
  }

  #countBefore(text: string): number {
    let [low, high] = [0, this.#lines.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#lines[middle] as string) < text) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
