import type { Buckets, Sample } from '../../telemetry/metric-registry.js';
import type { Latency } from './page/figures.js';

/** The metrics that the page uses. Snapshots keep only these, since a minute of them stays in memory. */
const METRICS = [
  'sluice_requests_total',
  'sluice_endpoint_requests_total',
  'sluice_upstream_calls_total',
  'sluice_upstream_waiting',
  'sluice_config_info',
  'sluice_config_last_reload_successful',
  'sluice_connections',
  'sluice_workers_lagging',
  'sluice_circuit_state',
  'sluice_upstream_duration_seconds',
  'sluice_store_duration_seconds',
  'sluice_event_loop_lag_seconds',
] as const;

type Metric = (typeof METRICS)[number];

/** The metrics at one moment, summed over workers. */
export class MetricSnapshot {
  readonly at: number;
  readonly #metrics = new Map<string, Map<string, Sample>>(METRICS.map((name) => [name, new Map()]));

  constructor(at: number, samples: readonly Sample[]) {
    this.at = at;
    for (const sample of samples) {
      const series = this.#metrics.get(sample.name);
      if (series) series.set(keyOf(sample), add(sample, series.get(keyOf(sample))));
    }
  }

  series(name: Metric): Sample[] {
    return [...(this.#metrics.get(name)?.values() ?? [])];
  }

  total(name: Metric): number {
    return this.series(name).reduce((sum, { value }) => sum + value, 0);
  }

  /** What each series has gained, in the order of `series`. */
  since(earlier: MetricSnapshot, name: Metric): Sample[] {
    return this.series(name).map((sample) => add(sample, earlier.#metrics.get(name)?.get(keyOf(sample)), -1));
  }
}

const keyOf = ({ labels }: Sample) => JSON.stringify(labels);

function add(sample: Sample, other: Sample | undefined, sign = 1): Sample {
  if (!other) return sample;
  const buckets = sample.buckets && {
    bounds: sample.buckets.bounds,
    counts: sample.buckets.counts.map((count, index) => count + sign * (other.buckets?.counts[index] ?? 0)),
  };
  return { ...sample, value: sample.value + sign * other.value, buckets };
}

/** The median and p99 of several series of one histogram, taken together. */
export function latencyOf(series: readonly Sample[]): Latency | null {
  const buckets = series.reduce<Sample | undefined>((sum, sample) => add(sample, sum), undefined)?.buckets;
  if (!buckets?.counts.some((count) => count > 0)) return null;
  return { median: quantile(buckets, 0.5), p99: quantile(buckets, 0.99) };
}

/** As Prometheus estimates it: in a straight line through a bucket, and never beyond the last bound. */
function quantile({ bounds, counts }: Buckets, share: number): number {
  let rank = share * counts.reduce((sum, count) => sum + count);
  let lower = 0;
  for (const [index, upper] of bounds.entries()) {
    const count = counts[index] ?? 0;
    if (rank <= count) return lower + ((upper - lower) * rank) / count;
    rank -= count;
    lower = upper;
  }
  return lower;
}
