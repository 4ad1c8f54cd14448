// Finds the programs that the tests need, or puts them into .cache/. It needs no root and installs nothing elsewhere.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CACHE = fileURLToPath(new URL('../.cache', import.meta.url));

/** Debian keeps each version of PostgreSQL in a folder of its own, off the PATH. The newest comes first. */
const DEBIAN_POSTGRES = (existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [])
  .sort((a, b) => b - a)
  .map((version) => `/usr/lib/postgresql/${version}/bin/postgres`);

/**
 * `debian` and `conda` are packages. `behind` matches the package that Debian's only stands for. `at` matches the folder
 * in which Debian has the program, and the `tools` that go with it. `runtime` matches other packages to unpack, and
 * `exports` are variables that they need. `variable` may name another copy, and `before` is tried before the PATH.
 */
const PROGRAMS = {
  'redis-server': {
    variable: 'REDIS_SERVER',
    others: ['valkey-server'],
    fits: (version) => Number(/ v=(\d+)/.exec(version)?.[1]) >= 7,
    debian: ['redis-server', 'redis-tools'],
    conda: 'redis-server',
  },
  nginx: {
    variable: 'NGINX',
    others: ['/usr/sbin/nginx'],
    ask: '-v',
    debian: ['nginx'],
    conda: 'nginx',
  },
  haproxy: { variable: 'HAPROXY', others: ['/usr/sbin/haproxy'], ask: '-v', debian: ['haproxy'], conda: 'haproxy' },
  chromium: {
    variable: 'CHROMIUM',
    others: ['chromium-browser', 'google-chrome', '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'],
    debian: ['chromium', 'chromium-common', 'fonts-dejavu-core'],
    at: /^usr\/lib\/chromium$/,
  },
  prometheus: { variable: 'PROMETHEUS', debian: ['prometheus'], conda: 'prometheus' },
  promtool: { variable: 'PROMTOOL', debian: ['prometheus'], conda: 'prometheus' },
  postgres: {
    variable: 'POSTGRES',
    others: DEBIAN_POSTGRES,
    debian: ['postgresql'],
    behind: /^postgresql-\d+$/,
    at: /^usr\/lib\/postgresql\/\d+\/bin$/,
    tools: ['initdb'],
    conda: 'postgresql',
  },
  mysqld: {
    variable: 'MYSQLD',
    others: ['/usr/sbin/mysqld'],
    debian: ['mariadb-server', 'mariadb-server-core', 'mariadb-client-core'],
    tools: ['mariadb-install-db'],
    conda: 'mysql-server',
  },
  'rabbitmq-server': {
    variable: 'RABBITMQ_SERVER',
    // What Debian puts on the PATH runs only as the user rabbitmq.
    before: ['/usr/lib/rabbitmq/bin/rabbitmq-server'],
    ask: '-version',
    debian: ['rabbitmq-server'],
    runtime: /^erlang-/,
    at: /\/(?:rabbitmq_server-[\d.]+\/sbin|erts-[\d.]+\/bin)$/,
    tools: ['epmd'],
    // Debian's `erl` is a script with /usr/lib/erlang written into it, so `bin/erl` runs what that would.
    aliases: { erl: 'erlexec' },
    exports:
      'PATH="$home/bin:$PATH" ROOTDIR="$home/usr/lib/erlang" BINDIR="$(echo "$home"/usr/lib/erlang/erts-*/bin)" EMU=beam PROGNAME=erl',
    conda: 'rabbitmq-server',
  },
  kcat: { variable: 'KCAT', ask: '-V', debian: ['kcat'], conda: 'kafkacat' },
};

/** What CI runs the tests on a second time. Debian has neither. */
const NEWEST = {
  node: {
    variable: 'NEWEST_NODE',
    fits: (version) => Number.parseInt(version.slice(1), 10) >= 26,
    conda: 'nodejs>=26',
  },
  'valkey-server': { variable: 'VALKEY_SERVER', conda: 'valkey-server' },
};

const run = (command, args, cwd, env) =>
  execFileSync(command, args, { cwd, env, encoding: 'utf8', stdio: 'pipe', timeout: 240_000 });

function isUsable(command, { ask = '--version', fits = () => true }) {
  // conda-forge's RabbitMQ looks on the PATH for the Erlang that lies beside it.
  const PATH = isAbsolute(command) ? `${dirname(command)}:${process.env.PATH}` : process.env.PATH;
  try {
    return fits(run(command, [ask], undefined, { ...process.env, PATH }));
  } catch {
    return false;
  }
}

let listsAreFresh = false;

