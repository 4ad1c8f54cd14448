import type { AdminRoute, Upstream } from '../sdk/index.js';
import type { Route } from './routes.js';

/** What a config is made of, as the admin port lists it. */
export function layoutRoutes(routes: readonly Route[], upstreams: ReadonlyMap<string, Upstream>): AdminRoute[] {
  return [
    { method: 'GET', path: '/v1/routes', handle: () => routes.map(describeRoute) },
    { method: 'GET', path: '/v1/upstreams', handle: () => [...upstreams.values()].map(describeUpstream) },
  ];
}

const describeRoute = ({ name, layers }: Route) => ({ name, chain: layers.map(({ plugin }) => plugin) });

const describeUpstream = ({ name, servers }: Upstream) => ({
  name,
  servers: servers.map(({ origin, healthy }) => ({ origin, healthy })),
});
