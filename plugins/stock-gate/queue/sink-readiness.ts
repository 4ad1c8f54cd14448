import type { OrderSink } from './sinks/sink.js';

const POSTPONE = { min_ms: 500, max_ms: 30_000 };

/** Knows which sinks take orders now. Routes share one queue, and a broker that is down must not hold the others up. */
export class SinkReadiness {
  readonly #sinks: ReadonlyMap<string, OrderSink>;
  /** The `performance.now()` at which each was first found not to be ready. */
  readonly #downSince = new Map<OrderSink, number>();

  constructor(sinks: ReadonlyMap<string, OrderSink>) {
    this.#sinks = sinks;
  }

  /** Asks every sink, and resolves as soon as one is ready. A broker that hangs takes seconds to answer. */
  isAnyReady(): Promise<boolean> {
    return new Promise((resolve) => {
      const answers = [...this.#sinks.values()].map(async (sink) => (await this.#ask(sink)) && resolve(true));
      void Promise.all(answers).then(() => resolve(false));
    });
  }

  /** Milliseconds that an order for this sink is to wait, or undefined if it can be sent. They grow with the outage. */
  delayFor(sink: OrderSink): number | undefined {
    const since = this.#downSince.get(sink);
    if (since === undefined) return undefined;
    return Math.round(Math.min(Math.max(performance.now() - since, POSTPONE.min_ms), POSTPONE.max_ms));
  }

  async #ask(sink: OrderSink): Promise<boolean> {
    const isReady = await sink.ready();
    if (isReady) this.#downSince.delete(sink);
    else if (!this.#downSince.has(sink)) this.#downSince.set(sink, performance.now());
    return isReady;
  }
}
