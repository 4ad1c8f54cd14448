import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import {
  type Basket,
  type Inbound,
  OptionError,
  type OrderLine,
  type OrderProgress,
  Refusal,
  type Reply,
  type Sale,
  takeAll,
  wantsPage,
} from 'sluice-gateway/sdk';
import { OrderAddresses, type OrderPlace } from './addresses.js';
import { isNavigation, seeOrder, stillQueued, withoutAnswer } from './answers.js';
import type { Gate } from './gate.js';
import { intervalOf } from './pacer.js';
import { type OrderPayload, PayloadCodec } from './payload-codec.js';
import { QueueWorker } from './queue-worker.js';
import { RepeatedOrders } from './repeated-orders.js';
import { ReportReceiver } from './report-receiver.js';
import { BrokerOrderSink } from './sinks/broker-sink.js';
import { ShopOrderSink } from './sinks/shop-sink.js';
import type { OrderSink } from './sinks/sink.js';
import { WaitEstimator } from './wait-estimator.js';

/** However fast a buyer polls, the ledger is asked about the order no more often than this. */
const CHECK_INTERVAL_MS = 100;
const WAIT_POLL_MS = 25;

interface Orderer {
  /** Whom the ledger counts. */
  buyer: string;
  account?: string | undefined;
  /** The session, which is made up unless it is `known`. */
  user: string;
  known: boolean;
}

interface Receipt extends OrderPlace {
  sale: Sale;
  location: string;
}

