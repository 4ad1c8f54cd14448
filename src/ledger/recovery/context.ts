import type { CampaignConfig } from '../../config/sales.js';
import type { Log } from '../../sdk/index.js';
import type { MetricRegistry } from '../../telemetry/metric-registry.js';
import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import type { RedisStore } from '../stores/redis/store.js';
import type { LiveGateways } from './live-gateways.js';

/** What one worker needs to recover sales on Redis, and to keep their rosters. */
export interface RecoveryContext {
  readonly store: RedisStore;
  readonly catalogue: CatalogueSync;
  readonly live: LiveGateways;
  /** This gateway on the rosters. */
  readonly gateway: { name: string; address: string };
  readonly stateDir: string;
  readonly log: Log;
  readonly metrics: MetricRegistry;
  campaigns(): ReadonlyMap<string, CampaignConfig>;
}
