import {
  type Counter,
  compileKey,
  type Field,
  type Host,
  type Inbound,
  isRouteField,
  type Key,
  type Refusal,
  refusal,
  Unreadable,
} from 'sluice-gateway/sdk';
import { SlidingWindow } from './algorithms.js';
import type { Quota } from './counters.js';
import type { LimitOptions } from './options.js';
import { type LimitRule, LimitRules } from './rules.js';
import { TopKeys } from './top-keys.js';
import type { WorkerState } from './worker-state.js';

const MAX_RETRY_AFTER_SECONDS = 3600;

/** What one request has taken from one limit. */
export interface Charge {
  readonly limit: Limit;
  /** Undefined if it took nothing. */
  rule: LimitRule | undefined;
  key: string;
  /** The key and distinct value that the request added to `SeenValues`. */
  pair: string;
  /** False for a distinct value that this gateway has already counted, and only has to check with Redis. */
  counted: boolean;
  delay: number;
  remaining: number;
}

const blankCharge = (limit: Limit): Charge => ({
  limit,
  rule: undefined,
  key: '',
  pair: '',
  counted: false,
  delay: 0,
  remaining: 0,
});

/** Undefined where the field is absent or cannot be read. */
type Value = string | undefined;

const SEVERAL = Symbol('several');

function readOne(key: Key, request: Inbound): Value | typeof SEVERAL {
  try {
    return key.read(request);
  } catch (error) {
    if (error instanceof Unreadable) return SEVERAL;
    throw error;
  }
}

export interface LimitPosition {
  /** Limits with the same name share their counts. */
  readonly name: string;
  /** Where it is written, among the entry's options. */
  readonly path: (string | number)[];
  readonly enforced: boolean;
}

/** One limit of one chain entry, as this gateway counts it. */
export class Limit {
  readonly name: string;
  readonly key: Key;
  /** It counts by something that only its route's requests have, such as a product in the body. */
  readonly readsRouteFields: boolean;
  readonly clustered: boolean;
  /** For a request with one key. It is reused, so that neither passing nor refusing allocates. */
  readonly #singleCharge = [blankCharge(this)] as const;
  /** The charges of the latest request that passed. */
  charges: readonly Charge[] = this.#singleCharge;
  /** Without `by`, all requests share one count, which stands for nobody and so cannot be banned. */
  readonly #hasKeys: boolean;
  readonly #host: Host;
  readonly #state: WorkerState;
  readonly #rules: LimitRules;
  readonly #ip: Field;
  readonly #distinct: Key | undefined;
  readonly #label: string;
  readonly #policy: string;
  readonly #ban: { strikes: Quota; time: number; imposed: Counter } | undefined;
  readonly #refusals = new Map<number, Refusal>();

