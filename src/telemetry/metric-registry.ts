import type { Counter, Histogram, Metrics } from '../sdk/index.js';

/** One series' value on one worker. */
export interface Sample {
  type: 'counter' | 'gauge' | 'histogram';
  name: string;
  help: string;
  labels: Record<string, string>;
  /** For a histogram, the sum of what was observed. */
  value: number;
  buckets?: Buckets;
}

export interface Buckets {
  readonly bounds: readonly number[];
  /** Not cumulative. There is one for each bound, and a last one for what exceeds them all. */
  readonly counts: number[];
}

type Series = Omit<Sample, 'value'> & { read(): number };

const METRIC_NAME = /^[a-zA-Z_]\w*$/;

const DEFAULT_BOUNDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
const MAX_BOUNDS = 64;

/** A worker's metrics as plain numbers, so that counting is one addition. The admin port sums and prints them. */
export class MetricRegistry implements Metrics {
  readonly #series = new Map<string, Series>();
  readonly #counters = new Map<string, Counter>();
  readonly #histograms = new Map<string, BucketHistogram>();
  readonly #shapes = new Map<string, string>();
  /** Series that only a config that may yet be refused has asked for. They are left out of the samples. */
  readonly #drafts = new Set<string>();
  #drafting = false;

  /** Series that are first asked for while `make` runs are drafts. */
  draft<T>(make: () => T): T {
    const before = this.#drafting;
    this.#drafting = true;
    try {
      return make();
    } finally {
      this.#drafting = before;
    }
  }

  acceptDrafts(): void {
    this.#drafts.clear();
  }

  discardDrafts(): void {
    for (const key of this.#drafts) for (const map of [this.#series, this.#counters, this.#histograms]) map.delete(key);
    this.#drafts.clear();
    const names = new Set([...this.#series.values()].map(({ name }) => name));
    for (const name of this.#shapes.keys()) if (!names.has(name)) this.#shapes.delete(name);
  }

  counter(name: string, help: string, labels: Record<string, string> = {}): Counter {
    const key = JSON.stringify([name, labels]);
    let counter = this.#counters.get(key);
    if (!counter) {
      const total = new SimpleCounter();
      this.#register(key, { type: 'counter', name, help, labels, read: () => total.value });
      counter = total;
      this.#counters.set(key, counter);
    }
    if (!this.#drafting) this.#drafts.delete(key);
    return counter;
  }

  gauge(name: string, help: string, labels: Record<string, string>, read: () => number): void {
    this.#register(JSON.stringify([name, labels]), { type: 'gauge', name, help, labels, read });
  }

  histogram(
    name: string,
    help: string,
    labels: Record<string, string> = {},
    bounds: readonly number[] = DEFAULT_BOUNDS,
  ): Histogram {
    if ('le' in labels) throw new TypeError('"le" cannot name a label of a histogram');
    const key = JSON.stringify([name, labels]);
    const histogram = this.#histograms.get(key) ?? new BucketHistogram(bounds);
    const buckets = { bounds: [...bounds], counts: histogram.counts };
    this.#register(key, { type: 'histogram', name, help, labels, buckets, read: () => histogram.sum });
    this.#histograms.set(key, histogram);
    return histogram;
  }

  samples(): Sample[] {
    const shown = [...this.#series].filter(([key]) => !this.#drafts.has(key));
    return shown.map(([, { read, buckets, ...series }]) => ({
      ...series,
      value: read(),
      buckets: buckets && { bounds: buckets.bounds, counts: [...buckets.counts] },
    }));
  }

  /** Refuses here what would otherwise break every scrape. */
  #register(key: string, series: Series): void {
    const labelNames = Object.keys(series.labels).sort();
    const wrong = [series.name, ...labelNames].find((name) => !METRIC_NAME.test(name));
    if (wrong !== undefined) throw new TypeError(`"${wrong}" cannot name a metric or a label`);
    const bounds = series.buckets ? ` and bounds [${series.buckets.bounds}]` : '';
    const shape = `${series.type} with labels [${labelNames}]${bounds}`;
    const known = this.#shapes.get(series.name) ?? shape;
    if (known !== shape) throw new TypeError(`the metric ${series.name} is already a ${known}`);
    this.#shapes.set(series.name, shape);
    if (!this.#drafting) this.#drafts.delete(key);
    else if (!this.#series.has(key)) this.#drafts.add(key);
    this.#series.set(key, series);
  }
}

class SimpleCounter implements Counter {
  value = 0;

  add(amount: number): void {
    if (amount > 0) this.value += amount;
  }
}

class BucketHistogram implements Histogram {
  sum = 0;
  readonly counts: number[];
  readonly #bounds: readonly number[];

  constructor(bounds: readonly number[]) {
    const rising = bounds.every((bound, index) => Number.isFinite(bound) && bound > (bounds[index - 1] ?? -Infinity));
    if (!rising || bounds.length > MAX_BOUNDS) {
      throw new TypeError(`a histogram's bounds must be at most ${MAX_BOUNDS} rising numbers`);
    }
    this.#bounds = [...bounds, Infinity];
    this.counts = this.#bounds.map(() => 0);
  }

  observe(value: number): void {
    if (!Number.isFinite(value)) return;
    let bucket = 0;
    while (value > (this.#bounds[bucket] as number)) bucket++;
    (this.counts[bucket] as number)++;
    this.sum += value;
  }
}

const ALL_REQUESTS = { name: 'sluice_requests_total', help: 'Requests, each counted once at the layer that ended it.' };
const ENDPOINT_REQUESTS = {
  name: 'sluice_endpoint_requests_total',
  help: "The part of sluice_requests_total that was for Sluice's own addresses, such as a waiting room's polls.",
};

/** Counts the requests that one layer of one route ends. */
export class RequestCounter {
  readonly #metrics: Metrics;
  readonly labels: { route: string; plugin: string };
  readonly #byOutcome = new Map<string, Counter>();
  readonly #metric: typeof ALL_REQUESTS;
  #alsoIn: RequestCounter | undefined;

  constructor(metrics: Metrics, route: string, plugin: string, metric = ALL_REQUESTS) {
    this.#metrics = metrics;
    this.labels = { route, plugin };
    this.#metric = metric;
  }

  /** For an address under `/.sluice/`. Such a request was never meant for the shop, so it is also counted apart. */
  forEndpoint(): RequestCounter {
    const counter = new RequestCounter(this.#metrics, this.labels.route, this.labels.plugin);
    counter.#alsoIn = new RequestCounter(this.#metrics, this.labels.route, this.labels.plugin, ENDPOINT_REQUESTS);
    return counter;
  }

  count(outcome: string): void {
    let counter = this.#byOutcome.get(outcome);
    if (!counter) {
      counter = this.#metrics.counter(this.#metric.name, this.#metric.help, { ...this.labels, outcome });
      this.#byOutcome.set(outcome, counter);
    }
    counter.add(1);
    this.#alsoIn?.count(outcome);
  }
}

/** For requests that no client sent, such as subrequests. */
export const UNCOUNTED = new RequestCounter(new MetricRegistry(), '', '');
