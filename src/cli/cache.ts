import { Command } from 'commander';
import { type AdminPortOptions, adminOption, callAdminPort } from './admin-port.js';
import { configOption } from './options.js';

interface PurgeOptions extends AdminPortOptions {
  prefix?: true;
  json?: true;
}

const purge: Command = new Command('purge')
  .description('drop a page from the cache of every gateway')
  .argument('<path>', 'such as /products/42')
  .option('--prefix', 'drop every page whose path starts with <path>')
  .addOption(adminOption())
  .option('--json', 'print JSON')
  .addOption(configOption())
  .action(async (path: string, options: PurgeOptions) => {
    const { origin, status, answer } = await callAdminPort<{ everywhere: boolean }>(options, {
      what: 'a purge',
      method: 'POST',
      path: '/v1/cache/purge',
      json: options.prefix ? { prefix: path } : { path },
    });
    if (status === 404 && answer?.detail) purge.error(`sluice: the gateway at ${origin} has no route with a cache`);
    if (answer?.everywhere === undefined) purge.error(`sluice: ${answer?.detail ?? `${origin} is no admin port`}`);

    const reach = answer.everywhere ? 'on every gateway' : 'on one gateway; the others follow when Redis is back';
    console.log(options.json ? JSON.stringify(answer, null, 2) : `purged ${path}${options.prefix ? '*' : ''} ${reach}`);
    if (!answer.everywhere) process.exitCode = 1;
  });

export const cache = new Command('cache').description('control the cache').addCommand(purge);
