import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import type { RedisCatalogueLog } from '../stores/redis/catalogue-log.js';

/** Hundreds of sales may ask at once, and again and again. */
const FRESH_MS = 50;

/** The gateways that the catalogue counts as live, by one read for all who ask at about the same time. */
export class LiveGateways {
  readonly #log: RedisCatalogueLog;
  readonly #catalogue: CatalogueSync;
  #latest: { at: number; names: Promise<string[]> } | undefined;

  constructor(log: RedisCatalogueLog, catalogue: CatalogueSync) {
    this.#log = log;
    this.#catalogue = catalogue;
  }

  /** A name comes twice if two gateways share a state directory. */
  names(): Promise<string[]> {
    if (!this.#latest || performance.now() - this.#latest.at > FRESH_MS)
      this.#latest = { at: performance.now(), names: this.#log.liveGateways(this.#catalogue.now()) };
    return this.#latest.names;
  }
}
