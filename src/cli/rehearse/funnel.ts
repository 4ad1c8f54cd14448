import { GATEWAY_LAYER, UPSTREAM_LAYER } from '../../server/plugins/loader.js';
import type { AdminPort } from './admin.js';

/** The metrics do not say how the chains are ordered, so layers are shown as they usually stand. */
const FIRST = [
  GATEWAY_LAYER,
  'challenge',
  'waiting-room',
  'cache',
  'rate-limit',
  'random-fail',
  'hash-route',
  'circuit-breaker',
];
const LAST = ['stock-gate', 'checkout', UPSTREAM_LAYER];

/** `sluice_requests_total` by plugin and outcome. It counts each request once, at the layer that ended it. */
export type Counts = Map<string, Record<string, number>>;

export interface FunnelLayer {
  layer: string;
  ended: number;
  outcomes: Record<string, number>;
}

export async function readCounts(ports: readonly AdminPort[]): Promise<Counts> {
  const counts: Counts = new Map();
  const metrics = (await Promise.all(ports.map((port) => port.metrics()))).join('\n');
  for (const [, labels = '', value] of metrics.matchAll(/^sluice_requests_total\{(.*)\} (\S+)$/gm)) {
    const label = (name: string) => new RegExp(`${name}="([^"]*)"`).exec(labels)?.[1] ?? '';
    const outcomes = counts.get(label('plugin')) ?? {};
    outcomes[label('outcome')] = (outcomes[label('outcome')] ?? 0) + Number(value);
    counts.set(label('plugin'), outcomes);
  }
  return counts;
}

/** What each layer ended between two readings. */
export function funnelBetween(before: Counts, after: Counts): FunnelLayer[] {
  const others = [...after.keys()].filter((layer) => !LAST.includes(layer));
  return [...new Set([...FIRST, ...others, ...LAST])].flatMap((layer) => {
    const risen = Object.entries(after.get(layer) ?? {})
      .map(([outcome, count]) => [outcome, count - (before.get(layer)?.[outcome] ?? 0)] as const)
      .filter(([, count]) => count > 0);
    const ended = risen.reduce((sum, [, count]) => sum + count, 0);
    return ended > 0 ? { layer, ended, outcomes: Object.fromEntries(risen) } : [];
  });
}
