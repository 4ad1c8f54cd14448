import { existsSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { EventsConfig } from '../../../config/config.js';
import { OperatorError } from '../../../lib/errors.js';
import { type Audit, Recount } from '../../model/audit.js';
import type { Command, CommandResult } from '../../model/commands.js';
import type { FeedBatch, FeedQuery } from '../../model/events.js';
import {
  ANSWER_TTL_MS,
  type Claim,
  type ClaimPage,
  type PageQuery,
  type SaleRecord,
  type SaleStatus,
  type Snapshot,
} from '../../model/records.js';
import { journalFolder } from '../../record/state-dir.js';
import type { Store } from '../store.js';
import { EmbeddedCatalogueLog } from './catalogue-log.js';
import { DamagedCheckpoint } from './checkpoint/table.js';
import { FeedContext } from './feed.js';
import { EmbeddedSaleIndex } from './index/sale-index.js';
import type { SaleData } from './sale-data.js';
import { StoredSale, type StoredSaleOptions } from './stored-sale.js';

const MAX_ANSWER_CACHE_BYTES = 64 * 2 ** 20;

/** How many claims a long scan reads between two turns of the event loop. */
const CLAIMS_PER_TURN = 1000;

export interface EmbeddedOptions extends Omit<StoredSaleOptions, 'feeds'> {
  events: EventsConfig | undefined;
  /** Releases the state directory's lock, which the store's creator must hold. */
  unlock(): Promise<void>;
}

/** Every claim once, oldest first, from a source that gives the batch after an id. */
export async function* inBatches(claimsAfter: (id: string) => Promise<Claim[]>): AsyncGenerator<Claim[]> {
  for (let claims = await claimsAfter(''); claims.length > 0; claims = await claimsAfter((claims.at(-1) as Claim).id)) {
    yield claims;
  }
}

/** The ledger of a single gateway, with every step in the journal before it counts. */
export class EmbeddedStore implements Store {
  readonly catalogue: EmbeddedCatalogueLog;
  readonly index: EmbeddedSaleIndex;
  readonly #options: EmbeddedOptions & StoredSaleOptions;
  readonly #sales = new Map<string, Promise<StoredSale>>();
  readonly #listeners = new Map<string, (status: SaleStatus) => void>();

  readonly #answers = new LRUCache<string, string>({
    maxSize: MAX_ANSWER_CACHE_BYTES,
    sizeCalculation: (text) => text.length + 200,
    ttl: ANSWER_TTL_MS,
  });

  constructor(options: EmbeddedOptions) {
    this.#options = { ...options, feeds: new FeedContext() };
    this.useEvents(options.events);
    this.catalogue = new EmbeddedCatalogueLog(options.stateDir, options.clock);
    this.index = new EmbeddedSaleIndex(options.stateDir, options.clock);
  }

  async load(sale: string): Promise<void> {
    await this.#use(sale, () => {}).catch((error) => {
      // The operator may mend the journal, and reload.
      this.#sales.delete(sale);
      throw error;
    });
  }

  apply(sale: string, command: Command): Promise<CommandResult> {
    return this.#use(sale, (stored) => {
      const { clock, log } = this.#options;
      if (command.op === 'open' && stored.data.sale.seq === 0 && (command.starts_at ?? Infinity) <= clock.now()) {
        log.warn({ sale }, 'starts_at has passed and there is no journal, so this is taken for a new sale');
      }
      const { step, result, durable } = stored.apply(command);
      if (step.keepsAnswer && 'answer' in command && command.answer) this.#answers.set(command.id, command.answer);
      if (command.op === 'find' && command.id && result.code === 'ok') result.answer = this.#answers.get(command.id);
      if (step.changedTerms) this.#listeners.get(sale)?.(result.status);
      return durable.then(() => result);
    });
  }

  async peek(sales: readonly string[]): Promise<(SaleRecord | undefined)[]> {
    const records: (SaleRecord | undefined)[] = [];
    for (const sale of sales) {
      const exists = this.#sales.has(sale) || existsSync(journalFolder(this.#options.stateDir, sale));
      const status = exists ? await this.#use(sale, ({ status }) => status) : undefined;
      records.push(status?.seq ? status : undefined);
    }
    return records;
  }

  async rest(sale: string): Promise<void> {
    await (await this.#sales.get(sale))?.rest();
  }

  feed(sale: string, query: FeedQuery): Promise<FeedBatch> {
    return this.#use(sale, (stored) => stored.feed(query));
  }

  useEvents(config: EventsConfig | undefined): void {
    this.#options.feeds.use(config);
  }

  page(sale: string, query: PageQuery): Promise<ClaimPage> {
    return this.#use(sale, ({ data }) => data.page(query));
  }

  /** For look-ups. `read` must change nothing, and may run twice. */
  read<T>(sale: string, read: (data: SaleData) => T): Promise<T> {
    return this.#use(sale, ({ data }) => read(data));
  }

  snapshot(sale: string): Promise<Snapshot> {
    return this.#use(sale, ({ data, status }) => ({ status, claims: [...data.allClaims()] }));
  }

  /** Recounts the claims against the counters, as of one instant. The sale goes on meanwhile. */
  audit(sale: string): Promise<Audit> {
    return this.#use(sale, async ({ data, status }) => {
      const recount = new Recount();
      let count = 0;
      for (const claim of data.allClaims()) {
        recount.add(claim);
        if (++count % CLAIMS_PER_TURN === 0) await nextTurn();
      }
      return recount.against(status);
    });
  }

  scan(sale: string): AsyncIterable<Claim[]> {
    return inBatches((id) => this.claimsAfter(sale, id));
  }

  /** One batch of a scan. */
  claimsAfter(sale: string, id: string): Promise<Claim[]> {
    return this.#use(sale, ({ data }) => {
      // Otherwise the scan would end early without an error.
      if (id !== '' && data.sale.archived === 'purged')
        throw new OperatorError(`${sale} was archived while it was being read`);
      return data.claimsAfter(id, CLAIMS_PER_TURN);
    });
  }

  watch(sale: string, listener: (status: SaleStatus) => void): void {
    this.#listeners.set(sale, listener);
  }

  async close(): Promise<void> {
    for (const loaded of await Promise.allSettled(this.#sales.values())) {
      if (loaded.status === 'fulfilled') await loaded.value.close();
    }
    await this.index.close();
    await this.#options.unlock();
  }

  /** Opens a sale at its first use. If its checkpoint turns out damaged, reads the whole journal and runs `work` again. */
  async #use<T>(sale: string, work: (stored: StoredSale) => T | Promise<T>, isRetry = false): Promise<T> {
    const opening = this.#sales.get(sale) ?? StoredSale.open(sale, this.#options);
    this.#sales.set(sale, opening);
    const stored = await opening;
    try {
      if (stored.checkpoint.damage) throw stored.checkpoint.damage;
      return await work(stored);
    } catch (error) {
      if (!(error instanceof DamagedCheckpoint)) throw error;
      stored.checkpoint.damage = error;
      if (isRetry) throw error;
      if (this.#sales.get(sale) === opening) {
        this.#sales.set(
          sale,
          stored.close().then(() => StoredSale.open(sale, this.#options, { isStart: false })),
        );
      }
      return this.#use(sale, work, true);
    }
  }
}
