import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import { createServer as createSecureServer, Server as SecureServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { AdminConfig } from '../config/config.js';
import { urlOf } from '../lib/listening-url.js';
import { AdminProblem, type AdminRoute } from '../sdk/index.js';
import { logSamples } from '../telemetry/log.js';
import type { Sample } from '../telemetry/metric-registry.js';
import { AuditedCall, viaOf } from './audit/call.js';
import type { AuditLog } from './audit/log.js';
import { auditRoute } from './audit/route.js';
import { Authoriser } from './authorise.js';
import { SMALL_BODY } from './body.js';
import { type AdminAnswer, type Endpoint, endpointOf, json } from './endpoint.js';
import { type LookUpSources, lookUpRoutes } from './look-ups/routes.js';
import { ledgerSamples } from './metrics.js';
import { type OpenEndpoint, openEndpoints } from './open-routes.js';
import { openApiEndpoint } from './openapi.js';
import { withCustomFirst, withCustomLast } from './precedence.js';
import { hasRole, requireRole, roleFor } from './roles.js';
import { findRoute } from './routes.js';
import { IMPORT_BODY } from './sales/import.js';
import { saleEndpoints } from './sales/routes.js';
import { settlementRoutes } from './settlements.js';
import { assetAt } from './war-room/assets.js';
import type { Monitor } from './war-room/monitor.js';
import { warRoomEndpoints } from './war-room/routes.js';
import { whoami } from './whoami.js';

const MAX_CONNECTIONS = 1024;
const HEADERS_TIMEOUT_MS = 10_000;

const LIMITS = {
  headersTimeout: HEADERS_TIMEOUT_MS,
  // Each route has its own limit for a body. This is the longest.
  requestTimeout: HEADERS_TIMEOUT_MS + IMPORT_BODY.ms,
  connectionsCheckingInterval: 1000,
};

const INTERNAL_ERROR = new AdminProblem(500, 'internal_error', 'See the log.');

const problemOf = (error: unknown) => (error instanceof AdminProblem ? error : INTERNAL_ERROR);

export interface AdminSources extends LookUpSources {
  /** That of the live config. */
  readonly config: AdminConfig;
  readonly audit: AuditLog;
  readonly monitor: Monitor;
  ready(): boolean;
  /** Whether one of `routes` is from a plugin that is not built in. */
  isCustom(route: AdminRoute): boolean;
  /** From every worker. */
  samples(): Promise<Sample[]>;
}

/** The admin port. */
export class AdminServer {
  readonly #gateway: AdminSources;
  readonly #authoriser: Authoriser;
  readonly #open: readonly OpenEndpoint[];
  /** Those that are the same for every config. */
  readonly #endpoints: readonly Endpoint[];
  readonly #stopping = new AbortController();
  readonly #server: Server;
  /** Node does not list those that are still in their TLS handshake. */
  readonly #sockets = new Set<Socket>();
  /** Each connection's requests that have been let in, and whose answers are not yet out. */
  readonly #admitted = new Map<Socket, Map<ServerResponse, Endpoint>>();

  constructor(gateway: AdminSources) {
    this.#gateway = gateway;
    this.#authoriser = new Authoriser(() => gateway.config, gateway.log);
    this.#open = openEndpoints(gateway.ready, () => this.#samples());
    this.#endpoints = [
      ...this.#open,
      whoami,
      openApiEndpoint(() => this.#routes()),
      endpointOf(auditRoute(gateway.audit)),
      ...saleEndpoints(gateway, this.#stopping.signal),
      ...lookUpRoutes(gateway).map(endpointOf),
      ...warRoomEndpoints(gateway),
    ];
    const { tls } = gateway.config;
    this.#server = tls
      ? createSecureServer({ ...LIMITS, cert: tls.cert, key: tls.key, handshakeTimeout: HEADERS_TIMEOUT_MS })
      : createServer(LIMITS);
    this.#server.maxConnections = MAX_CONNECTIONS;
    this.#server.on('request', (request, response) => this.#serve(request, response));
    this.#server.on('connection', (socket) =>
      this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket))),
    );
    this.#server.on(tls ? 'secureConnection' : 'connection', (socket: Socket) => {
      this.#admitted.set(socket, new Map());
      socket.on('close', () => this.#admitted.delete(socket));
    });
  }

  get url(): string {
    return urlOf(this.#server.address() as AddressInfo, this.#gateway.config.tls !== undefined);
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.#gateway.config.listen), 'listening');
  }

  /** After a reload: takes the new certificate, and cuts off the uploads and downloads of tokens that have been revoked. */
  adoptConfig(): void {
    const { tls } = this.#gateway.config;
    if (tls && this.#server instanceof SecureServer) this.#server.setSecureContext({ cert: tls.cert, key: tls.key });
    for (const [response, route] of [...this.#admitted.values()].flatMap((requests) => [...requests])) {
      // A request that is being carried out, such as this very reload, still gets its answer.
      if (response.req.complete && !response.headersSent) continue;
      const caller = this.#authoriser.callerOf(response.req);
      if (!caller || !hasRole(caller, roleFor(route))) response.req.socket.destroy();
    }
  }

  /** Lets requests in flight finish, which the store's time limit bounds. */
  async close(): Promise<void> {
    this.#stopping.abort();
    if (!this.#server.listening) return;
    const timer = setTimeout(() => {
      for (const socket of this.#sockets) socket.destroy();
    }, 1000);
    await once(this.#server.close(), 'close');
    clearTimeout(timer);
  }

  /** In the order in which they are tried. */
  #routes(order = withCustomFirst<Endpoint>): Endpoint[] {
    const gateway = this.#gateway;
    const routes = [...settlementRoutes(gateway.ledger), ...gateway.routes()];
    const ofConfig = routes.map(endpointOf);
    const custom = new Set(ofConfig.filter((_endpoint, index) => gateway.isCustom(routes[index] as AdminRoute)));
    return order([...this.#endpoints, ...ofConfig], custom);
  }

  async #samples(): Promise<Sample[]> {
    const gateway = this.#gateway;
    return [...(await gateway.samples()), ...ledgerSamples(gateway.ledger), ...logSamples(), this.#authoriser.sample()];
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [status, headers, body] = await this.#answer(request, response).catch((error: unknown) => {
      if (!(error instanceof AdminProblem)) this.#gateway.log.error({ err: error }, 'admin request failed');
      const { status, reason, message, extras } = problemOf(error);
      const problem = { title: STATUS_CODES[status], status, reason, detail: message, ...extras.members };
      return json(status, problem, { 'Content-Type': 'application/problem+json', ...extras.headers });
    });
    response
      .writeHead(status, { 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff', ...headers })
      .end(body);
    if (!request.complete) limitUnreadBody(request);
  }

  async #answer(message: IncomingMessage, response: ServerResponse): Promise<AdminAnswer> {
    const [path = '', search] = (message.url ?? '').split(/\?(.*)/);
    const method = message.method === 'HEAD' ? 'GET' : message.method;
    const open = this.#open.find((route) => route.method === method && route.path === path);
    if (open) return open.respond();
    const asset = method === 'GET' && (await assetAt(path));
    if (asset) return [200, asset.headers, asset.body];

    const caller = this.#authoriser.authorise(message);
    const routes = this.#routes(viaOf(message) === 'api' ? withCustomFirst : withCustomLast);
    const { route, params } = findRoute(routes, method, path);
    requireRole(caller, roleFor(route));
    const admitted = this.#admitted.get(message.socket)?.set(response, route);
    response.on('close', () => admitted?.delete(response));
    const call = new AuditedCall(route, caller, message);
    let problem: AdminProblem | undefined;
    try {
      return await route.respond({ params, query: Object.fromEntries(new URLSearchParams(search)), message, call });
    } catch (error) {
      problem = problemOf(error);
      throw error;
    } finally {
      const entry = call.entry(problem);
      if (entry) this.#gateway.audit.record(entry);
    }
  }
}

/** Node reads and drops the rest of a refused request, so that its sender gets the answer. That too has a time limit. */
function limitUnreadBody(request: IncomingMessage): void {
  setTimeout(() => request.complete || request.socket.destroy(), SMALL_BODY.ms).unref();
}
