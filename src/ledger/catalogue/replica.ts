import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { within } from '../../lib/deadline.js';
import { OperatorError } from '../../lib/errors.js';
import { CatalogueContents, isWorthCompacting, sizeOf } from './contents.js';
import type { CatalogueBatch, CatalogueEntry } from './entry.js';
import { type CatalogueLog, type LogAppend, type LogQuery, type LogReply, PRESENCE_MS, type Presence } from './log.js';

/** Enough for a batch of 100,000 sales. */
const EXCHANGE_TIMEOUT_MS = 10_000;
const MAX_EDIT_TRIES = 20;
const ACKNOWLEDGEMENT_POLL_MS = 10;

/** What a gateway adds to a replica. */
export interface ReplicaOwner {
  presence(): Presence;
  /** Takes in what is new. The batch is acknowledged only once this resolves. */
  onChange(added: Required<CatalogueBatch>): Promise<void>;
  /** The store had lost a part of the catalogue, or has been replaced. */
  onLoss(): void;
  onReply(reply: LogReply, sent: Presence): void;
}

/** A copy of the catalogue, which follows the store's and puts back whatever the store loses. */
export class CatalogueReplica extends CatalogueContents {
  /** The latest answer of the store. */
  latest: Omit<LogReply, 'batches'> | undefined;
  /** Whether its first contents may lack sales that have been opened, as a copy on disk can. */
  mayLackOpened = true;
  readonly #log: CatalogueLog;
  readonly #owner: ReplicaOwner | undefined;
  readonly #oneAtATime = pLimit(1);
  /** For each sale, the last batch that added it or marked it as opened. */
  readonly #announcedIn = new Map<string, number>();
  #logLength = { batches: 0, size: 0 };
  /** What the store has lost and has not taken back yet. */
  #lost: CatalogueBatch | undefined;
  /** Whether it has ever been level with the store. Until then, what it has may come from an old copy. */
  #hasFollowed = false;

  constructor(log: CatalogueLog, owner?: ReplicaOwner) {
    super();
    this.#log = log;
    this.#owner = owner;
  }

  /** The store's time at its latest answer. */
  get now(): number {
    return this.latest?.now ?? Date.now();
  }

