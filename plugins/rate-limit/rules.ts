import { type Key, Networks, network, OptionError, type Rate } from 'sluice-gateway/sdk';
import { AdmittedValues } from './admitted-values.js';
import { type Algorithm, BucketAlgorithm, FixedWindow, SlidingWindow } from './algorithms.js';
import type { Quota } from './counters.js';
import type { LimitOptions } from './options.js';
import { SeenValues } from './seen-values.js';
import { Subject } from './subject.js';
import type { CounterTable } from './table.js';

const DEFAULT_WAIT_MS = 1000;

/** Kept low because ranges are searched one by one. */
const MAX_RANGES = 64;

/** How some of a limit's keys are counted. */
export interface LimitRule extends Quota {
  /** The same on every gateway. It leaves out the rate's count, so that editing that keeps the counters. */
  readonly name: string;
  readonly subject: Subject;
  readonly seenValues: SeenValues | undefined;
  readonly admitted: AdmittedValues | undefined;
}

export class LimitRules {
  /** Counts requests that lack the field by address, apart from values, so that no value can pose as an address. */
  readonly byAddress: LimitRule;
  readonly usual: LimitRule;
  readonly #values = new Map<string, LimitRule | 'unlimited'>();
  readonly #ranges: { networks: Networks; size: bigint; rule: LimitRule | 'unlimited' }[] = [];

  constructor(options: LimitOptions, name: string, key: Key, table: CounterTable, path: (string | number)[]) {
    const { by = [], except = {}, distinct } = options;
    const ruleFor = (rate: Rate, fields: readonly string[], kind = 'value'): LimitRule => {
      const algorithm = algorithmFor(options, rate);
      const own = `${name} ${kind} ${algorithm.kind} ${rate.period}`;
      const seenValues = distinct && new SeenValues(table, own, rate.period);
      const admitted =
        distinct && options.scope === 'cluster' ? new AdmittedValues(table, own, rate.count, rate.period) : undefined;
      return { name: own, space: table.space(own), algorithm, subject: new Subject(fields), seenValues, admitted };
    };
    this.usual = ruleFor(options.rate, by);
    this.byAddress = ruleFor(options.rate, ['ip'], 'address');

    for (const [value, rate] of Object.entries(except)) {
      const rule = rate === 'unlimited' ? rate : ruleFor(rate, by);
      if (by[0] !== 'ip') {
        this.#values.set(key.of([value]), rule);
        continue;
      }
      const range = network().safeParse(value).data;
      if (!range) throw new OptionError('expected an address or a range such as 10.0.0.0/8', ...path, 'except', value);
      this.#ranges.push({ networks: new Networks([range]), size: range.last - range.first, rule });
    }
    if (this.#ranges.length > MAX_RANGES) {
      throw new OptionError(`expected at most ${MAX_RANGES} addresses and ranges`, ...path, 'except');
    }
    this.#ranges.sort((a, b) => Number(a.size - b.size));
  }

  of(key: string, ip: string): LimitRule | 'unlimited' {
    if (this.#values.size > 0) return this.#values.get(key) ?? this.usual;
    for (const { networks, rule } of this.#ranges) if (networks.has(ip)) return rule;
    return this.usual;
  }
}

function algorithmFor(options: LimitOptions, { count, period }: Rate): Algorithm {
  switch (options.algorithm) {
    case 'fixed-window':
      return new FixedWindow(count, period);
    case 'token-bucket':
      // An exception's burst is in proportion to its count.
      return BucketAlgorithm.token(
        count,
        period,
        Math.ceil(((options.burst ?? options.rate.count) * count) / options.rate.count),
      );
    case 'leaky-bucket':
      return BucketAlgorithm.leaky(count, period, options.max_wait ?? DEFAULT_WAIT_MS);
    default:
      return new SlidingWindow(count, period);
  }
}
