import { within } from '../../lib/deadline.js';
import type { SaleView } from '../client/sale-view.js';
import type { FeedBatch } from '../model/events.js';
import { CALL_TIMEOUT_MS, COMMIT_TIMEOUT_MS } from '../model/timing.js';
import type { Store } from '../stores/store.js';

/** The database may be asked too. */
const READ_TIMEOUT_MS = CALL_TIMEOUT_MS + COMMIT_TIMEOUT_MS;

/** The events of a sale that a sink has not confirmed, by this worker's view. */
export function unsentOf({ status }: SaleView, sink: string): number {
  if (!status) return 0;
  // On Redis, an archived sale has neither events nor cursors.
  return Math.max(0, status.seq - (status.sent?.[sink] ?? (status.archived === 'purged' ? status.seq : 0)));
}

export interface CursorOwner {
  readonly store: Store;
  readonly sink: string;
  /** Names this gateway in a lease. */
  readonly holder: string;
}

/** One sink's cursor in one sale, for as long as the sink is behind there. */
export class SaleCursor {
  readonly view: SaleView;
  /** By the store's clock: when the oldest unsent event happened, or until that is known, when it was noticed. */
  oldestAt: number;
  /** The `performance.now()` before which it gets no turn. Infinity while it has one. */
  dueAt = 0;
  /** The same, for asking how far other gateways have come while the sink is not ready here. */
  lookAt = 0;
  /** Turns in a row in which the sink failed, and in which the store gave nothing to send. */
  failures = 0;
  stalls = 0;
  /** The last event that the sink has confirmed, until the store has been told. */
  done: string | undefined;
  readonly #owner: CursorOwner;

  constructor(view: SaleView, owner: CursorOwner) {
    this.view = view;
    this.oldestAt = view.now();
    this.#owner = owner;
  }

  get unsent(): number {
    return unsentOf(this.view, this.#owner.sink);
  }

  /** Stores `done`, holds the lease for `lease` milliseconds if it can, and reads on. */
  async read(lease: number, count = 1, signal?: AbortSignal): Promise<FeedBatch> {
    const { view, done } = this;
    const { store, sink, holder } = this.#owner;
    const reading = store.feed(view.config.name, { sink, holder, lease, count, done });
    const batch = await within(READ_TIMEOUT_MS, reading, { signal });
    const { generation, frozen, sent, read_to } = batch.status;
    if (this.done === done && !frozen) this.done = undefined;
    // An idle sale is not polled, and a cursor's move is not published.
    if (view.status?.generation === generation && !frozen) view.status = { ...view.status, sent, read_to };
    this.oldestAt = batch.events[0]?.at ?? this.oldestAt;
    return batch;
  }
}
