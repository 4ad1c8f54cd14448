import { setTimeout as sleep } from 'node:timers/promises';
import { type Host, type Ledger, Refusal, type Settled, type Settling } from 'sluice-gateway/sdk';

export type Target = Parameters<Ledger['settle']>[0];

const MOST_PENDING = 10_000;
const FIRST_RETRY = 500;
const LONGEST_RETRY = 5000;
/** Beyond the shop's timeout, for the order's id to reach the ledger. */
const MARGIN = 3000;

/** Settles claims, and tries again later where the first try could not be the last. */
export class Clerk {
  readonly #host: Host;
  readonly #pending = new Set<{ target: Target; how: Settling; owed: boolean }>();
  #stopped = false;

  constructor(host: Host) {
    this.#host = host;
  }

  /** With `insists`, nobody else will ask again if the store is away. */
  async settle(target: Target, how: Settling, insists: boolean): Promise<Settled[] | Refusal> {
    const result = await this.#try(target, how);
    // A shop may tell of a payment before its answer to the order has told us the order's id.
    const mayBeEarly = 'order' in target && Array.isArray(result) && result.length === 0;
    if (result instanceof Refusal ? insists : mayBeEarly) void this.#persist({ target, how, owed: !mayBeEarly });
    return result;
  }

  /** Hands what is pending to the log, since nothing will try it again. */
  stop(): void {
    this.#stopped = true;
    for (const { target, how, owed } of this.#pending) if (owed) this.#lose(target, how);
  }

  async #persist(job: { target: Target; how: Settling; owed: boolean }): Promise<void> {
    if (this.#pending.size >= MOST_PENDING) {
      if (job.owed) this.#lose(job.target, job.how);
      return;
    }
    this.#pending.add(job);
    const until = performance.now() + this.#host.upstream.timeout + MARGIN;
    for (let pause = FIRST_RETRY; ; pause = Math.min(LONGEST_RETRY, 2 * pause)) {
      await sleep(pause, undefined, { ref: false });
      if (this.#stopped) return;
      const result = await this.#try(job.target, job.how);
      if (Array.isArray(result) && (result.length > 0 || performance.now() > until)) break;
    }
    this.#pending.delete(job);
  }

  async #try(target: Target, how: Settling): Promise<Settled[] | Refusal> {
    const { ledger, metrics, log, route } = this.#host;
    const result = await ledger.settle(target, how);
    for (const { id, state } of result instanceof Refusal ? [] : result) {
      metrics
        .counter('sluice_settled_total', 'Claims that a settle step was told of, by their state afterwards.', {
          route,
          state,
        })
        .add(1);
      if (how === 'confirm' && state !== 'sold')
        log.error({ claim: id, state }, 'the shop was paid for a claim that has no unit; refund it');
    }
    return result;
  }

  #lose(target: Target, how: Settling): void {
    this.#host.log.error({ ...target, how }, 'the store did not take a settlement; make it with the admin API');
  }
}