/** The buyers' side of the order queue: accepts orders and answers polls. All gates with a queue share one. */
export class OrderQueueApi {
  readonly worker: QueueWorker;
  readonly repeats: RepeatedOrders;
  readonly #first: Gate;
  /** By route. */
  readonly #sinks = new Map<string, OrderSink>();
  readonly #codec: PayloadCodec;
  readonly #addresses: OrderAddresses;
  readonly #estimator: WaitEstimator;
  readonly #lookups = new LRUCache<string, Promise<OrderProgress | Refusal>>({
    max: 1000,
    ttl: CHECK_INTERVAL_MS,
    ttlAutopurge: true,
  });
  /** Made for the first gate that has a broker. */
  #reports: ReportReceiver | undefined;

  constructor(first: Gate) {
    const { host } = first;
    const keyring = host.state.keyring('queue');
    this.#first = first;
    this.#codec = new PayloadCodec(keyring);
    this.#addresses = new OrderAddresses(first, keyring);
    this.#estimator = new WaitEstimator(host);
    this.repeats = new RepeatedOrders(host, keyring, this.#addresses);
    this.worker = new QueueWorker(first, this.#sinks, this.#codec);
    host.gateway.endpoint('orders', (request) => this.#poll(request));
  }

  serve(gate: Gate): this {
    const [{ host, queue }, first] = [gate, this.#first.queue];
    if (intervalOf(queue) !== intervalOf(first) || queue.concurrency !== first.concurrency) {
      const route = this.#first.host.route;
      throw new OptionError(
        `expected the same rate and concurrency as on the route "${route}": there is one queue`,
        'queue',
      );
    }
    const broker = queue.to && new BrokerOrderSink(gate, queue.to);
    this.#sinks.set(host.route, broker ?? new ShopOrderSink(gate, this.#codec));
    if (broker) this.#reports ??= new ReportReceiver(host, this.#codec);
    if (broker?.replies) this.#reports?.listen(broker.replies, host);
    return this;
  }

  /** Claims the units and queues the request. With several sales, the last one's queue carries it. */
  async accept(
    { host, queue, named, soldOut }: Gate,
    request: Inbound,
    { wanted, soleLine, timeLeft }: Basket,
    { buyer, account, user, known }: Orderer,
  ): Promise<Receipt | Refusal> {
    const { method, target, ip, peer } = request;
    const sink = this.#sinks.get(host.route) as OrderSink;
    const riders: OrderPayload['riders'][number][] = [];
    const sole = soldOut && soleLine && { ...soleLine, sale: soleLine.sale.name, buyer };
    const kept = sink.keep(request, wanted, account);
    const payload = { route: host.route, method, target, ip, peer, user, riders, sole, ...kept };
    const seal = (id: string) => this.#codec.sealOrder(id, payload, request.bytes);
    const terms = {
      user: buyer,
      named,
      backlog: queue.backlog,
      maxTries: queue.max_tries,
      // The order has no claim for a sale that starts while it waits.
      maxAge: Math.min(queue.max_age, Math.max(1, Math.floor(timeLeft))),
      idempotent: queue.idempotent,
    };
    const join = async (item: OrderLine) => {
      const { sale, quantity, sku } = item;
      const carries = item === wanted.at(-1);
      const others = carries && riders.length > 0 ? riders.map(({ id }) => id) : undefined;
      const report = sink.reportTerms && { ...sink.reportTerms, riders: others };
      const joined = await sale.queue.join({ ...terms, quantity, sku, report, request: carries ? seal : undefined });
      if (joined instanceof Refusal) return joined;
      riders.push({ sale: sale.name, id: joined.id });
      return { ...joined, sale };
    };
    const span = request.trace?.ledger('queue');
    const joined = await takeAll(wanted, join, ({ cancel }) => cancel());
    span?.end(joined instanceof Refusal ? joined : { claims: joined.map(({ id }) => id) });
    if (joined instanceof Refusal) return joined;

    const { id: claim, place, sale } = joined.at(-1) as (typeof joined)[number];
    this.repeats.remember(request, { claim, place });
    return { sale, claim, place, location: this.#addresses.of({ claim, place }, known ? user : undefined) };
  }

  /** The order's answer if it comes within `wait`, or else where to poll for it. A browser is sent there either way. */
  async answer(request: Inbound, receipt: Receipt, wait = 0): Promise<Reply> {
    let answer: Reply | undefined;
    const began = performance.now();
    for (let waited = 0; !answer && waited < wait && !request.abandoned; waited = performance.now() - began) {
      // Any number of orders can be with a broker, and each check of one is a call to the ledger.
      await sleep(Math.max(WAIT_POLL_MS, this.#reports ? Math.min(waited / 4, wait - waited) : 0));
      const result = await this.#result(request, receipt);
      if (!(result instanceof Refusal && result.status === 503)) answer = result;
    }
    if (isNavigation(request)) return seeOrder(receipt.claim, receipt.location, 'queued');
    return answer ?? this.#queued(request, receipt, 'queued');
  }

  #poll(request: Inbound): Promise<Reply> | undefined {
    const order = this.#addresses.read(request);
    const sale = order && this.#first.host.ledger.find(order.saleName);
    if (!order || !sale) return undefined;
    const receipt = { ...order, sale, location: request.path };
    return this.#result(request, receipt).then((result) => result ?? this.#queued(request, receipt, 'served'));
  }

  /** Undefined while the order is queued. The ledger is asked only once the order has reached the front. */
  async #result(request: Inbound, receipt: Receipt): Promise<Reply | undefined> {
    const { sale, claim, place, location } = receipt;
    if (sale.queue.ahead(place) >= 0) return undefined;
    const lookup = this.#lookups.get(claim) ?? sale.queue.look(claim);
    if (!this.#lookups.has(claim)) this.#lookups.set(claim, lookup);
    const progress = await lookup;
    if (progress instanceof Refusal) return progress;
    const { state } = progress;
    if (state === 'queued') return undefined;
    const answer = progress.answer && this.#codec.openAnswer(claim, progress.answer);
    if (!answer) return withoutAnswer(request, this.#first.host.pages, claim, state);
    return wantsPage(request) ? this.#addresses.keepOpen(request, answer, receipt, location) : answer;
  }

  #queued(request: Inbound, { sale, claim, place, location }: Receipt, outcome: 'queued' | 'served'): Reply {
    const waiting = { claim, location, ...this.#estimator.of(sale, place, this.#first) };
    return stillQueued(request, this.#first.host.pages, waiting, outcome);
  }
}
