import { Line } from 'sluice-gateway/sdk';

const MOST_WAITERS = 50_000;

/** `lead`: the fetch never left, and this waiter is to make it. `look`: it is over, so look again. */
export type Cue = 'lead' | 'look' | 'timeout' | 'full';

/** Fetches that are under way, and who is waiting for each. */
export class Flights {
  readonly #lines = new Map<string, Line<(cue: Cue) => void>>();
  readonly #patience: number;

  constructor(patience: number) {
    this.#patience = patience;
  }

  /** Without a promise, the caller is the first: it leads, and must `land` or `handOver`. */
  join(key: string): Promise<Cue> | undefined {
    const line = this.#lines.get(key);
    if (line) return new Promise((resolve) => line.join(resolve) ?? resolve('full'));
    this.#lines.set(key, new Line({ capacity: MOST_WAITERS, patience: this.#patience }, (wake) => wake('timeout')));
    return undefined;
  }

  land(key: string): void {
    const line = this.#lines.get(key);
    this.#lines.delete(key);
    while (line?.length) line.shift()?.('look');
  }

  handOver(key: string): void {
    const next = this.#lines.get(key)?.shift();
    if (next) next('lead');
    else this.#lines.delete(key);
  }
}
