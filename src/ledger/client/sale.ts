import type { SaleConfig } from '../../config/config.js';
import { productsOf } from '../../config/sales.js';
import {
  type Announcement,
  type Attempt,
  foldSku,
  type OrderClaim,
  type Product,
  Refusal,
  type Reservation,
  type Sale,
  type SaleState,
  type ShopResult,
} from '../../sdk/index.js';
import { announcingCommands } from '../events/announcements.js';
import type { Command, CommandResult } from '../model/commands.js';
import { buyerOf, uniqueId } from '../model/ids.js';
import { type Claim, isTaken, orderKey } from '../model/records.js';
import { LiveQueue } from '../queue/order-queue.js';
import { type SaleClient, SETTLE_MARGIN_MS } from './sale-client.js';
import type { SaleClients } from './sale-clients.js';
import type { SaleSync } from './sale-sync.js';
import type { SaleView } from './sale-view.js';

/** A shop with numeric ids may take `12abc` or `1.2e1` for order 12. */
export function lookalikeOf(order: string): string | undefined {
  const number = String(Math.abs(Math.trunc(Number.parseFloat(order))));
  return number === 'NaN' || number === order ? undefined : number;
}

const withUnits = ({ id, state, quantity }: Claim): OrderClaim => ({ id, state, units: isTaken(state) ? quantity : 0 });

/** A sale as plugins see it. */
export class LiveSale implements Sale {
  readonly name: string;
  readonly view: SaleView;
  /** What the file says of it, while that config has yet to go live. */
  proposed: SaleConfig | undefined;
  readonly #saleClients: SaleClients;
  #saleClient: SaleClient | undefined;
  #queue: LiveQueue | undefined;
  /** What the config's `sku` comes to. */
  #listed: { of: SaleConfig['sku']; skus: string[]; products: Map<string, Product> } | undefined;

  constructor(view: SaleView, saleClients: SaleClients) {
    this.name = view.config.name;
    this.view = view;
    this.#saleClients = saleClients;
  }

  /** Most sales are never used, so this is made on first use. */
  get saleClient(): SaleClient {
    this.#saleClient ??= this.#saleClients.clientOf(this.view);
    return this.#saleClient;
  }

  get sync(): SaleSync {
    return this.saleClient.sync;
  }

  get queue(): LiveQueue {
    this.#queue ??= new LiveQueue(this.saleClient);
    return this.#queue;
  }

  get config(): SaleConfig {
    return this.proposed ?? this.view.config;
  }

  get skus(): readonly string[] {
    return this.#currentlyListed.skus;
  }

  get products(): ReadonlyMap<string, Product> {
    return this.#currentlyListed.products;
  }

  get #currentlyListed() {
    const { config } = this;
    if (this.#listed?.of === config.sku) return this.#listed;
    const products = new Map(productsOf(config).map((product) => [foldSku(product.id), product]));
    this.#listed = { of: config.sku, skus: [...products.keys()], products };
    return this.#listed;
  }

  get passes(): boolean {
    const { outside_window, starts_at = -Infinity, ends_at = Infinity } = this.config;
    if (outside_window !== 'pass') return false;
    const now = this.now();
    return now < starts_at || now >= ends_at;
  }

  get removed(): boolean {
    return !this.proposed && this.view.removed;
  }

  get startsAt(): number | undefined {
    return this.config.starts_at;
  }

  get endsAt(): number | undefined {
    return this.config.ends_at;
  }

  get hold(): number {
    return this.config.hold;
  }

  get state(): SaleState {
    return this.view.state;
  }

  get available(): number {
    return this.view.status?.shop_sold_out ? 0 : this.view.available;
  }

  get supply(): number {
    return this.view.status?.supplied_seq ?? 0;
  }

  get reserved(): number {
    const { status } = this.view;
    return status ? status.held + status.in_doubt : 0;
  }

  get known(): boolean {
    return this.view.outage === undefined;
  }

  now(): number {
    return this.view.now();
  }

  refuses(quantity: number): Refusal | undefined {
    return this.view.refuses(quantity);
  }

  whenGrantable<T>(quantity: number, task: () => Promise<T>): Promise<T | Refusal> {
    return this.saleClient.whenGrantable(quantity, task);
  }

