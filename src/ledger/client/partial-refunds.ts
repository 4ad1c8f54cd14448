import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { productsOf } from '../../config/sales.js';
import { backoff } from '../../lib/backoff.js';
import { TaskScope } from '../../lib/task-scope.js';
import { foldSku, isOrderId, type Log, type SettlementOptions, type SettlementTarget } from '../../sdk/index.js';
import type { CatalogueSync } from '../catalogue/catalogue-sync.js';
import type { Command, CommandResult } from '../model/commands.js';
import { orderKey, type PartialRefund } from '../model/records.js';
import type { Outbox, Stored } from '../record/outbox.js';
import type { SaleClient } from './sale-client.js';
import type { FoundSales, SaleFinder } from './sale-finder.js';
import type { SyncContext } from './sale-sync.js';
import { refusalIn, type SaleAnswers, selectorOf } from './settling.js';

/** Refunds that wait for their sale on one worker. Past this, new ones are refused. */
const MAX_WAITING = 10_000;
/** How long a refund looks for its order while the store answers. The shop's answer that names it comes far sooner. */
const SEARCH_MS = 300_000;
const RETRY = { initial: 250, max: 30_000 };
const OUTAGE_RETRY_MS = 1000;
/** A longer key is stored as its hash. */
const MAX_KEY_LENGTH = 128;
export const MAX_REFUND_QUANTITY = 1_000_000;

/** Its `quantity` counts items of `sku`, if it has one, and not yet units. */
export type PendingRefund = PartialRefund & { target: SettlementTarget };

type Send = (client: SaleClient, command: Extract<Command, { op: 'refund' }>) => Promise<CommandResult | undefined>;

/** A result that the database has yet to confirm counts as no answer. */
async function callNow({ sync }: SaleClient, command: Command): Promise<CommandResult | undefined> {
  const result = await sync.call(command);
  return result?.code === 'try_again' ? undefined : result;
}

const NOW: Send = callNow;
const DURABLY: Send = ({ sync }, command) => sync.settle({ ...command, keep: true });

/** Undefined if the options are those of a whole settlement. It throws for a plugin's mistake. */
export function partOf(how: string, { quantity, key, sku }: SettlementOptions): PartialRefund | undefined {
  if (quantity === undefined && key === undefined && sku === undefined) return undefined;
  if (how !== 'refund') throw new RangeError('"quantity", "key" and "sku" are for a refund');
  if (quantity === undefined || !Number.isInteger(quantity) || quantity < 1 || quantity > MAX_REFUND_QUANTITY)
    throw new RangeError(`a refund's "quantity" is a whole number from 1 to ${MAX_REFUND_QUANTITY}`);
  if (!key) throw new RangeError('a refund with a "quantity" needs a "key"');
  return { quantity, sku, key: key.length > MAX_KEY_LENGTH ? createHash('sha256').update(key).digest('hex') : key };
}

/** Undefined if the sale does not sell the refund's SKU. */
function inUnitsOf({ sync }: SaleClient, { key, quantity, sku }: PartialRefund): PartialRefund | undefined {
  if (sku === undefined) return { key, quantity };
  const product = productsOf(sync.view.config).find(({ id }) => foldSku(id) === foldSku(sku));
  return product && { key, quantity: quantity * product.units, sku: product.id };
}

const isPlaced = ({ results }: SaleAnswers) => results.some((result) => result?.claims.length);

/** Refunds of a part of an order. Each is for one claim, and stays recorded while it is not known in which sale. */
export class PartialRefunds {
  readonly #finder: SaleFinder;
  readonly #catalogue: CatalogueSync;
  readonly #log: Log;
  readonly #outbox: Outbox<PendingRefund>;
  readonly #tasks: TaskScope;
  #waiting = 0;

  constructor({ pending, catalogue, log }: SyncContext, finder: SaleFinder) {
    this.#finder = finder;
    this.#catalogue = catalogue;
    this.#log = log;
    this.#outbox = pending.outbox('refund');
    this.#tasks = new TaskScope((err) => log.error({ err }, 'a partial refund has failed; the next start tries again'));
  }

  get isFull(): boolean {
    return this.#waiting >= MAX_WAITING;
  }

