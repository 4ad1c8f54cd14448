import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { environment, sluice } from './gateway.js';
import { scratchFolder } from './scratch.js';

const END_OF_OUTPUT = randomUUID();
const MAX_IDLE = 3;
/** About as long as a new process takes to start. Nobody can run a command sooner after a gateway's last answer. */
const START_MS = 300;
const idle = [];

/** What one command writes. `code` is its exit code, unless the whole process has ended. */
function readOutput(stream) {
  return new Promise((resolve) => {
    let output = '';
    const done = () => {
      stream.off('data', add).off('close', done);
      const [text, code] = output.split(END_OF_OUTPUT);
      resolve({ text, code });
    };
    const add = (chunk) => {
      output += chunk;
      if (output.endsWith('\n') && output.slice(-64).includes(END_OF_OUTPUT)) done();
    };
    stream.setEncoding('utf8').on('data', add).on('close', done);
  });
}

function startProcess(options) {
  const child = fork(new URL('command-process.js', import.meta.url), [END_OF_OUTPUT], { ...options, silent: true });
  for (const handle of [child, child.channel, child.stdin, child.stdout, child.stderr]) handle.unref();
  return { child, exited: once(child, 'exit'), key: JSON.stringify(options) };
}

/**
 * Runs a command of `sluice` to its end, in a process that later commands use again: loading the code is most of a
 * command's cost. Where the process itself is the subject, use `sluice` of gateway.js, which starts a new one. So does
 * this for `cli`, another build's command.
 */
export async function runCommand(args, { env, cwd, cli } = {}) {
  if (cli) return sluice(args, { env, cwd, cli });
  const options = { env: environment(env), cwd };
  const at = idle.findIndex(({ key }) => key === JSON.stringify(options));
  const running = at < 0 ? startProcess(options) : idle.splice(at, 1)[0];
  if (at >= 0) await sleep(START_MS);
  const { child, exited } = running;
  const timeout = setTimeout(() => child.kill(), 60_000);
  child.send(args.map(String));
  const [out, errors] = await Promise.all([readOutput(child.stdout), readOutput(child.stderr)]);
  const [code] = out.code ? [Number(out.code)] : await exited;
  clearTimeout(timeout);
  if (out.code && idle.push(running) > MAX_IDLE) idle.shift().child.kill();
  return { code, stdout: out.text, stderr: errors.text };
}

/** The `sluice sale` commands for one config file. `json` throws if the command prints none. */
export function saleCommands(file) {
  const run = (...args) => runCommand(['sale', ...args, '-c', file]);
  async function json(...args) {
    const { stdout, stderr } = await run(...args, '--json');
    if (stdout === '') throw new Error(`sale ${args.join(' ')}: ${stderr}`);
    return JSON.parse(stdout);
  }
  return { run, json };
}

/** Returns the path of a new file with these lines. */
export function csvFile(t, ...lines) {
  const file = join(scratchFolder(t), 'sheet.csv');
  writeFileSync(file, `${lines.join('\n')}\n`);
  return file;
}
