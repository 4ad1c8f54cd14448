import { Coalescer } from '../../lib/coalescer.js';
import { MAX_PART_BYTES } from './entry.js';
import type { AuditFiles } from './files.js';
import type { AuditRedis } from './redis.js';
import { SortedLines } from './sorted-lines.js';

/** It keeps a call to Redis, and a write to a file, short. */
const BATCH_SIZE = 200;

function batchOf(lines: ReadonlySet<string>): string[] {
  const batch: string[] = [];
  for (const line of lines) if (batch.push(line) === BATCH_SIZE) break;
  return batch;
}

/** One part of the audit log as one process has it. Its lines wait in memory until the files and Redis have each taken them. */
export class AuditPart {
  readonly files: AuditFiles | undefined;
  readonly redis: AuditRedis | undefined;
  readonly unwritten = new Set<string>();
  readonly unsent = new Set<string>();
  readonly lines = new SortedLines(MAX_PART_BYTES, (line) => {
    this.unwritten.delete(line);
    this.unsent.delete(line);
  });
  // Each has its own turn, so that a disk that hangs holds up nothing in Redis, and the other way round.
  readonly writes = new Coalescer(() => this.#write());
  readonly reads = new Coalescer(() => this.#read());
  readonly sends = new Coalescer(() => this.#send());

  constructor(files: AuditFiles | undefined, redis: AuditRedis | undefined) {
    this.files = files;
    this.redis = redis;
  }

  add(line: string): void {
    if (this.#keep(line) && this.files) this.unwritten.add(line);
  }

  #keep(line: string): boolean {
    const isNew = this.lines.add(line);
    if (isNew && this.redis) this.unsent.add(line);
    return isNew;
  }

  async #write(): Promise<void> {
    while (this.unwritten.size > 0) {
      const batch = batchOf(this.unwritten);
      await this.files?.append(batch);
      for (const line of batch) this.unwritten.delete(line);
    }
  }

  /** What an earlier run or a command has written may never have reached Redis, so it is sent too. */
  async #read(): Promise<void> {
    for await (const lines of this.files?.readNew() ?? []) for (const line of lines) this.#keep(line);
  }

  async #send(): Promise<void> {
    if (!this.redis) return;
    do {
      const batch = batchOf(this.unsent);
      if (await this.redis.add(batch)) for (const line of batch) this.unsent.delete(line);
      else for (const line of this.lines.all) this.unsent.add(line);
    } while (this.unsent.size > 0);
  }
}
