import { X509Certificate } from 'node:crypto';
import type { SecureContext } from 'node:tls';
import { z } from 'zod';
import { isHopHeader } from '../sdk/headers.js';
import { oneOrMore } from '../sdk/values.js';
import { listenerTls } from './schemas.js';

// The keys that say how clients reach the public port.

/** A handshake may compare its server name with each of them. */
const MAX_CERTIFICATES = 100;

/** The first of the host's certificates that names it exactly, or else the first whose wildcard covers it. */
function chooserAmong(all: readonly { cert?: string; context: SecureContext }[]) {
  const parsed = all.map(({ cert = '', context }) => ({ certificate: new X509Certificate(cert), context }));
  const find = (host: string, wildcards: boolean) =>
    parsed.find(({ certificate }) => certificate.checkHost(host, { wildcards, partialWildcards: false }))?.context;
  // To OpenSSL, a leading dot would mean any subdomain.
  return (host: string) => (/^\w[\w.-]*$/.test(host) ? (find(host, false) ?? find(host, true)) : undefined);
}

/** OpenSSL keeps one certificate for each kind of key, so the first would stay on offer beside one of another kind. */
const haveOneKindOfKey = (all: readonly { cert?: string }[]) =>
  all.length === 1 ||
  new Set(all.map(({ cert = '' }) => new X509Certificate(cert).publicKey.asymmetricKeyType)).size <= 1;

/** One certificate or several. `context` is the first one's, for clients that name no host or an unknown one. */
export const certificates = (folder: string) =>
  oneOrMore(listenerTls(folder))
    .refine((all) => all.length <= MAX_CERTIFICATES, `expected at most ${MAX_CERTIFICATES} certificates`)
    .refine(haveOneKindOfKey, 'expected certificates with one kind of key: all RSA, or all ECDSA')
    .transform((all) => ({
      files: all.flatMap(({ files }) => files),
      cert: all.map(({ cert }) => cert).join('\n'),
      context: all[0]?.context as SecureContext,
      contextFor: all.length > 1 ? chooserAmong(all) : undefined,
    }));

export const clientIpHeader = z
  .string()
  .regex(/^[a-z][\w-]*$/i, "expected a header's name, such as CF-Connecting-IP")
  .transform((name) => name.toLowerCase())
  .refine((name) => name !== 'x-forwarded-for', 'expected another header: X-Forwarded-For is read without this key')
  .refine(
    (name) => !isHopHeader(name) && !/^(?:host$|cookie$|forwarded$|sluice[-_])/.test(name),
    'expected a header that holds only an address, such as CF-Connecting-IP',
  );
