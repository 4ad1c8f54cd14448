/** What a connection does in a batch. */
export interface Batched {
  /** Handles the bytes that have come. */
  work(): void;
  /** Writes the answer that is ready. */
  flush(): void;
}

/**
 * Works in rounds: every socket is read, then every request is handled, then every answer is written.
 * Each system call cools the processor's caches and predictors, so code that runs between two of them is far slower
 * than the same code in a loop. A round ends within the turn of the event loop in which it began.
 */
export class Batch {
  #working: Batched[] = [];
  #flushing: Batched[] = [];
  #scheduled = false;

  work(member: Batched): void {
    this.#working.push(member);
    this.#schedule();
  }

  flush(member: Batched): void {
    this.#flushing.push(member);
    this.#schedule();
  }

  #schedule(): void {
    if (!this.#scheduled) setImmediate(this.#run);
    this.#scheduled = true;
  }

  readonly #run = (): void => {
    // Both lists may grow while they are walked.
    for (const member of this.#working) member.work();
    this.#working = [];
    for (const member of this.#flushing) member.flush();
    this.#flushing = [];
    this.#scheduled = false;
    if (this.#working.length > 0) this.#schedule();
  };
}
