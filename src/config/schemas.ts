import { readFileSync } from 'node:fs';
import { METHODS } from 'node:http';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { z } from 'zod';
import { withoutPath } from '../lib/errors.js';
import { productQuery } from '../sdk/product-lookup.js';
import { conditions } from '../sdk/rules.js';
import { hasOnePlace, ONE_PLACE, shopPath, shopQuery, shopQueryKeys } from '../sdk/shop-query.js';
import {
  count,
  duration,
  fieldName,
  longFormOf,
  oneOrMore,
  parsed,
  rate,
  ratio,
  redisUrl,
  size,
} from '../sdk/values.js';
import { discover } from './discover.js';

// The shape of each part of gateway.yaml. What one part needs of another is checked in config.ts.

export const NAME = /^[A-Za-z0-9][\w-]{0,63}$/;
export const NAME_RULE = 'a name of up to 64 letters, digits, "-" and "_"';

export const name = z.string().regex(NAME, `expected ${NAME_RULE}`);
export const text = z.string().min(1, 'expected some text');

export interface Address {
  host: string;
  port: number;
}

export const address = parsed('an address such as 127.0.0.1:8080', (written): Address | undefined => {
  const [, ipv6, host, port] = /^(?:\[([\da-f:.]+)\]:|([\w.-]*):)?(\d{1,5})$/i.exec(written) ?? [];
  return Number(port) <= 65535 ? { host: ipv6 ?? (host || '0.0.0.0'), port: Number(port) } : undefined;
});

export const workers = z.union([z.literal('auto'), count(1, 256)], 'expected "auto" or a whole number from 1 to 256');

export const limits = z.strictObject({
  header_size: size()
    .refine((bytes) => bytes >= 2 ** 10 && bytes <= 2 ** 20, 'expected 1KB to 1MB')
    .prefault('32KB'),
  body_size: size()
    .refine((bytes) => bytes <= 2 ** 26, 'expected at most 64MB')
    .prefault('256KB'),
  connections: count(1).default(50_000),
  request_time: duration().prefault('20s'),
  // Above the 60 s of nginx and of AWS's load balancers, so that they close first and never write to a closing socket.
  idle_time: duration().prefault('75s'),
  step_time: duration().prefault('60s'),
  hook_time: duration().prefault('15s'),
  drain_time: duration().prefault('30s'),
  drain_delay: duration().optional(),
  loop_lag: z
    .union(
      [z.literal('auto'), z.literal(['off', false]).transform(() => 'off' as const), duration()],
      'expected "auto", "off" or a duration such as 250ms',
    )
    .prefault('auto'),
});

export const log = z.strictObject({
  level: z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
  access: z.union([z.boolean().transform(Number), ratio()], 'expected on, off or a ratio such as 1%').default(0),
});

/** The contents of a file that is named relative to `folder`. */
export const fileIn = (folder: string) =>
  z.string().transform((path, context) => {
    try {
      return readFileSync(resolve(folder, path), 'utf8');
    } catch (error) {
      context.addIssue(`expected a file that can be read (${(error as NodeJS.ErrnoException).code})`);
      return z.NEVER;
    }
  });

const tls = (folder: string) =>
  z.strictObject({
    ca: fileIn(folder).optional(),
    cert: fileIn(folder).optional(),
    key: fileIn(folder).optional(),
    servername: text.optional(),
  });

/** `on`, `off` or a map. */
export const clientTls = (folder: string) =>
  z.preprocess((value) => (value === true ? {} : value || undefined), tls(folder).optional()).optional();

export const requestId = z.union(
  [z.enum(['forwarded', 'all']), z.literal(['off', false]).transform(() => 'off' as const)],
  'expected forwarded, all or off',
);

/** A port's certificate. `files` are watched along with the config. */
export const listenerTls = (folder: string) =>
  z.strictObject({ cert: text, key: text }).transform((paths, context) => {
    const files = [paths.cert, paths.key].map((path) => resolve(folder, path));
    try {
      const [cert, key] = files.map((file) => readFileSync(file, 'utf8').trim());
      return { files, cert, key, context: createSecureContext({ cert, key }) };
    } catch (error) {
      context.addIssue(`expected PEM files with a certificate and its key (${withoutPath(error)})`);
      return z.NEVER;
    }
  });

