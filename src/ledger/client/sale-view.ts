import type { SaleConfig } from '../../config/config.js';
import { type Clock, type Refusal, refusal, type SaleState, STOCK_REFUSALS } from '../../sdk/index.js';
import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import { availableIn, NEVER_OPENED, type SaleStatus, unsoldIn } from '../model/records.js';
import { stateOf } from '../model/summary.js';

const MAX_NOT_STARTED = 1024;

/** The refusal of the present second, by the time of the start. Sales of one slot share it. */
const notStarted = new Map<number, { seconds: number; refusal: Refusal }>();

function notStartedFor(opensAt: number, now: number): Refusal {
  const seconds = Math.ceil((opensAt - now) / 1000);
  let known = notStarted.get(opensAt);
  if (known?.seconds !== seconds) {
    if (notStarted.size >= MAX_NOT_STARTED) notStarted.clear();
    known = { seconds, refusal: refusal('not_started', { retryAfter: seconds, opensAt }) };
    notStarted.set(opensAt, known);
  }
  return known.refusal;
}

/** What one worker knows of a sale. It may refuse on that knowledge; only the store may grant. */
export class SaleView {
  /** The last known status, which is kept while the store is unreachable or the sale is idle. */
  status: SaleStatus | undefined;
  /** Whether the sale's last call was answered. Undefined while it is idle, and so makes no calls. */
  answers: boolean | undefined;
  /** Whether orders fail although the store may answer, as when Redis is out of memory. StoreHealth sets it. */
  failing = false;
  /** Whether the database takes no commit for the sale, as of the store's last answer. */
  isRecordDown = false;
  /** The buyers that the present outage or freeze has turned away. Sales with many are recovered first. */
  refusedInOutage = 0;
  config: SaleConfig;
  readonly #clock: Clock;
  readonly #catalogue: CatalogueSync;
  /** The store's clock minus ours. */
  #skew: number | undefined;

  constructor(config: SaleConfig, clock: Clock, catalogue: CatalogueSync) {
    this.config = config;
    this.#clock = clock;
    this.#catalogue = catalogue;
  }

  now(): number {
    return this.#clock.now() + (this.#skew ?? this.#catalogue.skew);
  }

  get removed(): boolean {
    return this.#catalogue.entry(this.config.name)?.removed === true;
  }

  get reachable(): boolean {
    return this.answers ?? this.#catalogue.reachable;
  }

  /** Whether the store can take an order, as operators are shown it. */
  get up(): boolean {
    return this.reachable && !this.failing && !this.isRecordDown;
  }

  /** Whether changes reach `status`, by the sale's own polls or by the store's messages. */
  get isFollowed(): boolean {
    return this.answers !== undefined || this.#catalogue.isWatching;
  }

  /** `status`, or for a sale that has no ledger yet, what it will be. */
  get figures(): SaleStatus | undefined {
    const { name, stock } = this.config;
    if (this.status || !this.#catalogue.isKnown || this.answers === false || this.#catalogue.isOpened(name))
      return this.status;
    return { ...NEVER_OPENED, seq: 1, stock, now: this.now() };
  }

  get available(): number {
    const { figures } = this;
    return figures ? availableIn(figures) : 0;
  }

  get state(): SaleState {
    return stateOf(this.reachable ? this.figures : undefined, this.config, this.now());
  }

  adopt(status: SaleStatus): void {
    this.status = status;
    this.#skew = status.now - this.#clock.now();
  }

  /** The sale has become idle. */
  rest(): void {
    this.answers = this.#skew = undefined;
    this.failing = this.isRecordDown = false;
  }

  /** The refusal for every command while the store is unreachable or the sale is frozen. */
  get outage(): Refusal | undefined {
    if (!this.reachable) return STOCK_REFUSALS.store_unavailable;
    return this.status?.frozen && this.isFollowed ? STOCK_REFUSALS.sale_frozen : undefined;
  }

  refuses(quantity: number): Refusal | undefined {
    const { starts_at, ends_at, per_user } = this.config;
    if (starts_at !== undefined || ends_at !== undefined) {
      const now = this.now();
      if (now >= (ends_at ?? Infinity)) return STOCK_REFUSALS.ended;
      if (now < (starts_at ?? -Infinity)) return notStartedFor(starts_at as number, now);
    }
    const { status, outage } = this;
    this.refusedInOutage = outage ? this.refusedInOutage + 1 : 0;
    if (outage || !status || !this.isFollowed) return outage;
    if (status.archived) return STOCK_REFUSALS.ended;
    if (status.paused) return STOCK_REFUSALS.switched_off;
    if (status.shop_sold_out) return STOCK_REFUSALS.sold_out;
    if (quantity > per_user) return STOCK_REFUSALS.limit_reached;
    if (quantity <= availableIn(status)) return this.isRecordDown ? STOCK_REFUSALS.store_unavailable : undefined;
    if (quantity > unsoldIn(status)) return STOCK_REFUSALS.sold_out;
    // An idle sale's holds may have run out unseen.
    return this.answers === undefined ? undefined : STOCK_REFUSALS.all_held;
  }
}
