import {
  type ClaimState,
  type ConsumerReport,
  type OrderProgress,
  type OrderQueue,
  type QueuedOrder,
  type QueueEntry,
  type QueueReceipt,
  Refusal,
  type ReportTerms,
  STOCK_REFUSALS,
} from '../../sdk/index.js';
import { type SaleClient, SETTLE_MARGIN_MS } from '../client/sale-client.js';
import type { SaleSync } from '../client/sale-sync.js';
import { type Command, type CommandResult, isPutOff } from '../model/commands.js';
import { buyerOf, uniqueId } from '../model/ids.js';
import type { Claim } from '../model/records.js';

/** The delay, for each try so far, before an order that may have reached the shop is sent again. */
const UNKNOWN_RESULT_RETRY_MS = 1000;

/** One sale's queue, as plugins see it. */
export class LiveQueue implements OrderQueue {
  readonly #saleClient: SaleClient;
  readonly #sync: SaleSync;

  constructor(saleClient: SaleClient) {
    this.#saleClient = saleClient;
    this.#sync = saleClient.sync;
  }

  get depth(): number {
    return this.#sync.view.status?.queued ?? 0;
  }

  get readySince(): number | undefined {
    const { view } = this.#sync;
    const { status } = view;
    if (!status || view.outage) return undefined;
    const due = status.dequeued < status.enqueued || (status.next_retry ?? Infinity) <= view.now();
    return due ? status.oldest_queued?.at : undefined;
  }

  ahead(place: number): number {
    const { status } = this.#sync.view;
    return status?.queued ? place - status.dequeued - 1 : -1;
  }

  get finished(): number {
    const { status } = this.#sync.view;
    return status ? status.enqueued - status.queued : 0;
  }

  async join({
    user,
    quantity,
    sku,
    named,
    backlog,
    maxTries,
    maxAge,
    idempotent,
    request,
    report,
  }: QueueEntry): Promise<QueueReceipt | Refusal> {
    const result = await this.#saleClient.claim(quantity, (id) => ({
      ...{ op: 'claim', id, buyer: buyerOf(user), quantity, sku, ...this.#saleClient.conditions },
      ...{ hold: maxAge, unnamed: named || undefined },
      queue: { backlog, max_tries: maxTries, idempotent: idempotent || undefined, request: request?.(id), report },
    }));
    if (result instanceof Refusal) return result;
    const { id, place = 0 } = result.claims.at(-1) as Claim;
    return { id, place, cancel: () => this.#settle({ op: 'undo', id }) };
  }

  take(count: number, timeout: number): Promise<QueuedOrder[]> {
    return this.#take({ count }, timeout);
  }

  async takeRider(id: string, timeout: number): Promise<QueuedOrder | ClaimState | undefined> {
    const [queued] = await this.#take({ count: 1, id }, timeout);
    if (queued) return queued;
    const progress = await this.look(id);
    return progress instanceof Refusal ? undefined : progress.state;
  }

  async look(id: string): Promise<OrderProgress | Refusal> {
    const result = await this.#saleClient.ask({ op: 'find', id });
    if (result instanceof Refusal) return result;
    // Only released claims are ever forgotten.
    return { state: result.found?.[0]?.state ?? 'released', answer: result.answer };
  }

  async termsOf(id: string): Promise<ReportTerms | undefined | Refusal> {
    const result = await this.#tryNow({ op: 'find', id });
    if (result instanceof Refusal) return result;
    const [claim] = result.found ?? [];
    return claim?.place === undefined ? undefined : claim.report;
  }

  async report(
    id: string,
    { result, order }: ConsumerReport,
    sells: boolean,
    answer?: string,
  ): Promise<ClaimState | Refusal> {
    const reply = await this.#tryNow(
      result === 'success'
        ? { ...this.#ordered(id, order, sells), is_report: true, answer }
        : { op: 'declined', id, answer },
    );
    return reply instanceof Refusal ? reply : (reply.claims[0]?.state ?? 'released');
  }

  /** Unlike `#settle`, it leaves another try to the caller. */
  async #tryNow(command: Command): Promise<CommandResult | Refusal> {
    const result = await this.#sync.call(command);
    return result && !isPutOff(result) ? result : (this.#sync.view.outage ?? STOCK_REFUSALS.store_unavailable);
  }

  #ordered(id: string, order: string | undefined, sells: boolean): Extract<Command, { op: 'ordered' }> {
    const { per_user, hold } = this.#saleClient.conditions;
    return {
      op: 'ordered',
      id,
      per_user,
      hold: sells ? undefined : hold,
      order,
      checked_out: order ? true : undefined,
    };
  }

  async #settle(command: Command): Promise<void> {
    await this.#sync.settle(command);
  }

  async #take(which: { count: number; id?: string }, timeout: number): Promise<QueuedOrder[]> {
    const [attempt, within] = [uniqueId(), timeout + SETTLE_MARGIN_MS];
    const sendBy = this.#saleClient.sendBy(within);
    const result = await this.#saleClient.ask({ op: 'take', attempt, within, ...which }, { op: 'untake', attempt });
    if (result instanceof Refusal) return [];
    return result.claims.map(({ id, buyer, tries = 1 }) => {
      const unordered = (result: Extract<Command, { op: 'unordered' }>['result'], retry_in: number, answer?: string) =>
        this.#settle({ op: 'unordered', id, attempt, result, retry_in, answer });
      return {
        id,
        buyer,
        tries,
        sendBy,
        request: result.requests?.[id] ?? '',
        awaitReport: () => this.#settle({ op: 'published', id, attempt }),
        putBack: (retryIn, counts) => unordered(counts ? 'unsent' : 'paused', retryIn),
        settle: ({ result, order }, sells, answer) => {
          if (result !== 'success')
            return unordered(result === 'failure' ? 'refused' : result, UNKNOWN_RESULT_RETRY_MS * tries, answer);
          return this.#settle({ ...this.#ordered(id, order, sells), attempt, answer });
        },
      };
    });
  }
}