  /** Whether every live worker knows that the sale exists, and that it has been opened. */
  isKnownEverywhere(name: string): boolean {
    return this.opened.has(name) && (this.#announcedIn.get(name) ?? Infinity) <= (this.latest?.acknowledged ?? 0);
  }

  /** Brings it up to date. Like the methods below, it rejects if the store does not answer. */
  async pull(query: Pick<LogQuery, 'wants_listed'> = {}): Promise<LogReply> {
    return this.#oneAtATime(() => this.#exchange(query));
  }

  /**
   * Writes the entries that `plan` returns, all or none, and returns them. `plan` reads this replica, runs again if
   * another edit came first, and may throw to write nothing.
   */
  edit(plan: () => CatalogueEntry[]): Promise<CatalogueEntry[]> {
    return this.#oneAtATime(async () => {
      await this.#exchange({});
      for (let tries = 0; tries < MAX_EDIT_TRIES; tries++) {
        const entries = plan();
        if (entries.length === 0) return entries;
        if ((await this.#exchange({ append: { batch: { entries }, kind: 'edit' } })).appended) return entries;
      }
      throw new OperatorError('the catalogue keeps changing; try again');
    });
  }

  /** Returns whether the store took it. */
  async append(append: LogAppend): Promise<boolean> {
    return (await this.#oneAtATime(() => this.#exchange({ append }))).appended;
  }

  /** Takes in a copy that was read before this call. What the store lacks of it is put back by the next exchange. */
  restore(copy: CatalogueBatch): Promise<void> {
    return this.#oneAtATime(async () => {
      // Otherwise an edit that is on its way here would be taken for a lost one.
      if (this.latest) await this.#exchange({}).catch(() => {});
      const added = this.add(copy);
      if (sizeOf(added) === 0) return;
      const lost = new CatalogueContents();
      for (const batch of [this.#lost ?? {}, added]) lost.add(batch);
      this.#lost = lost.snapshot();
      await this.#owner?.onChange(added);
      if (this.latest && added.entries.length > 0) this.#owner?.onLoss();
    });
  }

  /** Waits until every live worker has all that this replica has now, or has stopped answering. */
  async acknowledged(): Promise<void> {
    const [seq, end] = [this.latest?.position.seq ?? 0, performance.now() + 2 * PRESENCE_MS];
    while ((await this.pull()).acknowledged < seq && performance.now() < end) await sleep(ACKNOWLEDGEMENT_POLL_MS);
  }

  async compactIfDue(): Promise<void> {
    if (!isWorthCompacting(this.#logLength, this)) return;
    await this.#oneAtATime(() => this.#exchange({ append: { batch: this.snapshot(), kind: 'snapshot' } }));
  }

  async #exchange(query: Omit<LogQuery, 'after' | 'worker'>): Promise<LogReply> {
    const reply = await this.#call(query);
    if (this.#lost) {
      await this.#call({ append: { batch: this.#lost, kind: 'merge' } });
      this.#lost = undefined;
    }
    this.#hasFollowed = true;
    return reply;
  }

  async #call(query: Omit<LogQuery, 'after' | 'worker'>): Promise<LogReply> {
    const [after, worker] = [this.latest?.position, this.#owner?.presence()];
    const reply = await within(EXCHANGE_TIMEOUT_MS, this.#log.exchange({ ...query, after, worker }));
    const { batches, ...latest } = reply;
    const inStore = reply.whole ? new CatalogueContents() : undefined;
    // A snapshot takes the place of the batches before it. Any other log that lacks our position has lost some.
    const wasReset = reply.whole && (batches[0]?.seq ?? 0) <= (after?.seq ?? 0);
    if (wasReset) this.#announcedIn.clear();
    if (reply.whole) this.#logLength = { batches: 0, size: 0 };

    const added = new CatalogueContents();
    for (const { seq, batch } of batches) {
      this.#logLength.batches++;
      this.#logLength.size += sizeOf(batch);
      this.#noteAnnouncements(seq, batch, inStore ?? this, reply.whole);
      inStore?.add(batch);
      added.add(this.add(batch));
    }
    const lost = inStore?.missing(this.snapshot());
    if (lost) this.#lost = sizeOf(lost) > 0 ? lost : undefined;
    if (lost && this.#lost && !this.#hasFollowed && this.mayLackOpened)
      lost.opened = lost.opened.concat(this.maybeOpened(reply.now));
    if (added.size > 0) await this.#owner?.onChange(added.snapshot());
    this.latest = latest;
    if (worker) this.#owner?.onReply(reply, worker);
    if (reply.whole && (this.#lost || (wasReset && after?.seq))) this.#owner?.onLoss();
    return reply;
  }

  /** `before` is the store's catalogue up to this batch. */
  #noteAnnouncements(seq: number, batch: CatalogueBatch, before: CatalogueContents, isWhole: boolean): void {
    const { entries = [], opened = [] } = batch;
    const isNew = (name: string) => before.entries.get(name)?.removed ?? !before.entries.has(name);
    const announce = (name: string, isNews: boolean) => {
      const wasRemoved = this.entries.get(name)?.removed;
      if (!this.#announcedIn.has(name) || (isNews && (!isWhole || wasRemoved))) this.#announcedIn.set(name, seq);
    };
    for (const { name, removed } of entries) if (!removed && before.opened.has(name)) announce(name, isNew(name));
    for (const name of opened) announce(name, !before.opened.has(name));
  }
}

/** The catalogue for a command, which takes no part in the sales. */
export async function readCatalogue(log: CatalogueLog): Promise<CatalogueReplica> {
  const replica = new CatalogueReplica(log);
  await replica.pull();
  return replica;
}
