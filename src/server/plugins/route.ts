import type { RouteConfig } from '../../config/config.js';
import type { Section } from '../../config/section.js';
import type { FieldScope, Needs } from '../../fields/compile.js';
import type { FieldSources } from '../../fields/sources.js';
import { withPayerPriority } from '../../ledger/client/payer-priority.js';
import { throttleLog } from '../../lib/throttle.js';
import { asDryRun } from '../../pipeline/dry-run.js';
import type { Layer, Pipeline, RoutedPipeline } from '../../pipeline/pipeline.js';
import { NO_RENDERING, ReplyRenderer } from '../../pipeline/reply-renderer.js';
import { Matcher } from '../../routing/matcher.js';
import { traitsOf } from '../../sdk/deprecated.js';
import { type Field, type Inbound, OptionError, type Server, type Step, type Upstream } from '../../sdk/index.js';
import type { StepTraits } from '../../sdk/step.js';
import { RequestCounter, UNCOUNTED } from '../../telemetry/metric-registry.js';
import { GATEWAY_LAYER, UPSTREAM_LAYER } from './loader.js';
import type { Services } from './services.js';
import type { HostedStep } from './step-lifecycle.js';

/** One entry of a route's chain. */
export interface ChainEntry extends HostedStep, StepTraits {
  readonly requestCounter: RequestCounter;
  /** The route whose step put it here, if this route's own chain did not. */
  readonly addedBy?: string;
  readonly onError: (error: unknown) => void;
  /** As the plugin's schema has read them. */
  readonly options?: unknown;
  /** It has compiled a field that only its route's requests have, or asked for their bodies. */
  readonly readsRouteFields?: boolean;
  /** Loads what only this step reads. It returns a promise if the step has to wait. */
  readonly before?: (request: Inbound) => Promise<void> | undefined;
}

/** Stands in where the config names an upstream that does not exist, so that its other errors can still be found. */
const NO_UPSTREAM: Upstream = { name: '', servers: [], timeout: 0, inTurn: () => () => [] };

/** A route of the config. Its chain is filled in first, and `complete` then makes the pipeline from it. */
export class Route implements RoutedPipeline {
  readonly name: string;
  readonly config: RouteConfig;
  readonly upstream: Upstream;
  readonly matchers: Matcher[] = [];
  /** The steps as the config lists them, and then those that other routes' steps have added. */
  readonly chain: ChainEntry[] = [];
  renderer: Pipeline['renderer'];
  readonly gatewayCounter: RequestCounter;
  readonly upstreamCounter: RequestCounter;
  /** Its `timeout` is `host.shop.sendTimeout`. */
  readonly subrequests: Pipeline & { layers: Layer[]; timeout: number };
  readonly timeout: number;
  readonly nextServers: () => readonly Server[];
  readonly needs: Needs = {};
  readonly scope: FieldScope;
  /** The fields that its steps have compiled, for `sluice explain` and the warnings. */
  readonly readings: { plugin: string; id: string; names: string[]; field: Field }[] = [];
  readonly websocket: boolean;
  /** How many of its steps have called `host.fields.collectBody`. */
  bodyCollectors = 0;
  layers: readonly Layer[] = [];
  hasChain = false;
  guards = false;
  isStrict = false;
  isUrgent = false;

  readonly #services: Services;
  readonly #appended: { entry: ChainEntry; owner: Route }[] = [];

  constructor(config: RouteConfig, sources: FieldSources, services: Services) {
    const { name } = config;
    this.name = name;
    this.config = config;
    this.websocket = config.websocket;
    this.#services = services;
    this.renderer = new ReplyRenderer(config.replies, services.pages);
    this.gatewayCounter = new RequestCounter(services.metrics, name, GATEWAY_LAYER);
    this.upstreamCounter = new RequestCounter(services.metrics, name, UPSTREAM_LAYER);
    this.upstream = services.upstreams.get(config.upstream) ?? NO_UPSTREAM;
    this.timeout = this.upstream.timeout;
    this.nextServers = this.upstream.inTurn();
    const uncounted = { renderer: NO_RENDERING, gatewayCounter: UNCOUNTED, upstreamCounter: UNCOUNTED };
    this.subrequests = { layers: [], timeout: this.timeout, ...uncounted };
    for (const match of config.match ?? []) {
      reporting(config.section.at('match'), () => this.matchers.push(new Matcher(match, sources)));
    }
    if (this.matchers.some(({ needs }) => needs.graphql)) this.needs.graphql = true;
    this.scope = { sources, params: this.matchers.flatMap(({ params }) => params), needs: this.needs };
  }

