import type { RedisConfig } from '../../config/config.js';
import type { StoreAddress } from '../../ledger/stores/open.js';

// A URL does not survive the passage to another thread, so it goes as text. The database is left out: the thread only
// writes to Redis, and the gateway records the import before it answers.

type RedisWith<Url> = Omit<RedisConfig, 'url' | 'cluster' | 'sentinels'> & {
  url?: Url;
  cluster?: Url[];
  sentinels?: Url[];
};

export interface CloneableAddress {
  stateDir: string;
  redis: RedisWith<string> | undefined;
}

function mapUrls<From, To>(redis: RedisWith<From>, convert: (url: From) => To): RedisWith<To> {
  const { url, cluster, sentinels } = redis;
  return {
    ...redis,
    url: url === undefined ? undefined : convert(url),
    cluster: cluster?.map(convert),
    sentinels: sentinels?.map(convert),
  };
}

export const toCloneable = ({ stateDir, redis }: StoreAddress): CloneableAddress => ({
  stateDir,
  redis: redis && mapUrls(redis, String),
});

export const fromCloneable = ({ stateDir, redis }: CloneableAddress): StoreAddress => ({
  stateDir,
  redis: redis && mapUrls(redis, (url) => new URL(url)),
  events: undefined,
});
