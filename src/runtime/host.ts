import type { Config, RouteConfig } from '../config/config.js';
import { unknown } from '../config/problems.js';
import {
  type Clock,
  type Fleet,
  type Host,
  type Ledger,
  type Log,
  type Metrics,
  OptionError,
  type Plugin,
  type Upstream,
} from '../sdk/index.js';
import type { Dispatcher } from './dispatcher.js';
import { runErrand } from './errand.js';
import { compileFields } from './fields/compile.js';
import { keyringFor } from './keyring.js';
import type { Route } from './routes.js';
import type { SharedMemory } from './shared-memory.js';

/** What outlives any one set of routes. */
export interface Services {
  readonly plugins: ReadonlyMap<string, Plugin>;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  readonly ledger: Ledger;
  readonly fleet: Fleet;
  readonly metrics: Metrics;
  readonly memory: SharedMemory;
  readonly kept: Map<string, unknown>;
  readonly clock: Clock;
  readonly log: Log;
}

/** Where a chain entry stands. */
export interface Setting {
  readonly plugin: string;
  readonly id: string;
  readonly route: Route;
  readonly routeConfig: RouteConfig;
  readonly dispatcher: Dispatcher;
  readonly config: Config;
  readonly services: Services;
}

export function createHost({ plugin, id, route, routeConfig, dispatcher, config, services }: Setting): Host {
  const { ledger, fleet, metrics, clock, log, kept, memory, upstreams } = services;
  const collectBody = () => {
    route.collectsBody = true;
  };
  const scope = { user: config.user, params: route.matchers.flatMap(({ params }) => params), onBodyField: collectBody };
  return {
    ...{ route: routeConfig.name, id, upstream: route.upstream, ledger, fleet, metrics, clock, log, collectBody },
    folder: config.folder,
    userFields: config.user ?? [],
    field: (names) => compileFields(names, scope),
    shared: (key, bytes) => memory.block(`${plugin} ${key}`, bytes),
    keyring: (purpose) => keyringFor(config, `${plugin} ${purpose}`),
    send: (errand) => runErrand(dispatcher, route, errand),
    endpoint: (name, onRequest) => dispatcher.addEndpoint(name, route, route.layer(plugin, { onRequest })),
    admin: (adminRoute) => dispatcher.adminRoutes.push(adminRoute),
    upstreamNamed(name) {
      const upstream = upstreams.get(name);
      if (!upstream) throw new OptionError(unknown('upstream', name, [...upstreams.keys()]));
      return upstream;
    },
    switch: (name) => dispatcher.switches.named(name),
    keep: (key, make) => findOrMake(kept, `${plugin} ${key}`, make),
    perConfig: (key, make) => findOrMake(dispatcher.common, `${plugin} ${key}`, make),
  };
}

function findOrMake<T>(values: Map<string, unknown>, key: string, make: () => T): T {
  if (!values.has(key)) values.set(key, make());
  return values.get(key) as T;
}
