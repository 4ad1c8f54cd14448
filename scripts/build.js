// Compiles src/ and plugins/ into dist/, and puts the scripts and pages beside the code that loads them.
// Arguments go to the compiler, which checks the types unless one of them is --noCheck.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
// The war room's page is a project of its own, since it has a browser's globals and not Node's.
for (const project of ['.', 'src/admin/war-room/page']) {
  const args = ['node_modules/typescript/bin/tsc', '-p', project, ...process.argv.slice(2)];
  const { status } = spawnSync(process.execPath, args, { stdio: 'inherit' });
  if (status !== 0) process.exit(1);
}
const isAsset = (path) => !/\.ts$|tsconfig\.json$/.test(path);
for (const folder of ['src', 'plugins']) cpSync(folder, `dist/${folder}`, { recursive: true, filter: isAsset });
chmodSync('dist/src/cli/main.js', 0o755);
writeFileSync('dist/.built', '');
