import { hostname } from 'node:os';
import type { RedisConfig } from '../../config/config.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import { uniqueId } from '../../ledger/model/ids.js';
import type { Upstream } from '../../sdk/index.js';
import type { Sample } from '../../telemetry/metric-registry.js';
import { VERSION } from '../metrics.js';
import { OlderGateways } from './fleet/older-gateways.js';
import { type FleetOverview, overviewOf } from './fleet/overview.js';
import type { GatewayReport } from './fleet/report.js';
import { ReportExchange } from './fleet/report-exchange.js';
import { History } from './history.js';
import { pollsSince, shopRequests } from './requests.js';

export interface MonitorSources {
  readonly redis: RedisConfig | undefined;
  readonly hasAdminPort: boolean;
  /** Those of the live config. */
  readonly ledger: LiveLedger;
  readonly upstreams: Iterable<Upstream>;
  /** From every worker. */
  samples(): Promise<Sample[]>;
}

/** Measures this gateway, tells the fleet of it, and knows what the other gateways have told. */
export class Monitor {
  readonly history: History;
  readonly #gateway: MonitorSources;
  readonly #id = uniqueId();
  readonly #exchange: ReportExchange | undefined;
  readonly #older: OlderGateways;
  #name = hostname();

  constructor(gateway: MonitorSources) {
    this.#gateway = gateway;
    this.#older = new OlderGateways(gateway);
    this.history = new History(() => gateway.samples());
    this.#exchange = gateway.redis && new ReportExchange(gateway.redis, this.#id, () => this.#report());
  }

  /** `port` is the one that serves buyers. With the host's name, it names the gateway. */
  start(port: number): void {
    this.#name = `${hostname()}:${port}`;
    if (this.#gateway.hasAdminPort || this.#exchange) this.history.start();
    this.#exchange?.start();
  }

  /** Tells the fleet that this gateway has stopped on purpose. It never rejects. */
  async stop(): Promise<void> {
    this.history.stop();
    await this.#exchange?.stop();
  }

  /** Never rejects. While Redis is unreachable, the other gateways are as last heard, and say so. */
  async fleet(): Promise<FleetOverview> {
    const [others, older] = await Promise.all([this.#exchange?.read(), this.#older.find()]);
    return overviewOf(this.#report(), others, older);
  }

  #report(): GatewayReport {
    const { ledger, upstreams } = this.#gateway;
    const { latest, minuteAgo, servers, lastPoint, loopLag, startedAt, isStale } = this.history;
    const { store, catalogue } = ledger.saleClients;
    const meantForShop = Object.values(lastPoint?.rates ?? {}).reduce((sum, rate) => sum + rate, 0);
    return {
      ...{ id: this.#id, name: this.#name, version: VERSION, started_at: startedAt, stopped: false },
      config_hash: latest.series('sluice_config_info')[0]?.labels.hash ?? null,
      reload_failed: latest.series('sluice_config_last_reload_successful')[0]?.value === 0,
      store_up: !store || (catalogue.reachable && ledger.active.every(({ view }) => view.up)),
      workers_answer: !isStale,
      load: {
        requests: meantForShop + (lastPoint?.polls ?? 0),
        sent: lastPoint?.sent ?? 0,
        connections: latest.total('sluice_connections'),
        loop_lag: loopLag?.p99 ?? null,
        workers_lagging: latest.total('sluice_workers_lagging'),
      },
      requests: shopRequests(minuteAgo, latest),
      polls: { total: latest.total('sluice_endpoint_requests_total'), last_minute: pollsSince(minuteAgo, latest) },
      servers: [...upstreams].flatMap((upstream) => servers.describe(upstream, latest)),
    };
  }
}
