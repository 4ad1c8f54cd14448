import { z } from 'zod';
import type { AdminRoute, Upstream } from '../sdk/index.js';

interface ListedRoute {
  readonly name: string;
  readonly chain: readonly { plugin: string }[];
}

const routeSchema = z.object({ name: z.string(), chain: z.array(z.string()) });

const upstreamSchema = z.object({
  name: z.string(),
  servers: z.array(z.object({ origin: z.string(), healthy: z.boolean() })),
});

/** What a config is made of, as the admin port lists it. */
export function configRoutes(routes: readonly ListedRoute[], upstreams: ReadonlyMap<string, Upstream>): AdminRoute[] {
  return [
    {
      method: 'GET',
      path: '/v1/routes',
      summary: "Each route's plugins, in order",
      answer: z.array(routeSchema),
      handle: () => routes.map(describeRoute),
    },
    {
      method: 'GET',
      path: '/v1/upstreams',
      summary: "Each upstream's servers",
      answer: z.array(upstreamSchema),
      handle: () => [...upstreams.values()].map(describeUpstream),
    },
  ];
}

const describeRoute = ({ name, chain }: ListedRoute) => ({ name, chain: chain.map(({ plugin }) => plugin) });

const describeUpstream = ({ name, servers }: Upstream) => ({
  name,
  servers: servers.map(({ origin, healthy }) => ({ origin, healthy })),
});
