import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { type ConnectionOptions, createSecureContext } from 'node:tls';
import { messageOf, withoutPath } from '../lib/errors.js';
import type { AmqpOptions } from '../sdk/index.js';
import { BrokerError } from './driver.js';

// TLS and socket errors, which are the same for both brokers.

/** Node says this if the server closes the connection, but not if it resets it. */
export const RESET_IN_TLS_HANDSHAKE = 'disconnected before secure TLS connection was established';

/** Reads the files that `tls:` names. */
export function readTls({ servername, ...paths }: NonNullable<AmqpOptions['tls']>, folder: string): ConnectionOptions {
  try {
    const read = (path: string | undefined) => path && readFileSync(resolve(folder, path), 'utf8').trim();
    const [ca, cert, key] = [paths.ca, paths.cert, paths.key].map(read);
    // `createSecureContext` would take any text for an authority.
    if (ca !== undefined) new X509Certificate(ca);
    return { secureContext: createSecureContext({ ca, cert, key }), ...(servername && { servername }) };
  } catch (error) {
    throw new BrokerError(`expected PEM files that can be read (${withoutPath(error)})`, 'tls');
  }
}

/** Words for an error of the socket to `address`, which `option` gave. Undefined for any other error. */
export function explainSocketError(error: unknown, address: string, option: string): BrokerError | undefined {
  const text = `${(error as NodeJS.ErrnoException).code} ${messageOf(error)}`;
  const causes: [pattern: RegExp, option: string, cause: string][] = [
    [/ECONNREFUSED/, option, `nothing listens at ${address}`],
    [/ENOTFOUND|EAI_AGAIN/, option, `the host of ${address} is not found in DNS`],
    [/ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|Connection timeout/, option, `${address} cannot be reached`],
    [/ALTNAME_INVALID/, 'tls', `the certificate of ${address} is for another name; set "tls.servername" to that`],
    [/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/, 'tls', `the certificate of ${address} has expired, or is not yet valid`],
    [/SELF_SIGNED|UNABLE_TO_(?:VERIFY|GET)/, 'tls', `the certificate of ${address} is not trusted; set "tls.ca"`],
    [
      /ALERT_\w*(?:CERTIFICATE|UNKNOWN_CA)/,
      'tls',
      `${address} wants a client certificate that it trusts, in "tls.cert"`,
    ],
    [/ERR_SSL_|EPROTO|before secure TLS/, 'tls', `the TLS handshake with ${address} failed; is that its port for TLS?`],
  ];
  const match = causes.find(([pattern]) => pattern.test(text));
  return match && new BrokerError(match[2], match[1]);
}
