import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { scratchFolder } from '../support/scratch.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Runs the runner on a folder that has a unit test for each of `bodies`. */
async function run(t, bodies, ...args) {
  const folder = scratchFolder(t);
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  for (const [name, body] of Object.entries(bodies)) {
    writeFileSync(join(folder, `${name}.unit.test.js`), `import t from '${import.meta.resolve('tap')}';\n${body}`);
  }
  const env = { ...process.env, npm_lifecycle_event: 'test', TAP_GREP: undefined };
  const child = spawn(process.execPath, ['scripts/test.js', folder, ...args], { cwd: ROOT, env });
  const [stdout, [code]] = await Promise.all([text(child.stdout), once(child, 'close')]);
  return { stdout, code };
}

t.test('a run of files that pass adds up their assertions', async (t) => {
  const { stdout, code } = await run(t, { one: 't.pass()', two: "t.test('a', async (t) => t.pass() && t.pass())" });
  t.equal(code, 0);
  t.match(stdout, /^# \{ total: 3, pass: 3 \}$/m);
});

t.test(
  'a file fails the run when it fails, crashes, tests nothing, or is a unit test that needs a program',
  async (t) => {
    const bodies = {
      fails: "t.equal(1, 2, 'the broken promise')",
      killed: "t.pass(); process.kill(process.pid, 'SIGKILL')",
      exits: "t.test('a', async (t) => { t.pass(); process.exit(0); })",
      empty: '',
      redis: `import { program } from '${import.meta.resolve('../../scripts/programs.js')}'; t.ok(program('redis-server'))`,
    };
    const { stdout, code } = await run(t, { passes: 't.pass()', ...bodies });
    t.equal(code, 1);
    for (const name of Object.keys(bodies)) t.match(stdout, new RegExp(`^FAIL .*/${name}\\.unit`, 'm'), name);
    t.match(stdout, 'not ok 1 - the broken promise');
    t.match(stdout, 'must not need redis-server');
    t.match(stdout, /^Suites: +1 pass +5 fail/m);
  },
);

t.test('a file that never ends fails the run at the time limit', async (t) => {
  const { stdout, code } = await run(t, { open: 't.pass(); t.end(); setInterval(() => {}, 1000)' }, '--timeout', '1');
  t.equal(code, 1);
  t.match(stdout, /^FAIL .*timed out after 1 s/m);
  t.match(stdout, /^# \{ total: \d, pass: \d, fail: \d \}$/m);
});
