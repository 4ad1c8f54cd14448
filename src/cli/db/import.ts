import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { isIndexed } from '../../ledger/catalogue/entry.js';
import { peekLedgers } from '../../ledger/catalogue/import/ledgers.js';
import { type ImportContext, importPending, SaleImport } from '../../ledger/operator/database-import.js';
import { journalFolder, journalledSales } from '../../ledger/record/state-dir.js';
import { Recovery } from '../../ledger/recovery/recovery.js';
import type { RedisStore } from '../../ledger/stores/redis/store.js';
import { messageOf, OperatorError } from '../../lib/errors.js';
import { createLog } from '../../telemetry/log.js';
import { saleCommand } from '../sale/command.js';
import type { SaleContext } from '../sale/context.js';
import { recoverSale } from '../sale/recovery.js';
import { counted, someOf } from '../words.js';

/** Checks mostly wait, and copies mostly use the database's few connections. */
const MAX_AT_ONCE = { checks: 400, copies: 4 };

interface DbImportFlags {
  journal?: string[];
  complete?: true;
}

/** Undefined unless a gateway has kept journals there. */
function gatewayIn(stateDir: string): string | undefined {
  try {
    return readFileSync(join(journalFolder(stateDir, ''), 'gateway.id'), 'utf8').trim();
  } catch {
    return undefined;
  }
}

/** One run of the command. A sale that fails is left out of the later stages, and does not stop the others. */
class DatabaseImport {
  readonly #context: SaleContext;
  readonly #store: RedisStore;
  readonly #options: DbImportFlags;
  /** The state directories at hand, by their gateways' names. */
  readonly #stateDirs = new Map<string, string>();
  readonly #failures = new Map<string, string>();
  readonly #rosters = new Map<string, Record<string, string>>();
  readonly #running = new Set<string>();
  #names: string[] = [];

  constructor(context: SaleContext, options: DbImportFlags) {
    this.#context = context;
    this.#store = context.store as RedisStore;
    this.#options = options;
    const own = context.config.stateDir;
    for (const stateDir of [own, ...(options.journal ?? [])]) {
      const name = gatewayIn(stateDir);
      if (name) this.#stateDirs.set(name, stateDir);
      else if (stateDir !== own) throw new OperatorError(`${stateDir} is no gateway's state_dir`);
    }
  }

