/** What a connection does in a batch. */
export interface Batched {
  /** Handles the bytes that have come. */
  work(): void;
  /** Writes the answer or the request that is ready. */
  flush(): void;
}

const MAX_BATCH_WHILE_ACCEPTING = 8;

/**
 * Works in rounds: every socket is read, then every request is handled, then every answer is written.
 * Each system call cools the processor's caches and predictors, so code that runs between two of them is far slower
 * than the same code in a loop.
 */
class Batch {
  #working: Batched[] = [];
  #flushing: Batched[] = [];
  #scheduled = false;
  #accepted = false;

  /** Node accepts one connection per loop iteration, so rounds are kept short while connections keep arriving. */
  onAccept(): void {
    this.#accepted = true;
  }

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
    const limit = this.#accepted ? MAX_BATCH_WHILE_ACCEPTING : Infinity;
    this.#accepted = false;
    // Both lists may grow while they are walked.
    let done = 0;
    while (done < limit && done < this.#working.length) this.#working[done++]?.work();
    this.#working.splice(0, done);
    for (const member of this.#flushing) member.flush();
    this.#flushing = [];
    this.#scheduled = false;
    if (this.#working.length > 0) this.#schedule();
  };
}

/** This thread's rounds, for its connections to clients and to the shop alike. */
export const batch = new Batch();
