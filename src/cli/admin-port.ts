import { X509Certificate } from 'node:crypto';
import { isIPv6 } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { InvalidArgumentError, Option } from 'commander';
import { Agent, buildConnector, request } from 'undici';
import { type AdminConfig, readConfig } from '../config/config.js';
import { ConfigError, type Problem } from '../config/problems.js';
import { readSource } from '../config/source.js';
import { OperatorError } from '../lib/errors.js';
import type { ConfigOption } from './options.js';

const ANSWER_TIMEOUT_MS = 10_000;

export interface AdminPortOptions extends ConfigOption {
  admin?: URL;
}

function adminUrl(text: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new InvalidArgumentError('Expected a URL such as http://127.0.0.1:9090.');
  return url;
}

export const adminOption = (description = "a gateway's admin port (default: the file's admin.listen)"): Option =>
  new Option('--admin <url>', description).argParser(adminUrl);

function localUrl({ listen: { host, port }, tls }: AdminConfig): URL {
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[host] ?? host;
  return new URL(`${tls ? 'https' : 'http'}://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`);
}

/**
 * Trusts the file's own certificate under any name, since a gateway is mostly called by an address that the certificate
 * lacks. Any other certificate is checked as usual.
 */
function connectorFor(cert: string | undefined): buildConnector.connector {
  const usual = buildConnector({});
  if (!cert) return usual;
  const { fingerprint256 } = new X509Certificate(cert);
  const pinning: ConnectionOptions = {
    ca: cert,
    allowPartialTrustChain: true,
    checkServerIdentity: (_host, shown) =>
      shown.fingerprint256 === fingerprint256 ? undefined : new Error('another certificate'),
  };
  const pinned = buildConnector(pinning as buildConnector.BuildOptions);
  return (target, done) => pinned(target, (error, socket) => (error ? usual(target, done) : done(null, socket)));
}

/** Someone who has an address and a token of their own needs no config, and may lack the variables of the others' tokens. */
function readAdmin({ config: file, admin: url }: AdminPortOptions): AdminConfig | undefined {
  try {
    const problems: Problem[] = [];
    const config = readConfig(readSource(file, process.env), problems);
    if (!config || problems.length > 0) throw new ConfigError(file, problems);
    return config.admin;
  } catch (error) {
    if (url && process.env.SLUICE_ADMIN_TOKEN) return undefined;
    throw error;
  }
}

/** A gateway that runs, but disagrees with the caller about TLS, must not be taken for one that is down. */
function explainFailure({ origin, protocol }: URL, { code = '', message }: NodeJS.ErrnoException): string {
  if (/SELF_SIGNED|UNABLE_TO_(?:VERIFY|GET)|CERT_ALTNAME/.test(code)) {
    const remedy =
      code === 'ERR_TLS_CERT_ALTNAME_INVALID'
        ? 'give --admin a name that the certificate has'
        : 'if it is from a private authority, name that in NODE_EXTRA_CA_CERTS';
    return `the certificate of ${origin} is not trusted (${message}); ${remedy}`;
  }
  if (code === 'ERR_SSL_WRONG_VERSION_NUMBER' || code === 'ERR_SSL_PACKET_LENGTH_TOO_LONG')
    return `${origin} does not speak TLS; use http://, or restart the gateway if its admin.tls is new`;
  const mayNeedTls = protocol === 'http:' && (code === 'UND_ERR_SOCKET' || code === 'ECONNRESET');
  return `no gateway answers at ${origin} (${message})${mayNeedTls ? '; if it has admin.tls, use https://' : ''}`;
}

/**
 * Calls a running gateway, with `SLUICE_ADMIN_TOKEN` or else the config's `admin.token`. It never takes one of
 * `admin.tokens`, which would put another's name in the audit log. `what` names the call in an error, as "a purge" does.
 */
export async function callAdminPort<Answer>(
  options: AdminPortOptions,
  { what, method, path, json }: { what: string; method: 'GET' | 'POST' | 'DELETE'; path: string; json?: unknown },
): Promise<{ origin: string; status: number; answer: (Partial<Answer> & { detail?: string }) | undefined }> {
  const admin = readAdmin(options);
  const base = options.admin ?? (admin && localUrl(admin));
  if (!base) throw new OperatorError(`${what} goes through the admin port, and ${options.config} has no "admin"`);

  const token = process.env.SLUICE_ADMIN_TOKEN || admin?.token;
  const { statusCode, body } = await request(new URL(path, base), {
    method,
    headers: { 'sluice-via': 'command', ...(token !== undefined && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(json),
    dispatcher: new Agent({ connect: connectorFor(admin?.tls?.cert) }),
    signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS),
  }).catch((error: NodeJS.ErrnoException) => {
    throw new OperatorError(explainFailure(base, error));
  });
  const answer = (await body.json().catch(() => undefined)) as Partial<Answer> | undefined;
  if (statusCode === 401 || statusCode === 429)
    throw new OperatorError(`${base.origin} needs ${token ? 'another' : 'a'} token: set SLUICE_ADMIN_TOKEN to yours`);
  return { origin: base.origin, status: statusCode, answer };
}
