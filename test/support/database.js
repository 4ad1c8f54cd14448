import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { program } from '../../scripts/programs.js';
import { freePort, scratchFolder } from './scratch.js';
import { until } from './wait.js';

export const DIALECTS = ['postgres', 'mysql'];

const TEMPLATES = fileURLToPath(new URL('../../.cache/database-templates', import.meta.url));
const [USER, PASSWORD] = ['sluice', 'test-password'];
/** PostgreSQL refuses to run as root. */
const NOBODY = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;

const run = (command, args, options) =>
  execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe', cwd: '/', ...options });
const asFlags = (settings) => Object.entries(settings).map(([name, value]) => `--${name}=${value}`);

function handOver(folder, owner) {
  if (owner) run('chown', ['-R', `${owner.uid}:${owner.gid}`, folder]);
}

/** A copy in .cache/ may lie under a folder that only root can enter. */
function reachable(server, folder) {
  if (spawnSync(server, ['--version'], { ...NOBODY, cwd: '/' }).status === 0) return server;
  run('cp', ['-a', dirname(dirname(server)), join(folder, 'program')]);
  return join(folder, 'program/bin', basename(server));
}

function postgres(folder) {
  const server = reachable(program('postgres'), folder);
  return {
    server,
    version: run(server, ['--version']),
    owner: NOBODY,
    firstDatabase: 'postgres',
    signals: { stop: 'SIGINT', kill: 'SIGQUIT' },
    initialise(data) {
      writeFileSync(join(folder, 'password'), PASSWORD, { mode: 0o644 });
      const settings = { username: USER, pwfile: join(folder, 'password'), auth: 'scram-sha-256', 'wal-segsize': 1 };
      const flags = asFlags({ ...settings, encoding: 'UTF8', locale: 'C' });
      run(join(dirname(server), 'initdb'), ['--no-sync', ...flags, data], NOBODY);
    },
    args: (data, port, settings) => [
      ...['-D', data],
      ...asFlags({ port, listen_addresses: '127.0.0.1', unix_socket_directories: '', shared_buffers: '32MB' }),
      ...asFlags({ max_wal_size: '1GB', jit: 'off', ...settings }),
    ],
    async query(url, text) {
      const client = new (await import('pg')).Client(url).on('error', () => {});
      try {
        await client.connect();
        return [await client.query(text)].flat().at(-1).rows;
      } finally {
        await client.end();
      }
    },
  };
}

function mysql(folder) {
  const server = program('mysqld');
  const version = run(server, ['--version']);
  const isMariaDb = /MariaDB/.test(version);
  const common = (data) => [
    '--no-defaults',
    ...asFlags({ datadir: data, tmpdir: folder, innodb_buffer_pool_size: '32M', performance_schema: 'off' }),
    ...(isMariaDb ? ['--innodb_log_file_size=16M'] : ['--innodb_redo_log_capacity=16M', '--mysqlx=off']),
    ...(NOBODY ? ['--user=root'] : []),
  ];
  const firstRun = join(folder, 'init.sql');
  writeFileSync(
    firstRun,
    `create user if not exists ${USER} identified by '${PASSWORD}';\ngrant all on *.* to ${USER} with grant option;\n`,
  );
  return {
    server,
    version,
    firstDatabase: 'mysql',
    signals: { stop: 'SIGTERM', kill: 'SIGKILL' },
    initialise(data) {
      if (!isMariaDb) return run(server, [...common(data), '--initialize-insecure']);
      const installer = ['.', '../bin']
        .map((path) => join(dirname(server), path, 'mariadb-install-db'))
        .find(existsSync);
      // Debian's packages, unpacked into .cache/, would look for their files under /usr.
      const unpacked = join(dirname(server), '../usr');
      const base = existsSync(join(unpacked, 'sbin/mariadbd')) ? [`--basedir=${unpacked}`] : [];
      run(installer ?? 'mariadb-install-db', [...common(data), ...base, '--skip-test-db', '--skip-name-resolve']);
    },
    args: (data, port, settings) => [
      ...common(data),
      '--skip-name-resolve',
      ...asFlags({ port, bind_address: '127.0.0.1', socket: join(folder, 'socket'), init_file: firstRun }),
      ...asFlags({ secure_file_priv: folder, ...settings }),
    ],
    async query(uri, text) {
      const { createConnection } = await import('mysql2/promise');
      const client = await createConnection({ uri, timezone: 'Z', allowPublicKeyRetrieval: true });
      try {
        return (await client.on('error', () => {}).query(text))[0];
      } finally {
        await client.end().catch(() => {});
      }
    },
  };
}

