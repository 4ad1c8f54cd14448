import type { Config, RouteConfig, StepConfig } from '../config/config.js';
import { unknown } from '../config/problems.js';
import type { Section } from '../config/section.js';
import { type Host, OptionError, type Server, type Step, type Upstream } from '../sdk/index.js';
import type { Dispatcher } from './dispatcher.js';
import { createHost, type Services } from './host.js';
import { sparingly } from './log.js';
import { Matcher } from './matcher.js';
import { Tally, UNCOUNTED } from './meters.js';
import { GATEWAY_LAYER, UPSTREAM_LAYER } from './plugins.js';
import { AS_THEY_ARE, Phrasebook } from './replies.js';

/** One entry of a chain. */
export interface Layer {
  readonly plugin: string;
  readonly step: Step;
  readonly tally: Tally;
  onError(error: unknown): void;
}

/** Where a request's end is worded and counted, before or after it has found its route. */
export interface Exit {
  readonly phrasebook: Pick<Phrasebook, 'word'>;
  readonly gatewayTally: Tally;
}

/** Layers to pass on the way to the shop. */
export interface Course extends Exit {
  readonly layers: readonly Layer[];
  readonly upstreamTally: Tally;
}

export class Route implements Course {
  readonly name: string;
  readonly upstream: Upstream;
  readonly matchers: Matcher[] = [];
  readonly layers: Layer[] = [];
  readonly phrasebook: Phrasebook;
  readonly gatewayTally: Tally;
  readonly upstreamTally: Tally;
  /** The way of the gateway's own requests: only the steps that steer. */
  readonly errands: Course;
  collectsBody = false;
  readonly #services: Services;
  /** The upstream's servers, starting from each one in turn. */
  readonly #rotations: Server[][];
  #turn = 0;

  constructor(routeConfig: RouteConfig, dispatcher: Dispatcher, config: Config, services: Services) {
    const { name, chain } = routeConfig;
    this.name = name;
    this.#services = services;
    this.phrasebook = new Phrasebook(routeConfig.replies);
    this.gatewayTally = new Tally(services.metrics, name, GATEWAY_LAYER);
    this.upstreamTally = new Tally(services.metrics, name, UPSTREAM_LAYER);
    this.upstream = services.upstreams.get(routeConfig.upstream) ?? { name: '', servers: [], timeout: 0 };
    const { servers } = this.upstream;
    this.#rotations = servers.map((_server, first) => [...servers.slice(first), ...servers.slice(0, first)]);

    for (const match of routeConfig.match ?? []) {
      reporting(routeConfig.section.at('match'), () => this.matchers.push(new Matcher(match, config.user)));
    }
    for (const [index, entry] of chain.entries()) {
      const { plugin } = entry;
      const id = `${name}/${chain.slice(0, index).filter((earlier) => earlier.plugin === plugin).length}`;
      const step = createStep(
        entry,
        createHost({ plugin, id, route: this, routeConfig, dispatcher, config, services }),
        services,
      );
      if (step) this.layers.push(this.layer(plugin, step));
    }
    const layers = this.layers.filter(({ step }) => step.steers).map((layer) => ({ ...layer, tally: UNCOUNTED }));
    this.errands = { layers, phrasebook: AS_THEY_ARE, gatewayTally: UNCOUNTED, upstreamTally: UNCOUNTED };
  }

  /** Round robin. */
  nextServers(): readonly Server[] {
    this.#turn = (this.#turn + 1) % this.#rotations.length;
    return this.#rotations[this.#turn] as Server[];
  }

  layer(plugin: string, step: Step): Layer {
    const { log, metrics } = this.#services;
    const logError = sparingly((facts) => log.error({ route: this.name, plugin, ...facts }, 'plugin failed'));
    return { plugin, step, tally: new Tally(metrics, this.name, plugin), onError: (err) => logError({ err }) };
  }
}

function createStep({ plugin: name, entry, options }: StepConfig, host: Host, { plugins }: Services): Step | undefined {
  const plugin = plugins.get(name);
  if (!plugin) {
    entry.report(unknown('plugin', name, [...plugins.keys()]));
    return undefined;
  }
  return reporting(options, () => {
    const read = options.read(plugin.schema, {});
    if (!read) return undefined;
    const step = plugin.create(read.value, host);
    if (typeof step?.onRequest !== 'function') throw new Error('create() returned no onRequest function');
    return step;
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
