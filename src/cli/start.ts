import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { readSource } from '../config/source.js';
import { startGateway } from './boot/gateway.js';
import { type ConfigOption, configOption } from './options.js';

/**
 * Left alone, V8 lets garbage grow to several times the live heap. And after a sale's first rush, in which requests wait,
 * it takes them all for long-lived, and makes them where they are costly to collect.
 */
const HEAP_FLAGS = '--heap-growing-percent=25 --no-allocation-site-pretenuring';

export const start = new Command('start')
  .description('serve until SIGTERM or SIGINT, then finish what is in flight; SIGHUP reloads')
  .addOption(configOption())
  .action(async ({ config }: ConfigOption) => {
    setFlagsFromString(HEAP_FLAGS);
    // Repeats are ignored: a terminal, npm and a supervisor may each pass the same signal on.
    const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
    const starting = startGateway(readSource(config, process.env));
    process.on('SIGHUP', () =>
      starting.then(
        (gateway) => gateway.reload(),
        () => {},
      ),
    );
    const gateway = await starting;
    await Promise.race([signalled, gateway.death]);
    await gateway.stop();
  });
