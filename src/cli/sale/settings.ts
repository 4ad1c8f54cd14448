import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import type { Config, DatabaseConfig, RedisConfig, SaleConfig } from '../../config/config.js';
import { database as databaseSchema } from '../../config/database.js';
import * as schemas from '../../config/schemas.js';
import type { StoreAddress } from '../../ledger/stores/open.js';
import { OperatorError } from '../../lib/errors.js';
import { type Salvaged, salvageConfig } from './salvage.js';

/** Stands for a state directory that is not known. No journal can be found in it, and none made. */
export const NO_STATE_DIR = devNull;

const REMEDY = 'name the store with --redis URL or --state-dir DIR';

export interface StoreFlags {
  redis?: string;
  prefix?: string;
  database?: string;
  databasePrefix?: string;
  stateDir?: string;
}

/** All that a sale command takes from the file and the flags. */
export interface Settings extends StoreAddress {
  /** The sales whose entries in the file are valid. */
  sales: SaleConfig[];
  /** The file's campaigns, unless they cannot be read. */
  campaigns: Config['campaigns'] | undefined;
  /** True if a valid file was read, so that a sale which is not in `sales` is not in the file. */
  isComplete: boolean;
}

const NO_FILE: Salvaged = { config: undefined, error: undefined, isSound: () => false };

/** Flags come before the file. A file that is wrong elsewhere gives a warning, but a store is never guessed. */
export function readSettings(file: string | undefined, flags: StoreFlags): Settings {
  const salvaged = file === undefined ? NO_FILE : salvageConfig(file);
  const { config, error, isSound } = salvaged;
  if (flags.prefix !== undefined && flags.redis === undefined) throw new OperatorError('--prefix goes with --redis');
  if (flags.databasePrefix !== undefined && flags.database === undefined)
    throw new OperatorError('--database-prefix goes with --database');
  if (flags.stateDir === '') throw new OperatorError('--state-dir expects a directory');
  if (error) console.error(error.message);

  const knowsLedger = flags.redis !== undefined || (isSound('redis') && (!config?.redis || isSound('redis', 'prefix')));
  const redis = flags.redis === undefined ? (knowsLedger ? config?.redis : undefined) : redisFromFlags(flags, salvaged);
  // The file's state_dir has the journals of the file's Redis. Checked against another, they would freeze its sale.
  const ownStateDir = flags.redis === undefined && knowsLedger && isSound('state_dir') ? config?.stateDir : undefined;
  const stateDir = flags.stateDir === undefined ? ownStateDir : resolve(flags.stateDir);
  // The same holds for the file's database.
  const ownDatabase = flags.redis === undefined && redis && isSound('database') ? config?.database : undefined;
  const database = flags.database === undefined ? ownDatabase : databaseFromFlags(flags);
  if (database && !redis) throw new OperatorError('--database goes with --redis, or with a file that has "redis"');
  if (!redis && stateDir === undefined)
    throw new OperatorError(`cannot tell from ${file} where the sales are; ${REMEDY}`);

  // Opening an embedded ledger creates its directory, which only a valid file may ask for.
  const isDirInDoubt = !redis && (flags.stateDir !== undefined || error !== undefined);
  if (isDirInDoubt && !existsSync(join(stateDir ?? NO_STATE_DIR, 'journal'))) {
    throw new OperatorError(`${stateDir} is no gateway's state_dir, since it has no journal folder; ${REMEDY}`);
  }
  if (error)
    console.error(`warning: ${file} has errors; going on with ${redis ? 'Redis' : `the ledger in ${stateDir}`}`);
  return {
    redis,
    database,
    stateDir: stateDir ?? NO_STATE_DIR,
    events: isSound('events') ? config?.events : undefined,
    sales: (knowsLedger && config?.sales.filter(({ name }) => isSound('sales', name))) || [],
    campaigns: config && isSound('campaigns') ? config.campaigns : undefined,
    isComplete: config !== undefined && !error,
  };
}

function databaseFromFlags({ database: url, databasePrefix: prefix }: StoreFlags): DatabaseConfig {
  const { data, error } = databaseSchema('.').safeParse({ url, prefix });
  if (data) return data;
  const [issue] = error.issues;
  throw new OperatorError(`${issue?.path[0] === 'prefix' ? '--database-prefix' : '--database'}: ${issue?.message}`);
}

/** Of the file's `redis`, only the prefix is kept: its password is for its own server. No message repeats the URL. */
function redisFromFlags({ redis: url, prefix }: StoreFlags, { config }: Salvaged): RedisConfig {
  const written = config?.root.at('redis', 'prefix').read(z.string().optional())?.value;
  const { data, error } = schemas.redis('.').safeParse({ url, prefix: prefix ?? written });
  if (data) return data;
  const [issue] = error.issues;
  throw new OperatorError(`${issue?.path[0] === 'prefix' ? '--prefix' : '--redis'}: ${issue?.message}`);
}
