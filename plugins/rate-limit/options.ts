import { count, duration, fieldName, OptionError, oneOrMore, parsed, type Rate, rate, z } from 'sluice-gateway/sdk';
import { MAX_CLUSTER_VALUES } from './admitted-values.js';

/** Well under the default of `limits.step_time`. */
const MAX_WAIT_MS = 30_000;
const MAX_EXCEPTIONS = 10_000;

const exception = parsed('a rate such as 5/s, or "unlimited"', (text): Rate | 'unlimited' | undefined =>
  text === 'unlimited' ? text : rate().safeParse(text).data,
);

const limit = z.strictObject({
  name: z
    .string()
    .regex(/^[a-z\d][\w-]{0,63}$/i, 'expected up to 64 letters, digits, "-" and "_"')
    .optional(),
  by: oneOrMore(fieldName()).optional(),
  rate: rate().optional(),
  algorithm: z.enum(['sliding-window', 'fixed-window', 'token-bucket', 'leaky-bucket']).optional(),
  burst: count(1).optional(),
  max_wait: duration()
    .refine((wait) => wait <= MAX_WAIT_MS, 'expected at most 30s')
    .optional(),
  scope: z.enum(['node', 'cluster']).optional(),
  except: z
    .record(z.string(), exception)
    .refine((all) => Object.keys(all).length <= MAX_EXCEPTIONS, `expected at most ${MAX_EXCEPTIONS} values`)
    .optional(),
  distinct: oneOrMore(fieldName()).optional(),
  ban: z.strictObject({ after: rate(), for: duration() }).optional(),
});

export const schema = z.strictObject({
  limits: oneOrMore(limit),
  headers: z.enum(['refusals', 'always']).default('refusals'),
  redis_timeout: duration()
    .refine((time) => time <= 800, 'expected at most 800ms')
    .prefault('250ms'),
  enforce: z.boolean().default(true),
});

/** Without a rate, it refers to a limit of that name. */
export type WrittenLimit = z.infer<typeof limit>;
export type LimitOptions = WrittenLimit & { rate: Rate };

/** Throws if some of the limit's options make no sense together. */
export function checkLimit(limit: WrittenLimit, index: number): void {
  const { algorithm = 'sliding-window', by, scope, rate } = limit;
  const needs = (key: keyof WrittenLimit, holds: unknown, what: string) => {
    if (limit[key] !== undefined && !holds)
      throw new OptionError(`expected this only with ${what}`, 'limits', index, key);
  };
  if (!rate && Object.keys(limit).join() !== 'name') {
    throw new OptionError('expected a rate such as 5/s', 'limits', index, 'rate');
  }
  needs('burst', algorithm === 'token-bucket', '"algorithm: token-bucket"');
  needs('max_wait', algorithm === 'leaky-bucket', '"algorithm: leaky-bucket"');
  needs('except', by?.length === 1, 'one field in "by"');
  needs('ban', by, '"by"');
  needs('distinct', algorithm === 'sliding-window', 'the default algorithm');
  const rates = [rate, ...Object.values(limit.except ?? {})];
  const isSmall = rates.every((each) => typeof each !== 'object' || each.count <= MAX_CLUSTER_VALUES);
  needs('distinct', scope !== 'cluster' || isSmall, `"scope: node", or rates of at most ${MAX_CLUSTER_VALUES} values`);
}
