import { existsSync } from 'node:fs';
import type { RedisConfig } from '../../config/config.js';
import { within } from '../../lib/deadline.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import { PluginRedis } from '../../redis/plugin-redis.js';
import type { Log } from '../../sdk/index.js';
import { type AuditEntry, isEntry, lineBound, lineOf, type NewAuditEntry } from './entry.js';
import { AuditFiles } from './files.js';
import { AuditPart } from './part.js';
import { AuditRedis } from './redis.js';

const SYNC_INTERVAL_MS = 2000;
const DISK_TIMEOUT_MS = 5000;
const CLOSE_TIMEOUT_MS = 3000;

export interface AuditPlace {
  readonly redis: RedisConfig | undefined;
  readonly database?: unknown;
  /** Undefined for a command that was given none. */
  readonly stateDir: string | undefined;
}

export interface AuditQuery {
  limit: number;
  /** The previous page's `next`. */
  after?: string;
  /** Whether to include routine entries. */
  routine: boolean;
}

export interface AuditPage {
  entries: AuditEntry[];
  next: string | null;
  /** False if the store could not be read, so that the page has only what this process knows. */
  complete: boolean;
}

/**
 * The audit log. With Redis it is the whole fleet's, and each state directory has a copy of the entries that were made
 * there, which fills an outage's gap and repairs a loss. Without Redis, that copy is the log.
 */
export class AuditLog {
  readonly #writer: () => string;
  readonly #log: Log;
  readonly #redis: PluginRedis | undefined;
  /** Routine entries have a part of their own, so that they cannot push out the others. */
  readonly #parts: { changes: AuditPart; routine: AuditPart };
  readonly #outages: Record<'read' | 'write' | 'send', OutageTracker>;
  #connecting: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isWriter = false;
  #isClosed = false;

  /** `writer` names this process in its entries. Nothing is opened until there is something to write or read. */
  constructor({ redis, database, stateDir }: AuditPlace, writer: () => string, log: Log) {
    this.#writer = writer;
    this.#log = log;
    this.#redis = redis && new PluginRedis(redis);
    // With a database, a gateway needs no disk, and is not made to use one.
    const folder = stateDir && (!database || existsSync(stateDir)) ? stateDir : undefined;
    const part = (name: string) =>
      new AuditPart(
        folder ? new AuditFiles(folder, name) : undefined,
        this.#redis && new AuditRedis(this.#redis, name),
      );
    this.#parts = { changes: part('changes'), routine: part('routine') };
    const outage = (work: string) =>
      new OutageTracker({ onDown: (cause) => log.warn({ cause }, `the audit log cannot ${work}`) });
    this.#outages = { read: outage('read its files'), write: outage('write its files'), send: outage('reach Redis') };
  }

  /** For a gateway: keeps retrying what waits, and passes on to Redis what commands have left in the files. */
  start(): void {
    this.#isWriter = true;
    const sync = () => {
      for (const part of Object.values(this.#parts)) {
        if (this.#redis && !part.reads.isPending) void this.#attempt('read', part.reads.run());
        void this.#store(part);
      }
    };
    this.#timer = setInterval(sync, SYNC_INTERVAL_MS).unref();
    sync();
  }

  /** It neither waits nor throws. */
  record(entry: NewAuditEntry): void {
    const part = entry.routine ? this.#parts.routine : this.#parts.changes;
    const line = lineOf(entry, this.#writer());
    this.#isWriter = true;
    part.add(line);
    this.#log[entry.routine ? 'debug' : 'info']({ entry: JSON.parse(line) }, 'audit');
    void this.#store(part);
  }

  /** Newest first. */
  async page({ limit, after, routine }: AuditQuery): Promise<AuditPage> {
    const parts = routine ? Object.values(this.#parts) : [this.#parts.changes];
    // One more than the limit shows whether there is another page.
    const reads = await Promise.all(parts.map((part) => this.#read(part, lineBound(after), limit + 1)));
    const lines = [...new Set(reads.flatMap(({ lines }) => lines))].sort().reverse();
    const entries = lines.slice(0, limit).map((line): AuditEntry => JSON.parse(line));
    const next = lines.length > limit ? (entries.at(-1) as AuditEntry).id : null;
    return { entries, next, complete: reads.every(({ complete }) => complete) };
  }

  /** Makes a last try, and logs each entry that neither the files nor Redis have taken. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    const parts = Object.values(this.#parts);
    // A command that has only read the log sends nothing, since its files may be those of another Redis.
    const waiting = parts.filter(({ unwritten, unsent }) => this.#isWriter && unwritten.size + unsent.size > 0);
    const storing = waiting.flatMap((part) => [this.#store(part), part.writes.idle()]);
    await within(CLOSE_TIMEOUT_MS, Promise.all(storing)).catch(() => {});
    this.#isClosed = true;
    this.#redis?.close();
    for (const { lines, files, redis, unwritten, unsent } of waiting) {
      const lost = lines.all.filter((line) => (!files || unwritten.has(line)) && (!redis || unsent.has(line)));
      for (const line of lost) this.#log.error({ entry: JSON.parse(line) }, 'this audit entry could not be stored');
    }
  }

  async #read(part: AuditPart, bound: string, limit: number) {
    const fromRedis = this.#redis && this.#connect().then(() => part.redis?.page(bound, limit));
    const [hasFiles, shared] = await Promise.all([
      this.#attempt('read', within(DISK_TIMEOUT_MS, part.reads.run())),
      fromRedis?.catch(() => undefined),
    ]);
    const lines = [...part.lines.before(bound, limit), ...(shared?.filter(isEntry) ?? [])];
    return { lines, complete: this.#redis ? shared !== undefined : hasFiles };
  }

  /** Never rejects. */
  #store(part: AuditPart): Promise<unknown> {
    const send = async () => {
      await this.#connect();
      await part.sends.run();
    };
    return Promise.all([
      // A write that has yet to begin will take the new lines too, so a disk that hangs collects no more callers.
      part.unwritten.size > 0 && !part.writes.isPending && this.#attempt('write', part.writes.run()),
      part.redis && part.lines.all.length > 0 && this.#attempt('send', send()),
    ]);
  }

  async #attempt(use: 'read' | 'write' | 'send', work: Promise<void>): Promise<boolean> {
    try {
      await work;
      this.#outages[use].succeeded();
      return true;
    } catch (error) {
      if (!this.#isClosed) this.#outages[use].failed(error);
      return false;
    }
  }

  /** A failure shows in the calls that follow, and the connection keeps trying. */
  async #connect(): Promise<void> {
    if (!this.#isClosed) this.#connecting ??= this.#redis?.open(() => {}).catch(() => {});
    await this.#connecting;
  }
}
