import type { Config } from '../../config/config.js';
import { MetricRegistry, type Sample } from '../../telemetry/metric-registry.js';
import type { SaleSync, SyncContext } from '../client/sale-sync.js';
import { DATABASE_GATEWAY, type SaleStatus } from '../model/records.js';
import { prepareStateDir } from '../record/state-dir.js';
import type { RedisStore } from '../stores/redis/store.js';
import type { Store } from '../stores/store.js';
import { AutoRecovery } from './auto-recovery.js';
import type { RecoveryContext } from './context.js';
import { Departure, OWES_REPORTS } from './departure.js';
import { Heir } from './heir.js';
import { LiveGateways } from './live-gateways.js';
import { RosterMember } from './roster.js';

type RecoveryConfig = Pick<Config, 'redis' | 'listen'>;

/** All that one worker does so that a sale outlasts a loss of Redis, besides keeping its record. */
export class RecoveryTasks {
  readonly #metrics = new MetricRegistry();
  /** Set only if the gateway keeps journals of sales on Redis. */
  #withJournals: RecoveryContext | undefined;
  readonly #members = new Map<SaleSync, RosterMember>();
  #auto: AutoRecovery | undefined;
  #heir: Heir | undefined;
  #isClosed = false;
  #wasReachable = false;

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
    if (!store.database) this.#withJournals = context;
    if (!lead || recovery !== 'auto') return;
    this.#auto = new AutoRecovery(context);
    if (!store.database) this.#heir = new Heir(context, (sync) => this.whenKnown(sync));
  }

  /** The worker has heard from the store about the sale, or has failed to. */
  onChange(sync: SaleSync): void {
    const { status } = sync.view;
    if (!status || this.#isClosed) return;
    this.#memberOf(sync)?.onStatus(status);
    this.#auto?.onStatus(sync, status);
    this.#heir?.onStatus(sync, status);
  }

  /** The same for a sale that is idle here, and whose record has a hand-over. */
  onOffer(sync: SaleSync, status: SaleStatus): void {
    if (!this.#isClosed) this.#heir?.onStatus(sync, status);
  }

  /** See `RosterMember`. */
  whenKnown(sync: SaleSync): Promise<boolean> | undefined {
    return this.#memberOf(sync)?.whenKnown();
  }

  samples(): Sample[] {
    return this.#metrics.samples();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#wasReachable = this.#withJournals?.catalogue.reachable === true;
    await Promise.all([this.#auto, this.#heir, ...this.#members.values()].map((task) => task?.close()));
  }

  /** After `close`, once no worker of the gateway calls the store. `owes`: the index has yet to get some reports. */
  async depart(owes: boolean): Promise<void> {
    if (!this.#heir || !this.#withJournals) return;
    const unfinished = owes ? OWES_REPORTS : undefined;
    await new Departure(this.#withJournals).run(this.#wasReachable ? unfinished : 'Redis is unreachable');
  }

  #memberOf(sync: SaleSync): RosterMember | undefined {
    let member = this.#members.get(sync);
    if (!member && this.#withJournals) {
      member = new RosterMember(sync, this.#withJournals);
      this.#members.set(sync, member);
    }
    return member;
  }
}
