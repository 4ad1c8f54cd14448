import { Command } from 'commander';

const control = () => import('./control.js');

const COMMANDS = new Map<string, () => Promise<Command>>([
  ['list', async () => (await import('./list.js')).list],
  ['import', async () => (await import('./import.js')).importFile],
  ['status', async () => (await import('./status.js')).status],
  ['audit', async () => (await import('./audit.js')).audit],
  ['open', async () => (await import('./open.js')).open],
  ['pause', async () => (await control()).pause],
  ['resume', async () => (await control()).resume],
  ['restock', async () => (await control()).restock],
  ['recover', async () => (await import('./recover.js')).recover],
  ['export', async () => (await import('./export.js')).exportClaims],
  ['reconcile', async () => (await import('./reconcile.js')).reconcile],
  ['report', async () => (await import('./report/index.js')).report],
  ['archive', async () => (await import('./archive.js')).archive],
]);

export const sale = new Command('sale').description('look at, control and recover sales');

// As in main.ts, only the command that was asked for is loaded.
const requested = COMMANDS.get(process.argv[3] ?? '');
for (const load of requested ? [requested] : COMMANDS.values()) sale.addCommand(await load());
