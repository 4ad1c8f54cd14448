import type { Upstream } from '../../sdk/index.js';
import type { Calls, ServerHealth, ServerReport } from './page/figures.js';
import type { MetricSnapshot } from './reading.js';

const MINUTE_MS = 60_000;
/** A server is judged by this much of its latest traffic, so that it is cleared soon after it recovers. */
const JUDGED_MS = 10_000;
/** A server hangs once calls have waited this long without one answer. Its timeout may be far longer. */
const HANGING_MS = 5000;
const ERRORS_SHARE = 0.05;
/** One impatient client says little of the server. */
const MIN_ABANDONED = 5;

const FAULTS = ['server_error', 'failed', 'timed_out', 'not_sent'] as const;
/** By the value of `sluice_circuit_state`. */
const CIRCUIT_STATES = ['closed', 'half_open', 'open'] as const;

export const noCalls = (): Calls => ({
  answered: 0,
  server_error: 0,
  failed: 0,
  timed_out: 0,
  abandoned: 0,
  not_sent: 0,
});

export function sumCalls(all: readonly Calls[]): Calls {
  const total = noCalls();
  for (const calls of all) for (const result of Object.keys(total) as (keyof Calls)[]) total[result] += calls[result];
  return total;
}

/** One server's last minute, a second at a time. */
class ServerMinute {
  waiting = 0;
  /** Only the seconds in which a call ended. */
  #seconds: { at: number; calls: Calls }[] = [];
  #unansweredSince: number | undefined;
  #hungAt: number | undefined;

  get calls(): Calls {
    return sumCalls(this.#seconds.map(({ calls }) => calls));
  }

  record(at: number, calls: Calls, waiting: number): void {
    this.waiting = waiting;
    this.#seconds = this.#seconds.filter((second) => second.at > at - MINUTE_MS);
    if (Object.values(calls).some(Boolean)) this.#seconds.push({ at, calls });
    const hasReacted = calls.answered + calls.server_error + calls.failed > 0;
    this.#unansweredSince = waiting > 0 && !hasReacted ? (this.#unansweredSince ?? at) : undefined;
    // That the clients have given up does not show that it works again.
    if (hasReacted || at - (this.#hungAt ?? at) > MINUTE_MS) this.#hungAt = undefined;
    if (at - (this.#unansweredSince ?? at) >= HANGING_MS) this.#hungAt = at;
  }

  get health(): ServerHealth {
    if (this.#hungAt !== undefined) return { state: 'failing', fault: 'hanging' };
    const from = (this.#seconds.at(-1)?.at ?? 0) - JUDGED_MS;
    const calls = sumCalls(this.#seconds.filter(({ at }) => at > from).map(({ calls }) => calls));
    const faults = FAULTS.reduce((sum, fault) => sum + calls[fault], 0);
    const share = faults / (faults + calls.answered);
    const fault = FAULTS.reduce((worst, other) => (calls[other] > calls[worst] ? other : worst));
    if (share >= ERRORS_SHARE) return { state: share > 0.5 ? 'failing' : 'degraded', fault };
    if (calls.abandoned >= Math.max(MIN_ABANDONED, calls.answered)) return { state: 'degraded', fault: 'abandoned' };
    return { state: calls.answered > 0 ? 'answering' : 'unknown', fault: null };
  }
}

const keyOf = ({ upstream, server }: Record<string, string>) => `${upstream} ${server}`;

/** Judges the shop's servers by this gateway's own calls to them. It needs no health check and no breaker. */
export class ServerWatch {
  #minutes = new Map<string, ServerMinute>();

  record(before: MetricSnapshot, snapshot: MetricSnapshot): void {
    const ended = new Map<string, Calls>();
    for (const { labels, value } of snapshot.since(before, 'sluice_upstream_calls_total')) {
      const calls = ended.get(keyOf(labels)) ?? noCalls();
      calls[labels.result as keyof Calls] = value;
      ended.set(keyOf(labels), calls);
    }
    // Only the servers of the live config have this gauge, so the others are forgotten.
    const minutes = snapshot.series('sluice_upstream_waiting').map(({ labels, value: waiting }) => {
      const minute = this.#minutes.get(keyOf(labels)) ?? new ServerMinute();
      minute.record(snapshot.at, ended.get(keyOf(labels)) ?? noCalls(), waiting);
      return [keyOf(labels), minute] as const;
    });
    this.#minutes = new Map(minutes);
  }

  describe({ name: upstream, servers }: Upstream, latest: MetricSnapshot): ServerReport[] {
    const circuits = latest.series('sluice_circuit_state');
    return servers.map(({ origin, healthy }) => {
      const { health, calls, waiting } = this.#minutes.get(keyOf({ upstream, server: origin })) ?? new ServerMinute();
      return {
        ...{ upstream, origin, healthy, ...health, calls, waiting },
        circuits: circuits
          .filter(({ labels }) => labels.server === origin)
          .map(({ labels: { route = '' }, value }) => ({ route, state: CIRCUIT_STATES[value] ?? 'open' })),
      };
    });
  }
}
