import { setTimeout as sleep } from 'node:timers/promises';
import type { SaleConfig } from '../../config/sales.js';
import { Coalescer } from '../../lib/coalescer.js';
import { messageOf } from '../../lib/errors.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import type { Clock, Log } from '../../sdk/index.js';
import { OUTAGE_POLL_MS } from '../model/timing.js';
import type { Database } from '../record/database/tables.js';
import type { CatalogueContents } from './contents.js';
import { CatalogueCopy } from './copy.js';
import { type CatalogueBatch, type CatalogueEntry, revised } from './entry.js';
import type { FilePlan } from './file-edits.js';
import { type CatalogueLog, type LogReply, PRESENCE_MS, type Presence, RETURN_MS } from './log.js';
import { OwnFile } from './own-file.js';
import { CatalogueRecord } from './record.js';
import { CatalogueReplica, type ReplicaOwner } from './replica.js';
import { SuspensionDetector } from './suspension-detector.js';

const POLL_MS = { watching: 1000, blind: 400, outage: OUTAGE_POLL_MS, waiting: 15 };
const MAX_LOGGED_SALES = 20;

export interface CatalogueSyncOptions {
  readonly clock: Clock;
  readonly log: Log;
  readonly stateDir: string;
  readonly lead: boolean;
  /** These sales' entries have changed, or they have been opened. */
  onChange(names: Iterable<string>, isEdit: boolean): void;
  /** The store is back, or has lost data. */
  onReturn(): void;
}

export interface CatalogueConnection {
  log: CatalogueLog;
  /** See `Presence`. */
  workerId: string;
  /** The store is elsewhere, so other gateways may change it, and the state directory is to have a copy. */
  isShared: boolean;
  /** It has the copy, and nothing is written to the state directory. */
  database?: Database;
}

/** One worker's catalogue: it follows the store's, gives it the file's sales, and tells it that the worker is live. */
export class CatalogueSync implements ReplicaOwner {
  readonly file = new OwnFile();
  reachable = false;
  /** Whether this gateway has ever had the catalogue, in this run or an earlier one. */
  isKnown = false;
  /** The store's clock minus ours. */
  skew = 0;
  readonly #options: CatalogueSyncOptions;
  readonly #copy: CatalogueCopy;
  readonly #rounds = new Coalescer(() => this.#round());
  readonly #outage: OutageTracker;
  readonly #suspensions = new SuspensionDetector();
  #connection: CatalogueConnection | undefined;
  #replica: CatalogueReplica | undefined;
  #record: CatalogueRecord | undefined;
  /** The file's edits are in force on this worker while they are on their way to the store. */
  #unsent = new Map<string, CatalogueEntry>();
  readonly #toMark = new Set<string>();
  /** Sales of files that are not ours, and the live files that were last seen to list them all. */
  readonly #foreign = new Set<string>();
  #foreignListedBy: string | undefined;
  /** Until then, the fleet counts this worker as live, and waits for it before a new sale grants. */
  #liveUntil = Infinity;
  #askedAt = 0;
  #sentDigest: string | undefined;
  #isAlone = false;
  #startedAt = Infinity;
  #returnedAt = -Infinity;
  #waiters = 0;
  #state: 'new' | 'running' | 'leaving' = 'new';
  #timer: NodeJS.Timeout | undefined;

