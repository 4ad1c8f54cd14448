import { setMaxListeners } from 'node:events';
import { configRoutes } from '../../admin/config-routes.js';
import type { Config, StepConfig } from '../../config/config.js';
import { unknown } from '../../config/problems.js';
import type { FieldScope } from '../../fields/compile.js';
import type { Request } from '../../fields/request.js';
import { FieldSources } from '../../fields/sources.js';
import { Switches } from '../../fleet/switches.js';
import { batch } from '../../http/batch.js';
import { TaskScope } from '../../lib/task-scope.js';
import { throttleLog } from '../../lib/throttle.js';
import type { PipelineContext } from '../../pipeline/context.js';
import { Dispatcher } from '../../pipeline/dispatcher.js';
import { Endpoints } from '../../pipeline/endpoints.js';
import { LagGuard } from '../../pipeline/lag-guard.js';
import type { Layer } from '../../pipeline/pipeline.js';
import { ReplyRenderer } from '../../pipeline/reply-renderer.js';
import { sendSubrequest } from '../../pipeline/subrequest.js';
import type { Forwarder } from '../../pipeline/transport.js';
import { Router } from '../../routing/router.js';
import { CookieWriter } from '../../sdk/cookies.js';
import { type AdminRoute, type Buyers, type Host, OptionError } from '../../sdk/index.js';
import { isRouteField } from '../../sdk/screen.js';
import { RequestCounter } from '../../telemetry/metric-registry.js';
import { AccountBuyers } from '../buyers/account-buyers.js';
import { Accounts } from '../buyers/accounts.js';
import { loginWatcher } from '../buyers/login-watcher.js';
import { trackHolders } from '../buyers/recent-holders.js';
import { SessionBuyers } from '../buyers/session-buyers.js';
import { setUpBuyerStatus } from '../buyers/status/index.js';
import { createHost, keep, type SharedByHosts } from './host.js';
import { keyringFor } from './keyring.js';
import { LedgerAccess } from './ledger-access.js';
import { GATEWAY_LAYER } from './loader.js';
import { reportShadowedGuards } from './preset-guards.js';
import { type ChainEntry, Route, reporting } from './route.js';
import type { Services } from './services.js';
import { StepLifecycle } from './step-lifecycle.js';

/** The route label of a request that found none. No route can have this name. */
const NO_ROUTE = '_none';

/**
 * The routes of one config on one worker, with their steps created, and the lifecycle of those steps.
 * Making it changes nothing. Mistakes are reported at their place in the config file.
 */
export class LoadedRoutes implements SharedByHosts {
  readonly config: Config;
  readonly services: Services;
  readonly routes: readonly Route[];
  readonly sources: FieldSources;
  readonly accounts: Accounts | undefined;
  readonly switches: Switches;
  readonly endpoints = new Endpoints();
  readonly perConfig = new Map<string, unknown>();
  readonly adminRoutes: AdminRoute[];
  readonly customAdminRoutes = new Set<AdminRoute>();
  readonly context: Omit<PipelineContext, 'router'> & { readonly router: Router<Route> };
  readonly dispatcher: Dispatcher;

  readonly #steps: readonly StepLifecycle[];
  /** That of the config that was activated last on this worker. */
  readonly #latest: { lag?: LagGuard };

