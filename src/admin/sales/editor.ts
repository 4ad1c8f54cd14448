import pLimit from 'p-limit';
import type { SaleConfig } from '../../config/sales.js';
import { type CatalogueEntry, revised } from '../../ledger/catalogue/entry.js';
import { peekLedgers, planImport } from '../../ledger/catalogue/import/index.js';
import type { SalesInput } from '../../ledger/catalogue/import/read-sales.js';
import type { CatalogueReplica } from '../../ledger/catalogue/replica.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { StoreAddress } from '../../ledger/stores/open.js';
import type { Store } from '../../ledger/stores/store.js';
import { messageOf } from '../../lib/errors.js';
import { AdminProblem, type Log } from '../../sdk/index.js';
import { UNAVAILABLE } from '../problems.js';
import { NO_SALE, storeOf } from './access.js';
import { draftFor } from './draft.js';
import type { ImportOutcome } from './import-outcome.js';
import { timedPeeks } from './statuses.js';
import { readUpload } from './upload.js';

const MAX_EDITS = 256;

const BUSY = new AdminProblem(503, 'overloaded', `${MAX_EDITS} changes of sales are under way already.`, {
  headers: { 'Retry-After': '1' },
});

export interface SaleSources {
  /** That of the live config. */
  readonly ledger: LiveLedger;
  readonly log: Log;
  readonly storeAddress: StoreAddress;
}

/** Throws to leave the sale as it is. It may run several times. */
type Precondition = (entry: CatalogueEntry | undefined) => void;

type Edit<T> = (replica: CatalogueReplica, store: Store) => Promise<T>;

/** Changes the catalogue for the admin API. Each method resolves once the live gateways and any database have the change. */
export class SaleEditor {
  readonly #gateway: SaleSources;
  readonly #stopping: AbortSignal;
  /** Otherwise a stream of small changes could make an import plan again and again. */
  readonly #oneAtATime = pLimit(1);
  #underWay = 0;

  constructor(gateway: SaleSources, stopping: AbortSignal) {
    this.#stopping = stopping;
    this.#gateway = gateway;
  }

  /** Returns whether the sale is new, or was a removed one. */
  put(sale: SaleConfig, precondition: Precondition): Promise<boolean> {
    return this.#edit(async (replica, store) => {
      const records = await peekLedgers(timedPeeks(store), [sale.name]);
      let isNew = false;
      const draft = await draftFor([sale], replica, store.catalogue);
      await draft.edit(() => {
        const { entries, now } = draft;
        this.#refuseIfInFile(sale.name, entries.get(sale.name));
        precondition(entries.get(sale.name));
        const plan = planImport([{ line: 1, sale }], { entries, now, records, campaigns: this.#campaigns });
        const [problem] = plan.problems;
        if (problem?.kind === 'campaign') throw new AdminProblem(400, 'bad_request', problem.message);
        if (problem) throw new AdminProblem(409, problem.kind, problem.message);
        isNew = plan.added.length > 0;
        return plan.entries;
      });
      return isNew;
    });
  }

  async remove(name: string, precondition: Precondition): Promise<void> {
    await this.#edit((replica) =>
      replica.edit(() => {
        const entry = replica.entries.get(name);
        this.#refuseIfInFile(name, entry);
        if (!entry) throw NO_SALE;
        precondition(entry);
        return entry.removed ? [] : [revised(entry, { removed: true }, replica.now)];
      }),
    );
  }

  async import(input: SalesInput, dryRun: boolean, previewed?: string): Promise<ImportOutcome> {
    const { ledger, storeAddress } = this.#gateway;
    this.#checkStore();
    const upload = await readUpload(input, storeAddress, this.#stopping).catch((error) => this.#fail(error));
    const inFile = [...ledger.saleClients.catalogue.file.sales.values()];
    const work: Edit<ImportOutcome> = async (replica, store) => {
      // This puts back whatever the store has lost, before the upload reads the store's catalogue.
      await replica.pull();
      return upload.apply({ campaigns: this.#campaigns, dryRun, previewed, inFile }, replica, store);
    };
    return this.#edit(work, ({ problems }) => !dryRun && problems.length === 0).finally(upload.close);
  }

  /** A change that was there already is waited for too, since the request may be a repeat of one that was cut off. */
  async #edit<T>(work: Edit<T>, isAccepted: (result: T) => boolean = () => true): Promise<T> {
    const { catalogue } = this.#gateway.ledger.saleClients;
    if (this.#underWay >= MAX_EDITS) throw BUSY;
    this.#underWay++;
    try {
      const result = await this.#oneAtATime(async () => {
        const store = this.#checkStore();
        // Otherwise the change would be in force at once, although it could not be confirmed.
        await store.database?.probe();
        return work(catalogue.replica, store);
      });
      if (isAccepted(result)) await untilAcknowledged(catalogue.replica).then(() => catalogue.recorded());
      return result;
    } catch (error) {
      return this.#fail(error);
    } finally {
      this.#underWay--;
    }
  }

  #fail(error: unknown): never {
    if (error instanceof AdminProblem) throw error;
    const cause = messageOf(error);
    this.#gateway.log.error({ cause }, 'cannot change the catalogue of sales');
    throw notConfirmed(cause);
  }

  #checkStore(): Store {
    const { ledger } = this.#gateway;
    const store = storeOf(ledger);
    if (!ledger.saleClients.catalogue.reachable) throw UNAVAILABLE;
    return store;
  }

  get #campaigns(): string[] {
    return [...this.#gateway.ledger.saleClients.campaigns.keys()];
  }

  #refuseIfInFile(name: string, entry: CatalogueEntry | undefined): void {
    const isHere = this.#gateway.ledger.saleClients.catalogue.file.sales.has(name);
    if (!isHere && (entry?.source !== 'file' || entry.removed)) return;
    const whose = isHere ? "This gateway's" : "Another gateway's";
    throw new AdminProblem(409, 'in_file', `${whose} config file defines "${name}", so change it there.`);
  }
}

async function untilAcknowledged(replica: CatalogueReplica): Promise<void> {
  const { seq } = (await replica.pull()).position;
  await replica.acknowledged();
  if ((replica.latest?.acknowledged ?? 0) < seq) throw notConfirmed('a live gateway has not taken it');
}

const notConfirmed = (cause: string) =>
  new AdminProblem(
    503,
    'store_unavailable',
    `The change is not confirmed (${cause}). It is safe to repeat the request.`,
  );
