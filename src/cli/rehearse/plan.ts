import { METHODS } from 'node:http';
import { ConfigError, type Problem, unknown } from '../../config/problems.js';
import { Section } from '../../config/section.js';
import { readSource } from '../../config/source.js';
import { parseTree } from '../../config/tree.js';
import { oneOrMore, pattern, z } from '../../sdk/index.js';
import { RehearsalError } from './error.js';

const PLACEHOLDER = /\{\{(\w+)\}\}/g;
const JSON_TYPE = 'application/json';
const FORM_TYPE = 'application/x-www-form-urlencoded';

const headers = z
  .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[\t -~]*$/, 'expected printable ASCII'), {
    error: ({ code }) => (code === 'invalid_key' ? "expected a header's name" : undefined),
  })
  .default({})
  .transform((given) => Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value])));

const formOf = (fields: Record<string, string>) =>
  String(new URLSearchParams(fields)).replace(/%7B%7B(\w+)%7D%7D/g, '{{$1}}');

const request = (defaultMethod: string) =>
  z
    .strictObject({
      method: z
        .string()
        .refine((method) => METHODS.includes(method) && method !== 'CONNECT', 'expected a method such as POST')
        .default(defaultMethod),
      path: z.string().regex(/^\/[!-~]*$/, 'expected a path that starts with "/", in ASCII without spaces'),
      headers,
      json: z.unknown().optional(),
      form: z.record(z.string(), z.string()).optional(),
      body: z.string().optional(),
      success: pattern().optional(),
      keep: z.record(z.string(), pattern()).default({}),
    })
    .refine(
      ({ json, form, body }) => [json, form, body].filter((one) => one !== undefined).length < 2,
      'expected only one of "json", "form" and "body"',
    )
    .transform(({ json, form, ...rest }) => {
      const typed = (type: string, body: string) => ({
        ...rest,
        headers: { 'content-type': type, ...rest.headers } as Record<string, string>,
        body,
      });
      if (json !== undefined) return typed(JSON_TYPE, JSON.stringify(json));
      return form ? typed(FORM_TYPE, formOf(form)) : rest;
    });

const schema = z.strictObject({
  headers,
  view: oneOrMore(request('GET')).default([]),
  order: request('POST'),
  pay: oneOrMore(request('POST')).default([]),
});

/** The requests of one buyer's visit. */
export type Plan = z.output<typeof schema>;
export type PlannedRequest = Plan['order'];

/** Takes a plan in the form that the file has. */
export function planOf(written: unknown): Plan {
  const { data, error } = schema.safeParse(written);
  if (!data)
    throw new RehearsalError(error.issues.map(({ path, message }) => `${String(path[0])}: ${message}`).join('\n'));
  return checked(data);
}

export function readPlan(file: string): Plan {
  const problems: Problem[] = [];
  const { text, environment, files } = readSource(file, process.env);
  const tree = parseTree(text, environment, problems, files);
  const plan = tree && new Section(tree, [], tree, problems).read(schema, {});
  if (!plan || problems.length > 0) throw new ConfigError(file, problems);
  return checked(plan.value);
}

export interface PlanFlags {
  view?: string;
  order?: string;
  body?: string;
  pay?: string;
  header?: Record<string, string>;
}

export function planFromFlags({ view, order, body, pay, header }: PlanFlags): Plan {
  if (order === undefined) throw new RehearsalError('say how a buyer orders, with --order or --plan');
  const type = body === undefined ? {} : { 'content-type': /^\s*[{[]/.test(body) ? JSON_TYPE : FORM_TYPE };
  return planOf({
    headers: header,
    view: view && { path: view },
    order: { path: order, body, headers: { ...type, ...header } },
    pay: pay && { path: pay },
  });
}

/** Every placeholder must have a value by the time its request is sent. */
function checked(plan: Plan): Plan {
  const known = ['buyer', 'number'];
  for (const { path, headers, body, keep } of [...plan.view, plan.order, ...plan.pay]) {
    const texts = [path, body, ...Object.values(headers), ...Object.values(plan.headers)];
    for (const [, name = ''] of texts.join(' ').matchAll(PLACEHOLDER)) {
      if (!known.includes(name)) throw new RehearsalError(`${path}: ${unknown('placeholder', name, known)}`);
    }
    known.push(...Object.keys(keep));
  }
  return plan;
}

export interface PlannedMessage {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string | undefined;
}

/** Puts one buyer's values into a request, each escaped as its place needs. */
export function fill(
  { method, path, headers, body }: PlannedMessage,
  values: ReadonlyMap<string, string>,
): PlannedMessage {
  const filled = (text: string, encode: (value: string) => string = String) =>
    text.replace(PLACEHOLDER, (written, name: string) => encode(values.get(name) ?? written));
  return {
    method,
    path: filled(path, encodeURIComponent),
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, filled(value)])),
    body: body && filled(body, encoderFor(headers['content-type'])),
  };
}

function encoderFor(type = ''): (value: string) => string {
  if (type.includes('json')) return (value) => JSON.stringify(value).slice(1, -1);
  return type.includes(FORM_TYPE) ? encodeURIComponent : String;
}