  async run() {
    const { catalogue } = this.#context;
    for (const stateDir of this.#stateDirs.values()) await catalogue.addCopy(stateDir);
    await catalogue.restore();
    await catalogue.updateCopy();
    this.#names = await this.#salesWithLedgers();

    await this.#forEach(MAX_AT_ONCE.checks, (name) => this.#recoverIfFrozen(name));
    await this.#forEach(MAX_AT_ONCE.copies, async (name, sale) => this.#rosters.set(name, await sale.copy()));
    await this.#findRunning();
    const settlements = await this.#movePending();
    await this.#forEach(MAX_AT_ONCE.copies, (name, sale) =>
      sale.retire(Object.keys(this.#rosters.get(name) ?? {}).filter((gateway) => this.#mayRetire(gateway))),
    );
    return this.#report(settlements);
  }

  async #salesWithLedgers(): Promise<string[]> {
    const { sales, catalogue } = this.#context;
    const journalled = [...this.#stateDirs.values()].flatMap(journalledSales);
    const inRedis = await peekLedgers(this.#store, await sales.stored());
    return [...new Set([...inRedis.keys(), ...journalled, ...catalogue.replica.opened])].sort();
  }

  async #forEach(atOnce: number, work: (name: string, sale: SaleImport) => Promise<unknown>): Promise<void> {
    const names = this.#names.filter((name) => !this.#failures.has(name));
    await pLimit(atOnce).map(names, (name) =>
      work(name, new SaleImport(this.#store as ImportContext, name)).catch((error) => {
        this.#failures.set(name, messageOf(error));
      }),
    );
  }

  /** Only a Redis that has all that the journals know of may be copied. */
  async #recoverIfFrozen(name: string): Promise<void> {
    const folders = [...this.#stateDirs.values()].map((stateDir) => journalFolder(stateDir, name));
    if (await new Recovery(this.#store.scripts, name, folders).isSound()) return;
    const report = await recoverSale(this.#context, name, folders, { complete: this.#options.complete });
    if (report?.failed) throw new OperatorError(report.text);
  }

  async #findRunning(): Promise<void> {
    const { replica } = this.#context.catalogue;
    for (const name of await this.#store.catalogue.liveGateways((await replica.pull()).now)) this.#running.add(name);
    // A gateway of an older version does not show that it is live, and sells only its file's sales.
    await this.#forEach(MAX_AT_ONCE.checks, async (name, sale) => {
      const entry = replica.entries.get(name);
      const isKnown = Object.keys(this.#rosters.get(name) ?? {}).every((gateway) => this.#running.has(gateway));
      if (!isKnown && !(entry && isIndexed(entry))) for (const one of await sale.findRunning()) this.#running.add(one);
    });
  }

  async #movePending(): Promise<number> {
    const { database } = this.#store as ImportContext;
    let count = 0;
    for (const [gateway, stateDir] of this.#stateDirs)
      if (this.#mayRetire(gateway)) count += await importPending(stateDir, database, createLog('warn', 2));
    return count;
  }

  /** Some settlements name no sale, so a gateway's stay in its state directory until every sale is imported. */
  #mayRetire(gateway: string): boolean {
    if (this.#failures.size > 0) return false;
    return !this.#running.has(gateway) && (this.#stateDirs.has(gateway) || this.#options.complete === true);
  }

  #report(settlements: number) {
    const imported = this.#names.filter((name) => !this.#failures.has(name));
    const addresses = new Map([...this.#rosters.values()].flatMap((roster) => Object.entries(roster)));
    const left = [...addresses.keys()].filter((gateway) => !this.#mayRetire(gateway)).sort();
    const running = left.filter((gateway) => this.#running.has(gateway));
    const missing = left.filter((gateway) => !this.#running.has(gateway));
    const list = (gateways: string[]) => gateways.map((gateway) => `  ${gateway} (${addresses.get(gateway)})`);

    const lines = [
      `The database has ${counted(imported.length, 'sale')}${imported[0] ? `: ${someOf(imported)}` : ''}.`,
    ];
    if (settlements > 0) lines.push(`It has also taken ${counted(settlements, 'unsent settlement')}.`);
    for (const [name, cause] of this.#failures) lines.push(`${name} is not imported: ${cause}`);
    if (running.length > 0) {
      lines.push('These gateways are running with journals, which a recovery still needs:', ...list(running));
      lines.push('Restart them with the database, and then run this command again.');
    }
    if (missing.length > 0 && this.#failures.size === 0) {
      lines.push('These gateways took part, and their journals are not at hand:', ...list(missing));
      lines.push("Add --journal DIR with each one's state_dir, or --complete to do without them.");
    }
    const failed = missing.length + this.#failures.size > 0;
    if (!failed && running.length === 0) lines.push('No recovery needs a journal any longer.');
    const failures = [...this.#failures].map(([name, error]) => ({ name, error }));
    return { json: { imported, failures, settlements, running, missing }, text: lines.join('\n'), failed };
  }
}

export const importJournals = saleCommand(
  'import',
  'move the sales from journals to the database, while they go on selling',
  async (context, options: DbImportFlags) => {
    if (!context.store.database) throw new OperatorError('this needs "database" in the file, or --database URL');
    const report = await new DatabaseImport(context, options).run();
    const { imported, settlements } = report.json;
    context.trail.record(
      { target: 'database', after: { imported, settlements } },
      report.failed ? 'incomplete' : undefined,
    );
    return report;
  },
)
  .option('--journal <dir>', "another gateway's state_dir; may be repeated", (path, paths: string[] = []) => [
    ...paths,
    path,
  ])
  .option('--complete', 'do without the journals of stopped gateways that are not at hand');
