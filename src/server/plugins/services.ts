import type { ConfiguredBrokers } from '../../brokers/configured.js';
import type { SharedMemory } from '../../lib/shared-memory.js';
import type { Clock, Fleet, Ledger, Log, Metrics, Plugin, Reply, Upstream } from '../../sdk/index.js';
import type { Pages } from '../../sdk/pages/pages.js';

/** What a worker provides to the routes of one config. */
export interface Services {
  readonly plugins: ReadonlyMap<string, Plugin>;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  readonly ledger: Ledger;
  /** Opens the config's new sales in the store, once. It never rejects. */
  readonly openSales: () => Promise<void>;
  readonly pages: Pages;
  /** The answer at `/.sluice/logo`, if `pages.logo` is a file. */
  readonly logo: Reply | undefined;
  readonly fleet: Fleet;
  readonly brokers: ConfiguredBrokers;
  readonly metrics: Metrics;
  readonly memory: SharedMemory;
  /** The values of `host.state.keep`: this config's, and until it goes live, those of the config before it. */
  readonly kept: { own: Map<string, unknown>; inherited: Map<string, unknown> | undefined };
  readonly clock: Clock;
  readonly log: Log;
}
