import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import type { AdminConfig } from '../config/config.js';
import { AdminProblem, type AdminRoute } from '../sdk/index.js';
import { logSamples } from '../telemetry/log.js';
import type { Sample } from '../telemetry/metric-registry.js';
import { authorise } from './authorise.js';
import { SMALL_BODY } from './body.js';
import { type AdminAnswer, type Endpoint, endpointOf, json } from './endpoint.js';
import { ledgerSamples, METRICS_TYPE, renderMetrics } from './metrics.js';
import type { SaleSources } from './sales/editor.js';
import { IMPORT_BODY } from './sales/import.js';
import { saleEndpoints } from './sales/routes.js';
import { settlementRoutes } from './settlements.js';
import { assetAt } from './war-room/assets.js';
import type { Monitor } from './war-room/monitor.js';
import { warRoomEndpoints } from './war-room/routes.js';
import { whoami } from './whoami.js';

const MAX_CONNECTIONS = 1024;
const HEADERS_TIMEOUT_MS = 10_000;

export interface AdminSources extends SaleSources {
  readonly monitor: Monitor;
  ready(): boolean;
  /** The admin routes of the live config. */
  routes(): readonly AdminRoute[];
  /** From every worker. */
  samples(): Promise<Sample[]>;
}

/** The admin port. */
export class AdminServer {
  readonly #config: AdminConfig;
  readonly #gateway: AdminSources;
  /** Those that keep state between requests. */
  readonly #endpoints: readonly Endpoint[];
  readonly #stopping = new AbortController();
  readonly #server: Server;

  constructor(config: AdminConfig, gateway: AdminSources) {
    this.#config = config;
    this.#gateway = gateway;
    this.#endpoints = [whoami, ...saleEndpoints(gateway, this.#stopping.signal), ...warRoomEndpoints(gateway)];
    const limits = {
      headersTimeout: HEADERS_TIMEOUT_MS,
      // Each route has its own limit for a body. This is the longest.
      requestTimeout: HEADERS_TIMEOUT_MS + IMPORT_BODY.ms,
      connectionsCheckingInterval: 1000,
    };
    this.#server = createServer(limits, (request, response) => this.#serve(request, response));
    this.#server.maxConnections = MAX_CONNECTIONS;
  }

  get address(): AddressInfo {
    return this.#server.address() as AddressInfo;
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.#config.listen), 'listening');
  }

  /** Lets requests in flight finish, which the store's time limit bounds. */
  async close(): Promise<void> {
    this.#stopping.abort();
    if (!this.#server.listening) return;
    const timer = setTimeout(() => this.#server.closeAllConnections(), 1000);
    await once(this.#server.close(), 'close');
    clearTimeout(timer);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [status, headers, body] = await this.#answer(request).catch((error: unknown) => {
      if (!(error instanceof AdminProblem)) this.#gateway.log.error({ err: error }, 'admin request failed');
      const { status, reason, message, extras } =
        error instanceof AdminProblem ? error : new AdminProblem(500, 'internal_error', 'See the log.');
      const problem = { title: STATUS_CODES[status], status, reason, detail: message, ...extras.members };
      return json(status, problem, { 'Content-Type': 'application/problem+json', ...extras.headers });
    });
    response
      .writeHead(status, { 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff', ...headers })
      .end(body);
    if (!request.complete) limitUnreadBody(request);
  }

  async #answer(request: IncomingMessage): Promise<AdminAnswer> {
    const [path = '', query] = (request.url ?? '').split(/\?(.*)/);
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    const gateway = this.#gateway;
    if (method === 'GET' && path === '/healthz') return json(200, { status: 'ok' });
    if (method === 'GET' && path === '/readyz') {
      return gateway.ready() ? json(200, { status: 'ready' }) : json(503, { status: 'not_ready' });
    }
    if (method === 'GET' && path === '/metrics') {
      const samples = [...(await gateway.samples()), ...ledgerSamples(gateway.ledger), ...logSamples()];
      return [200, { 'Content-Type': METRICS_TYPE }, await renderMetrics(samples)];
    }
    const asset = method === 'GET' && (await assetAt(path));
    if (asset) return [200, asset.headers, asset.body];

    const caller = authorise(request, this.#config.token);
    const others = [...settlementRoutes(gateway.ledger), ...gateway.routes()];
    const routes = [...this.#endpoints, ...others.map(endpointOf)];
    const matches = routes.flatMap((route) => {
      const params = paramsOf(route.path, path);
      return params ? [{ route, params }] : [];
    });
    const found = matches.find(({ route }) => route.method === method);
    if (!found) {
      const Allow = [...new Set(matches.map(({ route }) => route.method))].join(', ');
      if (!Allow) throw new AdminProblem(404, 'not_found', 'There is no such admin route.');
      throw new AdminProblem(405, 'bad_request', `Use ${Allow}.`, { headers: { Allow } });
    }
    const { route, params } = found;
    const call = { caller, changed() {}, unchanged() {} };
    return route.respond({ params, query: Object.fromEntries(new URLSearchParams(query)), message: request, call });
  }
}

/** Node reads and drops the rest of a refused request, so that its sender gets the answer. That too has a time limit. */
function limitUnreadBody(request: IncomingMessage): void {
  setTimeout(() => request.complete || request.socket.destroy(), SMALL_BODY.ms).unref();
}

function paramsOf(pattern: string, path: string): Record<string, string> | undefined {
  const match = new RegExp(`^${pattern.replace(/:(\w+)/g, '(?<$1>[^/]+)')}$`).exec(path);
  if (!match) return undefined;
  return Object.fromEntries(Object.entries(match.groups ?? {}).map(([name, value]) => [name, percentDecode(value)]));
}
