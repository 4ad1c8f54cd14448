import { z } from 'zod';
import { Headers } from './headers.js';
import type { Wording } from './reply.js';

const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES: Record<string, number> = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 };

/** Timers overflow at 2^31 ms, a little above this. */
const MAX_DURATION_MS = 24 * 86_400_000;

/** Text that `parse` turns into a value, or else the error "expected ...". */
export const parsed = <T>(expected: string, parse: (text: string) => T | undefined) =>
  z.string(`expected ${expected}`).transform((text, context) => {
    const value = parse(text.trim());
    if (value === undefined) context.addIssue(`expected ${expected}`);
    return value as T;
  });

function parseWithUnit(text: string, units: Record<string, number>, max: number): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/.exec(text) ?? [];
  const value = Math.round(Number(amount) * (units[unit] ?? Number.NaN));
  return value >= 1 && value <= max ? value : undefined;
}

const parseDuration = (text: string) => parseWithUnit(text, MILLISECONDS, MAX_DURATION_MS);

/** `250ms`, `5s`, `15m`, `2h` or `1d`, as milliseconds. */
export const duration = () => parsed('a duration such as 250ms, 5s or 15m, from 1ms to 24d', parseDuration);

/** A date and a time with its zone, as milliseconds since 1970. */
export const instant = () =>
  parsed('a time with its zone, such as 2027-01-01T10:00:00+08:00', (written) => {
    const iso = written
      .toUpperCase()
      .replace(/^([\d-]+) /, '$1T')
      .replace(/(T\d\d:\d\d)(?!:)/, '$1:00')
      .replace(/ ?([+-]\d\d):?(\d\d)$/, '$1:$2');
    return z.iso.datetime({ offset: true }).safeParse(iso).success ? Date.parse(iso) : undefined;
  });

/** `512B`, `64KB`, `1MB` or `1GB`, as bytes. */
export const size = () =>
  parsed('a size such as 64KB or 1MB, from 1B to 64GB', (text) => parseWithUnit(text.toLowerCase(), BYTES, 2 ** 36));

export interface Rate {
  count: number;
  /** Milliseconds. */
  period: number;
}

/** `5/s`, `300/m` or `10/30s`. */
export const rate = () =>
  parsed('a rate such as 5/s', (text): Rate | undefined => {
    const [, count, amount, unit] = /^([1-9]\d{0,8}) ?\/ ?([\d.]*) ?([a-z]+)$/.exec(text) ?? [];
    const period = parseDuration(`${amount || 1}${unit}`);
    return period === undefined ? undefined : { count: Number(count), period };
  });

/** `0.2` or `20%`, as a number from 0 to 1. */
export const ratio = () =>
  parsed('a ratio from 0 to 1, such as 0.2 or 20%', (text) => {
    const [, amount, percent] = /^(\d+\.?\d*|\.\d+) ?(%?)$/.exec(text) ?? [];
    const value = Number(amount) / (percent ? 100 : 1);
    return value <= 1 ? value : undefined;
  });

export function count(min: number, max = 1_000_000_000) {
  const expected = `expected a whole number from ${min} to ${max}`;
  return z.int({ error: expected, abort: true }).min(min, expected).max(max, expected);
}

/** One value or a list of them, as a list. */
export const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.preprocess(
    (value) => (Array.isArray(value) ? value : [value]),
    z.array(item).min(1, 'expected at least one entry'),
  );

/** A regular expression. */
export const pattern = (flags = '') =>
  z.string('expected a regular expression').transform((source, context) => {
    try {
      return new RegExp(source, flags);
    } catch (error) {
      context.addIssue(`expected a regular expression (${(error as Error).message.split(': ').at(-1)})`);
      return z.NEVER;
    }
  });

const FIELD =
  /^(?:ip|user|account|visitor|method|host|path|body|header\.[\w!#$%&'+.^`|~-]+|(?:cookie|query|param|body|jwt|graphql)(?:\.[^\s.]+)+)$/;

const EXPECTED_FIELD =
  'a field: ip, user, account, visitor, method, host, path, header.NAME, cookie.NAME, query.NAME, param.NAME, body.PATH, jwt.CLAIM or graphql.FIELD';

const shortField = parsed(EXPECTED_FIELD, (text) => (FIELD.test(text) ? text : undefined));

const longField = z.strictObject({
  field: shortField,
  decode: z.literal('base64').optional(),
  pattern: pattern()
    .transform(({ source }) => source)
    .optional(),
  fold_case: z.boolean().optional(),
  set_by: z.string().optional(),
});

export type LongField = z.output<typeof longField>;

/** The name of a part of a request, for `Host.field`. The long form becomes a string too, so both are used alike. */
export const fieldName = () =>
  z.union([shortField, longField.transform((long) => JSON.stringify(long))], `expected ${EXPECTED_FIELD}`);

/** What a result of `fieldName` says. */
export const longFormOf = (name: string): LongField => (name.startsWith('{') ? JSON.parse(name) : { field: name });

export const headerValue = () =>
  parsed('a header value, in ASCII and on one line', (text) => (/^[ -~]+$/.test(text) ? text : undefined));

const headers = () =>
  z.record(z.string(), z.string()).superRefine((record, context) => {
    for (const [name, value] of Object.entries(record)) {
      try {
        Headers.from({ [name]: value });
      } catch (error) {
        const message = `expected a header that can be sent (${(error as Error).message})`;
        context.addIssue({ code: 'custom', message, path: [name] });
      }
    }
  });

/** `{ status, headers, json }` or `{ status, headers, body }`. */
export const wording = (): z.ZodType<Wording> =>
  z
    .strictObject({
      status: count(200, 599).optional(),
      headers: headers().optional(),
      body: z.string('expected text (a structure goes under "json")').optional(),
      json: z.unknown().optional(),
    })
    .refine(({ body, json }) => body === undefined || json === undefined, 'expected "body" or "json", not both');

export const ENCODE_PASSWORD =
  'expected a URL with its password percent-encoded: write # as %23, / as %2F, ? as %3F, @ as %40 and % as %25';

/** A "/", "?" or "#" would end the password early, and make the rest of it a host or a path. */
export function hasValidCredentials(written: string): boolean {
  const [, credentials = ''] = /^(?:\w+:\/\/)?(.*)@/s.exec(written.trim()) ?? [];
  try {
    decodeURIComponent(credentials);
    return !/[/?#]/.test(credentials);
  } catch {
    return false;
  }
}

const EXPECTED_REDIS_URL = 'a URL such as redis://127.0.0.1:6379';

export const redisUrl = () =>
  z
    .string(`expected ${EXPECTED_REDIS_URL}`)
    .refine(hasValidCredentials, ENCODE_PASSWORD)
    .pipe(
      parsed(EXPECTED_REDIS_URL, (written) => {
        const url = URL.parse(written.includes('://') ? written : `redis://${written}`);
        const plain =
          url && /^rediss?:$/.test(url.protocol) && url.hostname && /^\/?\d*$/.test(url.pathname + url.search);
        return plain && !/%(?![\da-f]{2})/i.test(url.href) ? url : undefined;
      }),
    );
