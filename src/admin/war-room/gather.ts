import { z } from 'zod';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import type { AdminCall } from '../../sdk/admin.js';
import { type AdminRoute, readInput } from '../../sdk/index.js';
import { VERSION } from '../metrics.js';
import { readableAt } from '../roles.js';
import type { History } from './history.js';
import type { Monitor } from './monitor.js';
import type { Figures, FleetServer, RouteFigures, ServerFigures } from './page/figures.js';
import { latencyOf } from './reading.js';
import type { SaleCensus } from './sale-census.js';
import { saleFigures } from './sale-figures.js';
import { SalePicker } from './sale-picker.js';
import type { SaleTroubles } from './sale-troubles.js';

/** More than the page shows, since several limits may count one key. */
const MAX_KEYS = 32;
const MAX_BANS = 8;

const query = z.strictObject({ after: z.coerce.number().default(0), fresh: z.stringbool().default(false) });

export const pageAnswer = z
  .record(z.string(), z.unknown())
  .describe('Only for the page. Its shape may change with any release');

export interface FigureSources {
  readonly monitor: Monitor;
  readonly ledger: LiveLedger;
  routes(): readonly AdminRoute[];
}

/** All that the page shows, in one answer. A part that fails is null, and the rest is still served. */
export function figuresRoute(gateway: FigureSources, census: SaleCensus, troubles: SaleTroubles): AdminRoute {
  const { monitor } = gateway;
  const { history } = monitor;
  const picker = new SalePicker();

  async function handle(_params: unknown, input: unknown, call: AdminCall): Promise<Figures> {
    const { after, fresh } = readInput(query, input);
    const unanswered: string[] = [];

    async function ask<Answer>(path: string, input = {}): Promise<Answer | null> {
      const route = readableAt(gateway.routes(), path, call.caller);
      try {
        return route
          ? ((await within(CALL_TIMEOUT_MS, Promise.resolve(route.handle({}, input, call)))) as Answer)
          : null;
      } catch {
        unanswered.push(path);
        return null;
      }
    }

    const [counted, overview] = await Promise.all([census.read(fresh), monitor.fleet()]);
    const { shown, catalogue } = picker.pick(gateway.ledger, counted);
    const [sales, routes, rooms, switches, top, bans, config] = await Promise.all([
      Promise.all(shown.map((sale) => saleFigures(gateway.ledger, sale, troubles))),
      ask<RouteFigures[]>('/v1/routes'),
      ask<Figures['rooms']>('/v1/rooms'),
      ask<Figures['switches']>('/v1/switches'),
      ask<Figures['top']>('/v1/limits/top', { limit: String(MAX_KEYS) }),
      ask<Figures['bans']>('/v1/bans', { limit: String(MAX_BANS) }),
      ask<Figures['config']>('/v1/config'),
    ]);
    return {
      ...{ version: VERSION, started_at: history.startedAt, now: Date.now(), traffic: history.pointsAfter(after) },
      ...{ measured_at: history.latest.at, latency: latencies(history) },
      ...{ ...overview, servers: withLatency(overview.servers, history) },
      ...{ caller: call.caller, troubles: counted.summaries },
      ...{ routes: routes ?? [], sales, catalogue, rooms, switches, top, bans, config, unanswered },
    };
  }
  const summary = 'What the war room shows';
  return { method: 'GET', path: '/war-room/figures', summary, query, answer: pageAnswer, handle };
}

function latencies({ latest, minuteAgo, loopLag }: History): Figures['latency'] {
  return {
    shop: latencyOf(latest.since(minuteAgo, 'sluice_upstream_duration_seconds')),
    store: latencyOf(latest.since(minuteAgo, 'sluice_store_duration_seconds')),
    loop: loopLag,
  };
}

function withLatency(servers: readonly FleetServer[], { latest, minuteAgo }: History): ServerFigures[] {
  const durations = latest.since(minuteAgo, 'sluice_upstream_duration_seconds');
  return servers.map((server) => {
    const own = durations.filter(
      ({ labels }) => labels.upstream === server.upstream && labels.server === server.origin,
    );
    return { ...server, latency: latencyOf(own) };
  });
}
