import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Journal, journalFiles } from '../../stock/journal.js';
import { markOf, type Status, StockError, termsOf } from '../../stock/model.js';
import { journalFolder, prepareStateDir } from '../../stock/state-dir.js';
import { claimsOpen, type Desk, NAME_ARGUMENT, saleCommand } from './desk.js';
import { saleReport } from './table.js';

const FINISHED = ['ended', 'sold_out', 'paused'];

export const archive = saleCommand(
  'archive',
  'copy a finished sale to a file, then remove its keys and journal',
  async (desk, name: string, { out, force }: { out?: string; force?: true }) => {
    const before = await desk.must(name, { op: 'status' });
    const { state } = desk.summary(name, before);
    if (before.held + before.in_doubt > 0) throw claimsOpen(name, before);
    if (desk.find(name) && !FINISHED.includes(state)) {
      throw new StockError(`${name} is not finished; wait for its end, or run: sluice sale pause ${name}`);
    }

    const lines: string[] = [];
    // Sealed first and removed last, so that a command which dies on the way can be run again.
    if ((await desk.must(name, { op: 'archive', force })).archived === 'sealed') {
      const file = resolve(out ?? join(desk.config.stateDir, 'archive', `${name}.json`));
      const { status, claims } = await desk.store.snapshot(name);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, `${JSON.stringify({ format: 1, sale: desk.summary(name, status), claims })}\n`, {
        flush: true,
      });
      lines.push(`${name} is archived in ${file}, with ${claims.length} claims.`);
    }
    const status = await desk.must(name, { op: 'purge' });
    if (desk.config.redis) await clearLocalJournal(desk, name, status);
    return saleReport(desk.summary(name, status), ...lines);
  },
)
  .argument(...NAME_ARGUMENT)
  .option('--out <file>', 'where to write it (default: archive/NAME.json in state_dir)')
  .option('--force', 'archive although a reader of the events is behind');

/** Gateways clear their own, but only while their file still names the sale. */
async function clearLocalJournal({ config }: Desk, sale: string, status: Status): Promise<void> {
  const folder = journalFolder(config.stateDir, sale);
  if (journalFiles(folder).length === 0) return;
  const journal = new Journal(folder, { sale, gateway: prepareStateDir(config.stateDir), store: 'redis' });
  await journal.replaceAllWith({ op: 'purge', at: status.now, mark: markOf(status), terms: termsOf(status) });
  await journal.close();
}
