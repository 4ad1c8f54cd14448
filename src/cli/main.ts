#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { ConfigError } from '../config/problems.js';
import { StockError } from '../stock/model.js';
import { cache } from './cache.js';
import { check } from './check.js';
import { demo } from './demo.js';
import { explain } from './explain.js';
import { rehearse } from './rehearse/index.js';
import { sale } from './sale/index.js';
import { schema } from './schema.js';
import { start } from './start.js';

const { version, description } = createRequire(import.meta.url)('../../../package.json');
const program = new Command('sluice').description(description).version(version);
for (const command of [start, check, explain, schema, sale, cache, rehearse, demo]) program.addCommand(command);

try {
  await program.parseAsync();
} catch (error) {
  // The system's and Redis's own words say enough. Only a fault of ours needs its stack.
  const foreseen =
    error instanceof StockError || (error instanceof Error && ('syscall' in error || 'command' in error));
  if (error instanceof ConfigError) console.error(error.message);
  else console.error('sluice:', foreseen ? error.message : error);
  process.exitCode = 1;
}
// A plugin may have left a timer or a socket behind. The writes make sure that a pipe has taken all the output.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
