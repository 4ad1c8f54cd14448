import { readFileSync } from 'node:fs';
import { type Host, type Keyring, OutageTracker, SharedTable } from 'sluice-gateway/sdk';
import type { ChallengeTerms } from './options.js';

/** 8 MB, for all challenges and workers together. A record's one cell says until when it is needed. */
const SHAPE = { records: 2 ** 19, groupSize: 16, cells: 1 };

/** Remembers the right solutions that have been used: in memory that the workers share, and in Redis if there is one. */
export class UsedSolutions {
  readonly #table: SharedTable;
  readonly #keyring: Keyring;
  readonly #outage: OutageTracker;
  readonly #spendInRedis: ((solution: string, address: string, keep: number) => Promise<unknown>) | undefined;

  constructor({ name, lasts }: ChallengeTerms, { state, fleet, log }: Host) {
    this.#table = new SharedTable(state.shared('used solutions', SharedTable.bytesFor(SHAPE)), SHAPE);
    this.#keyring = state.keyring(`aliases ${name}`);
    this.#outage = new OutageTracker({
      onDown: (cause) => log.warn({ challenge: name, cause }, 'used solutions are not shared with other gateways'),
      onUp: () => log.info({ challenge: name }, 'used solutions are shared again'),
    });
    const redis = fleet.redis();
    if (!redis) return;
    const script = redis.script(readFileSync(new URL('./spend.lua', import.meta.url), 'utf8'));
    const key = (kind: string, value: string) => redis.key('challenge', `${kind}:${this.#keyring.sign(value)}`);
    this.#spendInRedis = (solution, address, keep) =>
      script.run([key('used', solution), key('address', address)], [keep, lasts]);
  }

  /** Whether this gateway has seen it used. */
  has(solution: string): boolean {
    const found = this.#table.find(0, solution);
    this.#table.release();
    return found >= 0;
  }

  /**
   * Marks a solution as used for at least `keep` milliseconds. Resolves to 0 if it already was, and otherwise to the
   * number of solutions that its address is known to have used.
   */
  async spend(solution: string, address: string, now: number, keep: number): Promise<number> {
    if (!this.#spendHere(solution, now + keep)) return 0;
    if (!this.#spendInRedis) return 1;
    try {
      const solved = Number(await this.#spendInRedis(solution, address, keep));
      this.#outage.succeeded();
      return solved;
    } catch (error) {
      // Refusing would lock every new shopper out, and a repeat gains nothing: it is the same buyer's clearance again.
      this.#outage.failed(error);
      return 1;
    }
  }

  #spendHere(solution: string, until: number): boolean {
    const table = this.#table;
    const { cells } = table;
    const isNew = table.find(0, solution) < 0;
    if (isNew) {
      let soonest = table.groupStart;
      for (let at = soonest; at < table.groupEnd; at++)
        if ((cells[at] as number) < (cells[soonest] as number)) soonest = at;
      cells[table.assign(soonest)] = until;
    }
    table.release();
    return isNew;
  }
}
