import pLimit from 'p-limit';
import { backoff } from '../../../lib/backoff.js';
import { Coalescer } from '../../../lib/coalescer.js';
import { sameMark } from '../../model/records.js';
import type { DatabaseRecord } from '../../record/database/record.js';
import type { SaleTables } from '../../record/database/tables.js';
import type { Store } from '../store.js';

const PEEK_BATCH_SIZE = 500;
const MAX_CHECKS_AT_ONCE = 8;
const RETRY = { initial: 500, max: 30_000 };

/**
 * Checks each sale whose last event in Redis is not the database's. Nobody asks an idle sale that looks sold out, so
 * without this its rollback could go unnoticed. One that Redis lacks altogether is found by the catalogue.
 */
export class HeadCheck {
  readonly #store: Pick<Store, 'peek' | 'apply'>;
  readonly #tables: SaleTables;
  readonly #record: DatabaseRecord;
  readonly #runs = new Coalescer(() => this.#run());
  #timer: NodeJS.Timeout | undefined;
  #failures = 0;
  #isClosed = false;

  constructor(store: Pick<Store, 'peek' | 'apply'>, tables: SaleTables, record: DatabaseRecord) {
    this.#store = store;
    this.#tables = tables;
    this.#record = record;
  }

  /** To be called whenever Redis may have been replaced, or the database is back. */
  begin(): void {
    void this.#runs.run();
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  /** It never rejects. A failure is tried again, since a cluster gives no sign when its failover is over. */
  async #run(): Promise<void> {
    clearTimeout(this.#timer);
    if (this.#isClosed) return;
    if (await this.#checkAll().catch(() => false)) this.#failures = 0;
    else this.#timer = setTimeout(() => this.begin(), backoff(this.#failures++, RETRY)).unref();
  }

  /** Returns whether every sale answered. */
  async #checkAll(): Promise<boolean> {
    const rows = (await this.#tables.readRows()).filter(({ head }) => head.seq > 0);
    let isWhole = true;
    for (let from = 0; from < rows.length; from += PEEK_BATCH_SIZE) {
      const batch = rows.slice(from, from + PEEK_BATCH_SIZE);
      const records = await this.#store.peek(batch.map(({ name }) => name));
      const suspects = batch.filter(({ head }, index) => records[index] && !sameMark(records[index], head));
      const answers = await pLimit(MAX_CHECKS_AT_ONCE).map(suspects, ({ name }) => this.#check(name));
      isWhole &&= !answers.includes(false);
    }
    return isWhole;
  }

  /** Each call to Redis names the database's last event, and freezes a sale that lacks it. */
  async #check(sale: string): Promise<boolean> {
    try {
      await this.#record.readHead(sale);
      await this.#store.apply(sale, { op: 'status' });
      return true;
    } catch {
      return false;
    }
  }
}
