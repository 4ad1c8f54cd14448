import { RECENT_MS } from '../../model/records.js';

/** When each buyer of the last RECENT_MS bought. It is only for their own status, and so is kept only in memory. */
export class RecentSales {
  readonly #times = new Map<string, number>();
  #prunedAt = 0;

  add(buyer: string, now: number): void {
    this.#times.set(buyer, now);
    if (now - this.#prunedAt < RECENT_MS) return;
    this.#prunedAt = now;
    for (const [other, at] of this.#times) {
      if (now - at >= RECENT_MS) this.#times.delete(other);
    }
  }

  forget(buyer: string): void {
    this.#times.delete(buyer);
  }

  timeOf(buyer: string, now: number): number | undefined {
    const at = this.#times.get(buyer);
    return at !== undefined && now - at < RECENT_MS ? at : undefined;
  }
}
