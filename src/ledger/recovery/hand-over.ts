import { setTimeout as sleep } from 'node:timers/promises';
import { backoff } from '../../lib/backoff.js';
import type { HandOverRecord } from '../model/records.js';
import type { ScriptResult, Scripts } from '../stores/redis/scripts.js';
import type { EvidencePart } from './evidence.js';

// A gateway that stops gives its journal of a sale to one that runs, its heir, through Redis. The stages are:
//   offered  The journal is in Redis.
//   taken    One gateway has become the heir. If it fails, the next stage is `refused`.
//   stored   The heir is on the roster, and has the claims on its disk as its own.
//   left     The gateway is off the roster, and has that event in its journal. So it cannot sell again without joining
//            anew, and if Redis loses the event, it freezes the sale.
//   done     The heir's journal says so too. Only now does a recovery stop waiting for the gateway.

/** The limit for all of a gateway's sales together. */
export const MAX_HAND_OVER_MS = 10_000;
const POLL = { initial: 5, max: 100 };

type HandOverStage = HandOverRecord['stage'];

/** One hand-over in Redis, as either gateway sees it. See lua/hand_over.lua. */
export class HandOver {
  readonly #scripts: Scripts;
  readonly #sale: string;
  readonly #id: string;
  #partsWritten = 0;

  constructor(scripts: Scripts, sale: string, id: string) {
    this.#scripts = scripts;
    this.#sale = sale;
    this.#id = id;
  }

  /** The parts expire, so a gateway that dies leaves nothing behind. */
  async writeParts(parts: readonly EvidencePart[]): Promise<void> {
    for (const part of parts)
      await this.#scripts.redis.set(this.#key(this.#partsWritten++), JSON.stringify(part), 'PX', 2 * MAX_HAND_OVER_MS);
  }

  async *readParts(count: number): AsyncGenerator<EvidencePart> {
    for (let index = 0; index < count; index++) {
      const text = await this.#scripts.redis.get(this.#key(index));
      if (text === null) throw new Error('a part of the journal was lost on its way');
      yield JSON.parse(text);
    }
  }

  /** Waits its turn if another gateway is leaving. */
  async offer(name: string, signal: AbortSignal): Promise<void> {
    for (let tries = 0; ; tries++) {
      const { code } = await this.#call({ offer: { name, parts: this.#partsWritten }, duration: MAX_HAND_OVER_MS });
      if (code === 'ok') return;
      if (code === 'not_found') throw new Error('the roster has a gateway that may run an older version');
      if (code !== 'busy') throw new Error(`the store answered ${code}`);
      await sleep(backoff(tries, POLL), undefined, { signal });
    }
  }

  /** Returns false if it is over, or is not at the stage `from`. */
  async advance(from: HandOverStage | undefined, changes: Partial<HandOverRecord>): Promise<boolean> {
    return (await this.#call({ from, changes })).code === 'ok';
  }

  /** Resolves when it is at none of these stages. `check` runs meanwhile, and throws to end the wait. */
  async after(
    stages: readonly HandOverStage[],
    signal: AbortSignal,
    check?: (record: HandOverRecord) => Promise<void>,
  ): Promise<HandOverRecord> {
    for (let tries = 0; ; tries++) {
      await sleep(backoff(tries, POLL), undefined, { signal });
      const { code, status } = await this.#call({});
      if (code !== 'ok' || !status.hand_over) throw new Error('the hand-over was broken off');
      if (!stages.includes(status.hand_over.stage)) return status.hand_over;
      await check?.(status.hand_over);
    }
  }

  async end(): Promise<void> {
    const keys = Array.from({ length: this.#partsWritten }, (_, index) => this.#key(index));
    await Promise.all([this.#call({ ends: true }), keys.length > 0 && this.#scripts.redis.unlink(...keys)]);
  }

  #key(part: number): string {
    return this.#scripts.key(this.#sale, `v1:hand-over:${this.#id}:${part}`);
  }

  #call(input: object): Promise<ScriptResult> {
    return this.#scripts.run(this.#sale, { op: 'hand_over', id: this.#id, ...input });
  }
}