const origin = parsed('a URL without a path, such as http://127.0.0.1:3000', (written) => {
  const url = URL.parse(written);
  return url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`
    ? { url: url.origin, address: written.replace(/^.*:\/\/|\/$/g, '') }
    : undefined;
});

/** It bounds the size of a round robin's schedule, and of a hash ring. */
const MAX_WEIGHT = 10_000;

const server = z.preprocess(
  (written) => (typeof written === 'object' ? written : { url: written }),
  z
    .strictObject({ url: origin, weight: count(1, 1000).default(1) })
    .transform(({ url, weight }) => ({ ...url, weight })),
);

const health = z.strictObject({
  path: z.string().regex(/^\/[!-~]*$/, 'expected a path such as /healthz'),
  host: z
    .string()
    .regex(/^[\w.:[\]-]+$/, 'expected a host such as shop.example')
    .optional(),
  interval: duration().prefault('2s'),
  timeout: duration().prefault('2s'),
  unhealthy_after: count(1, 100).default(3),
  healthy_after: count(1, 100).default(2),
});

export const httpUrl = parsed('a URL such as https://shop.example/path', (written) => {
  const url = URL.parse(written);
  return url && /^https?:$/.test(url.protocol) ? url.href : undefined;
});

export const upstream = (folder: string) =>
  z.strictObject({
    servers: oneOrMore(server)
      .refine(
        (servers) => new Set(servers.map(({ url }) => url)).size === servers.length && servers.length <= 256,
        'expected up to 256 servers, each once',
      )
      .refine(
        (servers) => servers.reduce((sum, { weight }) => sum + weight, 0) <= MAX_WEIGHT,
        `expected weights that add up to at most ${MAX_WEIGHT}`,
      ),
    timeout: duration().prefault('30s'),
    connect_timeout: duration().optional(),
    discover,
    health: health.optional(),
    connections: count(1, 65_535).default(256),
    queue: count(0).default(10_000),
    // Under the shortest common idle timeout of shops (2 s), so that a socket is never reused as the shop closes it.
    keep_alive: duration().prefault('1s'),
    header_size: size()
      .refine((bytes) => bytes >= 2 ** 10 && bytes <= 2 ** 22, 'expected 1KB to 4MB')
      .prefault('256KB'),
    tls: tls(folder).optional(),
  });

export const redisAtUrl = redisUrl().transform((url) => ({ url, prefix: 'sluice:', min_replicas: 0 }));

export const redis = (folder: string) =>
  z
    .strictObject({
      url: redisUrl().optional(),
      cluster: oneOrMore(redisUrl()).optional(),
      sentinels: oneOrMore(redisUrl()).optional(),
      name: text.optional(),
      username: text.optional(),
      password: text.optional(),
      tls: clientTls(folder),
      prefix: z
        .string()
        .regex(/^[\w.:-]{1,64}$/, 'expected up to 64 letters, digits and ".:_-"')
        .default('sluice:'),
      min_replicas: count(0, 16).default(0),
    })
    .refine(({ url, cluster, sentinels }) => [url, cluster, sentinels].filter(Boolean).length === 1, {
      message: 'expected exactly one of "url", "cluster" and "sentinels"',
    })
    .refine(({ sentinels, name }) => !sentinels === !name, {
      message: 'expected "sentinels" and the master\'s "name" together',
      path: ['name'],
    });

const method = parsed('an HTTP method such as GET or POST', (written) =>
  METHODS.find((known) => known === written.toUpperCase()),
);

const host = parsed('a host name without a port, such as shop.example or *.shop.example', (written) =>
  /^(?:(?:\*\.)?[\w.-]+|\[[\da-f:]+\])$/i.test(written) ? written.toLowerCase().replace(/\.$/, '') : undefined,
);

const path = parsed('a path such as /orders, /products/:id or /static/* (a query goes under "where")', (written) =>
  /^(?:\/+(?::\w+|[^/*?#;:][^/*?#;]*))*(?:\/+\*?)?$/.test(written) && written !== '' ? written : undefined,
);

export const match = oneOrMore(
  z.strictObject({
    method: oneOrMore(method).optional(),
    host: oneOrMore(host).optional(),
    path: oneOrMore(path).optional(),
    where: conditions().optional(),
  }),
);

const fieldBut = (...names: string[]) =>
  fieldName().refine(
    (name) => !names.includes(longFormOf(name).field),
    `expected a field other than "${names.join('" and "')}"`,
  );

export const user = oneOrMore(fieldBut('user', 'account'));

const credential = fieldName().refine((name) => /^(?:cookie|header)\./.test(name), 'expected a cookie or a header');

export const account = z
  .strictObject({
    ...shopQueryKeys(),
    path: shopPath().optional(),
    via: shopQuery().optional(),
    from: fieldBut('account').optional(),
    plugin: name.optional(),
    upstream: name.optional(),
    anonymous: z.string().optional(),
    session: oneOrMore(credential).optional(),
    guests: z.boolean().default(false),
    rotates: z.boolean().default(false),
    same_ids: z.boolean().default(false),
    ttl: duration().prefault('5m'),
    timeout: duration().prefault('5s'),
    rate: rate().prefault('100/s'),
    concurrency: count(1, 1000).default(32),
  })
  .refine(
    ({ path, from, plugin }) => [path, from, plugin].filter(Boolean).length === 1,
    'expected exactly one of "path", "from" and "plugin"',
  )
  .refine((keys) => !keys.path || hasOnePlace(keys), ONE_PLACE);

const probeRequest = z.strictObject({
  method: method.default('POST'),
  path: shopPath(),
  form: z.record(z.string(), z.string()).optional(),
  json: z.unknown().optional(),
});

/** How `sluice probe` fills and empties a test buyer's cart. */
export const probe = z.strictObject({
  page: shopPath().optional(),
  variant: productQuery().optional(),
  add: probeRequest,
  line: shopQueryKeys().pattern,
  remove: probeRequest.optional(),
});
