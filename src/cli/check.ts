import { Command } from 'commander';
import { readSource } from '../config/source.js';
import { findWarnings } from '../runtime/warnings.js';
import { tryRedis } from '../stock/redis/preflight.js';
import { Worker } from './boot/worker.js';
import { type ConfigOption, configOption } from './options.js';
import { counted } from './words.js';

/** Tries all that the config names at once. Returns whether all of it answered. */
async function tryConnecting({ config, live }: Worker): Promise<boolean> {
  const trials = live.outlet.upstreams.probe();
  const warn = (_facts: object, message: string) => console.error(`warning: ${message}`);
  if (config.redis) trials.unshift(['redis', tryRedis(config.redis, { warn }).then(() => 'it answers')]);
  const results = await Promise.allSettled(trials.map(([, trial]) => trial));
  for (const [index, result] of results.entries()) {
    const name = trials[index]?.[0];
    if (result.status === 'fulfilled') console.log(`ok      ${name}: ${result.value}`);
    else console.error(`failed  ${name}: ${result.reason.message || result.reason.code}`);
  }
  return results.every(({ status }) => status === 'fulfilled');
}

export const check = new Command('check')
  .description('validate the config without serving, and warn of likely mistakes; exit 1 on errors')
  .addOption(configOption())
  .option('--connect', 'also try Redis and every upstream server')
  .action(async ({ config: file, connect }: ConfigOption & { connect?: true }) => {
    const worker = await Worker.build(readSource(file, process.env));
    const { config } = worker;
    for (const warning of findWarnings(file, worker.live)) console.error(`warning: ${warning}`);
    const parts = [
      counted(config.routes.length, 'route'),
      counted(config.sales.length, 'sale'),
      counted(config.upstreams.size, 'upstream'),
    ];
    console.log(`${file} is valid: ${parts.join(', ')}`);
    if (connect && !(await tryConnecting(worker))) process.exitCode = 1;
  });
