import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { readSource } from '../../dist/src/config/source.js';
import { startGateway as boot } from '../../dist/src/server/gateway.js';
import { send } from './http.js';
import { scratchFolder } from './scratch.js';
import { until } from './wait.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const SLUICE = join(ROOT, 'dist/src/cli/main.js');

/**
 * Writes a gateway.yaml in a folder of its own, on free ports, with the buyer in the cookie `sid`.
 * `shop` is short for the one upstream, and `chain` for one route that takes everything.
 */
export function writeConfig(t, { shop, chain, ...config }, folder = scratchFolder(t)) {
  const file = join(folder, 'gateway.yaml');
  const defaults = {
    listen: '127.0.0.1:0',
    admin: { listen: '127.0.0.1:0' },
    user: 'cookie.sid',
    upstreams: { shop: { servers: [shop?.url ?? 'http://127.0.0.1:1'] } },
    routes: [{ name: 'all', match: { path: '/*' }, chain }],
  };
  writeFileSync(file, stringify({ ...defaults, ...config }, { aliasDuplicateObjects: false }));
  return file;
}

function handle({ url, adminUrl, file, logs }) {
  const admin = (path, options) => send(adminUrl, path, options);
  return {
    url,
    adminUrl,
    file,
    logs,
    admin,
    send: (path, options) => send(url, path, options),
    logged: (pattern) => logs.filter(({ msg }) => pattern.test(msg)),
    /** The sum of the series that have these labels. */
    async metric(name, labels = {}) {
      const lines = (await admin('/metrics')).text.split('\n').filter((line) => line.split(/[{ ]/)[0] === name);
      const wanted = lines.filter((line) =>
        Object.entries(labels).every(([key, value]) => line.includes(`${key}="${value}"`)),
      );
      return wanted.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    },
  };
}

const fileOf = (t, config) => (typeof config === 'string' ? config : writeConfig(t, config));

/** A real gateway in this process, which lets a test hold its clock. `config` is for `writeConfig`, or a file. */
export async function startGateway(t, config, { env, ...options } = {}) {
  const file = fileOf(t, config);
  const logs = [];
  const writer = (level) => (facts, msg) => logs.push({ level, ...facts, msg });
  const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, writer(level)]));
  const { url, adminUrl, stop } = await boot(readSource(file, { ...process.env, ...env }), { ...options, log });
  t.teardown(stop);
  return { ...handle({ url, adminUrl, file, logs }), stop };
}

/** Node, with the flags that scripts/test.js has given this process. */
export const NODE = [process.execPath, ...process.execArgv];

/** A warm-up would add more than a second to each start. */
export const environment = (env) => ({ ...process.env, SLUICE_WARM_UP: 'off', ...env });

/** `sluice start`, as a process. `wrapper` is a command that runs it, and `cli` another build's command. */
export async function spawnGateway(t, config, { env, wrapper = [], cli = SLUICE } = {}) {
  const file = fileOf(t, config);
  const [command, ...args] = [...wrapper, ...NODE, cli, 'start', '-c', file];
  const child = spawn(command, args, { env: environment(env) });
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  const kill = (signal = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  t.teardown(() => kill());
  const logs = [];
  createInterface({ input: child.stdout }).on('line', (line) => logs.push(JSON.parse(line)));
  const errors = text(child.stderr);
  const listening = await until(() => logs.find(({ msg }) => msg === 'listening') ?? child.exitCode !== null, 60_000);
  if (listening === true) throw new Error(`the gateway did not start: ${await errors}`);
  return { ...handle({ url: listening.url, adminUrl: listening.admin, file, logs }), child, exited, errors, kill };
}

/** Runs a command of `sluice` to its end. */
export async function sluice(args, { env, cwd, cli = SLUICE } = {}) {
  const child = spawn(process.execPath, [...process.execArgv, cli, ...args], {
    env: environment(env),
    cwd,
    timeout: 60_000,
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout, stderr };
}
