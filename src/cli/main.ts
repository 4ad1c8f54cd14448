#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { ConfigError } from '../config/problems.js';
import { DatabaseError } from '../ledger/record/database/sql/errors.js';
import { OperatorError } from '../lib/errors.js';
import { refuseOnWindows } from './platform.js';

const COMMANDS = new Map<string, () => Promise<Command>>([
  ['init', async () => (await import('./init.js')).init],
  ['start', async () => (await import('./start.js')).start],
  ['check', async () => (await import('./check.js')).check],
  ['explain', async () => (await import('./explain.js')).explain],
  ['probe', async () => (await import('./probe.js')).probe],
  ['schema', async () => (await import('./schema.js')).schema],
  ['sale', async () => (await import('./sale/index.js')).sale],
  ['room', async () => (await import('./room/index.js')).room],
  ['db', async () => (await import('./db/index.js')).db],
  ['audit', async () => (await import('./audit.js')).audit],
  ['cache', async () => (await import('./cache.js')).cache],
  ['rehearse', async () => (await import('./rehearse/index.js')).rehearse],
  ['demo', async () => (await import('./demo.js')).demo],
]);

const { version, description } = createRequire(import.meta.url)('../../../package.json');
const program = new Command('sluice').description(description).version(version);
program.hook('preAction', async (_program, command) => {
  const name = command.name();
  if (name === 'start' || name === 'demo') refuseOnWindows('the gateway');
  // Only the gateway may drop output that it cannot write. Any other command's output is its result.
  if (name === 'start') (await import('../telemetry/log.js')).captureStandardStreams();
});
// Loading every command takes a second, too long for an operator who must pause a sale.
const requested = COMMANDS.get(process.argv[2] ?? '');
for (const load of requested ? [requested] : COMMANDS.values()) program.addCommand(await load());

try {
  await program.parseAsync();
} catch (error) {
  // An error of the OS, Redis or the database needs only its message. Only a bug in Sluice needs a stack.
  const isExpected =
    error instanceof OperatorError ||
    error instanceof DatabaseError ||
    (error instanceof Error && ('syscall' in error || 'command' in error));
  if (error instanceof ConfigError) console.error(error.message);
  else console.error('sluice:', isExpected ? error.message : error);
  process.exitCode = 1;
}
// A plugin may have left a timer or a socket behind. The writes make sure that a pipe has taken all the output.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
