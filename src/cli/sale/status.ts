import { NAME_ARGUMENT } from './arguments.js';
import { saleCommand } from './command.js';

export const status = saleCommand('status', 'show one sale', async (context, name: string) => {
  const { status } = await context.standing(name);
  const { recovery } = context.summary(name, status);
  return context.report(name, status, ...(recovery ? [`${name} stays frozen: ${recovery.message}`] : []));
}).argument(...NAME_ARGUMENT);
