import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker as Thread } from 'node:worker_threads';
import type { Source } from '../config/source.js';
import { messageOf } from '../lib/errors.js';
import { ThreadChannel } from '../lib/thread-channel.js';
import type { Sample } from '../telemetry/metric-registry.js';
import { LifecycleError } from './plugins/step-lifecycle.js';

/** A thread that takes longer than this over a scrape, or to reach a barrier, is stuck. */
const ANSWER_TIMEOUT_MS = 5000;

/** How often a thread that is busy with a long call is asked whether its event loop still turns. */
const PING_INTERVAL_MS = 1000;

/** What the main thread asks of the others. Most are the methods of the same name of the thread's worker. */
export interface ThreadCalls {
  ping(): void;
  samples(): Sample[];
  /** Without an input, it prepares the config that the thread was started with. */
  prepare(next: { source: Source; blocks: Map<string, SharedArrayBuffer> } | undefined): Promise<void>;
  start(): Promise<void>;
  activate(): Promise<void>;
  commit(): Promise<void>;
  abandon(): void;
  interrupt(): void;
  /** Resolves when the thread's first warm-up is over. */
  warmUp(): Promise<void>;
  /** Resolves when the thread is serving. */
  listen(descriptor: number): Promise<void>;
  /** Resolves when the thread has drained. */
  stop(): Promise<void>;
}

/** What a thread tells the main thread. */
interface ThreadEvents {
  /** It has built its worker, and takes calls. */
  ready(): void;
  died(error: Error): void;
}

export type WorkerMethods = ThreadCalls & ThreadEvents;

type WorkerChannel = ThreadChannel<WorkerMethods>;

/** What a thread is started with. */
export interface ThreadData {
  channel: string;
  source: Source;
  blocks: Map<string, SharedArrayBuffer>;
  workers: number;
  barrier: SharedArrayBuffer;
}

/** The main thread's side of the other workers' threads. */
export class Threads {
  /** Rejects when a thread dies. Its connections and claims are stuck, so the process must end. */
  readonly death: Promise<never>;
  readonly #threads: { thread: Thread; channel: WorkerChannel }[] = [];
  readonly #hookTime: () => number;
  #die: (error: Error) => void = () => {};

  /** `hookTime` returns how long a plugin's hook may block a thread. */
  constructor(hookTime: () => number) {
    this.#hookTime = hookTime;
    this.death = new Promise((_resolve, reject) => {
      this.#die = reject;
    });
    this.death.catch(() => {});
  }

  /** Resolves when each has built its worker. */
  async start(entry: URL, count: number, data: Omit<ThreadData, 'channel'>): Promise<void> {
    const startOne = (ready: () => void) => {
      const name = `sluice worker ${randomUUID()}`;
      const channel: WorkerChannel = new ThreadChannel<WorkerMethods>(name, { ready, died: this.#die });
      const thread = new Thread(entry, { workerData: { ...data, channel: name } }).on('error', this.#die);
      this.#threads.push({ thread, channel });
    };
    await Promise.race([Promise.all(Array.from({ length: count }, () => new Promise<void>(startOne))), this.death]);
  }

  async samples(): Promise<Sample[]> {
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
    setMaxListeners(0, signal);
    return (await Promise.all(this.#threads.map(({ channel }) => channel.call('samples', undefined, signal)))).flat();
  }

  /** Every thread has been asked by the time this returns. */
  async stop(): Promise<void> {
    await this.ask('stop');
    const stopped = this.#threads.splice(0);
    for (const { channel } of stopped) channel.close();
    await Promise.all(stopped.map(({ thread }) => thread.terminate()));
  }

  /** Calls a method on every thread. It resolves or rejects only when each of them is done, or stuck. */
  async ask<Name extends keyof ThreadCalls>(method: Name, ...[input]: Parameters<ThreadCalls[Name]>): Promise<void> {
    const calls = this.#threads.map(({ channel }) => {
      const done = new AbortController();
      const call = channel.call(method, input as never, done.signal);
      return Promise.race([call, this.#rejectWhenStuck(channel, done.signal)]).finally(() => done.abort());
    });
    const results = await Promise.race([Promise.allSettled(calls), this.death]);
    const failed = results.find((result) => result.status === 'rejected');
    if (failed) throw new LifecycleError(messageOf(failed.reason));
  }

  /** A call has time limits of its own, but they need the thread's event loop. This notices if that has stopped. */
  async #rejectWhenStuck(channel: WorkerChannel, signal: AbortSignal): Promise<never> {
    const maxWait = Math.ceil(this.#hookTime() + 2 * ANSWER_TIMEOUT_MS);
    for (;;) {
      await sleep(PING_INTERVAL_MS, undefined, { signal });
      await channel.call('ping', undefined, AbortSignal.timeout(maxWait)).catch(() => {
        throw new Error(`a worker has not answered for ${maxWait / 1000}s`);
      });
    }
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
  const waitAt = (barrier: number) => {
    Atomics.add(arrivals, barrier, 1);
    Atomics.notify(arrivals, barrier);
    for (let arrived = Atomics.load(arrivals, barrier); arrived < count; arrived = Atomics.load(arrivals, barrier)) {
      if (Atomics.wait(arrivals, barrier, arrived, ANSWER_TIMEOUT_MS) === 'timed-out') return;
    }
  };
  waitAt(0);
  action();
  waitAt(1);
}
