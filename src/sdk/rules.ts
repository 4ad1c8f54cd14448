import { z } from 'zod';
import type { ShopResult } from './claims.js';
import type { Headers, ReadonlyHeaders } from './headers.js';
import type { Inbound } from './request.js';
import { fieldName, oneOrMore, parsed, pattern } from './values.js';
import type { Outcome } from './watcher.js';

// Conditions on a request, and rules on the shop's answer, as they are written in gateway.yaml.

export interface Condition {
  equals?: string[];
  present?: boolean;
  pattern?: RegExp;
}

/** A value, a list of values, or one of `{ equals }`, `{ present }` and `{ pattern }`. */
export const condition = (): z.ZodType<Condition> =>
  z.union(
    [
      oneOrMore(z.string()).transform((equals) => ({ equals })),
      z
        .strictObject({
          equals: oneOrMore(z.string()).optional(),
          present: z.boolean().optional(),
          pattern: pattern('is').optional(),
        })
        .refine((keys) => Object.keys(keys).length === 1, 'expected one of "equals", "present" and "pattern"'),
    ],
    'expected a value, a list of values, or a map with "equals", "present" or "pattern"',
  );

export type Conditions = Readonly<Record<string, Condition>>;

/** Fields, each with its condition, for `host.fields.where`. */
export const conditions = (): z.ZodType<Conditions> =>
  z.record(fieldName(), condition(), {
    error: (issue) => (issue.code === 'invalid_key' ? 'expected a field such as query.NAME as the key' : undefined),
  });

/** `data.order.id`. */
export const jsonPath = () =>
  z.string().regex(/^[^\s.]+(?:\.[^\s.]+)*$/, 'expected a path into JSON, such as data.order.id');

const statuses = parsed('a status such as 200, or a class such as 2xx', (text): [number, number] | undefined =>
  /^[2-5](?:\d\d|xx)$/i.test(text) ? [Number(text.replace(/x/gi, '0')), Number(text.replace(/x/gi, '9'))] : undefined,
);

const rule = z.strictObject({
  status: oneOrMore(statuses).optional(),
  header: z.record(z.string(), condition()).optional(),
  json: z.record(jsonPath(), condition()).optional(),
  body: pattern('s').optional(),
  order: jsonPath().optional(),
});

export type Rule = z.output<typeof rule>;

/** `success:`, `failure:` or `sold_out:`. An answer matches if it meets all of any one rule. */
export const rules = () =>
  oneOrMore(rule.refine((keys) => Object.keys(keys).length > 0, 'expected "status", "header", "json" or "body"'));

export interface Rules {
  success?: readonly Rule[];
  failure?: readonly Rule[];
  /** Failures that say that the shop has run out. */
  sold_out?: readonly Rule[];
}

/** Tells success from failure. */
export interface AnswerClassifier {
  /** For `Watcher.keepBody`. */
  readonly keepBody: number;
  /** A rule captures the order's id. */
  readonly names: boolean;
  /** Keeps a request from asking for an answer in a form that the rules could not read. */
  prepare(outgoing: Headers): void;
  /** Never rejects. */
  rule(
    request: Pick<Inbound, 'method' | 'target' | 'headers' | 'bytes'>,
    outcome: Outcome,
    headers: ReadonlyHeaders | undefined,
  ): Promise<ShopResult>;
}

/** The values at a path in parsed JSON. `*` steps through a list, and null is no value. */
export function jsonAt(value: unknown, path: string): unknown[] {
  const step = (node: unknown, key: string): unknown[] => {
    if (typeof node !== 'object' || node === null) return [];
    if (key === '*') return Object.values(node);
    return Object.hasOwn(node, key) ? [(node as Record<string, unknown>)[key]] : [];
  };
  const found = path.split('.').reduce((nodes, key) => nodes.flatMap((node) => step(node, key)), [value]);
  return found.filter((node) => node !== null && node !== undefined);
}

/** Undefined unless the text is JSON. Whole numbers too long for a double are kept as text, since they are ids. */
export const parseJson = (text: string): unknown => parseWithLongNumbers(text, () => true);

/** As `parseJson`, but a number of 16 digits stays a number if a double holds it exactly. */
export const parseJsonLosslessly = (text: string): unknown =>
  parseWithLongNumbers(text, (digits) => !Number.isSafeInteger(Number(digits)));

function parseWithLongNumbers(text: string, isText: (digits: string) => boolean): unknown {
  try {
    const quoteLong = (token: string) => (/^\d{16,}$/.test(token) && isText(token) ? `"${token}"` : token);
    return JSON.parse(/\d{16}/.test(text) ? text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"?|[\d.eE+-]+/g, quoteLong) : text);
  } catch {
    return undefined;
  }
}
