import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../lib/errors.js';
import { TaskScope } from '../../lib/task-scope.js';
import type { SaleSync } from '../client/sale-sync.js';
import { type HandOverRecord, markOf, type SaleStatus } from '../model/records.js';
import { Journal, type JournalEntry, type JournalHeader } from '../record/journal.js';
import { Spool } from '../record/spool.js';
import { journalFolder } from '../record/state-dir.js';
import type { RecoveryContext } from './context.js';
import { Evidence } from './evidence.js';
import { HandOver } from './hand-over.js';

/** Gateways that take part in the sale already get this head start, so that the roster does not grow. */
const OUTSIDER_DELAY_MS = 100;
/** Offers beyond these are left to other gateways. */
const MAX_AT_ONCE = 256;

/** Takes over the journals of gateways that stop. hand-over.ts describes the stages. */
export class Heir {
  readonly #context: RecoveryContext;
  readonly #join: (sync: SaleSync) => Promise<boolean> | undefined;
  readonly #tasks: TaskScope;
  readonly #lastOffers = new WeakMap<SaleSync, string>();
  /** The queued requests that came with a journal. They are removed like our own, once they have been delivered. */
  readonly #spools = new Map<SaleSync, Spool>();
  #running = 0;

  /** `join` is `RosterMember.whenKnown`. */
  constructor(context: RecoveryContext, join: (sync: SaleSync) => Promise<boolean> | undefined) {
    this.#context = context;
    this.#join = join;
    this.#tasks = new TaskScope((error) =>
      context.log.warn({ cause: messageOf(error) }, 'cannot take over the journal of a gateway that stops'),
    );
    this.#tasks.open();
  }

  onStatus(sync: SaleSync, status: SaleStatus): void {
    this.#spools.get(sync)?.prune(status);
    const { hand_over: offer, frozen, now } = status;
    if (offer?.stage !== 'offered' || offer.until <= now || frozen || offer.name === this.#context.gateway.name) return;
    if (this.#lastOffers.get(sync) === offer.id || this.#running >= MAX_AT_ONCE) return;
    this.#lastOffers.set(sync, offer.id);
    this.#running++;
    this.#tasks.run((signal) => this.#take(sync, offer, signal).finally(() => this.#running--));
  }

  async close(): Promise<void> {
    await this.#tasks.close();
    await Promise.all([...this.#spools.values()].map((spool) => spool.close()));
  }

  async #take(sync: SaleSync, offer: HandOverRecord, signal: AbortSignal): Promise<void> {
    const { store, stateDir, gateway, log } = this.#context;
    const sale = sync.view.config.name;
    const folder = journalFolder(stateDir, sale);
    if (!existsSync(folder)) await sleep(OUTSIDER_DELAY_MS, undefined, { signal });
    const handOver = new HandOver(store.scripts, sale, offer.id);
    if (!(await handOver.advance('offered', { stage: 'taken', heir: gateway.name }))) return;

    const journal = new Journal(folder, this.#headerOf(sale));
    try {
      await sync.use();
      if ((await this.#join(sync)) === false) throw new Error(`cannot join the sale ${sale}`);
      const evidence = new Evidence();
      for await (const part of handOver.readParts(offer.parts)) evidence.add(part);
      signal.throwIfAborted();
      const claims = await this.#store(sync, evidence, journal);
      await handOver.advance('taken', { stage: 'stored' });

      const { left_at } = await handOver.after(['stored'], signal);
      if (!left_at) throw new Error('the hand-over was broken off');
      journal.append({ ...entryAt(await this.#status(sale)), left: { [offer.name]: left_at } });
      await journal.sync();
      await handOver.advance('left', { stage: 'done' });
      log.debug({ sale, gateway: offer.name, claims }, 'took over the journal of a gateway that stops');
    } catch (error) {
      await handOver.advance(undefined, { stage: 'refused' }).catch(() => {});
      throw error;
    } finally {
      await journal.close();
    }
  }

  /**
   * Writes only what our journal lacks, so that journals which go back and forth in rolling restarts do not grow.
   * Returns the number of claims.
   */
  async #store(sync: SaleSync, evidence: Evidence, journal: Journal): Promise<number> {
    const sale = sync.view.config.name;
    const folder = journalFolder(this.#context.stateDir, sale);
    const status = await this.#status(sale);
    const own = new Evidence();
    await own.addJournal(folder, sale);
    const parts = evidence.partsBeyond(own);
    for (const part of parts) journal.append({ ...entryAt(status), ...part });

    const spool = this.#spools.get(sync) ?? new Spool(folder, this.#headerOf(sale), []);
    const requests = status.queued > 0 ? Object.entries(evidence.requests) : [];
    const lacking = requests.filter(([id]) => !Object.hasOwn(own.requests, id));
    if (lacking.length > 0) this.#spools.set(sync, spool);
    await Promise.all([journal.sync(), ...lacking.map(async ([id, request]) => spool.add(id, request, status))]);
    // Each is then either in the store and our journal, or on our disk as owed.
    for (const command of evidence.owed) await sync.settle(command);
    return parts.reduce((sum, { claims = [] }) => sum + claims.length, 0);
  }

  async #status(sale: string): Promise<SaleStatus> {
    const { code, status } = await this.#context.store.apply(sale, { op: 'status' });
    if (code !== 'ok') throw new Error(`the sale ${sale} is frozen`);
    return status;
  }

  /** The claims become our own. Under the other gateway's name, they would pass for all that it will ever sell. */
  #headerOf(sale: string): JournalHeader {
    return { sale, gateway: this.#context.gateway.name, store: 'redis' };
  }
}

const entryAt = (status: SaleStatus): JournalEntry => ({ op: 'hand_over', at: status.now, mark: markOf(status) });
