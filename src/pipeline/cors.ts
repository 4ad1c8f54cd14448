import type { RouteConfig } from '../config/config.js';
import type { CorsConfig } from '../config/cors.js';
import type { Request } from '../fields/request.js';
import { Headers, Reply, refusal } from '../sdk/index.js';
import { type CorsGrant, CorsPolicy } from './cors-policy.js';
import type { Endpoints } from './endpoints.js';
import type { ReplyContext, RoutedPipeline } from './pipeline.js';
import type { Client } from './transport.js';

const NOT_ALLOWED = refusal('blocked', { detail: 'This origin is not among those of "cors".' });
const NO_BODY = Buffer.alloc(0);

interface CorsRoute extends RoutedPipeline {
  readonly config: Pick<RouteConfig, 'cors' | 'match' | 'chain'>;
}

/** The method that a browser asks leave to send, if the request is a preflight. */
const askedMethod = ({ method, headers }: Request) =>
  method === 'OPTIONS' && headers.get('origin') !== undefined
    ? headers.get('access-control-request-method')
    : undefined;

const policyOf = (configs: readonly (CorsConfig | undefined)[]) => {
  const given = new Set(configs.filter((config) => config !== undefined));
  return given.size > 0 ? new CorsPolicy([...given]) : undefined;
};

/**
 * Lets pages on other origins read answers. The headers are added as an answer leaves, after the cache and the order
 * queue, so nothing that is stored belongs to one origin.
 */
export class Cors {
  readonly #byRoute: ReadonlyMap<ReplyContext, CorsPolicy | undefined>;
  readonly #routes: readonly CorsRoute[];
  readonly #endpoints: Endpoints;
  readonly #forUnrouted: CorsPolicy | undefined;
  readonly #forEndpoints: CorsPolicy | undefined;
  readonly #likeliest: CorsGrant | undefined;

  constructor(topLevel: CorsConfig | undefined, routes: readonly CorsRoute[], endpoints: Endpoints) {
    this.#routes = routes;
    this.#endpoints = endpoints;
    this.#forUnrouted = policyOf([topLevel]);
    this.#byRoute = new Map(
      routes.map((route) => [
        route,
        route.config.cors === topLevel ? this.#forUnrouted : policyOf([route.config.cors]),
      ]),
    );
    // Routes share the addresses under /.sluice/, and the replies of these routes lead there.
    const leading = routes.filter(
      ({ guards, config }) => guards || config.chain.some(({ plugin }) => endpoints.plugins.has(plugin)),
    );
    this.#forEndpoints = policyOf([topLevel, ...leading.map(({ config }) => config.cors)]);
    this.#likeliest = (this.#forUnrouted ?? this.#forEndpoints ?? [...this.#byRoute.values()].find(Boolean))?.likeliest;
  }

  /** Wraps a client, so that each answer has the headers of the route that `routeOf` names at that time. */
  around(client: Client, request: Request, routeOf: () => ReplyContext): Client {
    // A preflight's answer is complete, whether it is the gateway's or the shop's.
    if (askedMethod(request) !== undefined) return client;
    return {
      send: (reply) => client.send(this.granted(reply, request, routeOf())),
      start: (status, headers, length) =>
        client.start(status, this.#grantFor(request, routeOf())?.headers(headers) ?? headers, length),
      write: (chunk) => client.write(chunk),
      end: (last) => client.end(last),
      abort: () => client.abort(),
      tunnel: client.tunnel?.bind(client),
    };
  }

  granted(reply: Reply, request: Request, route: ReplyContext): Reply {
    return this.#grantFor(request, route)?.reply(reply) ?? reply;
  }

  /** For the refusal of a connection, or of bytes that never became a request. */
  grantedUnread(reply: Reply): Reply {
    return this.#likeliest?.reply(reply) ?? reply;
  }

  /** Undefined for any other request, and for a preflight that is the shop's to answer. */
  preflight(request: Request, paths: readonly string[]): Reply | undefined {
    const method = askedMethod(request);
    if (method === undefined) return undefined;
    const { headers } = request;
    const grants = this.#policiesFor(request, paths, method).map((policy) => policy?.grantFor(headers.get('origin')));
    const grant = grants.find((grant) => grant?.allows);
    if (!grant) return grants.includes(undefined) ? undefined : NOT_ALLOWED;
    const asked = headers.all('access-control-request-headers').join(', ');
    const lines = [
      ...grant.lines,
      ...['Access-Control-Allow-Methods', method],
      ...(asked ? ['Access-Control-Allow-Headers', asked] : []),
      ...['Access-Control-Max-Age', String(grant.maxAge)],
      ...['Vary', 'Origin, Access-Control-Request-Method, Access-Control-Request-Headers'],
    ];
    return new Reply(204, Headers.parsed(lines), NO_BODY, 'served');
  }

  #grantFor(request: Request, route: ReplyContext): CorsGrant | undefined {
    const origin = request.headers.get('origin');
    if (this.#endpoints.at(request.path)) return this.#forEndpoints?.grantFor(origin);
    return (this.#byRoute.has(route) ? this.#byRoute.get(route) : this.#forUnrouted)?.grantFor(origin);
  }

  /** Those of the routes that the request itself could take. A preflight lacks what a route's `where` reads. */
  #policiesFor(request: Request, paths: readonly string[], method: string): (CorsPolicy | undefined)[] {
    if (this.#endpoints.at(request.path)) return [this.#forEndpoints];
    const policies: (CorsPolicy | undefined)[] = [];
    for (const route of this.#routes) {
      for (const [index, matcher] of route.matchers.entries()) {
        if (!matcher.takes(method) || !matcher.matchesPlace(request, paths)) continue;
        policies.push(this.#byRoute.get(route));
        if (!route.config.match?.[index]?.where) return policies;
      }
    }
    return policies.length > 0 ? policies : [this.#forUnrouted];
  }
}
