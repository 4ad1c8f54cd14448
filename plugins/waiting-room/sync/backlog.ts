import { BATCH_SIZE, type Join, type LineChange, type Move, type SyncBatch, type SyncResult } from '../store/model.js';

const MAX_JOINS_PER_CALL = 1000;

/** For each of joins, look-ups, moves, evictions and bans. */
const MAX_WAITING = 50_000;

/** A number, one of the store's refusals below 0, or why the store was not asked. */
export type StoreAnswer = number | 'store_unavailable' | 'overloaded';

interface Question<Asked> {
  asked: Asked;
  promise: Promise<StoreAnswer>;
  resolve(answer: StoreAnswer): void;
}

/** Questions about buyers that wait for the store. Those about one buyer share the answer. */
class Questions<Asked> {
  readonly #waiting = new Map<string, Question<Asked>>();

  get size(): number {
    return this.#waiting.size;
  }

  ask(buyer: string, asked: Asked): Promise<StoreAnswer> | StoreAnswer {
    const pending = this.#waiting.get(buyer);
    if (pending) return pending.promise;
    if (this.#waiting.size >= MAX_WAITING) return 'overloaded';
    let resolve: Question<Asked>['resolve'] = () => {};
    const promise = new Promise<StoreAnswer>((settle) => {
      resolve = settle;
    });
    this.#waiting.set(buyer, { asked, promise, resolve });
    return promise;
  }

  next(): Asked[] {
    return first(MAX_JOINS_PER_CALL, this.#waiting.values()).map(({ asked }) => asked);
  }

  /** Answers the oldest questions. */
  answer(answers: readonly StoreAnswer[]): void {
    for (const [index, [buyer, { resolve }]] of first(answers.length, this.#waiting).entries()) {
      this.#waiting.delete(buyer);
      resolve(answers[index] as StoreAnswer);
    }
  }

  fail(): void {
    this.answer(Array(this.size).fill('store_unavailable'));
  }
}

/** What a worker has yet to tell the store, or to ask it. Nothing is removed before the store has taken it. */
export class Backlog {
  readonly joins = new Questions<Join>();
  readonly lookups = new Questions<string>();
  readonly seen = new Set<number>();
  readonly bought = new Map<number, number>();
  readonly dropped = new Set<number>();
  readonly #moves: Move[] = [];
  readonly #evictions = new Map<number, number>();
  readonly #bans = new Set<string>();
  /** Last first, so that a batch is cheap to remove. */
  #restored: LineChange[] = [];

  /** Whether the next call should not wait for the timer. */
  get isUrgent(): boolean {
    const waiting = this.joins.size + this.lookups.size + this.dropped.size + this.#bans.size + this.#restored.length;
    return waiting > 0 || Math.max(this.seen.size, this.bought.size, this.#evictions.size) >= BATCH_SIZE;
  }

  move(move: Move): void {
    if (this.#moves.length < MAX_WAITING) this.#moves.push(move);
  }

  evict(number: number, barredUntil: number): void {
    if (this.#evictions.size < MAX_WAITING) this.#evictions.set(number, barredUntil);
  }

  ban(tag: string): void {
    if (this.#bans.size < MAX_WAITING) this.#bans.add(tag);
  }

  restore(changes: LineChange[]): void {
    this.#restored = changes.reverse().concat(this.#restored);
  }

  next(): SyncBatch {
    const moves = this.#moves.slice(0, BATCH_SIZE);
    return {
      moves,
      // A join must not overtake the move that gives its buyer a number.
      joins: moves.length < this.#moves.length ? [] : this.joins.next(),
      lookups: this.lookups.next(),
      seen: first(BATCH_SIZE, this.seen),
      bought: first(BATCH_SIZE, this.bought),
      evictions: first(BATCH_SIZE, this.#evictions),
      bans: first(BATCH_SIZE, this.#bans),
      dropped: first(BATCH_SIZE, this.dropped),
      restored: this.#restored.slice(-BATCH_SIZE).reverse(),
    };
  }

  /** The store has taken this batch. */
  done(batch: SyncBatch, { numbers, found, bansDone }: SyncResult): void {
    this.#moves.splice(0, batch.moves.length);
    this.#restored.length -= batch.restored.length;
    for (const place of batch.seen) this.seen.delete(place);
    for (const place of batch.dropped) this.dropped.delete(place);
    for (const [place, until] of batch.bought) if (this.bought.get(place) === until) this.bought.delete(place);
    for (const [number] of batch.evictions) this.#evictions.delete(number);
    for (const tag of batch.bans.slice(0, bansDone)) this.#bans.delete(tag);
    this.joins.answer(numbers);
    this.lookups.answer(found);
  }

  /** Numbers and places mean nothing in another line. */
  forgetLine(): void {
    for (const known of [this.seen, this.bought, this.dropped, this.#evictions]) known.clear();
    this.#restored = [];
  }
}

function first<T>(count: number, items: Iterable<T>): T[] {
  const taken: T[] = [];
  for (const item of items) {
    if (taken.length === count) break;
    taken.push(item);
  }
  return taken;
}
