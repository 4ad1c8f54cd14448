import { InvalidArgumentError, Option } from 'commander';
import { duration } from '../../sdk/index.js';
import { nameOrAll, saleName, units } from './arguments.js';
import { saleCommand } from './command.js';
import type { CommandReport, SaleContext } from './context.js';
import { journalIn } from './journal-folders.js';
import { recoverAll } from './recover-all.js';
import { type RecoverOptions, recoverSale } from './recovery.js';

function milliseconds(text: string): number {
  const { data } = duration().safeParse(text);
  if (data === undefined) throw new InvalidArgumentError('Expected a duration such as 30s.');
  return data;
}

async function recoverOne(context: SaleContext, name: string, options: RecoverOptions): Promise<CommandReport> {
  const { journal, sold } = options;
  context.configured(name);
  const report = await recoverSale(context, name, journal?.map((path) => journalIn(path, name)) ?? [], options);
  if (report) return report;
  const { status } = await context.standing(name);
  const failed = !context.config.redis && (sold !== undefined || journal !== undefined);
  return { ...context.report(name, status, `${name} is not frozen, so nothing was changed.`), failed };
}

export const recover = saleCommand(
  'recover',
  "rebuild a frozen sale from the gateways' journals, and reopen it",
  async (context, given: string | undefined, options: RecoverOptions) => {
    const name = nameOrAll(given, options);
    // An absent gateway may know of sales that ours never heard of.
    if (context.config.redis) for (const path of options.journal ?? []) await context.catalogue.addCopy(path);
    return name === undefined ? recoverAll(context, options) : recoverOne(context, name, options);
  },
)
  .argument('[name]', "the sale's name", saleName)
  .addOption(new Option('--all', 'every frozen sale, removed ones too').conflicts(['sold', 'force']))
  .option('--journal <dir>', "an absent gateway's state_dir; may be repeated", (path, paths: string[] = []) => [
    ...paths,
    path,
  ])
  .option('--sold <units>', 'the units that the shop has sold, in place of missing journals', units)
  .option('--complete', 'state that the journals at hand are all there are')
  .option('--wait <duration>', 'how long to wait for gateways (default: 5s)', milliseconds)
  .option('--paused', 'leave the sale paused, to check it before buyers return')
  .option('--force', 'freeze and rebuild a sale that is not frozen');
