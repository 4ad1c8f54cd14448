import { journalFolder } from '../record/state-dir.js';
import type { EmbeddedStore } from '../stores/embedded/store.js';
import type { RedisStore } from '../stores/redis/store.js';
import type { Store } from '../stores/store.js';
import { databaseEvents } from './database-events.js';
import { JournalEvents } from './journal-events.js';
import type { ClaimSource, EventLog } from './source.js';

/** Unlike `instanceof`, it does not load the code of the Redis store. */
export const isRedis = (store: Store): store is RedisStore => 'scripts' in store;

/** For a gateway's store. As in stores/open.ts, only the code of the ledger that is in use is loaded. */
export async function claimSourceOf(store: Store, stateDir: string): Promise<ClaimSource> {
  if (isRedis(store)) return new (await import('./redis-source.js')).RedisSource(store.scripts);
  return new (await import('./embedded-source.js')).EmbeddedSource(store as EmbeddedStore, stateDir);
}

/** The fullest log that there is of a sale, for a gateway or a command. */
export async function eventLogOf(store: Store, stateDir: string, sale: string): Promise<EventLog> {
  if (store.database) return databaseEvents(store.database, sale);
  if (isRedis(store)) return (await claimSourceOf(store, stateDir)).events(sale);
  return JournalEvents.open(journalFolder(stateDir, sale));
}
