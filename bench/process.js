import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { until } from '../test/support/wait.js';

/** Whatever is measured has one core. wrk and the shop share the other. */
export const SERVER_CORE = '0';
export const LOAD_CORE = '1';

/** For a script that makes its own load. */
export const keepToLoadCore = () => execFileSync('taskset', ['-a', '-p', '-c', LOAD_CORE, `${process.pid}`]);

const PATH = `${process.env.PATH}:/usr/sbin`;

const accepts = (port) => {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
};

/** Runs a server on `cores` until the scope closes, and waits for its port. */
export async function serve(scope, port, command, cores = SERVER_CORE) {
  const child = spawn('taskset', ['-c', cores, ...command], { env: { ...process.env, PATH } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output = (output + chunk).slice(-2000);
    });
  }
  const exited = once(child, 'exit');
  scope.teardown(() => child.kill() && exited);
  await until(async () => child.exitCode !== null || accepts(port));
  if (child.exitCode !== null) throw new Error(`${command[0]} did not start; see docs/performance.md\n${output}`);
  return { port, url: `http://127.0.0.1:${port}`, pids: [child.pid] };
}

const read = (path) => readFileSync(`/proc/${path}`, 'utf8');

/** Microseconds that these processes, their threads and their children have run, in user and kernel mode. */
export function cpuTime(pids) {
  let total = 0;
  for (const pid of pids) {
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      total += Number.parseInt(read(`${pid}/task/${thread}/schedstat`), 10) / 1000;
      total += cpuTime(read(`${pid}/task/${thread}/children`).match(/\d+/g) ?? []);
    }
  }
  return total;
}

/** Microseconds in one of the ticks that /proc counts in. */
const TICK = 10_000;

/** Coarser than `cpuTime`, but it also counts the threads and children that have ended, as a database's do. */
export function lifetimeCpuTime(pid) {
  const own = read(`${pid}/stat`).split(') ').at(-1).split(' ').slice(11, 15);
  const children = read(`${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  let total = own.reduce((sum, ticks) => sum + ticks * TICK, 0);
  for (const child of children) {
    try {
      total += lifetimeCpuTime(child);
    } catch (error) {
      if (!['ENOENT', 'ESRCH'].includes(error.code)) throw error;
    }
  }
  return total;
}

/** Resident megabytes: now, and at their most. */
export function memoryOf(pid) {
  const megabytes = (name) => Number(new RegExp(`${name}:\\s*(\\d+)`).exec(read(`${pid}/status`))[1]) / 1024;
  return { now: megabytes('VmRSS'), peak: megabytes('VmHWM') };
}
