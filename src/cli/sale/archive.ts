import { createWriteStream, mkdirSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { isIndexed } from '../../ledger/catalogue/entry.js';
import { IndexClient } from '../../ledger/lookup/index-client.js';
import { markOf, type SaleStatus, termsOf } from '../../ledger/model/records.js';
import { Journal, journalFiles } from '../../ledger/record/journal.js';
import { journalFolder, prepareStateDir } from '../../ledger/record/state-dir.js';
import { messageOf, OperatorError } from '../../lib/errors.js';
import { NAME_ARGUMENT } from './arguments.js';
import { saleCommand } from './command.js';
import { claimsOpen, type SaleContext, warn } from './context.js';
import { archivePath } from './report/archive-file.js';
import { readTimeline } from './report/facts.js';

const FINISHED = ['ended', 'sold_out', 'paused'];
/** A gateway notices an idle sale's event within a second. */
const LAST_EVENT = { wait_ms: 3000, poll_ms: 50 };

export const archive = saleCommand(
  'archive',
  'copy a finished sale to a file, then remove its keys and journal',
  async (context, name: string, { out, force }: { out?: string; force?: true }) => {
    const { status: before } = await context.readable(name);
    const { state } = context.summary(name, before);
    if (before.held + before.in_doubt > 0) throw claimsOpen(name, before);
    // A file with errors may list the sale without our knowing.
    if (!FINISHED.includes(state) && !(context.config.isComplete && (await context.sales.isUnlisted(name)))) {
      throw new OperatorError(`${name} is not finished; wait for its end, or run: sluice sale pause ${name}`);
    }

    const lines: string[] = [];
    // Sealed first and removed last, so that a command which dies on the way can be run again.
    const sealed = await context.must(name, { op: 'archive', force });
    const { database } = context.store;
    if (sealed.archived === 'sealed' && database && out === undefined) {
      lines.push(`${name} is archived. Its claims stay in the database.`);
    } else if (sealed.archived === 'sealed') {
      const file = resolve(out ?? archivePath(context.config.stateDir, name));
      lines.push(`${name} is archived in ${file}, with ${await writeArchive(context, name, sealed, file)} claims.`);
    }
    if (!force) await awaitReaders(context, name, sealed);
    const status = await context.must(name, { op: 'purge' });
    const entry = context.sales.entry(name);
    if (entry && isIndexed(entry)) await new IndexClient(context.store.index, { mayBeNew: () => false }).drop(name);
    if (context.config.redis && !database) await clearLocalJournal(context, name, status);
    return context.report(name, status, ...lines);
  },
)
  .argument(...NAME_ARGUMENT)
  .option('--out <file>', 'where to write it (default: archive/NAME.json in state_dir, and with a database no file)')
  .option('--force', 'archive although a reader of the events is behind');

/** The purge removes the sale's events, so their readers get a moment for the last one, `sale.archived`. */
async function awaitReaders(context: SaleContext, name: string, sealed: SaleStatus): Promise<void> {
  const end = performance.now() + LAST_EVENT.wait_ms;
  let { read_to } = sealed;
  while (sealed.archived === 'sealed' && (read_to ?? Infinity) < sealed.seq && performance.now() < end) {
    await sleep(LAST_EVENT.poll_ms);
    ({ read_to } = await context.must(name, { op: 'status' }));
  }
}

/** Returns the number of claims, once the file is on the disk. */
async function writeArchive(context: SaleContext, name: string, status: SaleStatus, file: string): Promise<number> {
  // Only a report reads the timeline, so the archive does not depend on it.
  const timeline = await readTimeline(context, name).catch((error) =>
    warn(`the archive has no timeline, since the events cannot be read: ${messageOf(error)}`),
  );
  const head = JSON.stringify({ format: 1, sale: context.summary(name, status), timeline });
  let count = 0;
  async function* text() {
    yield `${head.slice(0, -1)},"claims":[`;
    for await (const claims of context.store.scan(name)) {
      yield claims.map((claim) => (count++ > 0 ? ',' : '') + JSON.stringify(claim)).join('');
    }
    yield ']}\n';
  }
  mkdirSync(dirname(file), { recursive: true });
  await pipeline(text, createWriteStream(file, { flush: true }));
  return count;
}

/** Gateways clear their own journals, but only while they run. */
async function clearLocalJournal({ config }: SaleContext, sale: string, status: SaleStatus): Promise<void> {
  const folder = journalFolder(config.stateDir, sale);
  if (journalFiles(folder).length === 0) return;
  const journal = new Journal(folder, { sale, gateway: prepareStateDir(config.stateDir), store: 'redis' });
  await journal.replaceAllWith({ op: 'purge', at: status.now, mark: markOf(status), terms: termsOf(status) });
  await journal.close();
}
