// Finds a Redis server for the tests, or puts one into .cache/redis. It needs no root and installs nothing elsewhere.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const HOME = fileURLToPath(new URL('../.cache/redis', import.meta.url));
const OWN = join(HOME, 'bin', 'redis-server');

const run = (command, args, cwd) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe', timeout: 240_000 });

function isUsable(command) {
  try {
    return Number(/ v=(\d+)/.exec(run(command, ['--version']))[1]) >= 7;
  } catch {
    return false;
  }
}

function unpackDebianPackages() {
  const packages = join(HOME, 'packages');
  mkdirSync(join(packages, 'lists', 'partial'), { recursive: true });
  const apt = (...args) =>
    run('apt-get', ['-o', `Dir::State::Lists=${packages}/lists`, '-o', `Dir::Cache=${packages}`, ...args], packages);
  apt('update');
  const plan = apt('install', '--simulate', '--no-install-recommends', 'redis-server');
  apt('download', 'redis-server', 'redis-tools', ...[...plan.matchAll(/^Inst (lib\S+)/gm)].map(([, name]) => name));
  for (const name of readdirSync(packages)) if (name.endsWith('.deb')) run('dpkg', ['-x', name, HOME], packages);
  rmSync(packages, { recursive: true });

  const libraries = readdirSync(HOME, { recursive: true }).filter((path) => /lib\/[\w-]+-linux-gnu\w*$/.test(path));
  const path = libraries.map((folder) => join(HOME, folder)).join(':');
  mkdirSync(join(HOME, 'bin'), { recursive: true });
  writeFileSync(OWN, `#!/bin/sh\nLD_LIBRARY_PATH='${path}' exec '${HOME}/usr/bin/redis-server' "$@"\n`, {
    mode: 0o755,
  });
}

const fromCondaForge = (tool) => () =>
  run(tool, ['create', '--yes', '--prefix', HOME, '--override-channels', '--channel', 'conda-forge', 'redis-server']);

const SOURCES = {
  'apt-get': unpackDebianPackages,
  micromamba: fromCondaForge('micromamba'),
  mamba: fromCondaForge('mamba'),
  conda: fromCondaForge('conda'),
};

/** The command that starts a server of version 7 or later. REDIS_SERVER names one. */
export function redisServer() {
  const candidates = process.env.REDIS_SERVER ? [process.env.REDIS_SERVER] : ['redis-server', 'valkey-server', OWN];
  const found = candidates.find(isUsable);
  if (found) return found;

  const failures = [];
  for (const [tool, install] of process.env.REDIS_SERVER ? [] : Object.entries(SOURCES)) {
    rmSync(HOME, { recursive: true, force: true });
    try {
      console.error(`> looking for a Redis server with ${tool}`);
      install();
      if (isUsable(OWN)) return OWN;
      failures.push(`  ${tool}: its Redis is older than 7.0`);
    } catch (error) {
      failures.push(
        `  ${tool}: ${error.code === 'ENOENT' ? 'not installed' : error.message.trim().split('\n').at(-1)}`,
      );
    }
  }
  const advice =
    'Install redis-server 7.0+ or valkey-server (apt install redis-server, brew install valkey) on your PATH.';
  throw new Error(
    [`The tests need a real Redis, and there is none at: ${candidates.join(', ')}`, ...failures, advice].join('\n'),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  try {
    redisServer();
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }
}
