import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from './gateway.js';

/** The release whose configs, plugins and stored data must keep working. */
const COMMIT = '7818a25';

const run = promisify(execFile);

/** The path of that release's `sluice` command. It is built from git's history on first use, and kept in .cache. */
export async function releasedCli() {
  const folder = join(ROOT, '.cache', `release-${COMMIT}`);
  if (!existsSync(folder)) await build(folder);
  return join(folder, 'dist/src/cli/main.js');
}

async function build(folder) {
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    await run('git', ['archive', '--output', join(draft, 'source.tar'), COMMIT], { cwd: ROOT });
    await run('tar', ['-xf', 'source.tar'], { cwd: draft });
    symlinkSync(join(ROOT, 'node_modules'), join(draft, 'node_modules'));
    // Today's script, which can leave out the type check. That is most of a build's time.
    await run(process.execPath, [join(ROOT, 'scripts/build.js'), '--noCheck', '--declaration', 'false'], {
      cwd: draft,
    });
    renameSync(draft, folder);
  } catch (error) {
    // Another test file may have built it in the meantime.
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
