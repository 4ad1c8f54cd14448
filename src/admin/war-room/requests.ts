import type { Sample } from '../../telemetry/metric-registry.js';
import type { Point, Requests } from './page/figures.js';
import type { MetricSnapshot } from './reading.js';

// A request for one of Sluice's own addresses, such as a waiting room's poll, was never meant for the shop. So it is
// not one that a layer has kept from the shop, and is counted apart.

/** The `plugin` of a request that passed its whole chain. */
const SHOP = 'upstream';

const keyOf = ({ route, plugin, outcome }: Partial<Requests>) => JSON.stringify([route, plugin, outcome]);
const sumOf = (samples: readonly Sample[]) => samples.reduce((sum, { value }) => sum + value, 0);

/** Adds up the series that have the same route, plugin and outcome. */
export function sumRequests(all: Iterable<Requests>): Requests[] {
  const sums = new Map<string, Requests>();
  for (const series of all) {
    const { total = 0, last_minute = 0 } = sums.get(keyOf(series)) ?? {};
    sums.set(keyOf(series), { ...series, total: total + series.total, last_minute: last_minute + series.last_minute });
  }
  return [...sums.values()];
}

/** The requests that were meant for the shop. `last_minute` counts those since `earlier`. */
export function shopRequests(earlier: MetricSnapshot, latest: MetricSnapshot): Requests[] {
  const read = (name: 'sluice_requests_total' | 'sluice_endpoint_requests_total', sign: number) => {
    const gains = latest.since(earlier, name);
    return latest.series(name).map(({ labels: { route = '', plugin = '', outcome = '' }, value }, index) => ({
      ...{ route, plugin, outcome },
      ...{ total: sign * value, last_minute: sign * (gains[index]?.value ?? 0) },
    }));
  };
  const series = sumRequests([...read('sluice_requests_total', 1), ...read('sluice_endpoint_requests_total', -1)]);
  return series.filter(({ total }) => total > 0);
}

export const pollsSince = (earlier: MetricSnapshot, latest: MetricSnapshot): number =>
  sumOf(latest.since(earlier, 'sluice_endpoint_requests_total'));

/** The traffic between two snapshots. */
export function pointOf(before: MetricSnapshot, snapshot: MetricSnapshot): Point {
  const seconds = (snapshot.at - before.at) / 1000;
  const rates = new Map<string, number>();
  for (const { plugin, last_minute: gain } of shopRequests(before, snapshot)) {
    if (gain > 0) rates.set(plugin, (rates.get(plugin) ?? 0) + gain / seconds);
  }
  const calls = snapshot
    .since(before, 'sluice_upstream_calls_total')
    .filter(({ labels }) => labels.result !== 'not_sent');
  const sent = sumOf(calls) / seconds;
  return {
    at: snapshot.at,
    rates: Object.fromEntries(rates),
    polls: pollsSince(before, snapshot) / seconds,
    sent,
    own_calls: Math.max(0, sent - (rates.get(SHOP) ?? 0)),
  };
}
