import type { Host, QueuedOrder, Sale } from 'sluice-gateway/sdk';
import { type DeliveryContext, deliver } from './delivery.js';
import type { Gate } from './gate.js';
import { Pacer } from './pacer.js';
import type { PayloadCodec } from './payload-codec.js';
import { SinkReadiness } from './sink-readiness.js';
import type { OrderSink } from './sinks/sink.js';

const IDLE_POLL_MS = 20;
/** After a sink could not be reached, or a breaker was open. */
const RETRY_PAUSE_MS = 250;
const MAX_BATCH_SIZE = 100;
/** A turn's lease outlasts the sink's timeout by this much, to cover the ledger calls around it. */
const LEASE_MARGIN_MS = 3000;

/** Delivers orders from all sales' queues, oldest first, as the pacer allows. Only the lead worker runs it. */
export class QueueWorker {
  readonly #host: Host;
  readonly #context: DeliveryContext;
  readonly #pacer: Pacer;
  /** The file's sales. The others share one series, since a counter is never dropped. */
  readonly #labelled: ReadonlySet<string>;
  readonly #deliveries = new Set<Promise<void>>();
  #running: Promise<void> | undefined;
  #stopping = false;
  #pausedUntil = 0;
  /** The last order did not reach its sink, so only one is sent next, as a probe. */
  #probing = false;
  #wake = () => {};

  constructor({ host, queue }: Gate, sinks: ReadonlyMap<string, OrderSink>, codec: PayloadCodec) {
    this.#host = host;
    this.#context = { host, sinks, codec, readiness: new SinkReadiness(sinks) };
    this.#labelled = new Set(host.ledger.sales.map(({ name }) => name));
    this.#pacer = new Pacer(queue, host);
  }

  start(): void {
    if (this.#host.fleet.lead) this.#running ??= this.#run();
  }

  /** Takes no more orders, and resolves when those in hand are settled. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.#wake();
    await this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stopping) {
      const wait = await this.#round().catch((err: unknown) => {
        this.#host.log.error({ err }, 'queued orders could not be taken');
        return RETRY_PAUSE_MS;
      });
      if (wait > 0 && !this.#stopping) await this.#sleep(Math.min(wait, RETRY_PAUSE_MS));
    }
    await Promise.all(this.#deliveries);
    if (this.#pacer.hasEndedTurns) await this.#pacer.acquire(0, 0);
  }

  #sleep(milliseconds: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, milliseconds);
      this.#wake = () => resolve(clearTimeout(timer));
    });
  }

  /** Returns the milliseconds to wait before the next round. */
  async #round(): Promise<number> {
    const sale = await this.#nextSale();
    if (!sale && !this.#pacer.hasEndedTurns) return IDLE_POLL_MS;
    const timeout = Math.max(...[...this.#context.sinks.values()].map((sink) => sink.timeout));
    const wanted = Math.min(sale?.queue.depth ?? 0, this.#probing ? 1 : MAX_BATCH_SIZE);
    const grant = await this.#pacer.acquire(wanted, timeout + LEASE_MARGIN_MS);
    if (!grant) return RETRY_PAUSE_MS;
    const { turns, wait } = grant;
    const queuedOrders = sale && turns.length > 0 ? await sale.queue.take(turns.length, timeout) : [];
    for (const [index, turn] of turns.entries()) {
      const queued = queuedOrders[index];
      if (sale && queued) this.#send(sale, queued, timeout, turn);
      else this.#pacer.end(turn, false);
    }
    if (queuedOrders.length > 0) return this.#probing ? IDLE_POLL_MS : 0;
    return wait || (turns.length === 0 && this.#pacer.hasEndedTurns ? 0 : IDLE_POLL_MS);
  }

  /** While no sink could take an order, the orders stay in the queue untouched. */
  async #nextSale(): Promise<Sale | undefined> {
    const sale = performance.now() < this.#pausedUntil ? undefined : this.#longestWaiting();
    return sale && (await this.#context.readiness.isAnyReady()) ? sale : undefined;
  }

  #longestWaiting(): Sale | undefined {
    const since = (sale: Sale | undefined) => sale?.queue.readySince ?? Infinity;
    return this.#host.ledger.active.reduce<Sale | undefined>(
      (first, sale) => (since(sale) < since(first) ? sale : first),
      undefined,
    );
  }

  #send({ name }: Sale, queued: QueuedOrder, timeout: number, turn: string): void {
    const { log, metrics } = this.#host;
    const sale = this.#labelled.has(name) ? name : '*';
    let usesTurn = true;
    const delivery = deliver(queued, timeout, this.#context)
      .then((result) => {
        metrics
          .counter('sluice_queue_deliveries_total', 'Attempts to deliver a queued order.', { sale, result })
          .add(1);
        usesTurn = result !== 'postponed';
        this.#probing = result === 'paused' || result === 'unsent';
        if (this.#probing) this.#pausedUntil = performance.now() + RETRY_PAUSE_MS;
      })
      .catch((err) => log.error({ claim: queued.id, err }, 'a delivery failed'))
      .finally(() => {
        this.#pacer.end(turn, usesTurn);
        this.#deliveries.delete(delivery);
        this.#wake();
      });
    this.#deliveries.add(delivery);
  }
}
