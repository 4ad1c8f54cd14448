// What the gateway tells the page. Times are milliseconds since 1970 unless they are text, and durations are seconds.

export type Role = 'read' | 'operate' | 'admin';

export interface Figures {
  /** Whose token the page has. */
  caller: { name: string; role: Role };
  version: string;
  started_at: number;
  now: number;
  /** When every worker last answered. */
  measured_at: number;
  routes: RouteFigures[];
  fleet: FleetFigures;
  /** Of all gateways: the requests that were meant for the shop, and those for Sluice's own addresses. */
  requests: Requests[];
  polls: Pick<Requests, 'total' | 'last_minute'>;
  /** Of this gateway. */
  traffic: Point[];
  /** Of this gateway, over the last minute; null if nothing was measured. */
  latency: Record<'shop' | 'store' | 'loop', Latency | null>;
  servers: ServerFigures[];
  /** The sales that have a panel. */
  sales: SaleFigures[];
  /** Of all sales, with a panel or without. */
  troubles: TroubleSummary[];
  /** Null if the gateway has no ledger. */
  catalogue: CatalogueFigures | null;
  // Answers of admin routes: null if this config has no such route, or if it is among the `unanswered`.
  rooms: RoomFigures[] | null;
  switches: Switch[] | null;
  top: { keys: HeavyKey[] } | null;
  bans: { bans: BanFigures[]; total: number } | null;
  config: ConfigFigures | null;
  unanswered: string[];
}

export interface RouteFigures {
  name: string;
  chain: string[];
}

export interface Requests {
  route: string;
  plugin: string;
  outcome: string;
  total: number;
  last_minute: number;
}

/** The traffic since the point before, in figures a second. */
export interface Point {
  at: number;
  /** The requests that were meant for the shop, by the layer that ended them. */
  rates: Record<string, number>;
  polls: number;
  /** Calls to the shop, and those of them that no client was waiting for, such as deliveries of queued orders. */
  sent: number;
  own_calls: number;
}

export interface Latency {
  median: number;
  p99: number;
}

export interface FleetFigures {
  /** While it is down, the other gateways are as last heard. */
  redis: 'up' | 'down' | 'none';
  gateways: GatewayFigures[];
}

export interface GatewayFigures {
  id: string;
  name: string;
  /** `older` sends no reports, and `unreadable` sends some that this version cannot read. */
  state: 'live' | 'silent' | 'stopped' | 'unknown' | 'older' | 'unreadable';
  is_self: boolean;
  heard_ago: number | null;
  started_at: string | null;
  version: string | null;
  config_hash: string | null;
  /** Null unless it is live. `requests` and `sent` are figures a second. */
  load: {
    requests: number;
    sent: number;
    connections: number;
    loop_lag: number | null;
    workers_lagging: number;
  } | null;
  problems: ('store_down' | 'worker_stuck' | 'reload_failed' | 'overloaded')[];
}

/** By the `result` of `sluice_upstream_calls_total`. */
export type Calls = Record<'answered' | 'server_error' | 'failed' | 'timed_out' | 'abandoned' | 'not_sent', number>;

export interface ServerHealth {
  state: 'failing' | 'degraded' | 'answering' | 'unknown';
  /** The commonest way in which it fails. */
  fault: Exclude<keyof Calls, 'answered'> | 'hanging' | null;
}

/** A server as one gateway sees it. */
export interface ServerReport extends ServerHealth {
  upstream: string;
  origin: string;
  /** False if it has health checks, and fails them. */
  healthy: boolean;
  /** In the last minute. */
  calls: Calls;
  waiting: number;
  circuits: { route: string; state: 'closed' | 'half_open' | 'open' }[];
}

export interface FleetServer extends ServerReport {
  /** The gateways for which it has a fault, if it answers others well. */
  only_for: string[];
}

export interface ServerFigures extends FleetServer {
  /** At this gateway. */
  latency: Latency | null;
}

export interface SaleFigures {
  name: string;
  state: string;
  store_up: boolean;
  /** The last known stock. Null if the store has never answered, or the sale is frozen. */
  stock: Stock | null;
  /** Why a frozen sale cannot be recovered without an operator, and what to run. */
  recovery: string | null;
  /** The `stock` in this gateway's file, if it is not the one in force. */
  file_stock: number | null;
  oldest_queued: number;
  /** Whether any of its orders has ever been queued. */
  has_queued: boolean;
  /** The oldest few claims in doubt; null if the store did not list them. */
  doubts: DoubtFigures[] | null;
  /** Queued orders that were given up, and payments that have no unit; null if none is known. */
  failed: ClaimList | null;
  refund_due: ClaimList | null;
}

export interface ClaimList {
  count: number;
  /** There are more than `count`. */
  has_more: boolean;
  oldest: ClaimFigures[];
}

export interface SaleTrouble {
  kind: 'store_down' | 'frozen' | 'refund_due' | 'failed' | 'in_doubt' | 'backlog' | 'paused' | 'file_stock';
  /** Claims for `refund_due` and `failed`, units for `in_doubt`, and the file's figure for `file_stock`. */
  count?: number;
  has_more?: boolean;
}

export interface TroubleSummary {
  kind: SaleTrouble['kind'];
  /** How many sales have it. */
  sales: number;
  first: (SaleTrouble & { sale: string })[];
}

export interface CatalogueFigures {
  /** Whether the store's catalogue can be read. */
  up: boolean;
  /** Whether this gateway has ever had it. */
  known: boolean;
  /** How many of the sales without a panel are in each state. */
  others: Record<string, number>;
  /** How many sales need attention and have no panel. */
  troubled: number;
  /** How many sales have not been searched for failed orders and due refunds yet. */
  unchecked: number;
}

export interface Stock {
  stock: number;
  total: number;
  available: number;
  held: number;
  in_doubt: number;
  sold: number;
  queued: number;
  paused: boolean;
  starts_at: string | null;
}

export interface ClaimFigures {
  id: string;
  /** The page sends it back with a settlement, which the store refuses if the claim has changed since. */
  version: string;
  quantity: number;
  claimed_at: string | null;
  order: string | null;
  failure: string | null;
}

export interface DoubtFigures extends ClaimFigures {
  /** The request whose result is unknown. */
  about: 'order' | 'payment';
}

export interface RoomFigures {
  sale: string;
  waiting: number;
  admitted: number;
  rate: number;
  store_up: boolean;
}

export interface Switch {
  name: string;
  on: boolean;
  file: boolean;
  source: 'file' | 'admin';
}

export interface LimitKey {
  id: string;
  by: string[] | null;
  value: string | null;
}

export interface HeavyKey extends LimitKey {
  limit: string;
  requests: number;
  refused: number;
}

export interface BanFigures extends LimitKey {
  until: string;
}

export interface ConfigFigures {
  file: string;
  hash: string;
  loaded_at: string;
  last_reload: null | {
    at: string;
    trigger: string;
    ok: boolean;
    errors: string[];
    changes: string[];
    needs_restart: string[];
    conflicts?: string[];
  };
}
