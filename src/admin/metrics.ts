import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Sample } from '../runtime/meters.js';
import type { LiveLedger } from '../stock/ledger.js';
import { summarise } from '../stock/summary.js';

// The only module that knows prom-client.

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

let processMetrics: Registry | undefined;

/** Sums the workers' samples, and prints them with the process's own metrics. */
export async function renderMetrics(samples: Iterable<Sample>): Promise<string> {
  if (!processMetrics) {
    processMetrics = new Registry();
    // Sampling the loop's delay wakes the process, so it is done less often than by default.
    collectDefaultMetrics({ register: processMetrics, eventLoopMonitoringPrecision: 100 });
  }
  const registry = new Registry();
  for (const { type, name, help, labels, value } of samples) {
    const options = { name, help, labelNames: Object.keys(labels), registers: [registry] };
    const metric = registry.getSingleMetric(name) ?? (type === 'counter' ? new Counter(options) : new Gauge(options));
    (metric as Counter | Gauge).inc(labels, value);
  }
  return `${await registry.metrics()}\n${await processMetrics.metrics()}`;
}

/** The ledger is the same for every worker, so it is read from one view and not summed. */
export function* ledgerSamples(ledger: LiveLedger): Iterable<Sample> {
  for (const { name: sale, config, link } of ledger.sales) {
    const gauge = (name: string, help: string, value: number, labels = {}): Sample => {
      return { type: 'gauge', name, help, labels: { sale, ...labels }, value };
    };
    const { status, reachable } = link.view;
    yield gauge('sluice_store_up', 'Whether the store answers for this sale.', Number(reachable));
    if (!status) continue;
    const summary = summarise(sale, status, config);
    yield gauge('sluice_sale_frozen', 'Whether the sale is frozen.', Number(summary.frozen));
    const { queued, oldest_queued, seq, read_to = seq, events_dropped = 0 } = status;
    const age = oldest_queued ? Math.max(0, link.view.now() - oldest_queued.at) / 1000 : 0;
    yield gauge('sluice_queue_depth', 'Orders in the queue.', queued);
    yield gauge('sluice_queue_oldest_seconds', 'The age of the oldest order in the queue.', age);
    yield gauge(
      'sluice_events_unread',
      'Events that the slowest reader has not acknowledged.',
      Math.max(0, seq - read_to),
    );
    yield {
      ...gauge('sluice_events_dropped_total', 'Events that were removed unread.', events_dropped),
      type: 'counter',
    };
    for (const state of ['available', 'held', 'in_doubt', 'sold'] as const) {
      yield gauge('sluice_stock_units', "The ledger's units, by state.", summary[state], { state });
    }
  }
}
