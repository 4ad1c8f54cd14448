import { z } from 'zod';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import type { AdminCall } from '../../sdk/admin.js';
import { type AdminRoute, readInput } from '../../sdk/index.js';
import { VERSION } from '../metrics.js';
import type { History } from './history.js';
import type { Figures, Requests, RouteFigures, ServerFigures } from './page/figures.js';
import { latencyOf } from './reading.js';
import { saleFigures } from './sale-figures.js';
import { SalePicker } from './sale-picker.js';
import { SaleTroubles } from './sale-troubles.js';

const MAX_KEYS = 8;

/** By the value of `sluice_circuit_state`. */
const CIRCUIT_STATES = ['closed', 'half_open', 'open'] as const;

const query = z.strictObject({ after: z.coerce.number().default(0) });

interface ListedUpstream {
  name: string;
  servers: { origin: string; healthy: boolean }[];
}

interface FigureSources {
  readonly ledger: LiveLedger;
  routes(): readonly AdminRoute[];
}

/** All that the page shows, in one answer. A part that fails is null, and the rest is still served. */
export function figuresRoute(gateway: FigureSources, history: History): AdminRoute {
  const picker = new SalePicker();
  const troubles = new SaleTroubles(gateway);

  async function handle(_params: unknown, input: unknown, call: AdminCall): Promise<Figures> {
    const { after } = readInput(query, input);
    const unanswered: string[] = [];

    async function ask<Answer>(path: string, input = {}): Promise<Answer | null> {
      const route = gateway.routes().find((route) => route.method === 'GET' && route.path === path);
      try {
        return route
          ? ((await within(CALL_TIMEOUT_MS, Promise.resolve(route.handle({}, input, call)))) as Answer)
          : null;
      } catch {
        unanswered.push(path);
        return null;
      }
    }

    const survey = await troubles.survey();
    const { shown, catalogue } = await picker.pick(gateway.ledger, survey);
    const [sales, routes, upstreams, rooms, switches, top, bans, config] = await Promise.all([
      Promise.all(shown.map((sale) => saleFigures(gateway.ledger, sale, troubles))),
      ask<RouteFigures[]>('/v1/routes'),
      ask<ListedUpstream[]>('/v1/upstreams'),
      ask<Figures['rooms']>('/v1/rooms'),
      ask<Figures['switches']>('/v1/switches'),
      ask<Figures['top']>('/v1/limits/top', { limit: String(MAX_KEYS) }),
      ask<Figures['bans']>('/v1/bans', { limit: String(MAX_KEYS) }),
      ask<Figures['config']>('/v1/config'),
    ]);
    return {
      ...{ version: VERSION, started_at: history.startedAt, now: Date.now(), traffic: history.pointsAfter(after) },
      ...measurements(history),
      servers: (upstreams ?? []).flatMap((upstream) => describeServers(upstream, history)),
      troubles: survey.summaries,
      ...{ routes: routes ?? [], sales, catalogue, rooms, switches, top, bans, config, unanswered },
    };
  }
  const summary = 'What the war room shows';
  const answer = z.record(z.string(), z.unknown()).describe('Only for the page. Its shape may change with any release');
  return { method: 'GET', path: '/war-room/figures', summary, query, answer, handle };
}

function measurements(history: History) {
  const { latest, minuteAgo } = history;
  const lastMinute = latest.since(minuteAgo, 'sluice_requests_total');
  const loops = latest.since(minuteAgo, 'sluice_event_loop_lag_seconds').flatMap((worker) => latencyOf([worker]) ?? []);
  return {
    measured_at: latest.at,
    requests: latest
      .series('sluice_requests_total')
      .map(
        ({ labels, value }, index) => ({ ...labels, total: value, last_minute: lastMinute[index]?.value }) as Requests,
      ),
    latency: {
      shop: latencyOf(latest.since(minuteAgo, 'sluice_upstream_duration_seconds')),
      store: latencyOf(latest.since(minuteAgo, 'sluice_store_duration_seconds')),
      loop: loops.sort((a, b) => b.p99 - a.p99)[0] ?? null,
    },
    connections: latest.total('sluice_connections'),
    workers_lagging: latest.total('sluice_workers_lagging'),
  };
}

function describeServers({ name, servers }: ListedUpstream, { latest, minuteAgo }: History): ServerFigures[] {
  const durations = latest.since(minuteAgo, 'sluice_upstream_duration_seconds');
  return servers.map(({ origin, healthy }) => ({
    upstream: name,
    origin,
    healthy,
    latency: latencyOf(durations.filter(({ labels }) => labels.upstream === name && labels.server === origin)),
    circuits: latest
      .series('sluice_circuit_state')
      .filter(({ labels }) => labels.server === origin)
      .map(({ labels: { route = '' }, value }) => ({ route, state: CIRCUIT_STATES[value] ?? 'open' })),
  }));
}
