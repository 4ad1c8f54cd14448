import { setTimeout as sleep } from 'node:timers/promises';
import { backoff } from '../../lib/backoff.js';
import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import { PRESENCE_MS } from '../catalogue/log.js';
import type { SaleSync } from '../client/sale-sync.js';
import { DATABASE_GATEWAY, DATABASE_NODE_PREFIX, type SaleStatus } from '../model/records.js';
import { CALL_TIMEOUT_MS, POLL_INTERVAL_MS } from '../model/timing.js';
import type { ScriptResult } from '../stores/redis/scripts.js';
import type { RecoveryContext } from './context.js';

/** A gateway of an older version acknowledges nothing, but it has polled and written its journal within this time. */
const OLDER_GATEWAY_MS = POLL_INTERVAL_MS + 200;
const RECHECK = { initial: 10, max: 200 };
/** When hundreds of sales open at once, a call may be late although the store is well. */
const MAX_FAILURES = 3;

type Acknowledgement = ScriptResult & { joined_at: number; unaware: Record<string, boolean> };

/**
 * One worker's part in one sale's roster. A recovery can prove that it has every journal only if no gateway has sold
 * unseen. So each gateway acknowledges the rosters that it has journalled, and one that joins waits for that.
 */
export class RosterMember {
  /** The running gateways know that this one takes part. */
  #isKnown = false;
  /** The time for the wait is over, and the database still lacks the join. Callers are then refused, and not held. */
  #isOverdue = false;
  readonly #sync: SaleSync;
  readonly #context: RecoveryContext;
  /** The `terms_seq` that is in the journal, and the one that the store has had word of. */
  #journalled = 0;
  #acknowledged = 0;
  readonly #updates = new Coalescer(() => this.#update());
  readonly #waits = new Coalescer(() => this.#wait());
  #isClosed = false;

  constructor(sync: SaleSync, context: RecoveryContext) {
    this.#sync = sync;
    this.#context = context;
  }

  onStatus(status: SaleStatus): void {
    if (this.#isBehind(status) && !this.#updates.isPending) void this.#updates.run();
  }

  /** Undefined if this gateway may grant. Otherwise it waits, and resolves to false if the store or the database is down. */
  whenKnown(): Promise<boolean> | undefined {
    return this.#isKnown ? undefined : this.#waits.join();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#updates.idle();
  }

  #isBehind({ terms_seq, frozen, archived }: SaleStatus): boolean {
    return (
      terms_seq > this.#acknowledged && !frozen && !archived && !this.#isClosed && this.#sync.view.answers === true
    );
  }

  /** Never rejects. The sale's next poll tries again. */
  async #update(): Promise<void> {
    const { config, status: heard } = this.#sync.view;
    if (!heard || !this.#isBehind(heard)) return;
    try {
      // The terms may have come by pub/sub, and only the reply to a call goes into the journal.
      const { code, status } = await within(CALL_TIMEOUT_MS, this.#context.store.apply(config.name, { op: 'status' }));
      if (code !== 'ok') return;
      this.#journalled = status.terms_seq;
      await this.#acknowledge();
    } catch {
      // The sale's own polls report an outage.
    }
  }

  async #wait(): Promise<boolean> {
    let failures = 0;
    for (let tries = 0; !this.#isKnown; tries++) {
      if (tries > 0) await sleep(backoff(tries - 1, RECHECK));
      if (this.#isClosed || this.#sync.view.outage || failures === MAX_FAILURES) return false;
      const code = await this.#acknowledge().catch(() => undefined);
      if (code === undefined) failures++;
      else if (code !== 'ok') return code === 'ended';
      else if (this.#isOverdue) return this.#isKnown;
    }
    return true;
  }

  async #acknowledge(): Promise<ScriptResult['code']> {
    const { store, gateway } = this.#context;
    const knows = this.#journalled;
    const call = store.scripts.run(this.#sync.view.config.name, { op: 'acknowledge', gateway, knows });
    const reply = (await within(CALL_TIMEOUT_MS, call)) as Acknowledgement;
    if (reply.code !== 'ok') return reply.code;
    this.#acknowledged = Math.max(this.#acknowledged, knows);
    this.#isKnown ||= !(await this.#mustWait(reply));
    return reply.code;
  }

  async #mustWait({ unaware, joined_at, status }: Acknowledgement): Promise<boolean> {
    const { live, catalogue } = this.#context;
    const [names, waited] = [Object.keys(unaware), status.now - joined_at];
    if (names.length === 0) return false;
    // A gateway that has not heard of the join by then has had a gap in its watch, and so will not vouch for the sale.
    if (waited >= PRESENCE_MS || waited < 0) {
      // A database needs no watch: it would pass for the whole sale. It is done without only once no gateway uses it.
      if (!names.includes(DATABASE_GATEWAY) || !status.recorded) return false;
      const running = await within(CALL_TIMEOUT_MS, live.names());
      this.#isOverdue = running.some((name) => name.startsWith(DATABASE_NODE_PREFIX));
      return this.#isOverdue;
    }
    if (catalogue.isReturning || names.includes(DATABASE_GATEWAY)) return true;
    if (waited < OLDER_GATEWAY_MS && Object.values(unaware).includes(false)) return true;
    return (await within(CALL_TIMEOUT_MS, live.names())).some((name) => names.includes(name));
  }
}
