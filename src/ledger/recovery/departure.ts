import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { unlessAborted, within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import type { OrderReport } from '../lookup/order-reports.js';
import { DATABASE_GATEWAY, type EventMark, type HandOverRecord, markOf, type SaleStatus } from '../model/records.js';
import { CALL_TIMEOUT_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import { Journal, journalFiles } from '../record/journal.js';
import { FileOutbox } from '../record/outbox.js';
import { refundsFolder, reportsFolder } from '../record/pending.js';
import { journalFolder, journalledSales } from '../record/state-dir.js';
import type { RecoveryContext } from './context.js';
import { Evidence } from './evidence.js';
import { HandOver, MAX_HAND_OVER_MS } from './hand-over.js';
import { RollbackDetector } from './rollback-detector.js';

const MAX_AT_ONCE = 32;
/** Of one sale's journal. Both gateways hold its claims in memory. */
const MAX_JOURNAL_BYTES = 64 * 2 ** 20;
/** A gateway that takes journals at all has seen an offer within this time, even without pub/sub. */
const MAX_UNTAKEN_MS = 2.5 * POLL_INTERVAL_MS;
/** An heir refuses when it has begun to stop itself. */
const MAX_OFFERS = 3;
const RECORDED_POLL_MS = 50;
const MAX_LOGGED_SALES = 20;

export const OWES_REPORTS = 'it has reports of orders that the index has not taken';
const ALONE = 'no other gateway is running';
const KEEP_STATE_DIR = 'keep the state_dir: a recovery needs its journals';

/** Takes a gateway that has stopped selling off the rosters of its sales, where that is safe. */
export class Departure {
  readonly #context: RecoveryContext;
  readonly #timeUp = new AbortController();
  /** Why no gateway takes our journals, once that is known. */
  #noHeir: string | undefined;

  constructor(context: RecoveryContext) {
    this.#context = context;
    setMaxListeners(0, this.#timeUp.signal);
  }

  /** It never rejects, and logs whether the state directory is still needed. `obstacle` rules the departure out. */
  async run(obstacle: string | undefined): Promise<void> {
    const { stateDir, log } = this.#context;
    const { signal } = this.#timeUp;
    const timer = setTimeout(() => this.#timeUp.abort(new Error('the time for hand-overs is over')), MAX_HAND_OVER_MS);
    try {
      const sales = journalledSales(stateDir);
      if (sales.length === 0) return;
      const cause = obstacle ?? this.#checkRefunds() ?? (await this.#checkReports()) ?? (await this.#checkFleet());
      const causes = await pLimit(MAX_AT_ONCE).map(sales, async (sale) => {
        if (cause !== undefined || signal.aborted) return cause ?? messageOf(signal.reason);
        return unlessAborted(this.#leave(sale), signal).then(() => undefined, messageOf);
      });
      const kept = sales.filter((_sale, index) => causes[index] !== undefined);
      if (kept.length === 0) {
        log.info({ sales: sales.length }, 'this gateway has left its sales, and no recovery needs its state_dir');
        return;
      }
      const facts = { sales: kept.slice(0, MAX_LOGGED_SALES), count: kept.length, cause: causes.find(Boolean) };
      log[facts.cause === ALONE ? 'info' : 'warn'](facts, KEEP_STATE_DIR);
    } catch (error) {
      log.warn({ cause: messageOf(error) }, KEEP_STATE_DIR);
    } finally {
      clearTimeout(timer);
    }
  }

  #checkRefunds(): string | undefined {
    const folder = refundsFolder(this.#context.stateDir);
    return existsSync(folder) && readdirSync(folder).length > 0
      ? 'it has refunds whose sale is not known yet'
      : undefined;
  }

  /** Any worker may have left some. One without `told` is only a copy of a report that the index has. */
  async #checkReports(): Promise<string | undefined> {
    const { stateDir, log } = this.#context;
    const reports = await new FileOutbox<OrderReport>(reportsFolder(stateDir), log).read();
    return reports.some(({ value }) => value.told) ? OWES_REPORTS : undefined;
  }

  /** This gateway's own workers no longer count as live. */
  async #checkFleet(): Promise<string | undefined> {
    const { store, catalogue, gateway } = this.#context;
    const live = await within(CALL_TIMEOUT_MS, store.catalogue.liveGateways(catalogue.now()));
    if (live.length === 0) this.#noHeir = ALONE;
    return live.includes(gateway.name) ? 'another gateway is running with this state_dir' : undefined;
  }

  /** Rejects, with the reason, unless no recovery of the sale needs our journal any longer. */
  async #leave(sale: string): Promise<void> {
    const { store, stateDir, gateway } = this.#context;
    const folder = journalFolder(stateDir, sale);
    const [record] = await store.peek([sale]);
    if (record?.archived === 'purged') return;
    if (this.#noHeir && record?.recorded === undefined) throw new Error(this.#noHeir);
    if (journalFiles(folder).reduce((sum, file) => sum + statSync(file).size, 0) > MAX_JOURNAL_BYTES)
      throw new Error('the journal is too large to hand over');
    // This puts the latest roster into the journal.
    const { code, status } = await store.apply(sale, { op: 'status' });
    if (code !== 'ok') throw new Error('the sale is frozen, or the store does not have it');
    const evidence = new Evidence();
    await evidence.addJournal(folder, sale);
    if (evidence.intents.size > 0) throw new Error('a callback has not been answered');
    const isOnRoster = Object.hasOwn(evidence.gateways, gateway.name);
    const isEmpty = evidence.claims.size + evidence.owed.length === 0;
    if (!isOnRoster && (evidence.left.has(gateway.name) || isEmpty)) return;

    // The journals of other gateways name this one, and only an heir can make a recovery pass over that.
    const hasPeers = Object.keys(evidence.gateways).some((name) => name !== gateway.name && name !== DATABASE_GATEWAY);
    if (!hasPeers && status.recorded !== undefined && evidence.owed.length === 0) {
      await this.#untilRecorded(sale, evidence.latest);
      return this.#untilRecorded(sale, await this.#leaveRoster(sale));
    }
    for (let offers = 0; offers < MAX_OFFERS; offers++) if (await this.#handOver(sale, evidence)) return;
    throw new Error('the other gateways have refused the journal');
  }

  /** Returns false if the heir has refused. */
  async #handOver(sale: string, evidence: Evidence): Promise<boolean> {
    const { store, gateway } = this.#context;
    const { signal } = this.#timeUp;
    if (this.#noHeir) throw new Error(this.#noHeir);
    const handOver = new HandOver(store.scripts, sale, randomUUID());
    try {
      await handOver.writeParts(evidence.parts());
      await handOver.offer(gateway.name, signal);
      const offeredAt = performance.now();
      const check = (record: HandOverRecord) => this.#checkHeir(record, offeredAt);
      if ((await handOver.after(['offered', 'taken'], signal, check)).stage !== 'stored') return false;
      await handOver.advance('stored', { stage: 'left', left_at: await this.#leaveRoster(sale) });
      return (await handOver.after(['left'], signal, check)).stage === 'done';
    } finally {
      await handOver.end().catch(() => {});
    }
  }

  async #checkHeir({ heir }: HandOverRecord, offeredAt: number): Promise<void> {
    const live = await this.#context.live.names();
    if (heir !== undefined) {
      if (!live.includes(heir)) throw new Error('the gateway that took the journal has stopped');
      return;
    }
    if (live.length === 0) this.#noHeir = ALONE;
    if (performance.now() - offeredAt > MAX_UNTAKEN_MS) this.#noHeir ??= 'no running gateway takes journals';
    if (this.#noHeir) throw new Error(this.#noHeir);
  }

  /** Returns the event, which is on the disk by then. */
  async #leaveRoster(sale: string): Promise<EventMark> {
    const { store, stateDir, gateway } = this.#context;
    const folder = journalFolder(stateDir, sale);
    // The files of all workers may be the only sign that Redis was rolled back, and nothing reads them after this.
    const { seen } = await RollbackDetector.recall(folder);
    const { code, status } = await store.scripts.run(sale, { op: 'leave', name: gateway.name, seen });
    if (code !== 'ok') throw new Error('the sale is frozen');
    // One that has started meanwhile was on the roster already, so it may have sold since the journal was read.
    const obstacle = await this.#checkFleet();
    if (obstacle) throw new Error(obstacle);
    const mark = markOf(status);
    const journal = new Journal(folder, { sale, gateway: gateway.name, store: 'redis' });
    try {
      journal.append({ op: 'leave', at: status.now, mark, left: { [gateway.name]: mark } });
      await journal.sync();
    } finally {
      await journal.close();
    }
    return mark;
  }

  async #untilRecorded(sale: string, { seq }: EventMark): Promise<void> {
    const end = performance.now() + MAX_UNTAKEN_MS;
    const has = ({ recorded = 0, frozen }: SaleStatus) => recorded >= seq && !frozen;
    while (!has((await this.#context.store.apply(sale, { op: 'status' })).status)) {
      if (performance.now() > end) throw new Error("the database has yet to get this gateway's last events");
      await sleep(RECORDED_POLL_MS, undefined, { signal: this.#timeUp.signal });
    }
  }
}