/** Making a data folder takes seconds, and copying one much less. So the first is kept, for each version. */
function makeDataFolder(engine, data) {
  const template = join(TEMPLATES, hash('sha256', `${engine.version} ${engine.initialise}`).slice(0, 16));
  if (existsSync(template)) {
    run('cp', ['-R', template, data]);
    chmodSync(data, 0o700);
    return handOver(data, engine.owner);
  }
  engine.initialise(data);
  mkdirSync(TEMPLATES, { recursive: true });
  const draft = mkdtempSync(`${template}-`);
  run('cp', ['-R', data, join(draft, 'data')]);
  try {
    renameSync(join(draft, 'data'), template);
  } catch (error) {
    // Another test file may have been quicker.
    if (!existsSync(template)) throw error;
  } finally {
    rmSync(draft, { recursive: true });
  }
}

function childrenOf(pid) {
  const list = `/proc/${pid}/task/${pid}/children`;
  const text = existsSync(list) ? readFileSync(list) : spawnSync('pgrep', ['-P', pid]).stdout;
  return (String(text).match(/\d+/g) ?? []).map(Number);
}

/**
 * A real server on a free loopback port, with one empty database, until the test ends. `dialect` is `postgres` or
 * `mysql`, which is MariaDB unless MYSQLD names another server. `settings` are the server's own, such as `{ fsync: 'off' }`.
 */
export async function startDatabase(t, dialect, { settings = {} } = {}) {
  const folder = scratchFolder(t);
  chmodSync(folder, 0o755);
  const engine = { postgres, mysql }[dialect](folder);
  handOver(folder, engine.owner);
  const data = join(folder, 'data');
  makeDataFolder(engine, data);
  const port = await freePort();
  const urlOf = (name) => `${dialect}://${USER}:${PASSWORD}@127.0.0.1:${port}/${name}`;
  const onServer = (text) => engine.query(urlOf(engine.firstDatabase), text);
  let child;
  let databases = 0;

  /** PostgreSQL has a process for each connection. */
  function signalAll(signal) {
    child.kill(signal);
    for (const pid of childrenOf(child.pid)) {
      try {
        process.kill(pid, signal);
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
  }

  async function end(signal) {
    if (!server.running) return;
    signalAll('SIGCONT');
    await Promise.all([once(child, 'exit'), child.kill(signal)]);
  }

  const server = {
    dialect,
    port,
    /** The server's data folder. */
    data,
    get running() {
      return child?.exitCode === null && child.signalCode === null;
    },
    /** Starts it again on the same port and data. */
    async start(extraSettings = {}) {
      const args = engine.args(data, port, { ...settings, ...extraSettings });
      child = spawn(engine.server, args, { ...engine.owner, cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] });
      let output = '';
      child.stderr.on('data', (chunk) => {
        output = (output + chunk).slice(-4000);
      });
      let failure;
      const answers = () =>
        onServer('select 1').catch((error) => {
          failure = error;
        });
      const isUp = await until(async () => !server.running || answers(), 60_000).catch(() => false);
      if (!isUp || !server.running) throw new Error(`${engine.server} did not start (${failure}): ${output}`);
    },
    stop: () => end(engine.signals.stop),
    /** As a crash would: it writes nothing more, and recovers at its next start. */
    kill: () => end(engine.signals.kill),
    /** Its connections stay open, and nothing answers. */
    pause: () => signalAll('SIGSTOP'),
    resume: () => signalAll('SIGCONT'),
    /** Another empty database. `query` runs one statement as a superuser, on a new connection, and gives its rows. */
    async createDatabase() {
      const name = `shop${++databases}`;
      await onServer(`create database ${name}`);
      return { dialect, name, url: urlOf(name), query: (text) => engine.query(urlOf(name), text) };
    },
  };
  t.teardown(server.kill);
  await server.start();
  return Object.assign(server, await server.createDatabase());
}

/** Sluice's `Database` at a URL, until the test ends. `options` are the other keys of the config's `database`. */
export async function connectDatabase(t, url, { log, ...options } = {}) {
  const { database: schema } = await import('../../dist/src/config/database.js');
  const { openDatabase } = await import('../../dist/src/ledger/record/database/sql/database.js');
  const database = await openDatabase(schema('.').parse({ url, ...options }), log);
  t.teardown(() => database.close());
  return database;
}
