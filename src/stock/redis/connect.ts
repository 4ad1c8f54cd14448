import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { RedisConfig } from '../../config/config.js';

export type Connection = Redis | Cluster;

/** A connection that has been silent this long with commands outstanding is replaced, so that they cannot pile up. */
const SILENCE = 3000;
const CONNECT_TIME = 2000;

const backOff = (tries: number) => Math.min(50 * tries, 500);

/** Left alone, ioredis queues commands while Redis is away, and sends again those whose reply was lost. */
const AT_MOST_ONCE = { maxRetriesPerRequest: 0, autoResendUnfulfilledCommands: false } satisfies RedisOptions;

const addressOf = (url: URL, port: number) => ({
  host: url.hostname.replace(/^\[|\]$/g, ''),
  port: Number(url.port || port),
});

const credentialsOf = (url: URL | undefined) => ({
  username: decodeURIComponent(url?.username ?? '') || undefined,
  password: decodeURIComponent(url?.password ?? '') || undefined,
});

export const databaseOf = (config: RedisConfig): number => Number(config.url?.pathname.slice(1) ?? 0);

/** Starts to connect, and keeps connecting for as long as it takes. */
export function connect(config: RedisConfig): Connection {
  const first = (config.url ?? config.cluster?.[0] ?? config.sentinels?.[0]) as URL;
  const tls = config.tls ?? (first.protocol === 'rediss:' ? {} : undefined);
  // What a sentinel's URL carries is for the sentinel.
  const inUrl = credentialsOf(config.sentinels ? undefined : first);
  const node = {
    ...AT_MOST_ONCE,
    username: config.username ?? inUrl.username,
    password: config.password ?? inUrl.password,
    tls,
    protocol: 2,
    connectTimeout: CONNECT_TIME,
    socketTimeout: SILENCE,
    disconnectTimeout: 100,
  } as const;

  if (config.cluster) {
    const nodes = config.cluster.map((url) => addressOf(url, 6379));
    return new Cluster(nodes, {
      redisOptions: node,
      enableOfflineQueue: false,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      clusterRetryStrategy: backOff,
      slotsRefreshInterval: 1000,
      // Names stay names, or certificates could not be checked against them.
      dnsLookup: (name, done) => done(null, name),
    });
  }
  const single: RedisOptions = {
    ...node,
    db: databaseOf(config),
    enableOfflineQueue: false,
    retryStrategy: backOff,
    maintNotifications: 'disabled',
    // A master that has become a replica.
    reconnectOnError: (error) => error.message.startsWith('READONLY'),
  };
  if (!config.sentinels) return new Redis({ ...single, ...addressOf(first, 6379) });
  return new Redis({
    ...single,
    name: config.name,
    sentinels: config.sentinels.map((url) => addressOf(url, 26379)),
    sentinelUsername: credentialsOf(first).username,
    sentinelPassword: credentialsOf(first).password,
    sentinelTLS: first.protocol === 'rediss:' ? tls : undefined,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelRetryStrategy: backOff,
    sentinelCommandTimeout: 1000,
    // Leaves an old master as soon as the sentinels announce a new one, not when it finally stops taking writes.
    failoverDetector: true,
  });
}
