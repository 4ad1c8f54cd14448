import { isIPv6 } from 'node:net';
import { InvalidArgumentError, Option } from 'commander';
import { request } from 'undici';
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

export const adminOption = (): Option =>
  new Option('--admin <url>', "a gateway's admin port (default: the file's admin.listen)").argParser(adminUrl);

function localUrl({ listen: { host, port } }: AdminConfig): URL {
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[host] ?? host;
  return new URL(`http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`);
}

/** Calls a running gateway, with the config's token. `what` names the call in an error, as "a purge" does. */
export async function callAdminPort<Answer>(
  options: AdminPortOptions,
  { what, method, path, json }: { what: string; method: 'GET' | 'POST' | 'DELETE'; path: string; json?: unknown },
): Promise<{ origin: string; status: number; answer: (Partial<Answer> & { detail?: string }) | undefined }> {
  const problems: Problem[] = [];
  const config = readConfig(readSource(options.config, process.env), problems);
  if (!config || problems.length > 0) throw new ConfigError(options.config, problems);
  const { admin } = config;
  const base = options.admin ?? (admin && localUrl(admin));
  if (!base) throw new OperatorError(`${what} goes through the admin port, and ${options.config} has no "admin"`);

  const { statusCode, body } = await request(new URL(path, base), {
    method,
    headers: admin?.token === undefined ? {} : { authorization: `Bearer ${admin.token}` },
    body: JSON.stringify(json),
    signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS),
  }).catch((error: Error) => {
    throw new OperatorError(`no gateway answers at ${base.origin} (${error.message})`);
  });
  const answer = (await body.json().catch(() => undefined)) as Partial<Answer> | undefined;
  return { origin: base.origin, status: statusCode, answer };
}
