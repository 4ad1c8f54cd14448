import type { Config, RouteConfig, StepConfig } from '../config/config.js';
import { unknown } from '../config/problems.js';
import type { Section } from '../config/section.js';
import {
  type Clock,
  type Host,
  type Ledger,
  type Log,
  type Metrics,
  OptionError,
  type Plugin,
  type Server,
  type Step,
  type Upstream,
} from '../sdk/index.js';
import { compileFields } from './fields/compile.js';
import { sparingly } from './log.js';
import { Matcher } from './matcher.js';
import { Tally } from './meters.js';
import { GATEWAY_LAYER, UPSTREAM_LAYER } from './plugins.js';
import { Phrasebook } from './replies.js';
import type { SharedMemory } from './shared-memory.js';

/** What outlives any one set of routes. */
export interface Services {
  readonly plugins: ReadonlyMap<string, Plugin>;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  readonly ledger: Ledger;
  readonly metrics: Metrics;
  readonly memory: SharedMemory;
  readonly kept: Map<string, unknown>;
  readonly clock: Clock;
  readonly log: Log;
}

/** One entry of a chain. */
export interface Layer {
  readonly step: Step;
  readonly tally: Tally;
  onError(error: unknown): void;
}

/** Where a request's end is worded and counted, before or after it has found its route. */
export interface Exit {
  readonly phrasebook: Phrasebook;
  readonly gatewayTally: Tally;
}

export class Route implements Exit {
  readonly matchers: Matcher[] = [];
  readonly layers: Layer[] = [];
  readonly phrasebook: Phrasebook;
  readonly gatewayTally: Tally;
  readonly upstreamTally: Tally;
  collectsBody = false;
  /** The upstream's servers, starting from each one in turn. */
  readonly #rotations: Server[][];
  #turn = 0;

  constructor(route: RouteConfig, config: Config, services: Services) {
    this.phrasebook = new Phrasebook(route.replies);
    this.gatewayTally = new Tally(services.metrics, route.name, GATEWAY_LAYER);
    this.upstreamTally = new Tally(services.metrics, route.name, UPSTREAM_LAYER);
    const upstream = services.upstreams.get(route.upstream) ?? { name: '', servers: [], timeout: 0 };
    const { servers } = upstream;
    this.#rotations = servers.map((_server, first) => [...servers.slice(first), ...servers.slice(0, first)]);

    for (const match of route.match ?? []) {
      reporting(route.section.at('match'), () => this.matchers.push(new Matcher(match, config.user)));
    }
    for (const [index, entry] of route.chain.entries()) {
      const twins = route.chain.slice(0, index).filter(({ plugin }) => plugin === entry.plugin).length;
      const host = this.#hostFor(entry.plugin, `${route.name}/${twins}`, { route, upstream, config, services });
      const layer = createLayer(entry, host, services);
      if (layer) this.layers.push(layer);
    }
  }

  /** Round robin. */
  nextServers(): readonly Server[] {
    this.#turn = (this.#turn + 1) % this.#rotations.length;
    return this.#rotations[this.#turn] as Server[];
  }

  #hostFor(plugin: string, id: string, { route, upstream, config, services }: Surroundings): Host {
    const { ledger, metrics, clock, log, kept, memory } = services;
    const collectBody = () => {
      this.collectsBody = true;
    };
    const scope = {
      user: config.user,
      params: this.matchers.flatMap(({ params }) => params),
      onBodyField: collectBody,
    };
    return {
      ...{ route: route.name, id, upstream, ledger, metrics, clock, log, collectBody },
      userFields: config.user ?? [],
      field: (names) => compileFields(names, scope),
      shared: (key, bytes) => memory.block(`${plugin} ${key}`, bytes),
      switch(name) {
        const on = config.switches.get(name);
        if (on === undefined) throw new OptionError(unknown('switch', name, [...config.switches.keys()]));
        return { on };
      },
      keep<T>(key: string, make: () => T): T {
        const name = `${plugin} ${key}`;
        if (!kept.has(name)) kept.set(name, make());
        return kept.get(name) as T;
      },
    };
  }
}

interface Surroundings {
  route: RouteConfig;
  upstream: Upstream;
  config: Config;
  services: Services;
}

function createLayer({ plugin: name, entry, options }: StepConfig, host: Host, services: Services): Layer | undefined {
  const plugin = services.plugins.get(name);
  if (!plugin) {
    entry.report(unknown('plugin', name, [...services.plugins.keys()]));
    return undefined;
  }
  return reporting(options, () => {
    const read = options.read(plugin.schema, {});
    if (!read) return undefined;
    const step = plugin.create(read.value, host);
    if (typeof step?.onRequest !== 'function') throw new Error('create() returned no onRequest function');
    const logError = sparingly((facts) =>
      host.log.error({ route: host.route, plugin: name, ...facts }, 'plugin failed'),
    );
    return { step, tally: new Tally(services.metrics, host.route, name), onError: (err) => logError({ err }) };
  });
}

/** Turns what `build` throws into a mistake at this place in the file. */
function reporting<T>(section: Section, build: () => T): T | undefined {
  try {
    return build();
  } catch (error) {
    if (error instanceof OptionError) section.at(...error.path).report(error.message);
    else section.report(`cannot be set up: ${error instanceof Error ? error.message : error}`);
    return undefined;
  }
}
