import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import t from 'tap';

const ROOT = new URL('..', import.meta.url);

t.test('a short seeded round of faults breaks no promise', async (t) => {
  const faults = ['drop-replies', 'flush-and-kill-gateway', 'sentinel-failover'];
  const args = ['chaos/run.js', '--seed', '229', '--jobs', '1', '--fault', ...faults];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: ROOT });
  t.match(stdout, /Every promise held/);
  t.match(stdout, /│ 1 +│ 1 +│/, 'some rounds queue their orders');
  t.match(stdout, /gateway, postgres /, 'one round has a database');
  t.match(stdout, /failover, journal /, 'others have journals');
  for (const fault of faults) t.match(stdout, new RegExp(`${fault}, \\w+ +│ 1 +│ [01] +│ [01] +│ 0 +│ 0 +│ 0 +│ 0 `));
});
