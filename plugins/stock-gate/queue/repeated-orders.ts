import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Board,
  type Host,
  type Inbound,
  type Keyring,
  Refusal,
  type Reply,
  type Verdict,
} from 'sluice-gateway/sdk';
import type { OrderAddresses, OrderPlace } from './addresses.js';
import { isNavigation, seeOrder } from './answers.js';

/** Longer than the longest `wait`, during which a reload still sends the form again. */
const REMEMBER_MS = 60_000;
/** The first click's order may reach this worker's copy of the board only after the second click was refused. */
const WAITS_MS = [50, 200, 400];

/**
 * A browser drops the answer to the first click of two, and with it the order's address. So when a form is refused that
 * has just placed an order, its browser is sent to that order.
 */
export class RepeatedOrders {
  readonly #board: Board<OrderPlace>;
  readonly #keyring: Keyring;
  readonly #addresses: OrderAddresses;

  constructor(host: Host, keyring: Keyring, addresses: OrderAddresses) {
    this.#board = host.fleet.board('queued-orders');
    this.#keyring = keyring;
    this.#addresses = addresses;
  }

  remember(request: Inbound, { claim, place }: OrderPlace): void {
    const user = this.#shopperOf(request);
    if (user !== undefined) void this.#board.set(this.#keyOf(request, user), { claim, place }, REMEMBER_MS);
  }

  /** A refusal that took no call to the ledger takes no promise here. */
  inPlaceOfRefusal(request: Inbound, verdict: Verdict | Promise<Verdict>): Verdict | Promise<Verdict> {
    const user = this.#shopperOf(request);
    if (user === undefined) return verdict;
    if (verdict instanceof Promise) return verdict.then((decided) => this.#awaitFirst(request, user, decided));
    return (verdict instanceof Refusal && this.#first(request, user)) || verdict;
  }

  async #awaitFirst(request: Inbound, user: string, verdict: Verdict): Promise<Verdict> {
    if (!(verdict instanceof Refusal)) return verdict;
    for (const wait of WAITS_MS) {
      const first = this.#first(request, user);
      if (first || verdict.status === 503) return first ?? verdict;
      await sleep(wait);
    }
    return this.#first(request, user) ?? verdict;
  }

  #first(request: Inbound, user: string): Reply | undefined {
    const order = this.#board.size > 0 ? this.#board.get(this.#keyOf(request, user)) : undefined;
    return order && seeOrder(order.claim, this.#addresses.of(order, user), 'served');
  }

  /** Undefined for an API client, and for a guest, whose form could be anyone's. */
  #shopperOf(request: Inbound): string | undefined {
    const users = isNavigation(request) ? this.#addresses.user?.readAll(request) : undefined;
    return users?.length === 1 ? users[0] : undefined;
  }

  #keyOf({ method, target, headers, bytes }: Inbound, user: string): string {
    // A multipart form has another boundary each time that it is sent.
    const [, boundary] = /boundary=([\w-]{16,70})/.exec(headers.get('content-type') ?? '') ?? [];
    const body = boundary ? bytes?.toString('latin1').replaceAll(boundary, '') : bytes;
    return this.#keyring.sign(`form ${method} ${target} ${hash('sha256', body ?? '')} ${user}`);
  }
}
