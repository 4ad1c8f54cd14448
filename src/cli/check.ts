import { Command } from 'commander';
import { formatProblem } from '../config/problems.js';
import { readSource } from '../config/source.js';
import { findWarnings } from '../config/warnings.js';
import { Worker } from './boot/worker.js';
import { type ConfigOption, configOption } from './options.js';
import { counted } from './words.js';

export const check = new Command('check')
  .description('validate the config without serving; exit 1 on errors')
  .addOption(configOption())
  .action(async ({ config: file }: ConfigOption) => {
    const { config } = await Worker.build(readSource(file, process.env));
    for (const warning of findWarnings(config)) console.error(`warning: ${formatProblem(file, warning)}`);
    const parts = [
      counted(config.routes.length, 'route'),
      counted(config.sales.length, 'sale'),
      counted(config.upstreams.size, 'upstream'),
    ];
    console.log(`${file} is valid: ${parts.join(', ')}`);
  });
