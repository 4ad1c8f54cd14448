// Starts each contender. What they are told to do is in scenarios.js.
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { program } from '../scripts/programs.js';
import { SLUICE, writeConfig } from '../test/support/gateway.js';
import { freePort, scratchFolder } from '../test/support/scratch.js';
import { LOAD_CORE, serve } from './process.js';

/** Has every Node server run on the Node at `path`, if one is given. Returns the version that they run on. */
export function useNode(path) {
  if (path) process.execPath = path;
  return `${execFileSync(process.execPath, ['--version'])}`.trim();
}

export const peerFile = (name) => fileURLToPath(new URL(`peers/${name}`, import.meta.url));

/** A copy of a peer's config with each `@NAME@` filled in, in a folder that its unprivileged workers can use. */
async function configure(scope, name, values) {
  const folder = scratchFolder(scope);
  chmodSync(folder, 0o777);
  const port = await freePort();
  const all = { ...values, port, folder };
  const file = join(folder, name);
  writeFileSync(
    file,
    readFileSync(peerFile(name), 'utf8').replace(/@(\w+)@/g, (_, key) => all[key] ?? 1),
  );
  return { folder, port, file };
}

export async function nginx(scope, { shop, redis, tls, http2 }, config = 'nginx.conf', core = undefined) {
  const { folder, port, file } = await configure(scope, config, {
    shop: shop?.port,
    redis: redis?.port,
    ssl: tls ? ' ssl' : '',
    http2: http2 ? ' http2' : '',
    certificate: tls ? `ssl_certificate ${tls.cert}; ssl_certificate_key ${tls.key};` : '',
  });
  return serve(scope, port, ['nginx', '-p', folder, '-e', 'stderr', '-c', file], core);
}

export const startShop = (scope) => nginx(scope, {}, 'shop.conf', LOAD_CORE);

export async function haproxy(scope) {
  const { port, file } = await configure(scope, 'haproxy.cfg', {});
  return serve(scope, port, ['haproxy', '-db', '-f', file]);
}

export async function varnish(scope, { shop }) {
  const { folder, port, file } = await configure(scope, 'varnish.vcl', { shop: shop.port });
  const options = ['-a', `127.0.0.1:${port}`, '-T', 'none', '-n', join(folder, 'work'), '-p', 'thread_pools=1'];
  return serve(scope, port, ['varnishd', '-F', '-f', file, '-s', 'malloc,64m', ...options]);
}

export const node =
  (name) =>
  async (scope, { shop }) => {
    const port = await freePort();
    return serve(scope, port, [process.execPath, peerFile(`${name}.js`), port, shop.url]);
  };

export async function startRedis(scope, core = undefined) {
  const port = await freePort();
  const options = ['--port', port, '--bind', '127.0.0.1', '--save', '', '--dir', scratchFolder(scope)];
  return serve(scope, port, [program('redis-server'), ...options], core);
}

/** Behind a load balancer on this machine, with the admin port and its metrics on. */
export async function sluice(scope, config, { cores, nodeOptions = [], cli = SLUICE } = {}) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const listening = { listen: `127.0.0.1:${port}`, admin: { listen: `127.0.0.1:${adminPort}` } };
  const file = writeConfig(scope, { ...listening, trusted_proxies: ['127.0.0.1'], ...config });
  const server = await serve(scope, port, [process.execPath, ...nodeOptions, cli, 'start', '-c', file], cores);
  return { ...server, file, adminUrl: `http://127.0.0.1:${adminPort}` };
}
