import { isDeepStrictEqual } from 'node:util';
import { ConfiguredBrokers } from '../brokers/configured.js';
import type { Config } from '../config/config.js';
import type { LiveFleet } from '../fleet/fleet.js';
import { Upstreams } from '../http/upstream/upstreams.js';
import { LiveLedger } from '../ledger/client/ledger.js';
import { previewSale } from '../ledger/client/preview.js';
import type { LiveSale } from '../ledger/client/sale.js';
import type { SaleClients } from '../ledger/client/sale-clients.js';
import { unlessAborted } from '../lib/deadline.js';
import { throttleLog } from '../lib/throttle.js';
import type { Metrics } from '../sdk/index.js';
import { MetricRegistry, type Sample } from '../telemetry/metric-registry.js';
import { loadPages } from './pages.js';
import { LoadedRoutes } from './plugins/loaded-routes.js';
import type { Services } from './plugins/services.js';

/** What a worker keeps through reloads. */
export interface WorkerResources extends Pick<Services, 'memory' | 'clock' | 'log'> {
  readonly fleet: LiveFleet;
  readonly saleClients: SaleClients;
  readonly registry: MetricRegistry;
}

/** Everything that one worker builds from one version of the config. The constructor has no side effects. */
export class Generation {
  readonly config: Config;
  readonly ledger: LiveLedger;
  readonly routes: LoadedRoutes;
  /** It is the previous generation's if `upstreams:` is unchanged, so that connections stay open. */
  readonly upstreamPools: { upstreams: Upstreams; gauges: MetricRegistry; users: number };
  #replacedUpstreams: Upstreams | undefined;
  readonly brokers: ConfiguredBrokers;
  readonly #gauges = new MetricRegistry();
  readonly kept: Services['kept'];
  readonly #resources: WorkerResources;
  /** The sales that the previous generation does not have. */
  readonly #newSales: readonly LiveSale[];
  readonly #needsLedger: boolean;
  #state: 'pending' | 'accepted' | 'refused' = 'pending';
  #opening: Promise<void> | undefined;

  constructor(
    config: Config,
    plugins: Services['plugins'],
    resources: WorkerResources,
    previous: Generation | undefined,
  ) {
    const { saleClients, log, memory, fleet, clock } = resources;
    this.config = config;
    this.#resources = resources;
    const metrics = this.#metricsWith(this.#gauges);
    this.kept = { own: new Map(), inherited: previous?.kept.own };
    this.ledger = new LiveLedger(config, saleClients);
    const oldNames = new Set(previous?.config.sales.map(({ name }) => name));
    this.#newSales = this.ledger.inFile.filter(({ name }) => !oldNames.has(name));
    if (previous && isDeepStrictEqual(previous.config.upstreams, config.upstreams)) {
      this.upstreamPools = previous.upstreamPools;
    } else {
      const gauges = new MetricRegistry();
      const context = { log, memory, metrics: this.#metricsWith(gauges), lead: fleet.lead, fastLane: config.fastLane };
      this.#replacedUpstreams = previous?.upstreamPools.upstreams;
      this.upstreamPools = { upstreams: new Upstreams(config.upstreams.values(), context), gauges, users: 0 };
    }
    const { upstreams } = this.upstreamPools;
    this.brokers = new ConfiguredBrokers({ log, clock, folder: config.folder }, previous?.brokers);
    this.brokers.declareEvents(config);
    const services = {
      plugins,
      upstreams: upstreams.byName,
      ledger: this.ledger,
      openSales: () => this.#openSales(),
      kept: this.kept,
      ...loadPages(config, plugins.values()),
      fleet,
      brokers: this.brokers,
      metrics,
      memory,
      clock,
      log,
    };
    this.routes = new LoadedRoutes(config, services, upstreams);
    this.#needsLedger = this.#checkLedger();
  }

  samples(): Sample[] {
    return [...this.#gauges.samples(), ...this.upstreamPools.gauges.samples()];
  }

  /** May fail, and changes nothing. From here on it must be closed. */
  async prepare(signal: AbortSignal): Promise<void> {
    this.upstreamPools.users++;
    this.brokers.retain();
    if (this.#needsLedger) await unlessAborted(this.ledger.prepare(), signal);
    await unlessAborted(this.#resources.fleet.open(), signal);
    await this.routes.prepare(signal);
  }

  /** Looks up the upstreams' names, and runs the steps' `start` hooks, which may both act and fail. */
  async start(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.upstreamPools.upstreams.discover(this.#replacedUpstreams), signal);
    const { store } = this.#resources.saleClients;
    if (store && this.routes.hasStartHooks) {
      const unread = this.#newSales.filter(({ view }) => !view.status);
      await Promise.all(unread.map((sale) => previewSale(sale, store)));
    }
    await this.routes.start(signal);
  }

  /** Makes it ready to serve. It never rejects. */
  async activate(signal: AbortSignal): Promise<void> {
    this.#state = 'accepted';
    this.#resources.registry.acceptDrafts();
    this.#replacedUpstreams?.stopDiscovering();
    this.#replacedUpstreams = undefined;
    this.upstreamPools.upstreams.start();
    await this.#openSales();
    await this.routes.activate(signal);
  }

  /** Marks the config as refused. Resolves once any opening of sales that a `start` hook began has ended. */
  async refuse(): Promise<void> {
    this.#state = 'refused';
    await this.#opening;
  }

  /** Makes this generation live, and drops the kept state that its plugins have not asked for again. */
  commit(): Promise<void> {
    this.kept.inherited = undefined;
    this.#resources.saleClients.useEvents(this.config.events);
    return this.ledger.commit();
  }

  /** Cuts off what is still on its way to the shop or a broker, unless a later generation uses the same connections. */
  async disconnect(): Promise<void> {
    if (--this.upstreamPools.users === 0) await this.upstreamPools.upstreams.close();
    await this.brokers.release();
  }

  /** A config without sales needs the ledger too if its routes guard or settle those of the catalogue. */
  #checkLedger(): boolean {
    const { root, redis, workers, sales } = this.config;
    const traits = this.routes.routes.flatMap(({ chain }) => chain.map(({ stock }) => stock));
    const sells = traits.some(({ claims, pays }) => claims !== undefined || pays);
    const canOpen = redis !== undefined || workers === 1;
    if (sells && !canOpen && root.at('sales').kind === 'empty')
      root.at('workers').report('the embedded ledger serves one worker; set "redis" for more');
    return (
      sales.length > 0 || sells || (canOpen && traits.some(({ confirms, reads }) => confirms !== undefined || reads))
    );
  }

  async #openSales(): Promise<void> {
    if (this.#state !== 'refused') this.#opening ??= this.ledger.activate();
    await this.#opening;
  }

  /** Counters survive a reload. A gauge reads its creator's state, so it goes in `gauges` and is dropped with that. */
  #metricsWith(gauges: MetricRegistry): Metrics {
    const { registry, log } = this.#resources;
    const logFailure = throttleLog((facts) => log.error(facts, 'a gauge cannot be read'));
    const inRegistry = <T>(make: (registry: MetricRegistry) => T): T => {
      if (this.#state === 'pending') return registry.draft(() => make(registry));
      return make(this.#state === 'accepted' ? registry : new MetricRegistry());
    };
    return {
      counter: (...series) => inRegistry((registry) => registry.counter(...series)),
      histogram: (...series) => inRegistry((registry) => registry.histogram(...series)),
      gauge: (name, help, labels, read) =>
        gauges.gauge(name, help, labels, () => {
          try {
            return read();
          } catch (err) {
            logFailure({ metric: name, err });
            return Number.NaN;
          }
        }),
    };
  }
}
