import { randomUUID } from 'node:crypto';
import { within } from '../../lib/deadline.js';
import type { RecoveryObstacle } from '../model/records.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import type { ScriptResult, Scripts } from '../stores/redis/scripts.js';
import { overtaken } from './rebuild.js';

/** Another gateway takes over this long after the last renewal. */
export const GATEWAY_LEASE_MS = 1500;
/** Longer, because a command that is overtaken fails, and one command may have hundreds of sales in hand. */
const COMMAND_LEASE_MS = 10_000;
const RENEWALS_PER_LEASE = 4;

/** The right to recover one sale, for one attempt. It renews itself until `release`. See lua/lease.lua. */
export class RecoveryLease {
  readonly holder = randomUUID();
  readonly #scripts: Scripts;
  readonly #sale: string;
  readonly #lost = new AbortController();
  #renewals: NodeJS.Timeout | undefined;

  constructor(scripts: Scripts, sale: string) {
    this.#scripts = scripts;
    this.#sale = sale;
  }

  /** Aborted once Redis has said that the lease is no longer ours. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** With `early`, it does not wait for the next attempt that a blocked sale is due. */
  takeForGateway(early: boolean): Promise<ScriptResult> {
    return within(
      CALL_TIMEOUT_MS,
      this.#call({ action: 'take', automatic: true, early, duration: GATEWAY_LEASE_MS }),
    ).then((reply) => this.#keep(reply, GATEWAY_LEASE_MS));
  }

  /** Returns false if the sale has been recovered since it was of that `generation`. */
  async takeForCommand(generation?: number): Promise<boolean> {
    const reply = await this.#call({ action: 'take', generation, duration: COMMAND_LEASE_MS });
    return this.#keep(reply, COMMAND_LEASE_MS).code === 'ok';
  }

  /** Never rejects, since a lease ends by itself. Gateways try a `blocked` sale again in `retryIn` ms. */
  async release(blocked?: RecoveryObstacle, retryIn = 0): Promise<void> {
    clearInterval(this.#renewals);
    await within(CALL_TIMEOUT_MS, this.#call({ action: 'release', blocked, retry_in: retryIn })).catch(() => {});
  }

  #keep(reply: ScriptResult, duration: number): ScriptResult {
    if (reply.code === 'ok') this.#renewals = setInterval(() => this.#renew(duration), duration / RENEWALS_PER_LEASE);
    return reply;
  }

  async #renew(duration: number): Promise<void> {
    const reply = await this.#call({ action: 'renew', duration }).catch(() => undefined);
    if (reply?.code === 'overtaken') this.#lost.abort(overtaken());
  }

  #call(input: object): Promise<ScriptResult> {
    return this.#scripts.run(this.#sale, { op: 'lease', holder: this.holder, ...input });
  }
}
