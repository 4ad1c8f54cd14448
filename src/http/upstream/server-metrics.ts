import type { Counter, Histogram, Metrics } from '../../sdk/index.js';

/** What one worker's calls say of one server. Each call adds to exactly one of the counters, when it ends. */
export class ServerMetrics {
  /** In seconds. */
  readonly latency: Histogram;
  readonly answered: Counter;
  /** The answer's status was 500 or above. */
  readonly serverError: Counter;
  /** There was no connection, or it broke. */
  readonly failed: Counter;
  readonly timedOut: Counter;
  /** The client left before the answer began. */
  readonly abandoned: Counter;
  /** The queue for a connection was full, or the request's deadline passed before it was written. */
  readonly notSent: Counter;
  /** Calls whose answer has not begun. */
  waiting = 0;

  constructor(metrics: Metrics, labels: { upstream: string; server: string }) {
    const help = "Time until the head of a server's answer, or until the timeout.";
    this.latency = metrics.histogram('sluice_upstream_duration_seconds', help, labels);
    const calls = (result: string) =>
      metrics.counter('sluice_upstream_calls_total', 'Calls to a server, by how they ended.', { ...labels, result });
    this.answered = calls('answered');
    this.serverError = calls('server_error');
    this.failed = calls('failed');
    this.timedOut = calls('timed_out');
    this.abandoned = calls('abandoned');
    this.notSent = calls('not_sent');
    metrics.gauge('sluice_upstream_waiting', "Calls that wait for a server's answer.", labels, () => this.waiting);
  }
}
