import { Command } from 'commander';
import { archive } from './archive.js';
import { audit, exportClaims, list, status } from './inspect.js';
import { open, recover } from './recover.js';
import { pause, restock, resume } from './steer.js';

export const sale = new Command('sale').description('look at, steer and recover sales');

for (const command of [list, status, audit, open, pause, resume, restock, recover, exportClaims, archive]) {
  sale.addCommand(command);
}
