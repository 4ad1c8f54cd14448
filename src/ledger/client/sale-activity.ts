import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import type { CatalogueEntry } from '../catalogue/entry.js';
import { restockingStep, wasFiledLate } from '../catalogue/opening.js';
import { compareMarks, type SaleRecord, type SaleStatus } from '../model/records.js';
import { CALL_TIMEOUT_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import { journalFolder, journalledSales } from '../record/state-dir.js';
import type { Store } from '../stores/store.js';
import type { SaleClient } from './sale-client.js';
import type { SaleSync, SyncContext } from './sale-sync.js';
import type { SaleView } from './sale-view.js';

/** While the catalogue has no more sales than this, they all stay active. */
export const MAX_ALWAYS_ACTIVE = 16;
const TICK_MS = 500;
/** Active sales share this many polls a second, as long as each has one in `max_ms`. */
const POLLS = { per_second: 50, max_ms: 10_000 };
/** A sale becomes idle this long after its last use. */
const IDLE_AFTER_MS = 2000;
/** So many sales are made active so long before their start, to spare their first buyers the wait. */
const AHEAD = { sales: 1000, ms: 10_000 };
/** Idle sales are read in turn, so many in each tick, in case a message about them was missed. */
const PEEKS_PER_TICK = 3;
const PEEK_BATCH_SIZE = 500;
const MAX_VISITS_AT_ONCE = 8;
const MAX_IDLE_SHOWN = 200;

export interface SalesByName {
  view(name: string): SaleView | undefined;
  client(view: SaleView): SaleClient;
}

/**
 * Decides which sales are active on one worker. An active sale polls the store. An idle one costs no timer, descriptor
 * or command: it follows the store's messages, and is visited, that is polled once, when something is due.
 */
export class SaleActivity {
  readonly active = new Set<SaleSync>();
  /** The sales that have a ledger, or that a gateway without the catalogue may give one. */
  readonly watched = new Set<SaleView>();
  readonly #context: SyncContext;
  readonly #sales: SalesByName;
  readonly #stopping = new Set<Promise<unknown>>();
  #turn = this.watched.values();
  /** The sales that are not removed, and those of them that have yet to start. */
  readonly #onSale = new Set<SaleView>();
  readonly #upcoming = new Set<SaleView>();
  readonly #toPeek = new Set<SaleView>();
  readonly #peeks = new Coalescer(() => this.#peek());
  readonly #toVisit = new Set<SaleView>();
  /** The sales that became idle while the store did not answer. Their journals have yet to be compared with it. */
  readonly #unchecked = new Set<SaleView>();
  readonly #visits = pLimit(MAX_VISITS_AT_ONCE);
  /** After a loss, thousands of visits may be waiting. A recovery that asks for the journal must not wait behind them. */
  readonly #inquiryVisits = pLimit(MAX_VISITS_AT_ONCE);
  readonly #visited = new WeakSet<SaleView>();
  #named: ReadonlySet<string> = new Set();
  #store: Store | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: SyncContext, sales: SalesByName) {
    this.#context = context;
    this.#sales = sales;
  }

  /** While the store tells of changes by itself, a poll only makes up for a message that was lost. */
  get pollInterval(): number {
    const shared = this.#context.catalogue.isWatching ? (1000 * this.active.size) / POLLS.per_second : 0;
    return Math.max(POLL_INTERVAL_MS, Math.min(shared, POLLS.max_ms));
  }

  /** The idle sales that an operator must see all the same: those that are frozen, and then those with doubts. */
  needingAttention(): SaleView[] {
    const idle = [...this.watched].filter(
      ({ answers, status }) => answers === undefined && (status?.frozen || status?.in_doubt),
    );
    const rank = ({ status }: SaleView) => (status?.frozen ? 0 : 1);
    return idle.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_IDLE_SHOWN);
  }

  hasLedger(view: SaleView): boolean {
    return Boolean(view.status?.seq) || this.#context.catalogue.isOpened(view.config.name) || this.#staysActive(view);
  }

  /** `named` are sales that plugins read all the time, and that therefore stay active. */
  start(store: Store, named: ReadonlySet<string>): void {
    this.#store = store;
    this.#named = named;
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS);
  }

  /** Waits for what a new config needs before it serves, for a few call timeouts at most. */
  async catchUp(isStart: boolean): Promise<void> {
    const { catalogue, lead, stateDir } = this.#context;
    const kept = [...this.#onSale].filter((view) => this.#staysActive(view));
    await Promise.all(kept.map((view) => this.#sales.client(view).sync.wake()));
    if (catalogue.reachable)
      await within(CALL_TIMEOUT_MS, Promise.all([this.#peeks.run(), catalogue.refresh()])).catch(() => {});
    // A journal may know of events that the store has lost, or have settlements that it still owes.
    for (const name of isStart && lead ? journalledSales(stateDir) : []) this.#visit(this.#sales.view(name));
  }

  onEntry(entry: CatalogueEntry, view: SaleView): void {
    const { catalogue } = this.#context;
    const isUpcoming = !entry.removed && (entry.definition.starts_at ?? -Infinity) > catalogue.now();
    this.#onSale[entry.removed ? 'delete' : 'add'](view);
    this.#upcoming[isUpcoming ? 'add' : 'delete'](view);
    if (entry.source === 'file' || catalogue.isOpened(entry.name)) this.#watch(view);
    if (this.#isRestockDue(view)) {
      if (view.answers === undefined) this.#review(view);
      else void this.#sales.client(view).sync.refresh();
    }
  }

  onWake(sync: SaleSync): void {
    this.active.add(sync);
    this.#unchecked.delete(sync.view);
    this.#watch(sync.view);
  }

  /** Polls the sale once, if it is idle. */
  visit(view: SaleView): void {
    if (view.answers === undefined) this.#visit(view);
  }

  /** The store may have lost data, which only a sale's own poll can tell. */
  checkAll(): void {
    for (const view of this.watched) {
      if (view.status?.seq) this.#visit(view);
      else this.#peekSoon(view);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#timer = undefined;
    await Promise.all(this.#stopping);
  }

  #staysActive(view: SaleView): boolean {
    return this.#onSale.has(view) && (this.#onSale.size <= MAX_ALWAYS_ACTIVE || this.#named.has(view.config.name));
  }

  #isRestockDue({ status, config }: SaleView): boolean {
    const entry = this.#context.catalogue.replica.entries.get(config.name);
    return Boolean(entry && status?.seq && !status.frozen && restockingStep(entry, status));
  }

  #watch(view: SaleView): void {
    if (this.watched.has(view) || !this.#store) return;
    this.watched.add(view);
    this.#store.watch(view.config.name, (status) => this.#onPublished(view, status));
    this.#peekSoon(view);
  }

  #onPublished(view: SaleView, status: SaleStatus | undefined): void {
    if (view.answers !== undefined) this.#sales.client(view).sync.onPublished(status);
    else if (!status) this.#peekSoon(view);
    else this.#take(view, status);
  }

  /** Takes in news of an idle sale. Only a poll may change what is known of a freeze, or find a rollback. */
  #take(view: SaleView, record: SaleRecord | undefined): void {
    const known = view.status;
    const { catalogue, lead } = this.#context;
    const order = record && known ? compareMarks(record, known) : 1;
    if (this.#unchecked.has(view)) {
      this.#visit(view);
    } else if (!record) {
      const entry = catalogue.entry(view.config.name);
      const mayBeLost = known?.seq || catalogue.isOpened(view.config.name);
      if (mayBeLost || (lead && entry && !entry.removed && wasFiledLate(entry))) this.#visit(view);
    } else if (order < 0 || (order === 0 && record.nonce !== known?.nonce)) {
      this.#visit(view);
    } else if (record.frozen || known?.frozen) {
      const isSame = record.frozen === known?.frozen && record.inquiry === known?.inquiry;
      if (!isSame && record.inquiry !== undefined) void this.#inquiryVisits(() => this.#poll(view));
      else if (!isSame || record.blocked?.at !== known?.blocked?.at) this.#visit(view);
    } else {
      if (order > 0) view.status = { ...record, now: view.now() };
      if (lead && record.seq > 0) void catalogue.markOpened(view.config.name);
      if (lead && record.hand_over) this.#sales.client(view).onHandOver(record);
      if (lead && this.#belongsInJournal(view, record, known)) this.#visit(view);
      else this.#review(view);
    }
  }

  /** Commands keep no journal, so what they change survives a loss of Redis only if a gateway writes it down. */
  #belongsInJournal(view: SaleView, record: SaleRecord, known: SaleRecord | undefined): boolean {
    if (record.terms_seq === known?.terms_seq) return false;
    const before: Pick<SaleRecord, 'stock' | 'paused' | 'archived'> = known?.seq ? known : view.config;
    const isDecision = record.stock !== before.stock || record.paused !== before.paused;
    if (!known?.seq) return isDecision && record.held + record.in_doubt + record.sold === 0 && !record.archived;
    if (isDecision || record.archived !== before.archived || this.#visited.has(view)) return true;
    // Another worker has taken part, and a gateway that joins waits until this one has the new roster.
    return existsSync(journalFolder(this.#context.stateDir, view.config.name));
  }

  /** Visits an idle sale if it has work for this worker. */
  #review(view: SaleView): void {
    if (view.answers === undefined && this.#hasWork(view)) this.#visit(view);
  }

  #hasWork(view: SaleView): boolean {
    const { status } = view;
    if (!status || status.frozen || status.archived) return false;
    if (status.queued > 0 || this.#isRestockDue(view)) return true;
    if (!this.#context.lead) return false;
    if (this.#store?.database && (status.journal_joined ?? 0) > (status.recorded ?? 0)) return true;
    return status.held > 0 && (status.next_due ?? 0) <= view.now() + TICK_MS;
  }

  #visit(view: SaleView | undefined): void {
    if (!view || this.#toVisit.has(view)) return;
    this.#toVisit.add(view);
    void this.#visits(() => {
      this.#toVisit.delete(view);
      return this.#poll(view);
    });
  }

  async #poll(view: SaleView): Promise<void> {
    if (!this.#timer) return;
    const { sync } = this.#sales.client(view);
    await (sync.wake() ?? sync.refresh());
    this.#restIfIdle(sync);
  }

  #peekSoon(view: SaleView): void {
    this.#toPeek.add(view);
    if (!this.#peeks.isPending) void this.#peeks.run();
  }

  /** Never rejects. What it could not read stays in `#toPeek`. */
  async #peek(): Promise<void> {
    const views = [...this.#toPeek];
    for (let from = 0; from < views.length && this.#timer; from += PEEK_BATCH_SIZE) {
      const all = views.slice(from, from + PEEK_BATCH_SIZE);
      for (const view of all) this.#toPeek.delete(view);
      const batch = all.filter((view) => view.answers === undefined && !this.#staysActive(view));
      const records = await this.#store?.peek(batch.map(({ config }) => config.name)).catch(() => undefined);
      if (!records) {
        for (const view of batch) this.#toPeek.add(view);
        return;
      }
      for (const [index, view] of batch.entries()) if (view.answers === undefined) this.#take(view, records[index]);
    }
  }

  #tick(): void {
    const { catalogue } = this.#context;
    for (const sync of this.active) this.#restIfIdle(sync);
    const few = this.#onSale.size <= MAX_ALWAYS_ACTIVE;
    for (const view of few ? this.#onSale : [...this.#named].flatMap((name) => this.#sales.view(name) ?? []))
      if (view.answers === undefined && this.#staysActive(view)) this.#visit(view);
    if (!catalogue.reachable) return;

    const now = catalogue.now();
    for (const view of this.#upcoming) {
      const { starts_at = now } = view.config;
      if (starts_at <= now) this.#upcoming.delete(view);
      else if (this.#isAboutToStart(view) && view.answers === undefined) {
        if (this.active.size + this.#toVisit.size < AHEAD.sales) this.#visit(view);
      }
    }
    for (const view of this.watched) if (view.status?.held) this.#review(view);
    for (let count = 0; count < Math.min(PEEKS_PER_TICK, this.watched.size); count++) {
      const next = this.#turn.next();
      if (next.done) this.#turn = this.watched.values();
      else if (next.value.status?.archived !== 'purged') this.#toPeek.add(next.value);
    }
    if (this.#toPeek.size > 0) void this.#peeks.join();
  }

  #isAboutToStart(view: SaleView): boolean {
    const wait = (view.config.starts_at ?? -Infinity) - view.now();
    return wait <= AHEAD.ms && wait > -IDLE_AFTER_MS && this.#onSale.has(view);
  }

  #restIfIdle(sync: SaleSync): void {
    const { view } = sync;
    const { status } = view;
    if (!this.#timer || !this.active.has(sync) || this.#staysActive(view) || this.#isAboutToStart(view)) return;
    if (sync.isBusy || performance.now() - sync.usedAt < IDLE_AFTER_MS) return;
    this.#visited.add(view);
    const isRecovering = status?.inquiry !== undefined && !status.blocked;
    if (view.reachable && (isRecovering || this.#hasWork(view))) return;

    if (!view.reachable) {
      this.#unchecked.add(view);
      this.#toPeek.add(view);
    }
    this.active.delete(sync);
    const { name } = view.config;
    const stopping = Promise.resolve(this.#store?.rest(name))
      .catch((err: unknown) => this.#context.log.error({ sale: name, err }, "cannot close a sale's journal"))
      .finally(() => this.#stopping.delete(stopping));
    this.#stopping.add(stopping);
    sync.rest();
  }
}
