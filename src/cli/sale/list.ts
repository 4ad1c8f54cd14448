import { pipeline } from 'node:stream/promises';
import { Option } from 'commander';
import { peekLedgers, presentStock } from '../../ledger/catalogue/import/ledgers.js';
import type { TimeZone } from '../../ledger/catalogue/import/time-zone.js';
import { salesCsv } from '../../ledger/catalogue/import/write-sales.js';
import { OperatorError } from '../../lib/errors.js';
import { saleCommand } from './command.js';
import { refuseFrozen, type SaleContext, type StreamedReport } from './context.js';
import { salesTable } from './table.js';
import { timeZone } from './zone.js';

export const list = saleCommand(
  'list',
  'show every sale',
  async (context, { all, csv, zone }: { all?: true; csv?: true; zone?: TimeZone }) => {
    if (csv) return asSpreadsheet(context, zone);
    if (zone) throw new OperatorError('--zone goes with --csv');
    const { sales, config } = context;
    // Without a valid file, a sale that only an older gateway knows is found in the store.
    const stored = all || !config.isComplete ? await sales.stored() : [];
    const names = new Set([...sales.names({ withRemoved: all }), ...stored.filter((name) => !sales.entry(name))]);
    const summaries = (await sales.standings([...names])).map(({ name, status }) => context.summary(name, status));
    const shown = summaries.map((sale) =>
      sales.isRemoved(sale.name) && !sale.frozen ? { ...sale, state: 'removed' } : sale,
    );
    return { json: summaries, text: salesTable(shown) };
  },
)
  .option('--all', 'removed sales too')
  .addOption(new Option('--csv', "print the sales' keys, as a file that import reads").conflicts(['json', 'all']))
  .option('--zone <zone>', 'with --csv, the time zone to write times in, such as Asia/Shanghai', timeZone);

/** `stock` is the ledger's, so that importing the file undoes no restock. */
async function asSpreadsheet(context: SaleContext, zone: TimeZone | undefined): Promise<StreamedReport> {
  const names = context.sales.names();
  refuseFrozen(await context.sales.standings(names));
  const records = await peekLedgers(context.store, names);
  const sales = names.map((name) => {
    const entry = context.sales.entry(name);
    const sale = context.configured(name);
    return entry && !entry.removed ? { ...sale, stock: presentStock(entry, records.get(name)) } : sale;
  });
  return { write: (out) => pipeline(salesCsv(sales, zone), out, { end: false }) };
}
