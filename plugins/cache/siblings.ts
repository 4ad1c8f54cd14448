import { createHash } from 'node:crypto';
import { BroadcastChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { type Host, lock, unlock } from 'sluice-gateway/sdk';
import type { Item } from './page.js';

const BUCKETS = 1024;
const WAYS = 8;

/** How long a worker that starts waits for the lead's pages. */
const WELCOME_TIME = 1000;

export type News =
  | { type: 'item'; key: string; item: Item; stamp: string }
  | { type: 'unshared'; flight: string }
  | { type: 'gone'; key: string };

type Message = News | { type: 'hello' | 'welcome'; from: number };

export interface Listener {
  hear(news: News): void;
  /** What a worker that has just started should know. */
  recap(): Iterable<News>;
}

/** Milliseconds that all threads count alike, and that no one can set back. */
const ticks = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** The other workers of this gateway: locks in memory that all share, and a channel for what was fetched. */
export class Siblings {
  readonly #name: string;
  readonly #lead: boolean;
  readonly #listener: Listener;
  readonly #guards: Int32Array;
  /** For each lock, the hash of its flight and the time at which it lapses. */
  readonly #locks: Float64Array;
  readonly #id = Math.random();
  #channel: BroadcastChannel | undefined;
  #onWelcome: (() => void) | undefined;

  constructor(host: Host, edition: string, listener: Listener) {
    this.#name = `sluice cache ${host.fleet.node} ${edition}`;
    this.#lead = host.fleet.lead;
    this.#listener = listener;
    this.#guards = new Int32Array(host.shared('guards', BUCKETS * 4));
    this.#locks = new Float64Array(host.shared('locks', BUCKETS * WAYS * 16));
  }

  async start(needsRecap: boolean): Promise<void> {
    this.#channel = new BroadcastChannel(this.#name);
    this.#channel.onmessage = (event) => this.#receive((event as { data: Message }).data);
    if (this.#lead || !needsRecap) return;
    await new Promise<void>((resolve) => {
      this.#onWelcome = resolve;
      setTimeout(resolve, WELCOME_TIME).unref();
      this.#channel?.postMessage({ type: 'hello', from: this.#id });
    });
  }

  stop(): void {
    this.#channel?.close();
    this.#channel = undefined;
  }

  tell(news: News): void {
    this.#channel?.postMessage(news);
  }

  /** Takes in what has been told but not yet delivered. Whoever gave up a lock told its news first. */
  catchUp(): void {
    while (this.#channel) {
      const received = receiveMessageOnPort(this.#channel as unknown as MessagePort);
      if (!received) return;
      this.#receive(received.message);
    }
  }

  /** Returns what gives the lock back, or `undefined` if another worker has it. */
  take(flight: string, lifetime: number): (() => void) | undefined {
    const hash = createHash('sha256').update(`${this.#name}\n${flight}`).digest().readUIntBE(0, 6);
    const bucket = hash % BUCKETS;
    const slots = Array.from({ length: WAYS }, (_, way) => 2 * (bucket * WAYS + way));
    const locks = this.#locks;
    const now = ticks();
    const isHeld = (slot: number) => (locks[slot + 1] as number) > now;
    return this.#guarded(bucket, () => {
      if (slots.some((slot) => locks[slot] === hash && isHeld(slot))) return undefined;
      const slot = slots.find((slot) => !isHeld(slot));
      // With no lock to be had, a second fetch is better than a wait for some other page.
      if (slot === undefined) return () => {};
      locks.set([hash, now + lifetime], slot);
      return () =>
        this.#guarded(bucket, () => {
          if (locks[slot] === hash && locks[slot + 1] === now + lifetime) locks[slot + 1] = 0;
        });
    });
  }

  #guarded<T>(bucket: number, action: () => T): T {
    lock(this.#guards, bucket);
    const result = action();
    unlock(this.#guards, bucket);
    return result;
  }

  #receive(message: Message): void {
    if (!('from' in message)) {
      this.#listener.hear(message);
    } else if (message.type === 'welcome') {
      if (message.from === this.#id) this.#onWelcome?.();
    } else if (this.#lead) {
      for (const news of this.#listener.recap()) this.tell(news);
      this.#channel?.postMessage({ type: 'welcome', from: message.from });
    }
  }
}
