import { Coalescer } from '../../lib/coalescer.js';
import type { ToleratedWait } from '../../lib/overload-detector.js';
import { type Refusal, refusal, STOCK_REFUSALS } from '../../sdk/index.js';
import type { ClaimTerms, Command, CommandResult, ResultCode } from '../model/commands.js';
import { uniqueId } from '../model/ids.js';
import type { SaleRecord } from '../model/records.js';
import type { RecoveryTasks } from '../recovery/recovery-tasks.js';
import { Admission } from './admission.js';
import { SaleSync, type SyncContext } from './sale-sync.js';
import type { SaleView } from './sale-view.js';

/** Added to the shop's timeout, for the store's reply and for settling. */
export const SETTLE_MARGIN_MS = 2000;

/** A request is not sent this close to its claim's deadline, so that it still reaches the shop in time. */
const ARRIVAL_MARGIN_MS = SETTLE_MARGIN_MS / 2;

/** Account look-ups beyond the units that are left, so that a few sessions without an account hold no buyer up. */
const SPARE_LOOKUPS = 16;
const MAX_LOOKUP_WAIT_MS = 10_000;

/** Like a claim, these let a request go to the shop, so a gateway that has just joined sends them only once it is known. */
const GO_TO_SHOP = new Set<Command['op']>(['pay', 'cart', 'take']);

const REFUSALS: Partial<Record<ResultCode, Refusal>> = {
  ...STOCK_REFUSALS,
  paused: STOCK_REFUSALS.switched_off,
  try_again: STOCK_REFUSALS.store_unavailable,
  busy: refusal('no_claim', { retryAfter: 1, detail: 'A payment for your reservation is under way.' }),
  ambiguous_request: refusal('ambiguous_request', { detail: 'The order is not named in its usual form.' }),
};

/** Sends buyers' commands for one sale to the store, with bounded concurrency, and turns failures into refusals. */
export class SaleClient {
  readonly name: string;
  readonly sync: SaleSync;
  readonly #lookups: Admission;
  readonly #context: SyncContext;
  readonly #recovery: RecoveryTasks;
  readonly #claims: Admission;
  /** A separate queue, so that buyers who have a claim never wait behind new ones. */
  readonly #holders: Admission;
  /** Every live gateway guards the sale, and knows that this one takes part, so it may grant. */
  isAnnounced = false;
  readonly #announcements = new Coalescer(() => this.#announce());

  constructor(view: SaleView, context: SyncContext, recovery: RecoveryTasks, loopLag: () => ToleratedWait) {
    this.name = view.config.name;
    this.#context = context;
    this.#recovery = recovery;
    this.sync = new SaleSync(view, context, () => {
      this.#claims.review();
      this.#holders.review();
      this.#lookups.review();
      recovery.onChange(this.sync);
    });
    this.#claims = new Admission(view, { toleratedWait: loopLag });
    const withSpare = {
      get available() {
        return view.available + SPARE_LOOKUPS;
      },
      refuses: (quantity: number) => view.refuses(quantity),
    };
    this.#lookups = new Admission(withSpare, { maxWait: MAX_LOOKUP_WAIT_MS });
    this.#holders = new Admission({ available: 0, refuses: () => view.outage });
  }

  get conditions(): ClaimTerms {
    const { hold, per_user, max_lapses, starts_at, ends_at } = this.sync.view.config;
    return { hold, per_user, max_lapses, starts_at, ends_at };
  }

  /** The send deadline for a grant of `lifetime` ms. Call it before the store, whose reply may be read late. */
  sendBy(lifetime: number): number {
    return this.#context.clock.now() + lifetime - ARRIVAL_MARGIN_MS;
  }

  newId(): string {
    return `${this.name}.${uniqueId()}`;
  }

  /** For a new claim. Its id is made when its turn comes, so that ids sort as claims were made. */
  claim(quantity: number, command: (id: string) => Command): Promise<CommandResult | Refusal> {
    if (!Number.isSafeInteger(quantity) || quantity < 1) throw new RangeError('a quantity is a whole number above 0');
    const call = () => {
      const id = this.newId();
      return this.#call(command(id), { op: 'undo', id });
    };
    return this.whenOpen(() => this.#claims.run(quantity, call));
  }

  /** Runs the work that comes before a claim, such as an account look-up, once that many units could be granted. */
  whenGrantable<T>(quantity: number, task: () => Promise<T>): Promise<T | Refusal> {
    return this.whenOpen(() => this.#lookups.run(quantity, task));
  }

  /** Runs work that may take new units, once the sale is active here and guarded on every live gateway. */
  whenOpen<T>(work: () => Promise<T>): Promise<T | Refusal> {
    if (!this.sync.use() && this.isAnnounced) return work();
    return this.#announcements.join().then<T | Refusal>((refused) => refused ?? work());
  }

  async #announce(): Promise<Refusal | undefined> {
    const { sync, name } = this;
    const { catalogue } = this.#context;
    await sync.use();
    if (sync.view.outage) return sync.view.outage;
    this.isAnnounced ||=
      (await catalogue.becomesKnownEverywhere(name)) && (await this.#recovery.whenKnown(sync)) !== false;
    if (this.isAnnounced) return undefined;
    return catalogue.entry(name)?.removed ? STOCK_REFUSALS.ended : STOCK_REFUSALS.store_unavailable;
  }

  /** For any command but a new claim. `undo` undoes a command whose reply was lost. */
  ask(command: Command, undo?: Command): Promise<CommandResult | Refusal> {
    const { sync } = this;
    const send = () => this.#holders.run(0, () => this.#call(command, undo));
    const run = () => {
      const joining = GO_TO_SHOP.has(command.op) && !sync.view.outage ? this.#recovery.whenKnown(sync) : undefined;
      return joining?.then((isKnown) => (isKnown ? send() : STOCK_REFUSALS.store_unavailable)) ?? send();
    };
    return sync.use()?.then(run) ?? run();
  }

  /** Whether a recovery would ask for this gateway's journal. One that has just joined waits for that. */
  async becomesKnown(): Promise<boolean> {
    const { sync } = this;
    await sync.use();
    // The step itself will say that the sale is frozen or out of reach.
    return sync.view.outage !== undefined || (await this.#recovery.whenKnown(sync)) !== false;
  }

  /** For a sale that is idle here: its record says that a gateway is handing its journal on. */
  onHandOver(record: SaleRecord): void {
    this.#recovery.onOffer(this.sync, { ...record, now: this.sync.view.now() });
  }

  async #call(command: Command, undo: Command | undefined): Promise<CommandResult | Refusal> {
    const waiting = this.sync.caughtUp();
    if (waiting && !(await waiting)) return STOCK_REFUSALS.store_unavailable;
    const result = await this.sync.call(command);
    if (result) return result.code === 'ok' ? result : (REFUSALS[result.code] ?? STOCK_REFUSALS.store_unavailable);
    // The command may have run although no reply came.
    if (undo) void this.sync.settle(undo);
    return STOCK_REFUSALS.store_unavailable;
  }
}
