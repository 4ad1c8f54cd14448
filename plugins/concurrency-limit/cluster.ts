import { hash, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  Coalescer,
  type Counter,
  type Host,
  type Inbound,
  OutageTracker,
  type RedisScript,
  type SharedRedis,
  within,
} from 'sluice-gateway/sdk';

/** Redis forgets a worker's permits this long after it last heard of them. */
const LEASE_MS = 5000;
const RENEW_INTERVAL_MS = 1000;

/** For this long, a key that Redis found full is refused from memory. Queued requests ask again as often. */
const RECHECK_MS = 20;
const PROBE_INTERVAL_MS = 500;
const KEYS_PER_CALL = 500;

export interface ClusterRule {
  readonly max: number;
  readonly queue: number;
  readonly redisTimeout: number;
}

/** Gives a permit back. It resolves when Redis knows, so that the buyer's next request finds room on any gateway. */
export type ReleasePermit = () => Promise<void> | undefined;

interface ClusterWaiter {
  readonly request: Pick<Inbound, 'abandoned'>;
  /** By `performance.now()`, as are the other times here. */
  readonly until: number;
  resolve(release: ReleasePermit | undefined): void;
}

/** One worker's part in one key. */
interface KeyShare {
  readonly key: string;
  readonly redisKey: string;
  rule: ClusterRule;
  held: number;
  waiters: ClusterWaiter[];
  fullUntil: number;
  renewAt: number;
}

/** One worker's permits in Redis, for requests that have one of the gateway's own. In an outage, those alone decide. */
export class ClusterPermits {
  readonly #worker = randomUUID();
  readonly #redis: SharedRedis;
  readonly #script: RedisScript;
  readonly #fallbacks: Counter;
  readonly #outage: OutageTracker;
  readonly #shares = new Map<string, KeyShare>();
  readonly #unsent = new Set<KeyShare>();
  readonly #syncs = new Coalescer(() => nextTurn().then(() => this.#sync()));
  #timer: NodeJS.Timeout | undefined;

  constructor(redis: SharedRedis, { log, metrics }: Host) {
    this.#redis = redis;
    this.#script = redis.script(readFileSync(new URL('./cluster.lua', import.meta.url), 'utf8'));
    this.#outage = new OutageTracker({
      onDown: (cause) => log.warn({ cause }, 'Redis is unreachable; concurrency limits count for each gateway'),
      onUp: () => log.info({}, 'Redis is back; concurrency limits count for all gateways'),
    });
    const help = 'Requests that a cluster limit let pass without Redis.';
    this.#fallbacks = metrics.counter('sluice_limit_fallbacks_total', help);
  }

  /** Whether a request would be refused, by what Redis has just said. */
  refuses(key: string, { queue }: ClusterRule): boolean {
    const share = this.#shares.get(key);
    return share !== undefined && share.waiters.length >= queue && performance.now() < share.fullUntil;
  }

  /** Resolves with undefined if there is no permit, and the request cannot wait for one any longer. */
  acquire(key: string, rule: ClusterRule, request: Inbound, until: number): Promise<ReleasePermit | undefined> {
    const share = this.#shares.get(key) ?? this.#newShare(key, rule);
    share.rule = rule;
    return new Promise((resolve) => {
      share.waiters.push({ request, until, resolve });
      if (this.#outage.isDown) this.#passAll(share);
      if (performance.now() >= share.fullUntil) void this.#send(share);
    });
  }

  #newShare(key: string, rule: ClusterRule): KeyShare {
    const redisKey = this.#redis.key('concurrency', `v1:${hash('sha256', key).slice(0, 32)}`);
    const share: KeyShare = { key, redisKey, rule, held: 0, waiters: [], fullUntil: 0, renewAt: 0 };
    this.#shares.set(key, share);
    this.#timer ??= setInterval(() => this.#tick(), RECHECK_MS).unref();
    return share;
  }

  #tick(): void {
    const now = performance.now();
    for (const share of this.#shares.values()) {
      if (share.waiters.length > 0 || (share.held > 0 && now >= share.renewAt)) void this.#send(share);
      else if (share.held === 0 && now >= share.fullUntil) this.#shares.delete(share.key);
    }
    if (this.#shares.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #send(share: KeyShare): Promise<void> | undefined {
    if (this.#outage.isDown && this.#outage.isPaused) return undefined;
    this.#unsent.add(share);
    const sent = this.#syncs.run();
    return this.#outage.isDown ? undefined : sent;
  }

  /** Never rejects. */
  async #sync(): Promise<void> {
    // A key that was dropped and is in use again has a new share, whose total the old one must not overwrite.
    const shares = [...this.#unsent].filter((share) => (this.#shares.get(share.key) ?? share) === share);
    this.#unsent.clear();
    try {
      while (shares.length > 0) {
        await this.#exchange(shares.splice(0, KEYS_PER_CALL));
        this.#outage.succeeded();
      }
    } catch (error) {
      this.#outage.failed(error);
      this.#outage.pause(PROBE_INTERVAL_MS);
      this.#unsent.clear();
      for (const share of this.#shares.values()) this.#passAll(share);
    }
  }

  async #exchange(shares: readonly KeyShare[]): Promise<void> {
    const wanted = shares.map(({ waiters }) => waiters.length);
    const keys = shares.map(({ redisKey }) => redisKey);
    const args = shares.flatMap(({ rule, held, waiters }) => [rule.max, held, waiters.length, rule.queue]);
    const timeout = Math.min(...shares.map(({ rule }) => rule.redisTimeout));
    const granted = (await within(timeout, this.#script.run(keys, [this.#worker, LEASE_MS, ...args]))) as number[];
    for (const [index, share] of shares.entries()) this.#apply(share, wanted[index] ?? 0, granted[index] ?? 0);
  }

  #apply(share: KeyShare, wanted: number, granted: number): void {
    const now = performance.now();
    share.renewAt = now + RENEW_INTERVAL_MS;
    this.#grant(share, granted);
    if (granted === wanted) return;
    share.fullUntil = now + RECHECK_MS;
    const staying: ClusterWaiter[] = [];
    for (const waiter of share.waiters) {
      if (staying.length < share.rule.queue && now < waiter.until && !waiter.request.abandoned) staying.push(waiter);
      else waiter.resolve(undefined);
    }
    share.waiters = staying;
    // Or Redis would keep permits for a queue that is gone.
    if (staying.length === 0 && share.rule.queue > 0) void this.#send(share);
  }

  /** These permits count too, once Redis is back. */
  #passAll(share: KeyShare): void {
    this.#fallbacks.add(share.waiters.length);
    share.fullUntil = share.renewAt = 0;
    this.#grant(share, share.waiters.length);
  }

  #grant(share: KeyShare, count: number): void {
    for (const { resolve } of share.waiters.splice(0, count)) {
      share.held++;
      resolve(() => {
        share.held--;
        share.fullUntil = 0;
        return this.#send(share);
      });
    }
  }
}
