import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type Counter,
  type Host,
  OutageTracker,
  type RedisScript,
  type Refusal,
  type SharedRedis,
  within,
} from 'sluice-gateway/sdk';
import { AdmittedValues } from './admitted-values.js';
import type { Counters } from './counters.js';
import type { Charge } from './limit.js';
import type { LimitRule } from './rules.js';

const LUA = readFileSync(new URL('./cluster.lua', import.meta.url), 'utf8');

/** The number of Redis hashes that hold the counts, with up to 16 records each. */
const HASH_COUNT = 2 ** 15;
const BATCH_SIZE = 200;
const MAX_WAITING = 2000;

/** After a failed or late call, Redis counts as unreachable until it answers a probe in time. */
const PROBE_INTERVAL_MS = 500;

/** Redis is not asked again about a refused key for at least this long, unless that would waste quota. */
const MIN_RECHECK_MS = 20;

export type AppliedCharge = Charge & { rule: LimitRule };

/** Numbers, but for the values of a key that has no room for another. */
type LimitResult = number | string;

interface PendingCheck {
  readonly charges: readonly AppliedCharge[];
  answer(refusal: Refusal | undefined): void;
}

/** Checks in Redis what the local counts have passed, so a flood stops locally. In an outage they decide alone. */
export class ClusterLimits {
  readonly #redis: SharedRedis;
  readonly #script: RedisScript;
  readonly #timeout: number;
  readonly #counters: Counters;
  readonly #host: Host;
  readonly #fallbacks: Counter;
  readonly #waiting: PendingCheck[] = [];
  readonly #outage: OutageTracker;
  #busy = false;

  constructor(redis: SharedRedis, timeout: number, counters: Counters, host: Host) {
    this.#redis = redis;
    this.#script = redis.script(LUA);
    this.#timeout = timeout;
    this.#counters = counters;
    this.#host = host;
    this.#outage = new OutageTracker({
      onDown: (cause) => host.log.warn({ cause }, 'Redis is away; cluster limits count for each gateway'),
      onUp: () => host.log.info({}, 'Redis is back; cluster limits count for all gateways'),
    });
    const help = 'Requests that a cluster limit let pass without Redis.';
    this.#fallbacks = host.metrics.counter('sluice_limit_fallbacks_total', help);
  }

  /** Updates the charges with Redis's answer. Returns undefined if Redis cannot be asked. */
  ask(charges: readonly AppliedCharge[]): Promise<Refusal | undefined> | undefined {
    if (!this.#redis.up) this.#outage.failed('not connected');
    if (this.#outage.isDown || this.#waiting.length >= MAX_WAITING) {
      if (this.#outage.isDown) this.#probe();
      this.#fallbacks.add(1);
      return undefined;
    }
    if (!this.#busy) this.#host.background(() => nextTurn().then(() => this.#work()));
    this.#busy = true;
    return new Promise((answer) => this.#waiting.push({ charges, answer }));
  }

  /** Sends one batch at a time, while the next one fills. */
  async #work(): Promise<void> {
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0, BATCH_SIZE).filter((check) => !this.#answerFromMemory(check));
      if (batch.length === 0) continue;
      const results = this.#outage.isDown ? undefined : await this.#call(...this.#encode(batch));
      if (!results) this.#fallbacks.add(batch.length);
      const values = results?.values();
      for (const { charges, answer } of batch) answer(values && this.#apply(charges, values));
    }
    this.#busy = false;
  }

  #answerFromMemory({ charges, answer }: PendingCheck): boolean {
    const now = this.#host.clock.now();
    for (const charge of charges) {
      const { limit, rule, key, pair } = charge;
      const wait = rule.admitted?.refusedFor(key, pair, now) ?? this.#counters.refusedFor(rule, key, now);
      if (wait === 0) continue;
      answer(limit.refuse(rule, key, wait, now));
      return true;
    }
    return false;
  }

  #encode(batch: readonly PendingCheck[]): [keys: string[], args: (string | number)[]] {
    const keys: string[] = [];
    const args: (string | number)[] = [];
    for (const { charges } of batch) {
      args.push(charges.length);
      for (const { rule, key, pair } of charges) {
        const digest = hash('sha256', `${rule.name}\n${key}`);
        const { kind, count, period, capacity } = rule.algorithm;
        keys.push(this.#keyOf(Number.parseInt(digest.slice(-4), 16) % HASH_COUNT));
        const field = digest.slice(0, 20);
        if (rule.admitted) args.push(field, 'distinct', count, period, AdmittedValues.idOf(pair));
        else args.push(field, kind, count, period, capacity);
      }
    }
    return [keys, args];
  }

  #apply(charges: readonly AppliedCharge[], results: Iterator<LimitResult, undefined>): Refusal | undefined {
    const now = this.#host.clock.now();
    let refusal: Refusal | undefined;
    for (const charge of charges) {
      const wait = Number(results.next().value);
      charge.delay = Number(results.next().value);
      const rest = results.next().value;
      charge.remaining = typeof rest === 'number' ? rest : 0;
      if (wait === 0) continue;
      if (typeof rest === 'string') charge.rule.admitted?.markFull(charge.key, rest, now, wait);
      const { capacity, count } = charge.rule.algorithm;
      const minWait = Math.min(MIN_RECHECK_MS, capacity / count / 10);
      const own = this.#refuse(charge, Math.max(wait, minWait), now);
      refusal ??= own;
    }
    if (!refusal) for (const { rule, pair } of charges) rule.admitted?.markRenewed(pair, now);
    return refusal;
  }

  #refuse({ limit, rule, key }: AppliedCharge, wait: number, now: number): Refusal {
    if (!rule.admitted) this.#counters.markRefused(rule, key, now, now + wait);
    return limit.refuse(rule, key, wait, now);
  }

  /** Never rejects. */
  async #call(keys: string[], args: (string | number)[]): Promise<LimitResult[] | undefined> {
    try {
      return (await within(this.#timeout, this.#script.run(keys, args))) as LimitResult[];
    } catch (error) {
      this.#outage.failed(error);
      return undefined;
    }
  }

  #probe(): void {
    if (this.#outage.isPaused || !this.#redis.up) return;
    this.#outage.pause(PROBE_INTERVAL_MS);
    this.#host.background(async () => {
      if (await this.#call([this.#keyOf(0)], [])) this.#outage.succeeded();
    });
  }

  #keyOf(index: number): string {
    return this.#redis.key('limits', `v1:${index}`);
  }
}
