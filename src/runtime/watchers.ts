import type { Headers, Outcome, Watcher } from '../sdk/index.js';
import type { Layer } from './routes.js';

/** The watchers of one request, latest first. One that throws never keeps another from its turn. */
export class Watchers {
  readonly #watcher: Watcher;
  readonly #layer: Layer;
  readonly #earlier: Watchers | undefined;

  constructor(watcher: Watcher, layer: Layer, earlier: Watchers | undefined) {
    this.#watcher = watcher;
    this.#layer = layer;
    this.#earlier = earlier;
  }

  get keepBody(): number {
    return Math.max(this.#watcher.keepBody ?? 0, this.#earlier?.keepBody ?? 0);
  }

  /** Returns a layer whose watcher threw, if any did. */
  head(status: number, headers: Headers): Layer | undefined {
    let failed: Layer | undefined;
    try {
      this.#watcher.onHead?.(status, headers);
    } catch (error) {
      this.#layer.onError(error);
      failed = this.#layer;
    }
    return this.#earlier?.head(status, headers) ?? failed;
  }

  /** There is a promise only if a watcher returned one. It never rejects. */
  end(outcome: Outcome): Promise<unknown> | undefined {
    let own: Promise<void> | undefined;
    try {
      const result = this.#watcher.onEnd(outcome);
      if (result instanceof Promise) own = result.catch(this.#layer.onError);
    } catch (error) {
      this.#layer.onError(error);
    }
    const earlier = this.#earlier?.end(outcome);
    return own && earlier ? Promise.all([own, earlier]) : (own ?? earlier);
  }
}
