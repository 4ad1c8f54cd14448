import type { Claim } from '../model/records.js';
import { journalFolder } from '../record/state-dir.js';
import type { SaleData } from '../stores/embedded/sale-data.js';
import type { EmbeddedStore } from '../stores/embedded/store.js';
import { JournalEvents } from './journal-events.js';
import { type ClaimSource, type EventLog, type FoundClaims, MAX_FOUND } from './source.js';

const claimsIn = (data: SaleData, ids: readonly string[]): Claim[] => ids.flatMap((id) => data.claims.get(id) ?? []);

export class EmbeddedSource implements ClaimSource {
  readonly #store: EmbeddedStore;
  readonly #stateDir: string;

  constructor(store: EmbeddedStore, stateDir: string) {
    this.#store = store;
    this.#stateDir = stateDir;
  }

  claimsWithIds(sale: string, ids: readonly string[]): Promise<Claim[]> {
    return this.#store.read(sale, (data) => claimsIn(data, ids));
  }

  claimsOfOrder(sale: string, order: string): Promise<Claim[]> {
    return this.#store.read(sale, (data) => claimsIn(data, data.idsOfOrder(order).slice(0, MAX_FOUND + 1)));
  }

  claimsOfBuyer(sale: string, buyers: readonly string[]): Promise<FoundClaims> {
    return this.#store.read(sale, (data) => ({
      claims: claimsIn(
        data,
        buyers.flatMap((buyer) => [...data.buyer(buyer).open, ...data.closedIdsOf(buyer, MAX_FOUND + 1)]),
      ),
      gap: data.mayHaveForgotten ? 'forgotten' : undefined,
    }));
  }

  events(sale: string): Promise<EventLog> {
    return JournalEvents.open(journalFolder(this.#stateDir, sale));
  }
}
