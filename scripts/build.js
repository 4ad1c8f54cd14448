// Compiles src/ and plugins/ into dist/, and puts the Lua scripts beside the code that loads them.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
if (status !== 0) process.exit(1);
cpSync('src/stock/redis/lua', 'dist/src/stock/redis/lua', { recursive: true });
chmodSync('dist/src/cli/main.js', 0o755);
writeFileSync('dist/.built', '');
