import type { Config } from '../../config/config.js';
import type { ChainEntry, Route } from '../plugins/route.js';
import { LOOPBACK } from './loopback-server.js';

const MAX_ROUTES = 4;

/** A sale that sells out in the first wave of buyers, one that never does, and one that has yet to start. */
export const SKUS = { scarce: '1', ample: '2', upcoming: '3' };

const HOUR_MS = 3_600_000;
const UNREACHED = 1_000_000;

/** The options that a real step has and that choose which of its code runs. */
interface RealOptions {
  limits?: { algorithm?: string }[];
  above?: unknown;
  adaptive?: unknown;
}

const gateLike = ({ stock }: ChainEntry) => ({
  'stock-gate': { sku: 'body.sku', quantity: 'body.quantity', on_success: stock.holds ? 'hold' : 'sell' },
});

/**
 * What stands in for a step of each built-in plugin. Other plugins are left out, and no real step's address, file or
 * secret is copied, so a stand-in can reach nothing. None of the limits is ever met.
 */
const STAND_INS = new Map<string, (options: RealOptions, entry: ChainEntry) => object>([
  ['cache', () => ({ cache: { ttl: '1m' } })],
  [
    'rate-limit',
    ({ limits = [] }) => {
      const [first, last] = [limits[0]?.algorithm, limits.at(-1)?.algorithm];
      const rate = `${UNREACHED}/s`;
      return {
        'rate-limit': {
          limits: [
            { by: 'user', rate, algorithm: first },
            { by: 'ip', rate, algorithm: last },
          ],
        },
      };
    },
  ],
  [
    'random-fail',
    ({ above, adaptive }) => {
      if (adaptive) return { 'random-fail': { adaptive: { min_in_flight: UNREACHED } } };
      return { 'random-fail': above ? { above: `${UNREACHED}/s` } : { ratio: 0 } };
    },
  ],
  ['concurrency-limit', () => ({ 'concurrency-limit': { max: UNREACHED } })],
  ['hash-route', () => ({ 'hash-route': {} })],
  ['circuit-breaker', () => ({ 'circuit-breaker': {} })],
  ['stock-gate', (_options, entry) => gateLike(entry)],
  ['checkout', (_options, entry) => gateLike(entry)],
]);

export interface StandInRoute {
  readonly path: string;
  readonly takesOrders: boolean;
  readonly chain: object[];
}

/** One route for each of the first few distinct chains, those that claim stock first. Only `secret` leads to them. */
export function standInRoutes(routes: readonly Route[], secret: string): StandInRoute[] {
  const chains = new Map<string, Omit<StandInRoute, 'path'>>();
  for (const route of routes) {
    const steps = route.chain.flatMap((entry) => STAND_INS.get(entry.plugin)?.(entry.options ?? {}, entry) ?? []);
    const chain = [...new Map(steps.map((step) => [Object.keys(step)[0], step])).values()];
    chains.set(JSON.stringify(chain), { chain, takesOrders: chain.some((step) => 'stock-gate' in step) });
  }
  const sorted = [...chains.values()].sort((a, b) => Number(b.takesOrders) - Number(a.takesOrders));
  return sorted.slice(0, MAX_ROUTES).map((route, index) => ({ ...route, path: `/${secret}${index}` }));
}

/** The text of a gateway.yaml that runs the same code as `real`, before a stub shop and perhaps a stub Redis. */
export function standInConfig(
  real: Config,
  routes: readonly StandInRoute[],
  stubs: { shop: string; redis: string | undefined },
): string {
  const inHours = (hours: number) => new Date(Date.now() + hours * HOUR_MS).toISOString();
  const sales = {
    scarce: { sku: SKUS.scarce, stock: 20, starts_at: inHours(-1) },
    ample: { sku: SKUS.ample, stock: UNREACHED },
    upcoming: { sku: SKUS.upcoming, stock: 1, starts_at: inHours(1) },
  };
  return JSON.stringify({
    listen: `${LOOPBACK}:0`,
    fast_lane: real.fastLane,
    request_id: real.requestId,
    trusted_proxies: real.trustedProxies.length > 0 ? [LOOPBACK] : [],
    limits: { connections: 1000, drain_time: '100ms', loop_lag: 'off' },
    redis: stubs.redis,
    user: 'cookie.sid',
    upstreams: { shop: { servers: [stubs.shop] } },
    sales: routes.some(({ takesOrders }) => takesOrders) ? sales : undefined,
    routes: routes.map(({ path, chain }, index) => ({ name: `route-${index}`, match: { path: `${path}/*` }, chain })),
  });
}
