/** What a connection does in a batch. */
export interface Batched {
  /** Handles the bytes that have come. */
  work(): void;
  /** Writes the answer or the request that is ready. */
  flush(): void;
}

/** How long a round waits for the backlog to empty. Some hundred connections are accepted in this time. */
const MAX_ACCEPTING_MS = 8;

/**
 * Works in rounds: every socket is read, then every request is handled, then every answer is written.
 * Each system call cools the processor's caches and predictors, so code that runs between two of them is far slower
 * than the same code in a loop.
 */
class Batch {
  /** The number of the round that is under way, or else of the next. Sockets are read between any two. */
  round = 0;
  #working: Batched[] = [];
  #afterWork: (() => void)[] = [];
  #flushing: Batched[] = [];
  #scheduled = false;
  #accepted = false;
  #acceptingSince: number | undefined;

  /**
   * Node accepts one connection in each turn of the event loop, so a round in every turn would leave the others in the
   * kernel's backlog, where nothing sees how long they wait. A round therefore waits for a turn that accepts none.
   */
  onAccept(): void {
    this.#accepted = true;
    this.#schedule();
  }

  work(member: Batched): void {
    this.#working.push(member);
    this.#schedule();
  }

  /** Calls `task` in the next round, once its bytes have been handled. */
  afterWork(task: () => void): void {
    this.#afterWork.push(task);
    this.#schedule();
  }

  /** Calls `task` in the first round after that one, and so once the sockets have been read again. */
  afterRound(round: number, task: () => void): void {
    this.afterWork(() => (this.round > round ? task() : this.afterRound(round, task)));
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
    if (this.#accepted && this.#mayAcceptMore()) {
      setImmediate(this.#run);
      return;
    }
    this.#acceptingSince = undefined;
    // Both lists may grow while they are walked.
    for (const member of this.#working) member.work();
    this.#working = [];
    const tasks = this.#afterWork;
    this.#afterWork = [];
    for (const task of tasks) task();
    for (const member of this.#flushing) member.flush();
    this.#flushing = [];
    this.round++;
    this.#scheduled = false;
    if (this.#working.length > 0 || this.#afterWork.length > 0) this.#schedule();
  };

  #mayAcceptMore(): boolean {
    const now = performance.now();
    this.#accepted = false;
    this.#acceptingSince ??= now;
    return now - this.#acceptingSince < MAX_ACCEPTING_MS;
  }
}

/** This thread's rounds, for its connections to clients and to the shop alike. */
export const batch = new Batch();
