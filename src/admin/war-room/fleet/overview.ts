import type { Figures, FleetFigures, FleetServer, GatewayFigures, ServerReport } from '../page/figures.js';
import { sumRequests } from '../requests.js';
import { sumCalls } from '../server-watch.js';
import { type GatewayReport, SILENT_AFTER_MS } from './report.js';
import type { HeardGateway, OtherGateways } from './report-exchange.js';

export interface FleetOverview extends Pick<Figures, 'requests' | 'polls'> {
  readonly fleet: FleetFigures;
  readonly servers: FleetServer[];
}

/** Both from the least to the most alarming. */
const SERVER_STATES = ['unknown', 'answering', 'degraded', 'failing'];
const CIRCUIT_STATES = ['closed', 'half_open', 'open'];

interface ListedGateway extends HeardGateway {
  readonly state: GatewayFigures['state'];
}

/** Puts the gateways' reports together. `others` is undefined without Redis, and `older` are names without a report. */
export function overviewOf(
  own: GatewayReport,
  others: OtherGateways | undefined,
  older: readonly string[],
): FleetOverview {
  const { heard = [], isCurrent = true } = others ?? {};
  const all: ListedGateway[] = [
    { id: own.id, report: own, age: 0, state: 'live' },
    ...heard.map((gateway) => ({ ...gateway, state: stateOf(gateway, isCurrent) })),
  ];
  const listed = all.filter((gateway) => !all.some((other) => hasReplaced(other, gateway)));
  const gateways = [
    ...listed.map((gateway) => describeGateway(gateway, own)),
    ...older.map((name) => withoutReport(name, 'older')),
  ].sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }) || a.id.localeCompare(b.id));

  // What a gateway did before it went quiet stays in the totals, but it is not what is happening now.
  const live = listed.flatMap(({ report, state }) => (report && state === 'live' ? report : []));
  const counted = listed.flatMap(({ report, state }) => (report ? { report, share: Number(state === 'live') } : []));
  return {
    fleet: { redis: others ? (isCurrent ? 'up' : 'down') : 'none', gateways },
    requests: sumRequests(
      counted.flatMap(({ report, share }) =>
        report.requests.map((series) => ({ ...series, last_minute: share * series.last_minute })),
      ),
    ),
    polls: {
      total: counted.reduce((sum, { report }) => sum + report.polls.total, 0),
      last_minute: live.reduce((sum, { polls }) => sum + polls.last_minute, 0),
    },
    servers: mergeServers(live),
  };
}

function stateOf({ report, age }: HeardGateway, isCurrent: boolean): GatewayFigures['state'] {
  if (report?.stopped) return 'stopped';
  if (!isCurrent) return 'unknown';
  if (age > SILENT_AFTER_MS) return 'silent';
  return report ? 'live' : 'unreadable';
}

/** Whether `old` has been restarted as `next`: on the same host and port. */
function hasReplaced(next: ListedGateway, old: ListedGateway): boolean {
  if (
    !next.report ||
    !old.report ||
    old.state === 'live' ||
    old.state === 'unknown' ||
    next.report.name !== old.report.name
  )
    return false;
  return next.report.started_at > old.report.started_at;
}

const withoutReport = (name: string, state: GatewayFigures['state']): GatewayFigures => ({
  ...{ id: name, name, state, is_self: false, heard_ago: null, started_at: null },
  ...{ version: null, config_hash: null, load: null, problems: [] },
});

function describeGateway({ id, report, age, state }: ListedGateway, own: GatewayReport): GatewayFigures {
  if (!report) return { ...withoutReport(id, state), heard_ago: age / 1000 };
  const { name, version, config_hash, load } = report;
  const problems = [
    !report.store_up && 'store_down',
    !report.workers_answer && 'worker_stuck',
    report.reload_failed && 'reload_failed',
    load.workers_lagging > 0 && 'overloaded',
  ] as const;
  return {
    ...{ id, name, state, is_self: id === own.id, heard_ago: age / 1000 },
    ...{ started_at: new Date(report.started_at).toISOString(), version, config_hash },
    load: state === 'live' ? load : null,
    problems: state === 'live' ? problems.filter((problem) => problem !== false) : [],
  };
}

function groupsOf<Item>(items: readonly Item[], keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>(items.map((item) => [keyOf(item), []]));
  for (const item of items) groups.get(keyOf(item))?.push(item);
  return [...groups.values()];
}

/** Each server once, in the worst state in which any gateway finds it. */
function mergeServers(reports: readonly GatewayReport[]): FleetServer[] {
  const views = reports.flatMap(({ name, servers }) => servers.map((server) => ({ ...server, gateway: name })));
  const worst = <Item extends { state: string }>(items: readonly Item[], order: readonly string[]) =>
    items.reduce((a, b) => (order.indexOf(b.state) > order.indexOf(a.state) ? b : a));
  const keyOf = ({ upstream, origin }: ServerReport) => `${upstream} ${origin}`;
  return groupsOf(views, keyOf).map((same) => {
    const { gateway: _gateway, ...server } = worst(same, SERVER_STATES);
    const circuits = groupsOf(
      same.flatMap(({ circuits }) => circuits),
      ({ route }) => route,
    );
    const isWellForSome = server.fault !== null && same.some(({ state }) => state === 'answering');
    return {
      ...server,
      healthy: same.every(({ healthy }) => healthy),
      calls: sumCalls(same.map(({ calls }) => calls)),
      waiting: same.reduce((sum, { waiting }) => sum + waiting, 0),
      circuits: circuits.map((ofRoute) => worst(ofRoute, CIRCUIT_STATES)),
      only_for: isWellForSome ? same.filter(({ fault }) => fault).map(({ gateway }) => gateway) : [],
    };
  });
}
