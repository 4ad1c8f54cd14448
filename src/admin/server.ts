import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { AdminConfig } from '../config/config.js';
import type { Sample } from '../runtime/meters.js';
import type { Log } from '../sdk/index.js';
import type { LiveLedger } from '../stock/ledger.js';
import { authorise } from './guard.js';
import { ledgerSamples, METRICS_TYPE, renderMetrics } from './metrics.js';
import { Problem } from './problem.js';
import { saleRoutes } from './sales.js';

const LARGEST_BODY = 64 * 1024;
const MOST_CONNECTIONS = 1024;
const REQUEST_TIME = 10_000;

/** The handler gets what the path captured, and the query and the JSON body as one object. It returns JSON. */
export type AdminRoute = [
  method: string,
  path: RegExp,
  handler: (captured: string, input: unknown) => Promise<unknown>,
];

export interface Administered {
  readonly ledger: LiveLedger;
  readonly log: Log;
  ready(): boolean;
  /** From every worker. */
  samples(): Promise<Sample[]>;
}

type Answer = [status: number, headers: Record<string, string>, body: string];

const json = (status: number, value: unknown, headers = {}): Answer => [
  status,
  { 'Content-Type': 'application/json', ...headers },
  `${JSON.stringify(value)}\n`,
];

/** The admin port. */
export class AdminServer {
  readonly #config: AdminConfig;
  readonly #gateway: Administered;
  readonly #routes: AdminRoute[];
  readonly #server: Server;

  constructor(config: AdminConfig, gateway: Administered) {
    this.#config = config;
    this.#gateway = gateway;
    this.#routes = saleRoutes(gateway.ledger);
    const limits = { headersTimeout: REQUEST_TIME, requestTimeout: REQUEST_TIME, connectionsCheckingInterval: 1000 };
    this.#server = createServer(limits, (request, response) => this.#serve(request, response));
    this.#server.maxConnections = MOST_CONNECTIONS;
  }

  get address(): AddressInfo {
    return this.#server.address() as AddressInfo;
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.#config.listen), 'listening');
  }

  /** Lets the requests in hand finish, which the store's time limit bounds. */
  async close(): Promise<void> {
    if (!this.#server.listening) return;
    const timer = setTimeout(() => this.#server.closeAllConnections(), 1000);
    await once(this.#server.close(), 'close');
    clearTimeout(timer);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [status, headers, body] = await this.#answer(request).catch((error: unknown) => {
      if (!(error instanceof Problem)) this.#gateway.log.error({ err: error }, 'admin request failed');
      const { status, reason, message, extras } =
        error instanceof Problem ? error : new Problem(500, 'internal_error', 'See the log.');
      const problem = { title: STATUS_CODES[status], status, reason, detail: message, ...extras.members };
      return json(status, problem, { 'Content-Type': 'application/problem+json', ...extras.headers });
    });
    response.writeHead(status, { 'Cache-Control': 'no-store', ...headers }).end(body);
  }

  async #answer(request: IncomingMessage): Promise<Answer> {
    const [path = '', query] = (request.url ?? '').split(/\?(.*)/);
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    const gateway = this.#gateway;
    if (method === 'GET' && path === '/healthz') return json(200, { status: 'ok' });
    if (method === 'GET' && path === '/readyz') {
      return gateway.ready() ? json(200, { status: 'ready' }) : json(503, { status: 'not_ready' });
    }
    if (method === 'GET' && path === '/metrics') {
      const samples = [...(await gateway.samples()), ...ledgerSamples(gateway.ledger)];
      return [200, { 'Content-Type': METRICS_TYPE }, await renderMetrics(samples)];
    }

    authorise(request, this.#config.token);
    const [allowed, pattern, handler] = this.#routes.find(([, pattern]) => pattern.test(path)) ?? [];
    if (!allowed || !pattern || !handler) throw new Problem(404, 'not_found', 'There is no such admin route.');
    if (method !== allowed) throw new Problem(405, 'bad_request', `Use ${allowed}.`, { headers: { Allow: allowed } });
    const input = { ...Object.fromEntries(new URLSearchParams(query)), ...(await readJson(request)) };
    return json(200, await handler(pattern.exec(path)?.[1] ?? '', input));
  }
}

async function readJson(request: IncomingMessage): Promise<object> {
  let text = '';
  for await (const chunk of request.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    text += chunk;
    if (text.length > LARGEST_BODY) {
      throw new Problem(413, 'too_large', 'The body is larger than 64KB.', { headers: { Connection: 'close' } });
    }
  }
  try {
    const value = JSON.parse(text.trim() || '{}');
    if (value?.constructor === Object) return value;
  } catch {}
  throw new Problem(400, 'bad_request', 'The body must be a JSON object, such as {"refund": true}.');
}