  async claim(
    { user, timeout, sells, named }: Attempt,
    quantity: number,
    sku?: string,
  ): Promise<Reservation | Refusal> {
    const { hold, per_user, max_lapses, starts_at, ends_at } = this.view.config;
    const within = timeout + SETTLE_MARGIN_MS;
    const { saleClient } = this;
    // A wait for the sale to open must not count against the claim's time.
    if (!saleClient.isAnnounced) {
      const refused = await saleClient.whenOpen(async () => undefined);
      if (refused) return refused;
    }
    const sendBy = saleClient.sendBy(sells ? within : Math.max(hold, within));
    const result = await saleClient.claim(quantity, (id) => ({
      op: 'claim',
      id,
      buyer: buyerOf(user),
      quantity,
      sku,
      per_user,
      max_lapses,
      starts_at,
      ends_at,
      // A hold shorter than the shop's timeout is extended to it, and restarts when the shop answers.
      hold: Math.max(hold, within),
      within: sells ? within : undefined,
      unnamed: named || undefined,
    }));
    return this.#reservation(result, sendBy, ({ result, order }, id) => {
      if (result === 'failure') return { op: 'undo', id };
      const named = order === undefined ? undefined : ({ order, checked_out: true } as const);
      if (sells)
        return result === 'success' ? { op: 'ordered', id, per_user, ...named } : { op: 'doubt', id, attempt: id };
      if (named) return { op: 'ordered', id, per_user, hold, ...named };
      if (result === 'unknown') return { op: 'renew', id, hold, unconfirmed: true };
      return hold < within ? { op: 'renew', id, hold } : undefined;
    });
  }

  pay(attempt: Attempt, written?: string): Promise<Reservation | Refusal> {
    const order = written && orderKey(written);
    const { per_user } = this.config;
    return this.#pin(attempt, order, (pin) => ({
      op: 'pay',
      ...pin,
      per_user,
      order,
      lookalike: order && lookalikeOf(order),
    }));
  }

  checkOut(attempt: Attempt, quantity: number, sku?: string): Promise<Reservation | Refusal> {
    return this.saleClient.whenOpen(() =>
      this.#pin(attempt, undefined, (pin) => ({ ...this.#cart(attempt.user, quantity, sku), ...pin })),
    );
  }

  async checkOutHeld(attempt: Attempt, quantity: number, sku?: string): Promise<Reservation | Refusal | undefined> {
    const units = Math.min(quantity, await this.#unitsHeld(attempt.user));
    if (units === 0) return undefined;
    // With an end in the past, the step makes no new claim even if the hold has gone meanwhile.
    const cart = { ...this.#cart(attempt.user, units, sku), ends_at: 0 };
    const pinned = await this.#pin(attempt, undefined, (pin) => ({ ...cart, ...pin }));
    // `no_claim` says that another payment for the hold is under way.
    return pinned instanceof Refusal && pinned.reason !== 'no_claim' ? undefined : pinned;
  }

  async holds(user: string): Promise<boolean> {
    return (await this.#unitsHeld(user)) > 0;
  }

  /** Those that are in no order yet. */
  async #unitsHeld(user: string): Promise<number> {
    const result = this.#mayHaveHolds ? await this.saleClient.ask({ op: 'find', buyer: buyerOf(user) }) : undefined;
    const claims = result instanceof Refusal ? [] : (result?.found ?? []);
    const held = claims.filter(({ state, checked_out, callbacks }) => state === 'held' && !checked_out && !callbacks);
    return held.reduce((sum, { quantity }) => sum + quantity, 0);
  }

  async markSoldOut(supply: number): Promise<void> {
    if (!this.view.status?.shop_sold_out) await this.sync.settle({ op: 'shop_sold_out', seq: supply });
  }

  async announce(type: string, items: readonly Announcement[]): Promise<Refusal | undefined> {
    for (const command of announcingCommands(type, items)) {
      const result = await this.saleClient.ask(command);
      if (result instanceof Refusal) return result;
    }
    return undefined;
  }

  async claimsOfOrder(order: string): Promise<OrderClaim[] | Refusal> {
    const result = await this.saleClient.ask({ op: 'find', order: orderKey(order) });
    if (result instanceof Refusal) return result;
    return (result.found ?? []).map(withUnits);
  }

  async claimsById(ids: readonly string[], user: string): Promise<(OrderClaim & { isOwn: boolean })[]> {
    const results = await Promise.all(ids.map((id) => this.saleClient.ask({ op: 'find', id })));
    const claims = results.flatMap((result) => (result instanceof Refusal ? [] : (result.found ?? [])));
    return claims.map((claim) => ({ ...withUnits(claim), isOwn: claim.buyer === buyerOf(user) }));
  }

  async trim(user: string, quantity: number, sku?: string): Promise<void> {
    if (this.#mayHaveHolds) await this.saleClient.ask(this.#cart(user, quantity, sku));
  }

  async move(user: string, to: string): Promise<void> {
    await this.saleClient.ask({ op: 'move', buyer: buyerOf(user), to: buyerOf(to), per_user: this.config.per_user });
  }

  get #mayHaveHolds(): boolean {
    const { figures, isFollowed } = this.view;
    return !figures || !isFollowed || figures.held > 0;
  }

  #cart(user: string, quantity: number, sku: string | undefined) {
    const saleClient = this.saleClient;
    return {
      op: 'cart',
      id: saleClient.newId(),
      buyer: buyerOf(user),
      quantity,
      sku,
      within: 0,
      ...saleClient.conditions,
    } as const;
  }

  async #pin(
    { user, timeout, sells, isForOrder }: Attempt,
    order: string | undefined,
    command: (pin: { buyer: string; attempt: string; within: number }) => Command,
  ): Promise<Reservation | Refusal> {
    const [buyer, attempt] = [buyerOf(user), uniqueId()];
    const unpay: Command = { op: 'unpay', buyer, attempt, order };
    const sendBy = this.saleClient.sendBy(timeout + SETTLE_MARGIN_MS);
    const result = await this.saleClient.ask(command({ buyer, attempt, within: timeout + SETTLE_MARGIN_MS }), unpay);
    return this.#reservation(result, sendBy, ({ result, order }, id) => {
      if (result === 'failure') return unpay;
      if (result === 'unknown') return { op: 'doubt', id, attempt };
      const { per_user, hold } = this.config;
      const step = { op: 'ordered', id, attempt, per_user, order, checked_out: true } as const;
      return sells ? { ...step, is_payment: isForOrder || undefined } : { ...step, hold };
    });
  }

  #reservation(
    result: CommandResult | Refusal,
    sendBy: number,
    settlement: (shopResult: ShopResult, id: string) => Command | undefined,
  ): Reservation | Refusal {
    if (result instanceof Refusal) return result;
    const claims = result.claims.filter(({ state }) => state === 'held').map(({ id }) => id);
    return {
      claims,
      sendBy,
      settle: async (shopResult) => {
        const settling: Promise<unknown>[] = [];
        let previous: Command | undefined;
        for (const id of claims) {
          // A failed payment has one command for all of its claims.
          const command = settlement(shopResult, id);
          if (command && command !== previous) settling.push(this.sync.settle(command));
          previous = command;
        }
        if (settling.length > 0) await Promise.all(settling);
      },
    };
  }
}
