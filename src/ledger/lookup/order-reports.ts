import { Coalescer } from '../../lib/coalescer.js';
import type { Log } from '../../sdk/index.js';
import { MAX_NEWS, type SettlementReport } from '../model/records.js';
import type { Outbox, Stored } from '../record/outbox.js';
import type { LookupContext } from './context.js';
import type { IndexAnswer } from './index-client.js';
import type { SaleNames } from './sale-directory.js';
import { orderLinkKey } from './sale-index.js';

/** How long a report that found no sale stays recorded. The shop's answer that names its order comes far sooner. */
const KEEP_UNMATCHED_MS = 300_000;
/** One worker's such reports in the database, which must not grow with a flood of them. The index has its own copy. */
const MAX_UNMATCHED_ROWS = 10_000;
const BATCH_SIZE = 100;

export interface OrderReport {
  order: string;
  report: SettlementReport;
  /** The sales that have it already, or that are owed it by their own files. */
  told?: string[];
}

type Pending = OrderReport & { stored: Stored<OrderReport> };

const kindOf = ({ how, at }: SettlementReport): string => (at === undefined ? how : `${how} at`);

/**
 * Finds the indexed sales that a report of an order is for, and stores it in the index for sales that learn of the order
 * later. It is recorded while the index has not taken it, and for a while if the index has the only copy.
 */
export class OrderReports {
  readonly #context: LookupContext;
  readonly #outbox: Outbox<OrderReport>;
  readonly #unmatchedOutbox: Outbox<OrderReport>;
  /** Oldest first. */
  readonly #owed = new Set<Pending>();
  /** Each with the time when it is forgotten, by `performance.now`, in that order. */
  readonly #unmatched = new Map<Pending, number>();
  readonly #flushes = new Coalescer(() => this.#flush());
  readonly #log: Log;

  constructor(context: LookupContext) {
    this.#context = context;
    this.#log = context.log;
    this.#outbox = context.pending.outbox('report');
    this.#unmatchedOutbox = context.pending.outbox('unmatched');
  }

  /** How many the index has yet to take. */
  get owed(): number {
    return this.#owed.size;
  }

  /** Takes over what earlier runs have left. */
  async load(): Promise<void> {
    for (const stored of await this.#outbox.read()) this.takeOver(stored);
  }

  /** A report counts by its own times, so it does no harm if another worker sends it too. */
  takeOver(stored: Stored<OrderReport>): void {
    this.#owed.add({ ...stored.value, stored });
  }

  /** Returns the sales that the caller must tell. It rejects if the index does not answer. */
  async announce(order: string, report: SettlementReport): Promise<SaleNames> {
    const answer = await this.#store({ order, report });
    if (!answer.sales?.length) this.#keep(await this.#write(this.#unmatchedOutbox, { order, report }));
    return this.#context.directory.linked(answer);
  }

  /** For a report that could not be announced. `flush` tells its sales. */
  async owe(report: OrderReport): Promise<void> {
    this.#owed.add(await this.#write(this.#outbox, report));
  }

  get isEmpty(): boolean {
    return this.#owed.size + this.#unmatched.size === 0;
  }

  /** The index has lost data, and may no longer have the reports that found no sale. */
  oweUnmatched(): void {
    for (const pending of this.#unmatched.keys()) this.#owed.add(pending);
    this.#unmatched.clear();
  }

  /** Sends what is owed, and forgets what has been kept for long enough. It rejects if the index does not answer. */
  flush(): Promise<void> {
    return this.#flushes.join();
  }

  async #flush(): Promise<void> {
    while (this.#owed.size > 0 && !this.#context.directory.mayLackSales) {
      const owed = [...this.#owed];
      for (let from = 0; from < owed.length; from += BATCH_SIZE)
        await Promise.all(owed.slice(from, from + BATCH_SIZE).map((pending) => this.#send(pending)));
    }
    for (const [pending, until] of this.#unmatched) {
      if (until > performance.now()) break;
      this.#forget(pending);
    }
  }

  async #send(pending: Pending): Promise<void> {
    const { directory, fileSales, settle } = this.#context;
    const { order, report, told = [] } = pending;
    const answer = directory.needsIndex ? await this.#store(pending) : undefined;
    const sales = new Set([...(await fileSales()), ...(answer ? directory.linked(answer).names : [])]);
    for (const sale of told) sales.delete(sale);
    const settling = [...sales].map((sale) => {
      const per_user = directory.entryOf(sale)?.definition.per_user ?? 0;
      return settle(sale, { op: 'settle', order, ...report, per_user, keep: true });
    });
    await Promise.all(settling);
    this.#owed.delete(pending);
    if (answer && !answer.sales?.length) this.#keep(pending);
    else await pending.stored.remove();
  }

  #store({ order, report }: OrderReport): Promise<IndexAnswer> {
    return this.#context.index.run({ op: 'find', key: orderLinkKey(order), keep: { kind: kindOf(report), report } });
  }

  #keep(pending: Pending): void {
    this.#unmatched.set(pending, performance.now() + KEEP_UNMATCHED_MS);
    const max = this.#context.store.database ? MAX_UNMATCHED_ROWS : MAX_NEWS;
    if (this.#unmatched.size > max) this.#forget(this.#unmatched.keys().next().value as Pending);
  }

  #forget(pending: Pending): void {
    this.#unmatched.delete(pending);
    void pending.stored.remove();
  }

  async #write(outbox: Outbox<OrderReport>, value: OrderReport): Promise<Pending> {
    const stored = await outbox.add(value, (cause) => {
      const facts = { order: value.order, ...value.report, cause };
      this.#log.error(facts, 'cannot write a pending settlement; it may be lost if the gateway stops');
    });
    return { ...value, stored };
  }
}