  constructor(options: LimitOptions, { name, path, enforced }: LimitPosition, host: Host, state: WorkerState) {
    const { by = [], distinct, ban } = options;
    this.name = name;
    this.key = compileKey(host, by);
    this.readsRouteFields = [...by, ...(distinct ?? [])].some(isRouteField);
    this.clustered = options.scope === 'cluster';
    this.#hasKeys = by.length > 0;
    this.#host = host;
    this.#state = state;
    this.#rules = new LimitRules(options, name, this.key, state.table, path);
    this.#ip = host.field('ip');
    this.#distinct = distinct && compileKey(host, distinct);
    this.#label = options.name ?? host.route;
    this.#policy = options.name ?? 'default';
    if (ban && enforced) {
      const { count, period } = ban.after;
      this.#ban = {
        strikes: {
          space: state.table.space(`${name} strikes ${period}`),
          algorithm: new SlidingWindow(count, period),
        },
        time: ban.for,
        imposed: host.metrics.counter('sluice_bans_total', 'Bans that limits have imposed.', { route: host.route }),
      };
    }
  }

  isBanned(request: Inbound): boolean {
    if (!this.#hasKeys) return false;
    const value = readOne(this.key, request);
    if (value !== SEVERAL) return this.#isBanned(value, request);
    return this.key.readAll(request).some((each) => this.#isBanned(each, request));
  }

  /** Counts the request and fills in `charges`, or refuses it. */
  take(request: Inbound, now: number): Refusal | undefined {
    const value = readOne(this.key, request);
    const distinct = this.#distinct && readOne(this.#distinct, request);
    if (value === SEVERAL || distinct === SEVERAL) return this.#takeAll(request, now);
    this.charges = this.#singleCharge;
    return this.#take(this.#singleCharge[0], value, distinct, request, now);
  }

  #isBanned(value: string | undefined, request: Inbound): boolean {
    const { subject } = value === undefined ? this.#rules.byAddress : this.#rules.usual;
    return this.#state.bans.has(subject, value ?? this.#ip.read(request) ?? '');
  }

  /** Nobody knows which value the shop will read, so the request counts under all of them, or under none. */
  #takeAll(request: Inbound, now: number): Refusal | undefined {
    const values = this.key.readAll(request);
    const distincts = this.#distinct?.readAll(request) ?? [undefined];
    const charges: Charge[] = [];
    for (const value of values) {
      for (const distinct of distincts) {
        const charge = blankCharge(this);
        const refused = this.#take(charge, value, distinct, request, now);
        if (refused) {
          for (const earlier of charges) this.giveBack(earlier);
          return refused;
        }
        charges.push(charge);
      }
    }
    this.charges = charges;
    return undefined;
  }

  #take(charge: Charge, value: Value, distinct: Value, request: Inbound, now: number): Refusal | undefined {
    const { counters } = this.#state;
    charge.rule = undefined;
    const rule = value === undefined ? this.#rules.byAddress : this.#rules.of(value, request.ip);
    if (rule === 'unlimited') return undefined;
    const key = value ?? this.#ip.read(request) ?? '';

    if (rule.seenValues) {
      charge.pair = `${key.length}:${key}${distinct ?? ''}`;
      const refusedFor = rule.admitted?.refusedFor(key, charge.pair, now) ?? 0;
      if (refusedFor > 0) return this.refuse(rule, key, refusedFor, now);
      const seen = rule.seenValues.check(charge.pair, now);
      if (seen === 'due') counters.force(rule, key, now);
      if (seen !== 'new') {
        if (rule.admitted?.isRenewed(charge.pair, now) === false) Object.assign(charge, { rule, key, counted: false });
        return undefined;
      }
    }
    const wait = counters.take(rule, key, now);
    if (TopKeys.isDue(counters.requests) && this.#hasKeys) this.#nominate(rule, key, now);
    if (wait > 0) return this.refuse(rule, key, wait, now);
    rule.seenValues?.add(charge.pair, now);
    charge.rule = rule;
    charge.key = key;
    charge.counted = true;
    charge.delay = counters.delay;
    charge.remaining = counters.remaining;
    return undefined;
  }

  giveBack({ rule, key, pair, counted }: Charge): void {
    if (!rule || !counted) return;
    this.#state.counters.giveBack(rule, key);
    rule.seenValues?.remove(pair);
  }

  refuse(rule: LimitRule, key: string, wait: number, now: number): Refusal {
    if (this.#ban) this.#strike(rule, key, now);
    const retryAfter = Math.min(MAX_RETRY_AFTER_SECONDS, Math.ceil(wait / 1000));
    let reply = this.#refusals.get(retryAfter);
    if (!reply) {
      reply = refusal('rate_limited', { retryAfter, headers: { RateLimit: this.header(0, retryAfter) } });
      this.#refusals.set(retryAfter, reply);
    }
    return reply;
  }

  header(remaining: number, seconds: number): string {
    return `"${this.#policy}";r=${remaining};t=${seconds}`;
  }

  #nominate({ subject }: LimitRule, key: string, now: number): void {
    const { topKeys, counters } = this.#state;
    topKeys.nominate(counters.at, now, () => ({ limit: this.#label, ...subject.describe(key, this.#host) }));
  }

  #strike({ subject, space }: LimitRule, key: string, now: number): void {
    const { counters, bans } = this.#state;
    if (!this.#ban || !bans.hasRoom) return;
    // Each rule counts its own strikes, or a field value that looks like an address could get that address banned.
    const strikes = { algorithm: this.#ban.strikes.algorithm, space: this.#ban.strikes.space ^ space };
    if (counters.take(strikes, key, now) === 0 && counters.remaining > 0) return;
    // A key whose ban is lifted starts afresh.
    counters.forget(strikes, key);
    const { id, by, value } = subject.describe(key, this.#host);
    const { time } = this.#ban;
    this.#host.background(() => bans.board.set(id, { by, value, limit: this.#label }, time));
    this.#ban.imposed.add(1);
  }
}
