import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import type { IndexHead, IndexMark, IndexReply, IndexStep, IndexStepResult, SaleIndex } from './sale-index.js';

/** Steps that wait for a call. More are rejected at once. */
const MAX_WAITING_STEPS = 20_000;

export interface IndexAnswer extends IndexStepResult {
  head: IndexHead;
}

export interface IndexClientOwner {
  /** See `may_be_new` in `IndexQuery`. */
  mayBeNew(): boolean;
  /** While it is, steps are rejected at once, and only `head` calls the index. */
  isDown?(): boolean;
  onReply?(head: IndexHead): void;
  onFailure?(error: unknown): void;
}

/** Sends steps to the index. Those that come during one call share the next, and each call checks for lost writes. */
export class IndexClient {
  /** The latest write that the index has shown. */
  seen: IndexMark | undefined;
  readonly #index: SaleIndex;
  readonly #owner: IndexClientOwner;
  readonly #waiting: IndexStep[] = [];
  readonly #calls = new Coalescer(() => this.#call());

  constructor(index: SaleIndex, owner: IndexClientOwner) {
    this.#index = index;
    this.#owner = owner;
  }

  /** The step may have run even if this rejects. */
  async run(step: IndexStep): Promise<IndexAnswer> {
    if (this.#owner.isDown?.()) throw new Error('the index is unavailable');
    if (this.#waiting.length >= MAX_WAITING_STEPS) throw new Error('too many calls are waiting for the index');
    const place = this.#waiting.push(step) - 1;
    const { head, results } = await this.#calls.run();
    return { ...(results[place] as IndexStepResult), head };
  }

  async head(): Promise<IndexHead> {
    return (await this.#calls.run()).head;
  }

  /** Has the index mark itself as not whole if it lacks any of these writes. Afterwards, `seen` stands for them all. */
  async check(marks: readonly IndexMark[]): Promise<void> {
    // Having seen the index first, this client notices a rollback that comes during the checks.
    await this.head();
    await within(CALL_TIMEOUT_MS, Promise.all(marks.map((seen) => this.#index.exchange({ steps: [], seen }))));
    await this.head();
  }

  /** Removes the links of a sale that has been archived. */
  async drop(sale: string): Promise<void> {
    for (let code = 'more'; code === 'more'; ) ({ code } = await this.run({ op: 'drop', sale }));
  }

  async #call(): Promise<IndexReply> {
    const query = { steps: this.#waiting.splice(0), seen: this.seen, may_be_new: this.#owner.mayBeNew() };
    const reply = await within(CALL_TIMEOUT_MS, this.#index.exchange(query)).catch((error) => {
      this.#owner.onFailure?.(error);
      throw error;
    });
    const { seq, nonce, at } = reply.head;
    this.seen = { seq, nonce, at };
    this.#owner.onReply?.(reply.head);
    return reply;
  }
}
