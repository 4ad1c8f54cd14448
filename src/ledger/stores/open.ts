import type { Config, DatabaseConfig, EventsConfig } from '../../config/config.js';
import { OperatorError } from '../../lib/errors.js';
import type { Clock, Log } from '../../sdk/index.js';
import { DATABASE_GATEWAY } from '../model/records.js';
import { prepareStateDir } from '../record/state-dir.js';
import type { Store } from './store.js';

// Each ledger's code is loaded only when it is used, so that a command starts sooner.

/** All that a CLI command needs to open a store. */
export type StoreAddress = Pick<Config, 'redis' | 'stateDir'> & {
  database?: DatabaseConfig;
  events: EventsConfig | undefined;
};

const loadSql = () => import('../record/database/sql/database.js');

async function started<S extends Store>(store: S, start: () => Promise<unknown>): Promise<S> {
  try {
    await start();
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** The store of a worker that takes part in sales. Redis and the database may be unreachable. */
export async function openGatewayStore(
  config: Config,
  options: { lead: boolean; clock: Clock; log: Log },
): Promise<Store> {
  const { redis, stateDir, listen, events } = config;
  const { lead, clock, log } = options;
  if (redis) {
    const { RedisStore } = await import('./redis/store.js');
    const name = config.database ? DATABASE_GATEWAY : prepareStateDir(stateDir);
    const gateway = { name, address: `${listen.host}:${listen.port}` };
    // The workers of one gateway would all say the same.
    const database = config.database && (await (await loadSql()).openDatabase(config.database, lead ? log : undefined));
    const store = new RedisStore({ config: redis, database, stateDir, log, gateway, lead, events });
    return started(store, () => store.start());
  }
  const { openEmbedded } = await import('./embedded/open.js');
  const { EmbeddedStore } = await import('./embedded/store.js');
  const store = await openEmbedded(stateDir, clock, log, events);
  return started(store, async () => {
    if (store instanceof EmbeddedStore) return;
    throw new OperatorError(
      `another process has the embedded ledger in ${stateDir}; for several gateways, set "redis"`,
    );
  });
}

/** The store for a CLI command, which takes no part in the sales. It rejects if the store is unreachable. */
export async function openOperatorStore(address: StoreAddress, log: Log): Promise<Store> {
  const { redis, stateDir, events } = address;
  if (!redis) return (await import('./embedded/open.js')).openEmbedded(stateDir, Date, log, events);
  const { RedisStore } = await import('./redis/store.js');
  const database = address.database && (await (await loadSql()).openDatabaseOnDemand(address.database));
  const store = new RedisStore({ config: redis, database, stateDir, log, events });
  return started(store, () => store.start());
}
