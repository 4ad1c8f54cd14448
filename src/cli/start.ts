import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { readSource } from '../config/source.js';
import { startGateway } from '../server/gateway.js';
import { LifecycleError } from '../server/plugins/step-lifecycle.js';
import { catchStrayErrors } from '../server/stray-errors.js';
import { createLog } from '../telemetry/log.js';
import { type ConfigOption, configOption } from './options.js';

/**
 * By default V8 lets garbage grow to several times the live heap. And after a sale's first rush, in which requests
 * wait, it assumes that all requests are long-lived, and allocates them in the old space, which is costly to collect.
 */
const HEAP_FLAGS = '--heap-growing-percent=25 --no-allocation-site-pretenuring';

export const start = new Command('start')
  .description('serve until SIGTERM or SIGINT, then finish what is in flight; SIGHUP reloads')
  .addOption(configOption())
  .action(async ({ config }: ConfigOption) => {
    setFlagsFromString(HEAP_FLAGS);
    const crash = new Promise<never>((_resolve, reject) => catchStrayErrors(createLog('error'), reject));
    const stopping = new AbortController();
    const { signal } = stopping;
    const signalled = once(signal, 'abort');
    // Repeats are ignored: a terminal, npm and a supervisor may each pass the same signal on.
    for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stopping.abort());
    const mayWarmUp = process.env.SLUICE_WARM_UP !== 'off';
    const starting = startGateway(readSource(config, process.env), { signal, mayWarmUp });
    process.on('SIGHUP', () =>
      starting.then(
        (gateway) => gateway.reload(),
        () => {},
      ),
    );
    const serving = starting.then(
      async (gateway) => {
        await Promise.race([signalled, gateway.death]);
        await gateway.stop();
      },
      (error: unknown) => {
        if (signal.aborted) return;
        if (!(error instanceof LifecycleError)) throw error;
        console.error(`sluice: ${error.message}`);
        process.exitCode = 1;
      },
    );
    await Promise.race([serving, crash]);
  });
