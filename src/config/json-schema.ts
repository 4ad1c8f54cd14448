import { z } from 'zod';
import { network, oneOrMore, type Plugin, REASONS, wording } from '../sdk/index.js';
import { admin } from './admin.js';
import { cookies } from './cookies.js';
import { cors } from './cors.js';
import { database, recovery } from './database.js';
import { events } from './events.js';
import { jwt } from './jwt.js';
import { certificates, clientIpHeader } from './listener.js';
import { pages } from './pages.js';
import { presetOptions } from './presets/options.js';
import { campaign, sale } from './sales.js';
import * as schemas from './schemas.js';
import { tracing } from './tracing.js';
import { ANCHORS_KEY } from './tree.js';

type Json = Record<string, unknown>;

const VARIABLE = '\\$\\{';
const NUMBER = `^\\s*[\\d_.]+\\s*$|${VARIABLE}`;

const each = (schemas: Json) =>
  Object.fromEntries(Object.entries(schemas).map(([name, schema]) => [name, lenient(schema)]));

/** Widens a schema as the config's reader does: quotes do not matter, a value may be a variable, and one item is a list. */
function lenient(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(lenient);
  if (typeof node !== 'object' || node === null) return node;
  const { default: byDefault, ...rest } = node as Json;
  const schema: Json = Object.fromEntries(
    Object.entries(rest).map(([key, value]) => [
      key,
      /^(?:properties|definitions)$/.test(key) ? each(value as Json) : lenient(value),
    ]),
  );
  const either = (...others: unknown[]) => ({ anyOf: [schema, ...others], default: byDefault });
  if (schema.type === 'array') return either(schema.items, { type: 'null' });
  if (schema.type === 'integer' || schema.type === 'number') return either({ type: 'string', pattern: NUMBER });
  if (schema.type === 'boolean')
    return either({ enum: ['on', 'off', 'yes', 'no', 'true', 'false'] }, { type: 'string', pattern: VARIABLE });
  if (schema.enum || schema.pattern) return either({ type: 'string', pattern: VARIABLE });
  if (schema.type === 'string' && !schema.const) schema.type = ['string', 'number', 'boolean'];
  if (schema.type === 'object' && !schema.required) schema.type = ['object', 'null'];
  return byDefault === undefined ? schema : { ...schema, default: byDefault };
}

/** gateway.yaml as a JSON Schema, for editors. What one part needs of another is left to `sluice check`. */
export function jsonSchemaOf(plugins: Iterable<Plugin>): unknown {
  const named = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value);
  const options = [...plugins].map(
    ({ name, schema }) => [name, schema instanceof z.ZodType ? schema : z.unknown()] as const,
  );
  const step = z.union([z.enum(options.map(([name]) => name)), z.strictObject(Object.fromEntries(options)).partial()]);
  const replies = z
    .strictObject(Object.fromEntries(Object.keys(REASONS).map((reason) => [reason, wording()])))
    .partial()
    .meta({ id: 'replies' });
  const route = z
    .strictObject({
      name: schemas.name,
      match: schemas.match,
      upstream: schemas.name,
      websocket: z.boolean(),
      cors: z.union([z.boolean(), cors]),
      replies,
      chain: z.array(step),
    })
    .partial({ upstream: true, websocket: true, cors: true, replies: true, chain: true });
  const upstream = schemas.upstream('.');
  const optional = z.strictObject({
    listen: schemas.address,
    tls: certificates('.'),
    http2: z.boolean(),
    proxy_protocol: z.boolean(),
    client_ip_header: clientIpHeader,
    admin: admin('.'),
    watch: z.boolean(),
    request_id: schemas.requestId,
    via: z.boolean(),
    workers: schemas.workers,
    fast_lane: z.boolean(),
    warm_up: z.boolean(),
    limits: schemas.limits,
    log: schemas.log,
    redis: z.union([z.string(), schemas.redis('.')]),
    database: z.union([z.string(), database('.')]),
    recovery,
    state_dir: schemas.text,
    secret: z.string(),
    trusted_proxies: oneOrMore(network()),
    plugins: oneOrMore(schemas.text),
    preset: z.union([z.string(), presetOptions]),
    probe: schemas.probe,
    routes: z.array(route),
    user: schemas.user,
    account: z.union([z.boolean(), z.strictObject(schemas.account.shape)]),
    jwt: jwt('.'),
    switches: named(z.boolean()),
    sales: named(sale),
    campaigns: named(campaign),
    events,
    replies,
    pages,
    cors: z.union([z.boolean(), cors]),
    cookies: z.union([z.boolean(), cookies]),
    tracing: z.union([z.boolean(), tracing]),
  });
  const file = optional.partial().extend({
    upstreams: named(
      upstream.extend({
        discover: z.union([z.enum(['dns', 'off']), upstream.shape.discover]).optional(),
        servers: z.union([oneOrMore(z.string()), upstream.shape.servers, z.array(z.unknown())]),
      }),
    ),
  });
  const schema = z.toJSONSchema(file, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
  return {
    title: 'Sluice gateway.yaml',
    patternProperties: { [ANCHORS_KEY.source]: true },
    ...(lenient(JSON.parse(JSON.stringify(schema, (key, value) => (key === 'minItems' ? undefined : value)))) as Json),
  };
}
