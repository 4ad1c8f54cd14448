import { once } from 'node:events';
import { type MessagePort, Worker } from 'node:worker_threads';
import type { Sample } from './meters.js';

/** A thread that takes longer than this over a scrape, or to reach a barrier, is stuck. */
const ANSWER_TIME = 5000;

/** What the main thread asks of the others. */
export interface ThreadDuties {
  /** Resolves when the thread is serving. */
  start(): Promise<void>;
  samples(): Sample[];
  /** Resolves when the thread has drained. */
  stop(): Promise<void>;
}

type Duty = keyof ThreadDuties;

/** In a thread: does what the main thread asks. Each request brings the port for its answer. */
export function serveDuties(port: MessagePort, duties: ThreadDuties): void {
  // A thread that ended would close the shared port under the others, and libuv aborts on that without a word.
  // So it reports, and stands still until the process exits.
  const die = (error: unknown) => {
    port.postMessage(error instanceof Error ? error : new Error(String(error)));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  };
  process.on('uncaughtException', die).on('exit', (code) => die(`a worker exited with code ${code}`));
  port.on('message', async ({ duty, answer }: { duty: Duty; answer: MessagePort }) => {
    answer.postMessage(await duties[duty]());
    answer.close();
  });
}

/** In the main thread: the other workers. */
export class Threads {
  readonly #threads: Worker[] = [];
  readonly #death: Promise<never>;
  #die: (error: Error) => void = () => {};

  constructor() {
    this.#death = new Promise((_resolve, reject) => {
      this.#die = reject;
    });
    this.#death.catch(() => {});
  }

  /** Rejects when a thread dies. Its connections and claims are stuck, so the process must end. */
  get death(): Promise<never> {
    return this.#death;
  }

  async start(entry: URL, count: number, workerData: unknown): Promise<void> {
    for (let index = 0; index < count; index++) {
      const thread = new Worker(entry, { workerData });
      thread.on('error', this.#die).on('message', this.#die);
      this.#threads.push(thread);
    }
    await this.#askAll('start');
  }

  async samples(): Promise<Sample[]> {
    return (await this.#askAll('samples', AbortSignal.timeout(ANSWER_TIME))).flat() as Sample[];
  }

  /** Every thread has been asked by the time this returns. */
  async stop(): Promise<void> {
    await this.#askAll('stop');
    await Promise.all(this.#threads.splice(0).map((thread) => thread.terminate()));
  }

  #askAll(duty: Duty, signal?: AbortSignal): Promise<unknown[]> {
    const answers = this.#threads.map(async (thread) => {
      const { port1, port2 } = new MessageChannel();
      thread.postMessage({ duty, answer: port2 }, [port2]);
      const [answer] = await once(port1, 'message', { signal }).finally(() => port1.close());
      return answer;
    });
    return signal ? Promise.all(answers) : Promise.race([Promise.all(answers), this.#death]);
  }
}

/**
 * Runs `action` on all of `count` threads while none of them does anything else. It works once for each `memory`.
 *
 * The threads listen on one descriptor, and each closes it. Were another thread to open a socket between two of those
 * closes, it could be given the same number, and lose it.
 */
export function inLockstep(memory: SharedArrayBuffer, count: number, action: () => void): void {
  const arrivals = new Int32Array(memory);
  const meet = (barrier: number) => {
    Atomics.add(arrivals, barrier, 1);
    Atomics.notify(arrivals, barrier);
    for (let here = Atomics.load(arrivals, barrier); here < count; here = Atomics.load(arrivals, barrier)) {
      if (Atomics.wait(arrivals, barrier, here, ANSWER_TIME) === 'timed-out') return;
    }
  };
  meet(0);
  action();
  meet(1);
}
