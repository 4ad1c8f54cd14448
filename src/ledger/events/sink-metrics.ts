import type { Counter } from '../../sdk/index.js';
import { MetricRegistry, type Sample } from '../../telemetry/metric-registry.js';
import type { SaleCursor } from './sale-cursor.js';
import type { SendResult } from './sink.js';

/** One sink's series. They are for all sales together, so that their number does not grow with the catalogue. */
export class SinkMetrics {
  readonly #registry = new MetricRegistry();
  readonly #results: Record<'confirmed' | 'failed' | 'unroutable', Counter>;

  /** `behind` has the cursors of the sales with unsent events. */
  constructor(sink: string, behind: { values(): Iterable<SaleCursor> }) {
    const registry = this.#registry;
    const cursors = () => [...behind.values()].filter(({ unsent }) => unsent > 0);
    registry.gauge('sluice_events_lag', 'Events of all sales that the sink has not confirmed.', { sink }, () =>
      cursors().reduce((sum, { unsent }) => sum + unsent, 0),
    );
    registry.gauge('sluice_events_lag_seconds', 'The age of the oldest of those events.', { sink }, () =>
      cursors().reduce((age, { view, oldestAt }) => Math.max(age, (view.now() - oldestAt) / 1000), 0),
    );
    const help = 'Events that the sink has confirmed, and those at which a batch has stopped.';
    const counter = (result: string) => registry.counter('sluice_events_sent_total', help, { sink, result });
    this.#results = { confirmed: counter('confirmed'), failed: counter('failed'), unroutable: counter('unroutable') };
  }

  count({ confirmed, failure }: SendResult): void {
    this.#results.confirmed.add(confirmed);
    if (failure) this.#results[failure.result].add(1);
  }

  samples(): Sample[] {
    return this.#registry.samples();
  }
}