function unpackDebianPackages(home, name, wanted) {
  const { debian, behind, runtime, at = /^usr\/s?bin$/, tools = [], aliases = {}, exports = '' } = wanted;
  if (!debian) throw new Error('Debian does not have it');
  const [state, packages] = [join(CACHE, 'apt'), join(home, 'packages')];
  for (const folder of [join(state, 'partial'), packages, join(home, 'bin')]) mkdirSync(folder, { recursive: true });
  const settings = ['-o', `Dir::State::Lists=${state}`, '-o', `Dir::Cache=${packages}`];
  const apt = (...args) => run('apt-get', [...settings, ...args], packages);
  if (!listsAreFresh) apt('update');
  listsAreFresh = true;
  const plan = apt('install', '--simulate', '--no-install-recommends', ...debian);
  // Only libraries that the system lacks: a newer libc, say, would not suit its loader.
  const missing = [...plan.matchAll(/^Inst (\S+) \(/gm)]
    .map(([, name]) => name)
    .filter((name) => /^(?:lib|fontconfig)/.test(name) || runtime?.test(name));
  const meant = behind ? run('apt-cache', [...settings, 'depends', ...debian]).split(/\s+/) : [];
  apt('download', ...debian, ...meant.filter((name) => behind.test(name)), ...missing);
  for (const file of readdirSync(packages)) if (file.endsWith('.deb')) run('dpkg', ['-x', file, home], packages);
  rmSync(packages, { recursive: true });

  // The scripts find their folder themselves, so that it can be copied elsewhere.
  const files = readdirSync(home, { recursive: true });
  const libraries = files.filter((path) => /^(?:usr\/)?lib\/.*\.so[.\d]*$/.test(path));
  const path = [...new Set(libraries.map((library) => `$home/${dirname(library)}`))].join(':');
  const variables = `LD_LIBRARY_PATH="${path}" XDG_DATA_HOME="$home/usr/share" FONTCONFIG_PATH="$home/etc/fonts:/etc/fonts" ${exports}`;
  for (const command of [name, ...tools, ...Object.keys(aliases)]) {
    const file = files.find((path) => basename(path) === (aliases[command] ?? command) && at.test(dirname(path)));
    const script = `#!/bin/sh\nhome=$(cd "$(dirname "$0")/.." && pwd)\n${variables} exec "$home/${file}" "$@"\n`;
    writeFileSync(join(home, 'bin', command), script, { mode: 0o755 });
  }
}

const fromCondaForge =
  (tool) =>
  (home, _name, { conda }) => {
    if (!conda) throw new Error('conda-forge does not have it');
    run(tool, ['create', '--yes', '--prefix', home, '--override-channels', '--channel', 'conda-forge', conda]);
  };

const SOURCES = {
  'apt-get': unpackDebianPackages,
  micromamba: fromCondaForge('micromamba'),
  mamba: fromCondaForge('mamba'),
  conda: fromCondaForge('conda'),
};

/** The command that starts one of PROGRAMS. */
export function program(name) {
  if (process.env.npm_lifecycle_event === 'test:unit') throw new Error(`a *.unit.test.js file must not need ${name}`);
  const wanted = PROGRAMS[name] ?? NEWEST[name];
  const home = join(CACHE, name);
  const own = join(home, 'bin', name);
  const named = process.env[wanted.variable];
  const candidates = named ? [named] : [...(wanted.before ?? []), name, ...(wanted.others ?? []), own];
  const found = candidates.find((command) => isUsable(command, wanted));
  if (found) return found;

  const failures = [];
  for (const [tool, install] of named ? [] : Object.entries(SOURCES)) {
    rmSync(home, { recursive: true, force: true });
    try {
      console.error(`> getting ${name} with ${tool}`);
      install(home, name, wanted);
      if (isUsable(own, wanted)) return own;
      failures.push(`  ${tool}: its copy does not run, or is too old`);
    } catch (error) {
      failures.push(
        `  ${tool}: ${error.code === 'ENOENT' ? 'not installed' : error.message.trim().split('\n').at(-1)}`,
      );
    }
  }
  const advice = `Install ${wanted.debian?.[0] ?? wanted.conda}, or name a copy in ${wanted.variable}.`;
  throw new Error(
    [`The tests need ${name}, and there is none at: ${candidates.join(', ')}`, ...failures, advice].join('\n'),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  try {
    const asked = process.argv.slice(2);
    for (const name of asked) console.log(program(name));
    if (asked.length === 0) for (const name of Object.keys(PROGRAMS)) program(name);
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }
}
