import type { Host, Sale } from 'sluice-gateway/sdk';
import type { Waiting } from './answers.js';
import type { Gate } from './gate.js';
import { intervalOf } from './pacer.js';

const MAX_SCANNED_SALES = 16;
const SCAN_INTERVAL_MS = 100;

/** Consumers' pace is measured over at least this long, and until then is taken for 100 orders a second. */
const SAMPLE_MS = 2000;
const ASSUMED_INTERVAL_MS = 10;

interface PaceSample {
  at: number;
  finished: number;
  /** Milliseconds for each order, up to `at`. */
  interval: number;
}

/** Says how long a queued order will wait, from this worker's views and without a call. */
export class WaitEstimator {
  readonly #host: Host;
  readonly #samples = new WeakMap<Sale, PaceSample>();
  #withOrders: { at: number; sales: readonly Sale[] } = { at: -Infinity, sales: [] };

  constructor(host: Host) {
    this.#host = host;
  }

  of(sale: Sale, place: number, { queue }: Gate): Pick<Waiting, 'ahead' | 'estimate'> {
    const unsent = Math.max(0, sale.queue.ahead(place));
    // Other sales' orders share the same rate, so they add to the wait.
    const otherSales = this.#salesWithOrders().reduce(
      (sum, other) => sum + (other === sale ? 0 : Math.min(unsent, other.queue.depth)),
      0,
    );
    const toSend = (unsent + otherSales + 1) * intervalOf(queue);
    if (!queue.to) return { ahead: unsent, estimate: Math.ceil(toSend / 1000) };
    const ahead = Math.max(unsent, place - sale.queue.finished - 1);
    const toAnswer = Math.min((ahead + 1) * this.#consumersInterval(sale), queue.report_timeout);
    return { ahead, estimate: Math.ceil(Math.max(toSend, toAnswer) / 1000) };
  }

  #consumersInterval(sale: Sale): number {
    const [at, { finished }] = [this.#host.clock.now(), sale.queue];
    const last = this.#samples.get(sale);
    if (last && at - last.at < SAMPLE_MS) return last.interval;
    // After a time without polls, the consumers were probably idle too.
    const isRecent = last && at - last.at < 10 * SAMPLE_MS;
    const interval = isRecent ? (at - last.at) / Math.max(1, finished - last.finished) : ASSUMED_INTERVAL_MS;
    this.#samples.set(sale, { at, finished, interval });
    return interval;
  }

  /** With many sales, they are looked through only once in each SCAN_INTERVAL_MS. */
  #salesWithOrders(): readonly Sale[] {
    const { ledger } = this.#host;
    if (ledger.sales.length <= MAX_SCANNED_SALES) return ledger.active;
    const at = performance.now();
    if (at - this.#withOrders.at >= SCAN_INTERVAL_MS)
      this.#withOrders = { at, sales: ledger.active.filter(({ queue }) => queue.depth > 0) };
    return this.#withOrders.sales;
  }
}
