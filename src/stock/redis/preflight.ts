import { once } from 'node:events';
import { Cluster, type Redis } from 'ioredis';
import type { RedisConfig } from '../../config/config.js';
import type { Log } from '../../sdk/index.js';
import { within } from '../deadline.js';
import { StockError } from '../model.js';
import { type Connection, connect } from './connect.js';

const TRIAL_TIME = 5000;

/**
 * Refuses a server that could drop the ledger's keys, and warns of one that would forget them.
 * It goes by INFO, which hosted services allow where they forbid CONFIG.
 */
export async function vet(connection: Connection, log: Pick<Log, 'warn'>): Promise<void> {
  const masters = connection instanceof Cluster ? connection.nodes('master') : [connection];
  // A node that is down keeps only its own sales from working.
  const results = await Promise.allSettled(masters.map((master) => vetServer(master, log)));
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
  const unfit = failures.find((error) => error instanceof StockError);
  if (unfit || failures.length === masters.length) throw unfit ?? failures[0] ?? new Error('no node is known yet');
}

/** Connects, vets and leaves again. */
export async function tryRedis(config: RedisConfig, log: Pick<Log, 'warn'>): Promise<void> {
  const connection = connect(config).on('error', () => {});
  try {
    await within(
      TRIAL_TIME,
      once(connection, 'ready').then(() => vet(connection, log)),
    );
  } finally {
    connection.disconnect();
  }
}

async function vetServer(redis: Redis, log: Pick<Log, 'warn'>): Promise<void> {
  const info = await redis.info().catch((error: Error) => {
    if (!/^(?:NOPERM|ERR unknown command)/.test(error.message)) throw error;
    return '';
  });
  const fact = (name: string) => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];

  const version = fact('redis_version');
  if (version && Number.parseInt(version, 10) < 7)
    throw new StockError(`Redis ${version} is too old: 7.0 is the least`);
  // The ledger's keys have no expiry, so the volatile-* policies leave them alone.
  const policy = fact('maxmemory_policy');
  if (policy?.startsWith('allkeys')) {
    throw new StockError(`Redis has maxmemory-policy ${policy}, which can evict the ledger; set it to noeviction`);
  }
  if (!policy) log.warn({}, 'Redis does not tell its maxmemory-policy; make sure that it is noeviction');
  if (fact('aof_enabled') === '0') {
    log.warn({}, 'Redis has appendonly off, so its restart loses claims and freezes sales; turn persistence on');
  }
}
