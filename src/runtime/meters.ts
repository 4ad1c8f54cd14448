import type { Counter, Metrics } from '../sdk/index.js';

/** One series' value on one worker. */
export interface Sample {
  type: 'counter' | 'gauge';
  name: string;
  help: string;
  labels: Record<string, string>;
  value: number;
}

type Series = Omit<Sample, 'value'> & { read(): number };

const METRIC_NAME = /^[a-zA-Z_]\w*$/;

/** A worker's metrics as plain numbers, so that counting is one addition. The admin port sums and prints them. */
export class Meters implements Metrics {
  readonly #series = new Map<string, Series>();
  readonly #counters = new Map<string, Counter>();
  readonly #shapes = new Map<string, string>();

  counter(name: string, help: string, labels: Record<string, string> = {}): Counter {
    const key = JSON.stringify([name, labels]);
    let counter = this.#counters.get(key);
    if (!counter) {
      const total = new Total();
      this.#register(key, { type: 'counter', name, help, labels, read: () => total.value });
      counter = total;
      this.#counters.set(key, counter);
    }
    return counter;
  }

  gauge(name: string, help: string, labels: Record<string, string>, read: () => number): void {
    this.#register(JSON.stringify([name, labels]), { type: 'gauge', name, help, labels, read });
  }

  samples(): Sample[] {
    return [...this.#series.values()].map(({ read, ...series }) => ({ ...series, value: read() }));
  }

  /** Refuses here what would otherwise break every scrape. */
  #register(key: string, series: Series): void {
    const labelNames = Object.keys(series.labels).sort();
    const wrong = [series.name, ...labelNames].find((name) => !METRIC_NAME.test(name));
    if (wrong !== undefined) throw new TypeError(`"${wrong}" cannot name a metric or a label`);
    const shape = `${series.type} with labels [${labelNames}]`;
    const known = this.#shapes.get(series.name) ?? shape;
    if (known !== shape) throw new TypeError(`the metric ${series.name} is already a ${known}`);
    this.#shapes.set(series.name, shape);
    this.#series.set(key, series);
  }
}

class Total implements Counter {
  value = 0;

  add(amount: number): void {
    if (amount > 0) this.value += amount;
  }
}

/** Counts the requests that one layer of one route ends. */
export class Tally {
  readonly #meters: Metrics;
  readonly #labels: { route: string; plugin: string };
  readonly #byOutcome = new Map<string, Counter>();

  constructor(meters: Metrics, route: string, plugin: string) {
    this.#meters = meters;
    this.#labels = { route, plugin };
  }

  count(outcome: string): void {
    let counter = this.#byOutcome.get(outcome);
    if (!counter) {
      const help = 'Requests, each counted once at the layer that ended it.';
      counter = this.#meters.counter('sluice_requests_total', help, { ...this.#labels, outcome });
      this.#byOutcome.set(outcome, counter);
    }
    counter.add(1);
  }
}

/** For what is no client's request. */
export const UNCOUNTED = new Tally(new Meters(), '', '');
