// Compiles src/ and plugins/ into dist/, and puts the scripts and pages beside the code that loads them.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
if (status !== 0) process.exit(1);
const isAsset = (path) => !path.endsWith('.ts');
for (const folder of ['src', 'plugins']) cpSync(folder, `dist/${folder}`, { recursive: true, filter: isAsset });
chmodSync('dist/src/cli/main.js', 0o755);
writeFileSync('dist/.built', '');
