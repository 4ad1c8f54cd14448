// Installs and builds whatever is missing or out of date, so that a fresh clone needs only Node.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const tree = (folder) => [folder, ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name))];

function refresh(product, sources, command) {
  if (sources.every((source) => changedAt(source) <= changedAt(product))) return;
  console.error(`> ${command}`);
  if (spawnSync(command, { shell: true, stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
  utimesSync(product, new Date(), new Date());
}

// npm runs `prepare` when it has installed, and before it packs. An install from git is built that way.
if (process.env.npm_lifecycle_event !== 'prepare') {
  refresh('node_modules/.package-lock.json', ['package-lock.json'], 'npm ci --include=dev --no-audit --no-fund');
}
refresh('dist/.built', ['tsconfig.json', ...tree('src'), ...tree('plugins')], 'npm run --silent build');
