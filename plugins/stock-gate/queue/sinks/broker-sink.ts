import type {
  BrokerMessage,
  Consumer,
  Field,
  Inbound,
  OrderLine,
  Publisher,
  PublishResult,
  ReportTerms,
} from 'sluice-gateway/sdk';
import type { QueueOptions } from '../../options.js';
import type { Gate } from '../gate.js';
import { orderMessage } from './order-message.js';
import type { DeliveryResult, OrderSink, TakenOrder } from './sink.js';

/** Short, since a dead gateway's turns count toward `concurrency` for as long as a publish may take. */
const CONFIRM_TIMEOUT_MS = 5000;
/** The longest that a `Publisher` waits for its connection. */
const CONNECT_TIMEOUT_MS = 5000;

/** Whoever knows the value of any other field, such as a session cookie, may be able to act as the buyer. */
const PUBLIC_FIELD = /^(?:jwt|body|query|path|param)\b/;

function addressesOf(to: NonNullable<QueueOptions['to']>) {
  return 'amqp' in to
    ? { kind: 'amqp', type: to.amqp.routing_key, replyTo: to.amqp.reply_queue, replyKey: 'reply_queue' }
    : { kind: 'kafka', type: 'order', replyTo: to.kafka.reply_topic, replyKey: 'reply_topic' };
}

/** Publishes each order to RabbitMQ or Kafka. A consumer's report settles it later, on any gateway. */
export class BrokerOrderSink implements OrderSink {
  readonly timeout = CONNECT_TIMEOUT_MS + CONFIRM_TIMEOUT_MS;
  readonly reportTerms: ReportTerms;
  /** Reads the reply queue or topic, if there is one. */
  readonly replies: Consumer | undefined;
  readonly #gate: Gate;
  readonly #publisher: Publisher;
  readonly #envelope: Pick<BrokerMessage, 'type' | 'replyTo'>;
  readonly #publicUser: Field | undefined;

  constructor(gate: Gate, to: NonNullable<QueueOptions['to']>) {
    const { host, queue, sells } = gate;
    const { kind, type, replyTo, replyKey } = addressesOf(to);
    const at = ['queue', 'to', kind];
    this.#gate = gate;
    this.#publisher = host.brokers.publisher(to, at);
    this.#envelope = { type, replyTo };
    this.#publicUser = host.fields.userFields.every((name) => PUBLIC_FIELD.test(name)) ? host.field('user') : undefined;
    this.replies = replyTo === undefined ? undefined : host.brokers.consumer(to, replyTo, [...at, replyKey]);
    this.reportTerms = { within: queue.report_timeout, sells };
  }

  keep(request: Inbound, wanted: readonly OrderLine[], account: string | undefined) {
    const { host, queue } = this.#gate;
    return {
      headers: request.outgoing.filter((name) => queue.headers.includes(name)).lines,
      message: {
        user: host.buyers.byAccount ? account : this.#publicUser?.read(request),
        contentType: request.outgoing.get('content-type'),
        acceptedAt: host.clock.now(),
        lines: wanted.map(({ sale, sku, quantity }) => ({ sale: sale.name, sku, quantity })),
      },
    };
  }

  ready(): Promise<boolean> {
    return this.#publisher.ready();
  }

  async send(delivery: TakenOrder): Promise<DeliveryResult> {
    const { host, queue, sells } = this.#gate;
    const { queued, riders, sendBy } = delivery;
    const { id } = queued;
    const message = { ...this.#envelope, id, key: id, body: JSON.stringify(orderMessage(delivery)), sendBy };
    const results = await this.#publisher.publish([message], { timeout: CONFIRM_TIMEOUT_MS });
    const result = results[0] as PublishResult;

    if (result.outcome === 'confirmed' || (result.outcome === 'unknown' && !queue.idempotent)) {
      // The order first: if it were published again, it could not take riders that wait for a report.
      await queued.awaitReport();
      await Promise.all(riders.map((rider) => rider.awaitReport()));
      return result.outcome === 'confirmed' ? 'published' : 'unknown';
    }
    if (result.outcome === 'unsent') {
      if (result.reason === 'unavailable' || result.reason === 'late') return 'paused';
      host.log.error({ claim: id, cause: result.cause }, 'the broker did not take a queued order');
      if (result.reason === 'unroutable') return 'unsent';
    }
    // An unknown result puts an idempotent order back in the queue. One that is too large will never be taken.
    const ended = result.outcome === 'unknown' ? 'unknown' : 'failure';
    await Promise.all(riders.map((rider) => rider.settle({ result: ended }, sells)));
    await queued.settle({ result: ended }, sells);
    return ended;
  }
}
