import { z } from 'zod';
import { count, ENCODE_PASSWORD, hasValidCredentials } from '../sdk/values.js';
import { clientTls } from './schemas.js';

// The `database` key. What it gives is plain data, so it can be compared, and sent to another thread.

export type Dialect = 'postgres' | 'mysql';

/** What is checked of the server's certificate: nothing, its issuer, or its issuer and its name. */
type Verification = 'none' | 'issuer' | 'full';

export interface DatabaseConfig {
  dialect: Dialect;
  host: string;
  port: number;
  user: string;
  password: string;
  name: string;
  tls?: { verify: Verification; ca?: string; cert?: string; key?: string; servername?: string };
  /** The most connections of one worker. */
  pool: number;
  prefix: string;
}

const DIALECTS = new Map<string, Dialect>([
  ['postgres:', 'postgres'],
  ['postgresql:', 'postgres'],
  ['mysql:', 'mysql'],
  ['mariadb:', 'mysql'],
]);
const PORTS = { postgres: 5432, mysql: 3306 };

/** PostgreSQL's names and MySQL's. `prefer` is left out, since it falls back to plain text without a word. */
const SSL_MODES = new Map<string, Verification | 'off'>([
  ['disable', 'off'],
  ['disabled', 'off'],
  ['require', 'none'],
  ['required', 'none'],
  ['verify-ca', 'issuer'],
  ['verify_ca', 'issuer'],
  ['verify-full', 'full'],
  ['verify_identity', 'full'],
]);

const EXPECTED_URL = 'expected a URL such as postgres://user:password@host/name or mysql://user:password@host/name';

function decoded(text: string): string | undefined {
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}

/** The URL's parts, or what is wrong with it. */
function parseUrl(written: string) {
  if (!hasValidCredentials(written)) return ENCODE_PASSWORD;
  const url = URL.parse(written.trim());
  const dialect = url && DIALECTS.get(url.protocol);
  if (!url || !dialect || !/^(?:[\w.-]+|\[.+\])$/.test(url.hostname) || url.hash) return EXPECTED_URL;
  const [user, password = '', name] = [url.username, url.password, url.pathname.slice(1)].map(decoded);
  if (!user) return 'expected a URL with a user, as in postgres://user:password@host/name';
  if (!name || url.pathname.includes('/', 1)) return 'expected a URL that ends in the name of a database, as in /shop';

  let mode: Verification | 'off' | undefined;
  for (const [key, value] of url.searchParams) {
    if (!/^ssl-?mode$/i.test(key)) return 'expected no parameter in the URL but sslmode (certificates go under "tls")';
    mode = SSL_MODES.get(value.toLowerCase());
    if (!mode) return 'expected an sslmode of disable, require, verify-ca or verify-full';
  }
  const host = url.hostname.replace(/^\[|\]$/g, '');
  return { dialect, host, port: Number(url.port || PORTS[dialect]), user, password, name, mode };
}

const url = z.string(EXPECTED_URL).transform((written, context) => {
  const parts = parseUrl(written);
  if (typeof parts !== 'string') return parts;
  context.addIssue(parts);
  return z.NEVER;
});

export const database = (folder: string) =>
  z
    .strictObject({
      url,
      tls: clientTls(folder),
      pool: count(2, 100).default(4),
      // Names have at most 63 characters in PostgreSQL, and ignore case on some MySQL servers.
      prefix: z
        .string()
        .regex(/^[a-z][a-z\d_]{0,31}$/, 'expected up to 32 lower-case letters, digits and "_", starting with a letter')
        .default('sluice_'),
    })
    .transform(({ url: { mode, ...address }, tls, pool, prefix }, context): DatabaseConfig => {
      if (mode === 'off' && tls) {
        context.addIssue({ code: 'custom', path: ['tls'], message: 'expected no "tls", since sslmode disables it' });
      }
      if (mode === 'off' || !(mode || tls)) return { ...address, pool, prefix };
      // Whoever writes `tls` gets a verified server, whatever a provider's URL says.
      const verify = tls && mode !== 'issuer' ? 'full' : (mode ?? 'full');
      return { ...address, tls: { ...tls, verify }, pool, prefix };
    });

export const databaseAtUrl = z.preprocess((written) => ({ url: written }), database('.'));

export const recovery = z.enum(['auto', 'manual']);
