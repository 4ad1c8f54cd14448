import { createHash, randomBytes } from 'node:crypto';
import type { SaleConfig } from '../config/config.js';
import {
  type Attempt,
  type Judgement,
  type Refusal,
  refusal,
  type Sale,
  type SaleState,
  STOCK_REFUSALS,
  type Ticket,
} from '../sdk/index.js';
import { Admission } from './admission.js';
import { Link, type Surroundings } from './link.js';
import type { Code, Command } from './model.js';

/** Added to the shop's timeout, for the store's reply and for settling. */
const SETTLING_TIME = 2000;

const REFUSALS: Partial<Record<Code, Refusal>> = {
  ...STOCK_REFUSALS,
  paused: STOCK_REFUSALS.switched_off,
  busy: refusal('no_claim', { retryAfter: 1, detail: 'A payment for your reservation is under way.' }),
};

/** A buyer's id is often a session cookie, so only this is kept. */
const buyerOf = (user: string) => createHash('sha256').update(`sluice buyer ${user}`).digest('hex').slice(0, 32);

const uniqueId = () => Date.now().toString(36).padStart(9, '0') + randomBytes(10).toString('hex');

/** A sale as plugins see it. */
export class LiveSale implements Sale {
  readonly name: string;
  readonly skus: readonly string[];
  readonly startsAt: number | undefined;
  readonly endsAt: number | undefined;
  readonly config: SaleConfig;
  readonly link: Link;
  readonly #claims: Admission;
  /** Those who come to pay never wait behind the crowd. */
  readonly #payments: Admission;

  constructor(config: SaleConfig, surroundings: Surroundings) {
    this.name = config.name;
    this.skus = config.sku;
    this.startsAt = config.starts_at;
    this.endsAt = config.ends_at;
    this.config = config;
    this.link = new Link(config, surroundings, () => {
      this.#claims.review();
      this.#payments.review();
    });
    const { view } = this.link;
    this.#claims = new Admission(view);
    this.#payments = new Admission({ available: 0, refuses: () => view.outage });
  }

  get state(): SaleState {
    return this.link.view.state;
  }

  get available(): number {
    return this.link.view.available;
  }

  get reserved(): number {
    const { status } = this.link.view;
    return status ? status.held + status.in_doubt : 0;
  }

  get known(): boolean {
    return this.link.view.outage === undefined;
  }

  now(): number {
    return this.link.view.now();
  }

  refuses(quantity: number): Refusal | undefined {
    return this.link.view.refuses(quantity);
  }

  async claim({ user, timeout }: Attempt, quantity: number, sells: boolean): Promise<Ticket | Refusal> {
    if (!Number.isSafeInteger(quantity) || quantity < 1) throw new RangeError('a quantity is a whole number above 0');
    const { per_user, max_lapses, hold, starts_at, ends_at } = this.config;
    const within = timeout + SETTLING_TIME;
    return this.#claims.run(quantity, () => {
      const id = `${this.name}.${uniqueId()}`;
      // A hold that is shorter than the shop may take is stretched, and begins anew with the answer.
      const keep: Command[] = hold < within ? [{ op: 'renew', id, hold }] : [];
      const terms = { per_user, max_lapses, starts_at, ends_at, hold: Math.max(hold, within) };
      return this.#take(
        { op: 'claim', id, buyer: buyerOf(user), quantity, ...terms, within: sells ? within : undefined },
        { op: 'undo', id },
        (_id, judgement) => (sells ? [this.#selling(id, id, judgement)] : keep),
      );
    });
  }

  pay({ user, timeout }: Attempt): Promise<Ticket | Refusal> {
    return this.#payments.run(0, () => {
      const payment = { buyer: buyerOf(user), attempt: uniqueId() };
      return this.#take(
        { op: 'pay', ...payment, within: timeout + SETTLING_TIME, per_user: this.config.per_user },
        { op: 'unpay', ...payment },
        (id, judgement) => [this.#selling(id, payment.attempt, judgement)],
      );
    });
  }

  #selling(id: string, attempt: string, judgement: Judgement): Command {
    return judgement === 'success'
      ? { op: 'confirm', id, per_user: this.config.per_user }
      : { op: 'doubt', id, attempt };
  }

  async #take(
    command: Command,
    giveBack: Command,
    settlement: (id: string, judgement: Judgement) => Command[],
  ): Promise<Ticket | Refusal> {
    const { link } = this;
    const result = await link.call(command);
    if (!result) {
      // No answer does not mean that it did not run.
      void link.settle(giveBack);
      return STOCK_REFUSALS.store_unavailable;
    }
    if (result.code !== 'ok') return REFUSALS[result.code] ?? STOCK_REFUSALS.store_unavailable;
    const claims = result.claims.filter(({ state }) => state === 'held').map(({ id }) => id);
    return {
      claims,
      async settle(judgement) {
        const commands = judgement === 'failure' ? [giveBack] : claims.flatMap((id) => settlement(id, judgement));
        await Promise.all(commands.map((command) => link.settle(command)));
      },
    };
  }
}