  /** Takes over what earlier runs have left. */
  async load(): Promise<void> {
    for (const stored of await this.#outbox.read()) this.takeOver(stored);
  }

  /** A refund counts once by its key, so it does no harm if another worker sends it too. */
  takeOver(stored: Stored<PendingRefund>): void {
    this.#search(stored.value, stored);
  }

  start(): void {
    this.#tasks.open();
  }

  close(): Promise<void> {
    return this.#tasks.close();
  }

  /** Tries once, and keeps nothing. */
  tryNow(target: SettlementTarget, part: PartialRefund): Promise<SaleAnswers> {
    return this.#try({ target, ...part }, NOW);
  }

  /** Once this resolves, the refund counts even after an outage or a restart, or if its order is named later. */
  async apply(target: SettlementTarget, part: PartialRefund): Promise<SaleAnswers> {
    const refund = { target, ...part };
    const answers = await this.#try(refund, DURABLY);
    if (isPlaced(answers)) {
      this.#logProblem(refund, answers);
    } else if (this.#mayFitSeveral(refund) || this.#finder.mayFindLater(target, answers)) {
      this.#search(refund, await this.#write(refund));
    }
    return answers;
  }

  /** Without a SKU, each sale that has a line of the order would free the units. */
  #mayFitSeveral({ target, sku }: PendingRefund): boolean {
    const { replica, file } = this.#catalogue;
    const hasSeveral = Math.max(replica.entries.size, file.sales.size) > 1;
    return sku === undefined && 'order' in target && isOrderId(target.order) && hasSeveral;
  }

  async #try(refund: PendingRefund, send: Send): Promise<SaleAnswers> {
    const { target } = refund;
    let found = await this.#finder.ofTarget(target);
    if ('order' in target && this.#mayFitSeveral(refund)) {
      const holders = await holdersOf(target.order, found);
      if (holders.doubt || holders.clients.length !== 1) return holders;
      found = holders;
    }
    const parts = found.clients.flatMap((client) => {
      const part = inUnitsOf(client, refund);
      return part ? [{ client, command: { op: 'refund', ...selectorOf(target), ...part } as const }] : [];
    });
    const results = await Promise.all(parts.map(({ client, command }) => send(client, command)));
    return { clients: parts.map(({ client }) => client), doubt: found.doubt, results };
  }

  #search(refund: PendingRefund, stored: Stored<PendingRefund>): void {
    this.#waiting++;
    this.#tasks.run(async (signal) => {
      let [tries, waited, isOutage] = [0, 0, false];
      while (waited < SEARCH_MS) {
        const wait = isOutage ? OUTAGE_RETRY_MS : backoff(tries++, RETRY);
        await sleep(wait, undefined, { signal, ref: false });
        const answers = await this.#try(refund, NOW);
        this.#logProblem(refund, answers);
        if (isPlaced(answers)) break;
        isOutage = refusalIn(answers) !== undefined;
        if (isOutage) [tries, waited] = [0, 0];
        else waited += wait;
      }
      this.#waiting--;
      await stored.remove();
    });
  }

  #logProblem({ target, ...part }: PendingRefund, { results }: SaleAnswers): void {
    // A refund of the whole claim may have come first.
    const failed = results.find((one) => one?.code !== 'ok' && one?.claims.some(({ state }) => state !== 'refunded'));
    const message = 'a partial refund frees no unit; settle it with the admin API';
    if (failed) this.#log.error({ ...target, ...part, because: failed.code }, message);
  }

  #write(refund: PendingRefund): Promise<Stored<PendingRefund>> {
    return this.#outbox.add(refund, (cause) => {
      this.#log.error({ ...refund, cause }, 'cannot write a pending settlement; it may be lost if the gateway stops');
    });
  }
}

/** The sales that have claims of the order. If there are several, each has the result `several_claims`. */
async function holdersOf(order: string, { clients, doubt }: FoundSales): Promise<SaleAnswers> {
  const finding = doubt ? [] : clients.map((client) => callNow(client, { op: 'find', order: orderKey(order) }));
  const answers = await Promise.all(finding);
  const unanswered = refusalIn({ clients, doubt, results: answers });
  if (unanswered) return { clients: [], doubt: unanswered, results: [] };
  const results = answers.flatMap((answer): CommandResult[] =>
    answer?.found ? [{ ...answer, code: 'several_claims', claims: answer.found }] : [],
  );
  return { clients: clients.filter((_client, index) => answers[index]?.found), results };
}