  constructor(config: Config, services: Services, forwarder: Forwarder) {
    const { clock, log, metrics, fleet } = services;
    const { limits } = config;
    this.config = config;
    this.services = services;
    this.#latest = keep(services.kept, `${GATEWAY_LAYER} latest`, () => ({}));
    this.switches = new Switches(config.switches, fleet, log);
    this.adminRoutes = this.switches.adminRoutes;
    this.sources = new FieldSources(config, clock, log, () => keyringFor(config, 'visitor'));
    const { account } = config;
    this.accounts =
      account && reporting(config.root.at('account'), () => new Accounts(account, config, this.sources, services));
    // All routes exist before any step is created, since a step may name another route.
    this.routes = config.routes.map((route) => new Route(route, this.sources, services));
    reportShadowedGuards(config, this.routes);
    for (const route of this.routes) this.#createSteps(route);
    for (const route of this.routes) route.complete();
    if (this.accounts) reporting(config.root.at('account'), () => this.#watchLogins(this.accounts as Accounts));
    this.#steps = this.routes.flatMap(({ name, chain }) =>
      chain.map((entry) => new StepLifecycle(entry, name, limits, log)),
    );
    this.adminRoutes.push(...configRoutes(this.routes, services.upstreams));

    const logError = throttleLog((facts) => log.error(facts, 'request failed'));
    this.context = {
      router: new Router(this.routes, this.sources),
      endpoints: this.endpoints,
      sources: this.sources,
      unrouted: {
        renderer: new ReplyRenderer(config.replies, services.pages),
        gatewayCounter: new RequestCounter(metrics, NO_ROUTE, GATEWAY_LAYER),
      },
      limits,
      requestIds: config.requestId,
      cookies: new CookieWriter(config.cookies),
      cors: undefined,
      tracing: undefined,
      forwarder,
      clock,
      lag: new LagGuard(limits, { log, metrics, rounds: batch }),
      priority: limits.loop_lag === 'off' ? undefined : trackHolders(this.routes, this.sources, services),
      onError: (err) => logError({ err }),
      inFlight: 0,
    };
    const { logo } = services;
    if (logo) this.#serve('logo', { onRequest: () => logo });
    const buyerStatus = config.user && setUpBuyerStatus(this.routes, services, (route) => this.#silentBuyers(route));
    if (buyerStatus) this.#serve('buyer', buyerStatus);
    this.dispatcher = new Dispatcher(this.context, log, config.log.access);
  }

  get inFlight(): number {
    return this.context.inFlight;
  }

  get hasStartHooks(): boolean {
    return this.#steps.some(({ hasStart }) => hasStart);
  }

  /** May fail, and changes nothing. */
  async prepare(signal: AbortSignal): Promise<void> {
    const { config, context, routes } = this;
    if (config.cors || config.routes.some(({ cors }) => cors))
      context.cors = new (await import('../../pipeline/cors.js')).Cors(config.cors, routes, this.endpoints);
    if (config.tracing)
      context.tracing = new (await import('../../telemetry/tracing/tracing.js')).Tracing(config.tracing, this.services);
    for (const step of this.#steps) await step.prepare(signal);
  }

  /** Runs the steps' `start` hooks, which may both act and fail. */
  async start(signal: AbortSignal): Promise<void> {
    for (const step of this.#steps) await step.start(signal);
  }

  /** Never rejects. `signal` only ends the wait for the steps. */
  async activate(signal: AbortSignal): Promise<void> {
    const { metrics, fleet } = this.services;
    const { lag } = this.context;
    metrics.gauge('sluice_workers_lagging', 'Workers whose event loop lags.', {}, () => Number(lag.lagging));
    if (fleet.lead) this.switches.warnOfOverrides();
    lag.start(this.#latest.lag);
    this.#latest.lag = lag;
    // Every step may be waiting on it at once.
    setMaxListeners(0, signal);
    await Promise.all(this.#steps.map((step) => step.activate(signal)));
  }

  /** No new request will come, but those that have queued still do. The steps' draining counts as in flight. */
  drain(): void {
    this.context.inFlight++;
    this.context.lag.whenEmpty(() => {
      void Promise.all(this.#steps.map((step) => step.drain())).then(() => this.context.inFlight--);
    });
  }

  async close(): Promise<void> {
    this.context.lag.stop();
    await Promise.all([...this.#steps.map((step) => step.close()), this.context.tracing?.close()]);
  }

  #sendFrom(route: Route): Host['send'] {
    return (subrequest) => sendSubrequest(this.context, route, subrequest);
  }

  #watchLogins(accounts: Accounts): void {
    const { plugin } = accounts.config;
    if (plugin && !accounts.pluginLookup)
      throw new OptionError('expected a plugin that stands in a chain, and calls host.buyers.setLookup', 'plugin');
    for (const route of this.routes) {
      if (route.matchers.some(({ needs }) => needs.account))
        this.sources.loadAccount ??= (request) => accounts.load(request, this.#sendFrom(route));
      if (route.guards) continue;
      // With needs of its own, so that watching makes no route wait for a body or a token.
      const scope: FieldScope = { ...route.scope, needs: {} };
      const buyers = new AccountBuyers(scope, this.services.ledger, accounts, {
        plugin: GATEWAY_LAYER,
        send: this.#sendFrom(route),
      });
      if (!scope.needs.body) route.addLastLayer(loginWatcher(buyers));
    }
  }

  /** For the buyer's status. With needs of its own, so that it makes no route wait for a body or a token. */
  #silentBuyers(route: Route): Buyers {
    const { accounts, services } = this;
    const scope: FieldScope = { ...route.scope, needs: {} };
    const owner = { plugin: GATEWAY_LAYER, send: this.#sendFrom(route), isSilent: true };
    return accounts
      ? new AccountBuyers(scope, services.ledger, accounts, owner)
      : new SessionBuyers(scope, services.ledger);
  }

  /** Serves `/.sluice/NAME` for the gateway itself, under no route. */
  #serve(name: string, step: Layer['step']): void {
    const { unrouted, onError } = this.context;
    const layer = { step, requestCounter: unrouted.gatewayCounter, onError };
    this.endpoints.add(name, { ...unrouted, upstreamCounter: unrouted.gatewayCounter, layers: [] }, layer);
  }

  #createSteps(route: Route): void {
    const { services } = this;
    const { chain } = route.config;
    for (const [index, entry] of chain.entries()) {
      const { plugin } = entry;
      const id = `${route.name}/${chain.slice(0, index).filter((earlier) => earlier.plugin === plugin).length}`;
      const owned = {
        background: new TaskScope(route.errorLogger(plugin)),
        ledgerAccess: new LedgerAccess(services.ledger, services.openSales),
      };
      let before: ChainEntry['before'];
      const readsAccount = () => {
        Object.assign(route.needs, this.accounts?.needs);
        before = (request) => this.accounts?.load(request as Request, this.#sendFrom(route));
      };
      const [earlierReadings, earlierCollectors] = [route.readings.length, route.bodyCollectors];
      const created = createStep(
        entry,
        createHost({ plugin, id, route, options: entry.options, readsAccount, ...owned }, this),
        services,
      );
      if (!created) continue;
      const { step, options } = created;
      const readsRouteFields =
        route.bodyCollectors > earlierCollectors ||
        route.readings.slice(earlierReadings).some(({ names }) => names.some(isRouteField));
      route.chain.push({ ...route.entryFor(plugin, step), ...owned, before, options, readsRouteFields });
    }
  }
}

function createStep({ plugin: name, entry, options }: StepConfig, host: Host, { plugins }: Services) {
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
    return { step, options: read.value };
  });
}
