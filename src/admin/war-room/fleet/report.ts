import { z } from 'zod';
import { sumRequests } from '../requests.js';

// What a gateway tells the others of itself. This shape is written to Redis: see docs/storage.md.
// It holds no text of the config but the names of routes and servers, and nothing of any buyer.

/** A gateway reports this often while nothing changes, and every second otherwise. */
export const HEARTBEAT_MS = 4000;
/** Two missed heartbeats, and some slack. */
export const SILENT_AFTER_MS = 10_000;
/** A gateway that has stopped or fallen silent is listed for this long. */
export const KEEP_MS = 600_000;
export const MAX_GATEWAYS = 256;
const MAX_SERIES = 300;
const MAX_SERVERS = 100;
const MAX_CIRCUITS = 10;

const amount = z.number().nonnegative();
const counts = { total: amount, last_minute: amount };

export const loadSchema = z.object({
  requests: amount.describe('Requests a second'),
  sent: amount.describe("Calls a second to the shop, the gateway's own included"),
  connections: amount,
  loop_lag: amount.nullable().describe("The last minute's p99 of the slowest worker, in seconds"),
  workers_lagging: amount.describe('Workers that shed requests'),
});

const serverSchema = z.object({
  ...{ upstream: z.string(), origin: z.string(), healthy: z.boolean(), waiting: amount },
  state: z.enum(['failing', 'degraded', 'answering', 'unknown']),
  fault: z.enum(['server_error', 'failed', 'timed_out', 'not_sent', 'abandoned', 'hanging']).nullable(),
  calls: z.object({
    ...{ answered: amount, server_error: amount, failed: amount },
    ...{ timed_out: amount, abandoned: amount, not_sent: amount },
  }),
  circuits: z.array(z.object({ route: z.string(), state: z.enum(['closed', 'half_open', 'open']) })),
});

const reportSchema = z.object({
  ...{ id: z.string(), name: z.string(), version: z.string(), started_at: amount, stopped: z.boolean() },
  ...{ config_hash: z.string().nullable(), reload_failed: z.boolean() },
  ...{ store_up: z.boolean(), workers_answer: z.boolean(), load: loadSchema },
  requests: z.array(z.object({ route: z.string(), plugin: z.string(), outcome: z.string(), ...counts })),
  polls: z.object(counts),
  servers: z.array(serverSchema),
});

export type GatewayReport = z.output<typeof reportSchema>;

/** Undefined for text that this version cannot read. */
export function readReport(text: string): GatewayReport | undefined {
  try {
    return reportSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

const first = <Item>(items: readonly Item[], limit: number, goesFirst: (item: Item) => boolean): Item[] =>
  [...items.filter(goesFirst), ...items.filter((item) => !goesFirst(item))].slice(0, limit);

/** Cuts a report to its limits. The smallest series lose their route and keep their counts, and trouble goes first. */
export function bounded(report: GatewayReport): GatewayReport {
  const series = report.requests.toSorted((a, b) => b.total - a.total);
  const rest = series.slice(MAX_SERIES).map((small) => ({ ...small, route: '_other' }));
  const servers = first(report.servers, MAX_SERVERS, ({ fault, healthy }) => fault !== null || !healthy);
  return {
    ...report,
    requests: [...series.slice(0, MAX_SERIES), ...sumRequests(rest)],
    servers: servers.map((server) => ({
      ...server,
      circuits: first(server.circuits, MAX_CIRCUITS, ({ state }) => state !== 'closed'),
    })),
  };
}