  /** Makes an entry whose requests and errors are counted and logged under this route. */
  entryFor(plugin: string, step: Step): ChainEntry {
    const requestCounter = new RequestCounter(this.#services.metrics, this.name, plugin);
    const traits = traitsOf(step);
    // A dry run refuses nothing, and so guards nothing.
    const dryRun = traits.chain.dryRun && {
      chain: { ...traits.chain, neverRefuses: true },
      stock: { pays: traits.stock.pays },
    };
    return { plugin, step, ...traits, ...dryRun, requestCounter, onError: this.errorLogger(plugin) };
  }

  /** Adds an entry on behalf of a step of `owner`. It may read the fields that `owner` reads. */
  append(entry: ChainEntry, owner: Route): void {
    this.#appended.push({ entry, owner });
  }

  /** Runs once all routes have their steps. */
  complete(): void {
    const { chain } = this;
    for (const { entry, owner } of this.#appended) {
      chain.push({ ...entry, addedBy: owner.name });
      Object.assign(this.needs, owner.needs);
    }
    const layers = chain.map((entry) => this.layerOf(entry));
    this.layers = withPayerPriority(layers);
    this.subrequests.layers = layers
      .filter(({ choosesServer }) => choosesServer)
      .map((layer) => ({ ...layer, requestCounter: UNCOUNTED }));
    this.hasChain = chain.length > 0;
    this.guards = chain.some(({ stock }) => stock.guards);
    this.isStrict = this.guards || chain.some(({ plugin }) => plugin === 'waiting-room');
    this.isUrgent = chain.some(({ plugin, stock }) => stock.pays || stock.confirms || plugin === 'settle');
    this.#checkDeferring();
  }

  /** Puts a step of the gateway's own at the end of the completed pipeline. */
  addLastLayer(step: Layer['step']): void {
    this.layers = [
      ...this.layers,
      { step, requestCounter: this.gatewayCounter, onError: this.errorLogger(GATEWAY_LAYER) },
    ];
  }

  errorLogger(plugin: string): (error: unknown) => void {
    const { log } = this.#services;
    const logError = throttleLog((facts) => log.error({ route: this.name, plugin, ...facts }, 'plugin failed'));
    return (err) => logError({ err });
  }

  layerOf({ plugin, step, chain, stock, requestCounter, onError, before }: ChainEntry) {
    // A step that waits for the account cannot choose the server for the look-up itself.
    const own = chain.dryRun ? asDryRun(step, this.#services.metrics, { route: this.name, plugin }) : step;
    const handler: Layer['step'] = before
      ? { onRequest: (request) => before(request)?.then(() => own.onRequest(request)) ?? own.onRequest(request) }
      : own;
    return {
      step: handler,
      requestCounter,
      onError,
      pays: stock.pays === true,
      choosesServer: chain.choosesServer && !before,
    };
  }

  /** A queued order is sent later without its chain, so no other guard would see the shop's answer. */
  #checkDeferring(): void {
    const guards = this.chain.filter(({ stock }) => stock.guards);
    const deferring = guards.find(({ stock }) => stock.defers);
    const other = deferring && guards.find((entry) => entry !== deferring);
    if (!deferring || !other) return;
    const origin = other.addedBy ? `; its entry in the route "${other.addedBy}" names this one` : '';
    this.config.section
      .at('chain')
      .report(`"${other.plugin}" cannot guard a route whose requests "${deferring.plugin}" queues${origin}`);
  }
}

/** Reports what `build` throws as a config error at `section`. */
export function reporting<T>(section: Section, build: () => T): T | undefined {
  try {
    return build();
  } catch (error) {
    if (error instanceof OptionError) section.at(...error.path).report(error.message);
    else section.report(`cannot be set up: ${error instanceof Error ? error.message : error}`);
    return undefined;
  }
}
