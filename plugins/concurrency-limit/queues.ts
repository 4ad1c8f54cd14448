import { type Inbound, Line } from 'sluice-gateway/sdk';
import type { Hold, Seats } from './seats.js';

/** A seat that is freed by another worker or entry is noticed within this many milliseconds. */
const POLL_EVERY = 4;

interface Waiter extends Hold {
  readonly request: Pick<Inbound, 'abandoned'>;
  resolve(seated: boolean): void;
}

/** The requests that wait at one entry on one worker, in a line for each key. */
export class Queues {
  readonly #seats: Seats;
  readonly #max: number;
  readonly #patience: number;
  readonly #lines = new Map<number, Line<Waiter>>();
  #timer: NodeJS.Timeout | undefined;

  constructor(seats: Seats, max: number, patience: number) {
    this.#seats = seats;
    this.#max = max;
    this.#patience = patience;
  }

  /** Resolves with whether the request got its seat. Either way, its ticket is gone. */
  wait(hold: Hold, request: Waiter['request']): Promise<boolean> {
    const line = this.#lines.get(hold.slot) ?? this.#newLine(hold.slot);
    return new Promise((resolve) => {
      line.join({ ...hold, request, resolve });
      this.advance(hold.slot);
    });
  }

  /** Seats as many of a key's waiters as it can. */
  advance(slot: number): void {
    const line = this.#lines.get(slot);
    if (!line) return;
    for (let waiter = line.first; waiter; waiter = line.first) {
      if (waiter.request.abandoned) this.#turnAway(waiter);
      else if (this.#seats.sit(waiter, this.#max)) waiter.resolve(true);
      else return;
      line.shift();
    }
    this.#lines.delete(slot);
  }

  #newLine(slot: number): Line<Waiter> {
    // The tickets bound its length.
    const line = new Line<Waiter>({ capacity: Infinity, patience: this.#patience }, (late) => this.#turnAway(late));
    this.#lines.set(slot, line);
    this.#timer ??= setTimeout(() => this.#poll(), POLL_EVERY);
    return line;
  }

  #poll(): void {
    for (const slot of this.#lines.keys()) this.advance(slot);
    if (this.#lines.size > 0) this.#timer?.refresh();
    else this.#timer = undefined;
  }

  #turnAway(waiter: Waiter): void {
    this.#seats.giveUp(waiter);
    waiter.resolve(false);
  }
}
