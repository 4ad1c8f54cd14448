import type { Clock, Log } from '../../sdk/index.js';
import { type Entry, Journal, journalFiles, readJournal } from '../journal.js';
import {
  type Command,
  markOf,
  type Page,
  type PageQuery,
  type Result,
  type Snapshot,
  type Status,
  StockError,
  type Store,
  termsOf,
} from '../model.js';
import { journalFolder } from '../state-dir.js';
import { Book } from './book.js';
import { Transaction } from './transaction.js';
import { transition } from './transitions.js';

interface Kept {
  book: Book;
  journal: Journal;
}

export interface EmbeddedOptions {
  stateDir: string;
  gateway: string;
  clock: Clock;
  log: Log;
  /** Gives up the state directory, which whoever makes the store must have locked. */
  unlock(): Promise<void>;
}

/** The ledger of a single gateway: in memory, with every step in the journal before it counts. */
export class EmbeddedStore implements Store {
  readonly #options: EmbeddedOptions;
  readonly #sales = new Map<string, Promise<Kept>>();
  readonly #listeners = new Map<string, (status: Status) => void>();

  constructor(options: EmbeddedOptions) {
    this.#options = options;
  }

  /** Reads a sale's journal, once. */
  load(sale: string): Promise<Kept> {
    const loading = this.#sales.get(sale) ?? this.#replay(sale);
    this.#sales.set(sale, loading);
    return loading;
  }

  async apply(sale: string, command: Command): Promise<Result> {
    const kept = await this.load(sale);
    const { clock, log } = this.#options;
    if (command.op === 'open' && kept.book.sale.seq === 0 && (command.starts_at ?? Infinity) <= clock.now()) {
      log.warn({ sale }, 'starts_at has passed and there is no journal, so this is taken for a new sale');
    }
    const { result, entry } = this.#step(kept, command);
    if (entry && result.status.archived === 'purged') {
      kept.book = Object.assign(new Book(), { sale: kept.book.sale });
      await kept.journal.replaceAllWith(entry);
    }
    if (entry?.terms) this.#listeners.get(sale)?.(result.status);
    if (entry || result.claims.length > 0) await kept.journal.sync();
    return result;
  }

  async page(sale: string, query: PageQuery): Promise<Page> {
    return (await this.load(sale)).book.page(query);
  }

  async snapshot(sale: string): Promise<Snapshot> {
    const { book } = await this.load(sale);
    return { status: this.#statusOf(book), claims: [...book.claims.values()] };
  }

  watch(sale: string, listener: (status: Status) => void): void {
    this.#listeners.set(sale, listener);
  }

  async close(): Promise<void> {
    for (const loaded of await Promise.allSettled(this.#sales.values())) {
      if (loaded.status === 'fulfilled') await loaded.value.journal.close();
    }
    await this.#options.unlock();
  }

  #step({ book, journal }: Kept, command: Command): { result: Result; entry: Entry | undefined } {
    const step = new Transaction(book, this.#options.clock.now());
    const code = transition(step, command);
    let entry: Entry | undefined;
    if (step.changed) {
      const terms = step.changedTerms ? termsOf(book.sale) : undefined;
      entry = { op: command.op, at: step.now, mark: markOf(book.sale), terms, claims: step.changedClaims };
      try {
        journal.append(entry);
      } catch (error) {
        step.rollBack();
        throw error;
      }
      book.prune();
    }
    return { result: { code, status: this.#statusOf(book), claims: step.shown }, entry };
  }

  #statusOf(book: Book): Status {
    return { ...book.sale, now: this.#options.clock.now(), next_due: book.nextDue?.at };
  }

  async #replay(sale: string): Promise<Kept> {
    const { stateDir, gateway } = this.#options;
    const folder = journalFolder(stateDir, sale);
    const kept = { book: new Book(), journal: new Journal(folder, { sale, gateway, store: 'embedded' }) };
    for (const file of journalFiles(folder)) {
      await readJournal(file, ({ mark, terms, claims = [] }, header) => {
        if (header.store !== 'embedded') {
          throw new StockError(`${file} holds one gateway's share of a sale on Redis; set "redis", or rename the sale`);
        }
        if (terms?.archived === 'purged') kept.book = new Book();
        Object.assign(kept.book.sale, mark, terms && termsOf(terms));
        for (const claim of claims) kept.book.put(claim.id, claim);
        kept.book.prune();
      });
    }
    // Whoever was waiting for these answers has died.
    for (const { id, state, attempt } of [...kept.book.claims.values()]) {
      if (state === 'held' && attempt) this.#step(kept, { op: 'doubt', id, attempt });
    }
    return kept;
  }
}