  constructor(options: CatalogueSyncOptions) {
    this.#options = options;
    this.#copy = new CatalogueCopy(options.stateDir, options.log);
    this.#outage = new OutageTracker({
      onDown: (cause) => options.lead && options.log.error({ cause }, 'cannot read the catalogue of sales'),
      onUp: () => options.lead && options.log.info({}, 'the catalogue of sales can be read again'),
    });
  }

  /** Throws before `load`. */
  get replica(): CatalogueReplica {
    if (!this.#replica) throw new Error('the ledger is not open');
    return this.#replica;
  }

  get isWatching(): boolean {
    return this.reachable && this.#connection?.log.isWatching === true;
  }

  /**
   * Whether a product that is in no known sale may pass as an ordinary one. A worker that was suspended has to read the
   * catalogue again first, since the others have gone on without it. In an outage, its last catalogue stands. But
   * a suspension can itself break the connection, so a failure just after one does not count as an outage yet.
   */
  get isUsable(): boolean {
    const isLive = performance.now() <= this.#liveUntil;
    return this.isKnown && (isLive || !(this.reachable || this.#suspensions.resumedWithin(RETURN_MS)));
  }

  /** Whether the worker uses the catalogue, and may have missed some of it. */
  get isOutOfReach(): boolean {
    return this.#state === 'running' && !this.reachable;
  }

  /** Whether the store has just come back, so that other workers may not have reached it yet. */
  get isReturning(): boolean {
    return performance.now() - this.#returnedAt < RETURN_MS;
  }

  now(): number {
    return this.#options.clock.now() + this.skew;
  }

  /** The entry that is in force on this worker. */
  entry(name: string): CatalogueEntry | undefined {
    return this.#unsent.get(name) ?? this.#replica?.entries.get(name);
  }

  entries(): CatalogueEntry[] {
    const stored = [...(this.#replica?.entries.values() ?? [])];
    return [...stored.filter(({ name }) => !this.#unsent.has(name)), ...this.#unsent.values()];
  }

  isOpened(name: string): boolean {
    return this.#replica?.opened.has(name) === true;
  }

  /** Reads the state directory and the database. It sends the store nothing. */
  async load(connection: CatalogueConnection): Promise<void> {
    const replica = new CatalogueReplica(connection.log, this);
    this.isKnown = await this.#copy.readInto(replica);
    const { database } = connection;
    if (!database) await this.file.load(this.#options.stateDir);
    [this.#connection, this.#replica] = [connection, replica];
    if (!database) return;
    this.#record = new CatalogueRecord(database, {
      ...this.#options,
      onRead: (contents) => this.#onRecordRead(contents),
      onSaved: () => this.#toMark.size > 0 && void this.refresh(),
    });
    await this.#record.read();
  }

  /** Resolves when the database, if there is one, has all of this worker's catalogue. Only the lead worker may ask. */
  async recorded(): Promise<void> {
    await this.#record?.flush();
  }

  /** Gives the catalogue the file's sales. It resolves after the first try, and never rejects. */
  async setFile(sales: readonly SaleConfig[]): Promise<void> {
    if (this.#state === 'leaving') return;
    const { entries } = this.replica;
    this.file.set(sales);
    for (const name of [...this.file.sales.keys(), ...this.file.dropped]) this.#sort(entries.get(name));
    if (this.#state === 'new') {
      this.#state = 'running';
      this.#startedAt = performance.now();
      this.#suspensions.start();
      for (const entry of entries.values()) this.#sort(entry);
      this.#options.onChange(entries.keys(), true);
      this.#connection?.log.watch(() => void this.refresh());
    }
    this.#planUnsent();
    await this.refresh();
  }

  /** Resolves when a round of calls that began after this one has ended. It never rejects. */
  refresh(): Promise<void> {
    return this.#rounds.run();
  }

  /** Tells the fleet that the sale has a ledger. */
  async markOpened(name: string): Promise<void> {
    if (this.isOpened(name)) return;
    this.#toMark.add(name);
    await this.refresh();
  }

  /** Whether every live worker guards the sale, and would notice the loss of its ledger. */
  isKnownEverywhere(name: string): boolean {
    const stored = this.replica.entries.get(name);
    return stored !== undefined && !stored.removed && !this.isReturning && this.replica.isKnownEverywhere(name);
  }

  /** Waits for that. A worker that has died holds it up until it no longer counts as live. */
  async becomesKnownEverywhere(name: string): Promise<boolean> {
    const end = performance.now() + PRESENCE_MS + POLL_MS.blind;
    const mayOpen = () => this.isOpened(name) || !this.#record?.isFailing;
    const mayStill = () => this.reachable && mayOpen() && !this.entry(name)?.removed && performance.now() < end;
    this.#waiters++;
    if (!this.isOpened(name)) this.#toMark.add(name);
    if (!this.isKnownEverywhere(name)) await this.refresh();
    while (!this.isKnownEverywhere(name) && mayStill()) await sleep(POLL_MS.waiting);
    this.#waiters--;
    return this.isKnownEverywhere(name);
  }

  async close(): Promise<void> {
    const wasRunning = this.#state === 'running';
    this.#state = 'leaving';
    this.#suspensions.stop();
    clearTimeout(this.#timer);
    // Without the store there is nobody to tell, and its calls fail when it is closed.
    if (wasRunning && this.reachable) await Promise.race([this.#leave(), sleep(POLL_MS.blind, 0, { ref: false })]);
    this.reachable = false;
    await this.#record?.close();
  }

  presence(): Presence {
    this.#askedAt = performance.now();
    const { digest, sales } = this.file;
    const names = digest === this.#sentDigest ? undefined : [...sales.keys()];
    const id = (this.#connection as CatalogueConnection).workerId;
    return { id, file: digest, names, leaves: this.#state === 'leaving' || undefined };
  }

  async onChange(added: Required<CatalogueBatch>): Promise<void> {
    for (const entry of added.entries) this.#sort(entry);
    if (added.entries.length > 0) {
      this.#planUnsent();
      this.#options.onChange(
        added.entries.map(({ name }) => name),
        true,
      );
    }
    this.#options.onChange(added.opened, false);
    await this.#save(added);
  }

  onLoss(): void {
    const { lead, log } = this.#options;
    const source = this.#record ? 'it has been restored' : "this gateway's copy has restored it";
    if (lead) log.warn({}, `the store had lost a part of the catalogue; ${source}`);
    this.#onReturn();
  }

  onReply({ now, needs_names, has_peers, was_absent, whole }: LogReply, sent: Presence): void {
    this.skew = now - this.#options.clock.now();
    if (this.#connection?.isShared) this.#liveUntil = this.#askedAt + PRESENCE_MS;
    if (sent.names) this.#sentDigest = sent.file;
    if (needs_names) this.#sentDigest = undefined;
    // A store that has forgotten this worker, as after a quick restart from a snapshot, may have forgotten the others.
    if (this.#outage.isDown || (was_absent && this.reachable)) {
      this.#outage.succeeded();
      this.#onReturn();
    }
    const mayMissPeers = this.isReturning || (whole && this.reachable);
    if (has_peers || !mayMissPeers) this.#isAlone = !has_peers;
    this.reachable = true;
  }

  #onReturn(): void {
    this.#returnedAt = performance.now();
    // The store may have lost an edit that this gateway never saw.
    if (this.#options.lead) void this.#record?.read();
    this.#options.onReturn();
  }

  async #onRecordRead(contents: CatalogueContents): Promise<void> {
    const { replica } = this;
    // A copy on disk that the database lacks is from the time of journals, of whose sales the database knows nothing.
    replica.mayLackOpened = contents.missing(replica.snapshot()).entries.length > 0;
    if (this.#state === 'new') replica.add(contents.snapshot());
    else await replica.restore(contents.snapshot());
    // A database that is still empty says nothing of the sales that gateways with journals have.
    this.isKnown ||= contents.size > 0;
    if (this.#options.lead) this.#record?.add(replica.snapshot());
    if (this.#state === 'running') void this.refresh();
  }

  /** A sale is marked as opened, and so may grant, only once a loss of Redis cannot leave its product unguarded. */
  #isRecorded(name: string): boolean {
    const entry = this.replica.entries.get(name);
    if (!this.#record || !entry) return !this.#record;
    this.#record.add({ entries: [entry] });
    return this.#record.has({ entries: [entry] });
  }

  async #leave(): Promise<void> {
    await this.#rounds.idle();
    await this.replica.pull().catch(() => {});
  }

  async #round(): Promise<void> {
    if (this.#state !== 'running') return;
    clearTimeout(this.#timer);
    try {
      await this.#exchange();
    } catch (error) {
      this.reachable = false;
      if (this.#state === 'running') this.#outage.failed(error);
    }
    const idle = this.#waiters > 0 ? POLL_MS.waiting : this.isWatching ? POLL_MS.watching : POLL_MS.blind;
    const delay = this.reachable && this.isKnown ? idle : POLL_MS.outage;
    if (this.#state === 'running') this.#timer = setTimeout(() => this.refresh(), delay);
  }

  async #exchange(): Promise<void> {
    const { replica } = this;
    const acknowledged = replica.latest?.position.seq;
    if (!this.isKnown && this.#record?.isRead === false) {
      // An empty store may have lost sales that only the database knows. With our file's sales it would look whole.
      await replica.pull();
      if (replica.size === 0) return;
    }
    await (this.file.hasPending ? this.#sendFile() : replica.pull());
    // A store that has just come back may be empty, until the other gateways have put their copies back.
    // One that was rolled back may lack a sale that only the database has.
    this.isKnown ||= !this.isReturning && this.#record?.isRead !== false;
    await this.#save({});
    const opened = [...this.#toMark].filter((name) => !replica.opened.has(name) && this.#isRecorded(name));
    if (opened.length > 0) await replica.append({ batch: { opened }, kind: 'merge' });
    for (const name of this.#toMark) if (replica.opened.has(name)) this.#toMark.delete(name);
    await this.#removeUnlisted();
    if (this.#isUnanimous) this.file.retryOverruled();
    if (this.#options.lead) await replica.compactIfDue();
    if (replica.latest?.position.seq !== acknowledged || this.#sentDigest === undefined) await replica.pull();
    if (this.file.hasPending) void this.refresh();
  }

  async #sendFile(): Promise<void> {
    const { file, replica } = this;
    let plans = new Map<SaleConfig, FilePlan>();
    await replica.edit(() => {
      plans = this.#planFile(replica.now);
      return [...plans.values()].flatMap(({ entry }) => entry ?? []);
    });
    file.commit(plans);
    this.#planUnsent();
    const { lead, log } = this.#options;
    if (!lead) return;
    for (const conflict of file.conflicts(replica.entries)) log.warn({}, `conflict: ${conflict}`);
    await file.save().catch((error) => log.warn({ cause: messageOf(error) }, "cannot record the file's sales"));
  }

  #planFile(now: number): Map<SaleConfig, FilePlan> {
    return this.file.plan(this.replica.entries, { isAlone: this.#isAlone, isUnanimous: this.#isUnanimous }, now);
  }

  /** Whether every gateway has had the time in which it must show that it is live, since the store came back. */
  get #knowsFleet(): boolean {
    return performance.now() - this.#returnedAt >= PRESENCE_MS;
  }

  /** A gateway that starts as Redis returns cannot tell that it was away, so it gives the others time too. */
  get #hasWaited(): boolean {
    return performance.now() - this.#startedAt >= RETURN_MS;
  }

  /** Whether every live gateway's file has the same sales as ours, with the same keys. */
  get #isUnanimous(): boolean {
    return this.reachable && this.#knowsFleet && this.#hasWaited && this.replica.latest?.files === this.file.digest;
  }

  /** Removes the sales that no live gateway's file lists. */
  async #removeUnlisted(): Promise<void> {
    const { file, replica } = this;
    if (this.#foreign.size === 0 || !this.#knowsFleet || replica.latest?.files === this.#foreignListedBy) return;
    const hasWaited = this.#hasWaited;
    const { listed, files, now, has_peers } = await replica.pull({ wants_listed: true });
    if (!listed || !this.#knowsFleet) return;
    const names = new Set(listed);
    const unlisted = [...this.#foreign].filter((name) => !names.has(name) && (hasWaited || file.dropped.has(name)));
    const orphans = unlisted.filter((name) => !file.dropped.has(name));
    const entries = unlisted.map((name) =>
      revised(replica.entries.get(name) as CatalogueEntry, { removed: true }, now),
    );
    if (entries.length > 0 && !(await replica.append({ batch: { entries }, kind: 'edit', files }))) return;
    if (orphans.length > 0) {
      const message =
        "no live gateway's file lists these sales, so they are removed and their products are not guarded";
      this.#options.log.warn({ sales: orphans.slice(0, MAX_LOGGED_SALES), count: orphans.length }, message);
    }
    if (hasWaited) this.#foreignListedBy = files;
    if (has_peers) file.dropped.clear();
    this.#planUnsent();
  }

  #sort(entry: CatalogueEntry | undefined): void {
    if (!entry) return;
    const { name, source, removed } = entry;
    this.file.review(entry);
    if (source === 'file' && !removed && !this.file.sales.has(name)) {
      this.#foreign.add(name);
      this.#foreignListedBy = undefined;
    } else {
      this.#foreign.delete(name);
      this.file.dropped.delete(name);
    }
  }

  #planUnsent(): void {
    const { file, replica } = this;
    const now = this.now();
    const edited = [...this.#planFile(now).values()].flatMap(({ entry }) => entry ?? []);
    const dropped = [...(this.#isAlone ? file.dropped : [])].flatMap((name) => {
      const entry = this.#foreign.has(name) ? replica.entries.get(name) : undefined;
      return entry ? revised(entry, { removed: true }, now) : [];
    });
    const before = this.#unsent;
    this.#unsent = new Map([...edited, ...dropped].map((entry) => [entry.name, entry]));
    if (before.size + this.#unsent.size > 0) this.#options.onChange([...before.keys(), ...this.#unsent.keys()], true);
  }

  async #save(batch: CatalogueBatch): Promise<void> {
    if (!this.#options.lead) return;
    if (this.#record) this.#record.add(batch);
    else if (this.isKnown && this.#connection?.isShared) await this.#copy.add(batch, this.replica);
  }
}
