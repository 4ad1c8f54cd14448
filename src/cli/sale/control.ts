import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from '../../ledger/model/commands.js';
import { NAME_ARGUMENT, units } from './arguments.js';
import { saleCommand } from './command.js';
import { needsEntry, type SaleContext } from './context.js';

/** The CLI keeps no journal, so it waits this long for the gateways to write its change into theirs. */
const JOURNAL_WAIT_MS = 150;

async function apply(context: SaleContext, name: string, command: Command) {
  const status = await context.must(name, command);
  if (context.config.redis) await sleep(JOURNAL_WAIT_MS);
  return context.report(name, status);
}

const pauseCommand = (command: string, description: string, paused: boolean) =>
  saleCommand(command, description, (context, name: string) => apply(context, name, { op: 'pause', paused })).argument(
    ...NAME_ARGUMENT,
  );

export const pause = pauseCommand('pause', 'refuse new claims on every gateway; holds can still be paid', true);

export const resume = pauseCommand('resume', 'take claims again', false);

/** A gateway's start leaves the ledger's stock alone, so the file's figure may be one that is not in force yet. */
function writtenStock(context: SaleContext, name: string): number {
  const inFile = context.sales.inFile(name);
  if (!inFile && !context.config.isComplete && context.sales.entry(name)?.source === 'file') throw needsEntry(name);
  return (inFile ?? context.configured(name)).stock;
}

export const restock = saleCommand(
  'restock',
  "set a sale's total stock",
  async (context, name: string, total?: number) => {
    const stock = total ?? writtenStock(context, name);
    return apply(context, name, { op: 'restock', stock });
  },
)
  .argument(...NAME_ARGUMENT)
  .argument('[total]', 'the new total, sold units included (default: the stock in the file or the catalogue)', units);
