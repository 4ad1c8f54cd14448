import type { Sample } from '../../telemetry/metric-registry.js';
import type { Latency, Point } from './page/figures.js';
import { latencyOf, MetricSnapshot } from './reading.js';
import { pointOf } from './requests.js';
import { ServerWatch } from './server-watch.js';

const INTERVAL_MS = 1000;
const MINUTE_MS = 60_000;
const MAX_POINTS = 600;
const STALE_AFTER_MS = 5000;

/** Samples the workers' metrics every second, so that a page that opens in mid-sale sees what came before. */
export class History {
  readonly startedAt = Date.now();
  readonly servers = new ServerWatch();
  readonly #read: () => Promise<Sample[]>;
  readonly #points: Point[] = [];
  /** The last minute's snapshots, oldest first. The first is empty, since every counter starts at zero. */
  readonly #snapshots = [new MetricSnapshot(this.startedAt, [])];
  #timer: NodeJS.Timeout | undefined;
  /** By `performance.now()`. */
  #recordedAt: number | undefined;

  constructor(read: () => Promise<Sample[]>) {
    this.#read = read;
  }

  get latest(): MetricSnapshot {
    return this.#snapshots.at(-1) as MetricSnapshot;
  }

  get minuteAgo(): MetricSnapshot {
    return this.#snapshots[0] as MetricSnapshot;
  }

  get lastPoint(): Point | undefined {
    return this.#points.at(-1);
  }

  /** Whether a worker has stopped answering, so that `latest` is old. */
  get isStale(): boolean {
    return this.#recordedAt !== undefined && performance.now() - this.#recordedAt > STALE_AFTER_MS;
  }

  /** That of the slowest worker, in the last minute. */
  get loopLag(): Latency | null {
    const workers = this.latest.since(this.minuteAgo, 'sluice_event_loop_lag_seconds');
    return workers.flatMap((worker) => latencyOf([worker]) ?? []).sort((a, b) => b.p99 - a.p99)[0] ?? null;
  }

  pointsAfter(time: number): Point[] {
    return this.#points.filter(({ at }) => at > time);
  }

  start(): void {
    this.#recordedAt = performance.now();
    this.#timer = setTimeout(async () => {
      // A worker that does not answer leaves `latest` to age, which the page reports.
      const samples = await this.#read().catch(() => undefined);
      if (samples && this.#timer) this.#record(samples);
      this.#timer?.refresh();
    }, INTERVAL_MS).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #record(samples: Sample[]): void {
    const before = this.latest;
    // Points stay in order even if the clock is set back.
    const snapshot = new MetricSnapshot(Math.max(Date.now(), before.at + INTERVAL_MS), samples);
    this.#recordedAt = performance.now();
    if (this.#points.push(pointOf(before, snapshot)) > MAX_POINTS) this.#points.shift();
    this.servers.record(before, snapshot);
    this.#snapshots.push(snapshot);
    while (this.#snapshots.length > 2 && this.minuteAgo.at < snapshot.at - MINUTE_MS) this.#snapshots.shift();
  }
}
