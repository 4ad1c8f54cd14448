import type { Config } from '../../config/config.js';
import { MetricRegistry, type Sample } from '../../telemetry/metric-registry.js';
import type { SaleSync, SyncContext } from '../client/sale-sync.js';
import { DATABASE_GATEWAY } from '../model/records.js';
import { prepareStateDir } from '../record/state-dir.js';
import type { RedisStore } from '../stores/redis/store.js';
import type { Store } from '../stores/store.js';
import { AutoRecovery } from './auto-recovery.js';
import type { RecoveryContext } from './context.js';
import { LiveGateways } from './live-gateways.js';

type RecoveryConfig = Pick<Config, 'redis' | 'listen'>;

/** All that one worker does so that a sale outlasts a loss of Redis, besides keeping its record. */
export class RecoveryTasks {
  readonly #metrics = new MetricRegistry();
  #auto: AutoRecovery | undefined;

  /** The embedded ledger is its own record, so for it this starts nothing. */
  start(
    store: Store,
    worker: SyncContext,
    { redis, listen }: RecoveryConfig,
    campaigns: RecoveryContext['campaigns'],
  ): void {
    if (!redis) return;
    const { catalogue, stateDir, log, lead, recovery } = worker;
    const name = store.database ? DATABASE_GATEWAY : prepareStateDir(stateDir);
    const context: RecoveryContext = {
      ...{ store: store as RedisStore, catalogue, stateDir, log, campaigns, metrics: this.#metrics },
      live: new LiveGateways((store as RedisStore).catalogue, catalogue),
      gateway: { name, address: `${listen.host}:${listen.port}` },
    };
    if (lead && recovery === 'auto') this.#auto = new AutoRecovery(context);
  }

  /** The worker has heard from the store about the sale, or has failed to. */
  onChange(sync: SaleSync): void {
    const { status } = sync.view;
    if (status) this.#auto?.onStatus(sync, status);
  }

  samples(): Sample[] {
    return this.#metrics.samples();
  }

  async close(): Promise<void> {
    await this.#auto?.close();
  }
}
