import { Command } from 'commander';
import { readSource } from '../config/source.js';
import { startGateway } from './boot/gateway.js';
import { type ConfigOption, configOption } from './options.js';

export const start = new Command('start')
  .description('serve until SIGTERM or SIGINT, then finish what is in flight; SIGHUP reloads')
  .addOption(configOption())
  .action(async ({ config }: ConfigOption) => {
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
