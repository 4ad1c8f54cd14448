import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { cpuTime, LOAD_CORE } from './process.js';

const SCRIPT = fileURLToPath(new URL('crowd.lua', import.meta.url));
export const CONNECTIONS = 64;

export async function wrk(server, work, seconds, check = []) {
  const { method, path, buyers = 200_000, connection = 'keep-alive', headers = [], opensslConfig } = work;
  const lines = headers.map((line) => `${line}\r\n`).join('');
  const load = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '--timeout', '5s', '-s', SCRIPT, server.url];
  const args = ['-c', LOAD_CORE, 'wrk', ...load, '--', method, path, buyers, connection, lines, ...check];
  const { stdout } = await promisify(execFile)('taskset', args, {
    env: { ...process.env, OPENSSL_CONF: opensslConfig },
  });
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

/** Warms a server up while reading every answer. Returns the bytes that a right answer has. */
export async function warmUp(server, work, seconds) {
  // The first requests fill caches and use up limits.
  await wrk(server, work, 1);
  const { requests, wrong, broken, bytes } = await wrk(server, work, seconds, [work.status, work.marker]);
  if (requests === 0 || broken > 0 || wrong > (work.strays ?? 0))
    throw new Error(`${wrong} wrong and ${broken} broken of ${requests} answers`);
  return bytes / requests;
}

/** Reading each answer would make wrk the bottleneck, so here they are checked by their class and their size. */
export async function measure(server, work, seconds, answerSize) {
  const before = cpuTime(server.pids);
  const { requests, micros, bytes, refused, broken, p99 } = await wrk(server, work, seconds);
  const cpu = (cpuTime(server.pids) - before) / requests;
  const sizeHolds = Math.abs(bytes / requests / answerSize - 1) < 0.01;
  const wrong = work.status >= 400 ? requests - refused : refused;
  if (broken > 0 || wrong > (work.strays ?? 0) || !sizeHolds) {
    throw new Error(`the answers changed: ${JSON.stringify({ requests, refused, broken, bytes, answerSize })}`);
  }
  return { rate: (requests * 1e6) / micros, p99: p99 / 1000, cpu };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const percentile = (values, share) => Float64Array.from(values).sort()[Math.ceil(values.length * share) - 1];
