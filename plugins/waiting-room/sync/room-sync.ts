import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Coalescer } from 'sluice-gateway/sdk';
import {
  BATCH_SIZE,
  type Join,
  type Move,
  PRESENCE_MS,
  type RoomRules,
  type RoomStore,
  RUNNING,
  type SyncRequest,
  type SyncResult,
} from '../store/model.js';
import { Backlog, type StoreAnswer } from './backlog.js';
import { LineView } from './line-view.js';

/** Time between calls to the store while nobody joins. */
const SYNC_INTERVAL_MS = 250;

/** A place is reported once in this time, however often its buyer polls. */
const REPORT_INTERVAL_MS = PRESENCE_MS / 3;

const MAX_PLACES_REPORTED = 250_000;

/** What one loaded config supplies to a `RoomSync`. */
export interface RoomSyncOwner {
  /** Whether this worker gives a Redis that has lost data its copy. One for each gateway is enough. */
  readonly restores: boolean;
  open(): RoomStore | Promise<RoomStore>;
  rules(): RoomRules & Pick<SyncRequest, 'ballot'>;
  /** Returns whether the next call should follow at once. */
  onResult(result: SyncResult): boolean;
  onError(error: unknown): void;
}

/** Syncs a worker with the room's store, one batched call at a time. Survives reloads, and obeys the latest config. */
export class RoomSync {
  readonly view = new LineView();
  inside = 0;
  reachable = false;
  /** The store's log has more than the view. */
  isBehind = false;
  readonly #owners: RoomSyncOwner[] = [];
  readonly #backlog = new Backlog();
  readonly #reported = new Set<number>();
  #reportedSince = 0;
  #store: RoomStore | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** Each call waits for the end of the event loop's turn, so that the buyers who join in that turn share it. */
  readonly #calls = new Coalescer(() => nextTurn().then(() => this.#exchange()));

  /** May fail, and changes nothing: the store is not called, and holds nothing open, before `attach`. */
  async prepare(owner: RoomSyncOwner): Promise<void> {
    this.#store ??= await owner.open();
  }

  /** Follows the owner's rules from now on. Resolves once the store has been read, or the call has failed. */
  attach(owner: RoomSyncOwner): Promise<void> {
    this.#owners.push(owner);
    this.#timer ??= setInterval(() => this.run(), SYNC_INTERVAL_MS);
    return this.settle();
  }

  async detach(owner: RoomSyncOwner): Promise<void> {
    if (!this.#owners.includes(owner)) return;
    if (this.#owners.length === 1) await this.run();
    this.#owners.splice(this.#owners.indexOf(owner), 1);
    if (this.#owners.length > 0) return;
    clearInterval(this.#timer);
    this.#store?.close();
    this.#store = this.#timer = undefined;
    this.#markUnreachable();
  }

  /** Gets the buyer's number, old or new. Tabs that ask together share the answer. */
  join(join: Join): Promise<StoreAnswer> | StoreAnswer {
    if (!this.reachable) return 'store_unavailable';
    void this.run();
    return this.#backlog.joins.ask(join.buyer, join);
  }

  /** Gets the buyer's number, or 0. */
  lookUp(buyer: string): Promise<StoreAnswer> | StoreAnswer {
    if (!this.reachable) return 'store_unavailable';
    void this.run();
    return this.#backlog.lookups.ask(buyer, buyer);
  }

  move(move: Move): void {
    this.#backlog.move(move);
    void this.run();
  }

  evict(number: number, barredUntil: number): void {
    if (!this.view.evicted.has(number)) this.#backlog.evict(number, barredUntil);
  }

  /** Evicts every number that joined with this tag. */
  ban(tag: string): void {
    this.#backlog.ban(tag);
    if (this.reachable) void this.run();
  }

  /** The buyer at this place is still there. */
  see(place: number, now: number): void {
    if (Math.abs(now - this.#reportedSince) >= REPORT_INTERVAL_MS) {
      this.#reported.clear();
      this.#reportedSince = now;
    }
    if (!this.reachable || this.#reported.has(place) || this.#reported.size >= MAX_PLACES_REPORTED) return;
    this.#reported.add(place);
    this.#backlog.seen.add(place);
  }

  /** The buyer at this place has claimed a unit, so their pass no longer counts against the stock left. */
  bought(place: number, until: number): void {
    this.view.notePass(place, until, this.view.mark?.round ?? 1);
    this.#backlog.bought.set(place, until);
  }

  /** Calls the store once the call under way has ended. All who ask meanwhile share that call. It never rejects. */
  run(): Promise<void> {
    return this.#calls.run();
  }

  /** As `run`, until the whole log has been read and the passes of evicted buyers have been given back. */
  async settle(): Promise<void> {
    do await this.run();
    while (this.reachable && (this.isBehind || this.#backlog.dropped.size > 0));
  }

  async #exchange(): Promise<void> {
    const owner = this.#owners.at(-1);
    if (!owner || !this.#store) return;
    const { read, mark: known } = this.view;
    const batch = this.#backlog.next();
    const nonce = randomBytes(22).toString('hex');
    let result: SyncResult;
    try {
      result = await this.#store.exchange({ ...owner.rules(), ...read, ...batch, nonce, known });
    } catch (error) {
      this.#markUnreachable();
      owner.onError(error);
      return;
    }
    this.#backlog.done(batch, result);
    this.#applyResult(result, owner);
    if (owner.onResult(result) || this.isBehind || this.#backlog.isUrgent) void this.run();
  }

  #applyResult(result: SyncResult, { restores }: RoomSyncOwner): void {
    const { view } = this;
    const backlog = this.#backlog;
    const isOtherLine = result.mark.epoch !== view.mark?.epoch;
    const isOtherCopy = result.copy !== view.read.copy;
    const isOtherDraw = result.mark.seed !== view.mark?.seed;
    if (isOtherLine) {
      backlog.forgetLine();
      this.#reported.clear();
    }
    if (restores && isOtherCopy) backlog.restore(isOtherLine ? view.toEnterAgain() : view.toRestore());
    view.apply(result);
    this.inside = result.inside;
    this.reachable = true;
    this.isBehind = result.changes.length >= BATCH_SIZE;

    // The store knows evicted numbers, but not their places.
    if (isOtherCopy || isOtherDraw) for (const number of view.evicted.keys()) this.#drop(number);
    if (view.evicted.size === 0) return;
    for (const change of result.changes) {
      if (change[0] === 'evicted') this.#drop(change[1]);
      else if (change[0] === 'pass' && change[3] === RUNNING) this.#drop(view.numberAt(change[1]));
    }
  }

  #drop(number: number): void {
    const place = this.view.evicted.has(number) ? this.view.placeOf(number) : undefined;
    if (place !== undefined) this.#backlog.dropped.add(place);
  }

  #markUnreachable(): void {
    const { joins, lookups, seen } = this.#backlog;
    this.reachable = false;
    joins.fail();
    lookups.fail();
    seen.clear();
    this.#reported.clear();
  }
}
