// Runs test files side by side, each with plain `node`, and adds up their results. tap's own runner would load hooks
// into every file, which doubles the CPU time of a file that starts a gateway.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InvalidArgumentError, program } from 'commander';

/** How long a file that has timed out gets to say what it was waiting for. */
const GRACE_MS = 2000;
/** The last lines of a file's output that has run to its end, such as `# { total: 17, pass: 16, fail: 1 }`. */
const COUNTS = /^# \{ total: .*\}$/m;
/** It installs the package, which takes minutes, so it has a command of its own. */
const PACKAGE_TEST = join('test', 'package.test.js');
/**
 * Starting is most of what the tests' processes do, and these make it a quarter cheaper on Node 20. With the second,
 * V8 optimises only code that runs far longer than the loader does. Later versions of V8 lack that flag.
 */
const NODE_FLAGS = process.version.startsWith('v20.')
  ? [
      '--require',
      fileURLToPath(new URL('../test/support/quick-start.cjs', import.meta.url)),
      '--interrupt-budget=2000000',
    ]
  : [];

function whole(text) {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new InvalidArgumentError('Expected a whole number above zero.');
  return Number(text);
}

program
  .name('npm test --')
  .argument('[paths...]', 'test files, or folders of them', ['test'])
  .option('--unit', 'only the *.unit.test.js files')
  .option('-j, --jobs <count>', 'files that run at a time', whole, 3)
  .option('-t, --timeout <seconds>', 'the time limit for each file', whole, 180)
  .option('-g, --grep <pattern>', 'only the top-level tests whose names match')
  .parse();
const options = program.opts();

const isUnitTest = (file) => file.endsWith('.unit.test.js');

function testFilesAt(path) {
  const found = statSync(path, { throwIfNoEntry: false }) ?? program.error(`There is no file or folder ${path}.`);
  if (!found.isDirectory()) return [path];
  return readdirSync(path, { recursive: true })
    .map((name) => join(path, name))
    .filter((file) => file.endsWith('.test.js') && file !== PACKAGE_TEST && !file.includes('node_modules'))
    .sort();
}

/** Each file leads a process group, so that the servers it started end with it. */
const running = new Set();

function killGroup(child, signal) {
  try {
    process.kill(-child.pid, signal);
  } catch {
    // Every process of the group has ended already.
  }
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}
process.on('exit', () => {
  for (const child of running) killGroup(child, 'SIGKILL');
});

function environmentOf(file, job) {
  return {
    ...process.env,
    TAP_TIMEOUT: options.timeout,
    // For the tests that start `sluice` in their own way, as the demo does.
    SLUICE_WARM_UP: 'off',
    // Tests reach only loopback, and Node reads these certificates anew in every process.
    NODE_EXTRA_CA_CERTS: undefined,
    // Each job has a range of ports of its own.
    TAP_JOB_ID: job,
    ...(options.grep && { TAP_GREP: options.grep }),
    // With this, programs.js refuses to give the file Redis, nginx or any other program.
    ...(isUnitTest(file) && { npm_lifecycle_event: 'test:unit' }),
  };
}

/** Runs one file to its end. `problem` says why it failed, if it did. */
async function runFile(file, job) {
  const began = performance.now();
  const env = environmentOf(file, job);
  const child = spawn(process.execPath, [...NODE_FLAGS, file], {
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  running.add(child);
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  let hasTimedOut = false;
  let timer = setTimeout(() => {
    hasTimedOut = true;
    // On this signal tap prints the tests and handles that are still open.
    child.kill('SIGALRM');
    timer = setTimeout(() => {
      killGroup(child, 'SIGKILL');
      // A process that has left the group may still hold these open.
      child.stdout.destroy();
      child.stderr.destroy();
    }, GRACE_MS);
  }, options.timeout * 1000);
  child.on('exit', () => killGroup(child, 'SIGKILL'));
  const [code, signal] = await once(child, 'close');
  clearTimeout(timer);
  running.delete(child);

  const line = COUNTS.exec(output.stdout)?.[0] ?? '';
  const counts = Object.fromEntries([...line.matchAll(/(\w+): (\d+)/g)].map(([, name, count]) => [name, +count]));
  const problem = hasTimedOut ? `timed out after ${options.timeout} s` : problemOf(counts, code, signal);
  return { file, ...output, counts, problem, seconds: (performance.now() - began) / 1000 };
}

function problemOf(counts, code, signal) {
  if (counts.fail) return `${counts.fail} failed`;
  if (code !== 0) return `ended with ${signal ?? `code ${code}`}`;
  if (!counts.total) return 'reported no tests';
  return undefined;
}

function printFile({ file, counts, problem, seconds, stdout, stderr }) {
  const outcome = problem ?? `${counts.pass} passed`;
  console.log(`${problem ? 'FAIL' : 'PASS'} ${file} (${outcome}, ${seconds.toFixed(1)} s)`);
  if (problem) console.log(stdout.replace(/^ *(?:ok \d+|\d+\.\.\d+|TAP version|# \{ total|# time=).*\n/gm, ''));
  if (stderr) console.log(stderr);
}

function printTotals(results) {
  const sum = (count) => results.reduce((total, result) => total + (count(result) ?? 0), 0);
  const failed = results.filter(({ problem }) => problem);
  const pass = sum(({ counts }) => counts.pass);
  // A file that crashed or timed out counts as one failed assertion.
  const fail = sum(({ counts, problem }) => counts.fail ?? (problem ? 1 : 0));
  const skip = sum(({ counts }) => (counts.skip ?? 0) + (counts.todo ?? 0));
  const [total, files] = [pass + fail + skip, results.length];
  console.log();
  for (const { file, problem } of failed) console.log(`FAIL ${file} (${problem})`);
  console.log(`Asserts:  ${pass} pass  ${fail} fail  ${skip ? `${skip} skip  ` : ''}${total} of ${total} complete`);
  console.log(`Suites:   ${files - failed.length} pass  ${failed.length} fail  ${files} of ${files} complete\n`);
  console.log(`# { total: ${total}, pass: ${pass}${fail ? `, fail: ${fail}` : ''}${skip ? `, skip: ${skip}` : ''} }`);
  console.log(`# time=${performance.now().toFixed(3)}ms`);
}

const files = [...new Set(program.processedArgs[0].flatMap(testFilesAt))].filter(
  (file) => !options.unit || isUnitTest(file),
);
if (files.length === 0) program.error('There are no test files to run.');
// One file fetches only the programs that it uses. Files that run side by side would each fetch their own.
if (files.length > 1 && !files.every(isUnitTest)) {
  if (spawnSync(process.execPath, ['scripts/programs.js'], { stdio: 'inherit' }).status !== 0) process.exit(1);
}

// The unit tests are short, so they go last and fill the jobs that would wait for the last long file.
const waiting = files.toSorted((a, b) => isUnitTest(a) - isUnitTest(b));
const results = [];
await Promise.all(
  Array.from({ length: options.jobs }, async (_, job) => {
    for (let file = waiting.shift(); file; file = waiting.shift()) {
      const result = await runFile(file, job);
      printFile(result);
      results.push(result);
    }
  }),
);
printTotals(results);
if (results.some(({ problem }) => problem)) process.exitCode = 1;
