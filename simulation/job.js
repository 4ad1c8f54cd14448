// A process that plays the rounds that run.js sends it. Its argument names a safeguard to leave out.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { register } from 'node:module';
import { install } from './machine/install.js';
// Lua must be loaded while time is still real.
import './redis/lua.js';
import { patch } from './safeguards.js';
import { traceTo } from './trace.js';

const [without] = process.argv.slice(2);

// Every store reads its scripts again.
const { readFileSync } = fs;
const scripts = new Map();
fs.readFileSync = (file, ...args) => {
  const name = String(file);
  if (!name.endsWith('.lua')) return readFileSync(file, ...args);
  if (!scripts.has(name)) scripts.set(name, patch(without, name, readFileSync(file, 'utf8')));
  return scripts.get(name);
};

register('./hooks.js', import.meta.url, { data: { without } });
install();
const { playRound } = await import('./round.js');

/** With `trace`, the trace is printed, or only summed up in the result's `digest`. */
process.on('message', async ({ trace, ...round }) => {
  const digest = createHash('sha256');
  traceTo({ print: (line) => console.log(line), digest: (line) => digest.update(line) }[trace]);
  const result = await playRound(round);
  process.send({ ...result, digest: digest.digest('hex') });
});
process.on('disconnect', () => process.exit());
process.send('ready');
