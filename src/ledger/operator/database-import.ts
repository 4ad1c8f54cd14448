import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { OperatorError } from '../../lib/errors.js';
import type { Log } from '../../sdk/index.js';
import { uniqueId } from '../model/ids.js';
import { POLL_INTERVAL_MS } from '../model/timing.js';
import { rowOf } from '../record/database/changes.js';
import type { DatabaseRecord } from '../record/database/record.js';
import { SaleRewrite } from '../record/database/rewrite.js';
import type { PendingKind } from '../record/database/shared-tables.js';
import type { Database } from '../record/database/tables.js';
import { PENDING_PAGE_SIZE } from '../record/pending.js';
import { PendingWork } from '../record/pending-work.js';
import { journalledSales } from '../record/state-dir.js';
import { dropReportsOf, journalsReported } from '../recovery/journal-reports.js';
import { withJournals } from '../stores/redis/changes.js';
import { readNewsAndAdjustments, readQueue, readSnapshot } from '../stores/redis/reading.js';
import type { ScriptResult, Scripts } from '../stores/redis/scripts.js';

/** A running gateway has polled, read its journal and answered within this time. */
const ANSWER_WAIT_MS = 3 * POLL_INTERVAL_MS;

export interface ImportContext {
  readonly scripts: Scripts;
  readonly database: Database;
  readonly record: DatabaseRecord;
}

/** Moves one sale that is not frozen from journals to the database, while it goes on selling. */
export class SaleImport {
  readonly #context: ImportContext;
  readonly #sale: string;

  constructor(context: ImportContext, sale: string) {
    this.#context = context;
    this.#sale = sale;
  }

  /** Brings the database up to Redis. Returns the gateways with journals that are on the roster. */
  async copy(): Promise<Record<string, string>> {
    const { record } = this.#context;
    if ((await record.readHead(this.#sale)).seq === 0) await this.#copySnapshot();
    const { status, gateways } = await this.#run({ op: 'status', seen: [await record.readHead(this.#sale)] });
    if (!(await record.commit(this.#sale, status))) throw this.#frozen();
    return withJournals(gateways);
  }

  /** The gateways that answer when they are asked for their journals of the sale. */
  async findRunning(): Promise<string[]> {
    const { scripts } = this.#context;
    const inquiry = randomUUID();
    await this.#run({ op: 'inquire', ask: inquiry });
    try {
      await sleep(ANSWER_WAIT_MS);
      return await journalsReported(scripts, this.#sale, inquiry);
    } finally {
      await this.#run({ op: 'inquire', ends: inquiry });
      await dropReportsOf(scripts, this.#sale, inquiry);
    }
  }

  /** The database's roster loses them only with these events, and so only once it has all that they did. */
  async retire(names: readonly string[]): Promise<void> {
    for (const name of names) await this.#run({ op: 'leave', name });
    await this.copy();
  }

  /** The events of a long sale have been trimmed, so its claims are copied as they stand. */
  async #copySnapshot(): Promise<void> {
    const { scripts, database } = this.#context;
    const overtaken = () => new OperatorError(`something else is writing ${this.#sale} to the database; try again`);
    const rewrite = new SaleRewrite(database.sales, this.#sale, randomUUID(), overtaken);
    await rewrite.begin(({ head }) => head.seq === 0);
    let roster: ScriptResult['gateways'];
    const { status, claims } = await readSnapshot(scripts, this.#sale, async () => {
      // `recorded` makes Redis keep the events that follow.
      const reply = await this.#run({ op: 'status', recorded: 0 });
      roster = reply.gateways;
      return reply.status;
    });
    const { news, adjustments: all } = await readNewsAndAdjustments(scripts, this.#sale);
    const adjustments = all.filter(({ seq }) => seq <= status.seq);
    const requests = await readQueue(scripts, this.#sale);
    await rewrite.write({ claims, requests, news, adjustments });
    await rewrite.finish(rowOf(this.#sale, status, withJournals(roster)), 'imported', status.now);
  }

  async #run(input: { op: string; [name: string]: unknown }): Promise<ScriptResult> {
    const reply = await this.#context.scripts.run(this.#sale, input);
    if (reply.code !== 'ok') throw this.#frozen();
    return reply;
  }

  #frozen(): OperatorError {
    return new OperatorError(`${this.#sale} has been frozen meanwhile; run the command again`);
  }
}

/** Moves a stopped gateway's unsent settlements to the database, where a running one takes them over. Returns how many. */
export async function importPending(stateDir: string, { pending }: Database, log: Log): Promise<number> {
  const work = new PendingWork({ stateDir, log, lead: false });
  const folders: [PendingKind, string][] = [
    ...journalledSales(stateDir).map((sale): [PendingKind, string] => ['owed', sale]),
    ...(['callback', 'refund', 'report'] as const).map((kind): [PendingKind, string] => [kind, '']),
  ];
  let count = 0;
  for (const [kind, sale] of folders) {
    const files = await work.outbox(kind, sale).read();
    while (files.length > 0) {
      const batch = files.splice(0, PENDING_PAGE_SIZE);
      const add = batch.map(({ value }) => ({ id: uniqueId(), kind, sale, value }));
      // An owner whose beat is below zero asks the others to do its work.
      await pending.write({ owner: { id: uniqueId(), beat: -1 }, add, adopt: [], remove: [] });
      await Promise.all(batch.map((file) => file.remove()));
      count += batch.length;
    }
  }
  return count;
}
