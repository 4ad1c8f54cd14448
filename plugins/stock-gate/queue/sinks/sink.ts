import type { Inbound, OrderLine, QueuedOrder, ReportTerms, ShopResult } from 'sluice-gateway/sdk';
import type { OrderPayload } from '../payload-codec.js';

/** `paused` does not count as a try: a circuit breaker held the order back, say, or the broker takes nothing now. */
export type DeliveryResult = ShopResult['result'] | 'published' | 'unsent' | 'paused';

/** An order that has been taken from the queue. */
export interface TakenOrder {
  readonly order: OrderPayload;
  readonly body: Buffer | undefined;
  readonly queued: QueuedOrder;
  /** Those of its claims in other sales that are still queued. */
  readonly riders: readonly QueuedOrder[];
  /** After this time, another gateway could take the order. */
  readonly sendBy: number;
}

/** Where a route's orders go: to the shop, to RabbitMQ or to Kafka. */
export interface OrderSink {
  /** The longest that `send` takes. */
  readonly timeout: number;
  /** Set if the result comes later, in a report. */
  readonly reportTerms?: ReportTerms;
  /** What to store of a request, besides its method, target and body. */
  keep(
    request: Inbound,
    wanted: readonly OrderLine[],
    account: string | undefined,
  ): Pick<OrderPayload, 'headers' | 'message'>;
  /** Whether `send` is worth trying now. */
  ready(): Promise<boolean>;
  /** Settles the claims, unless the result is `unsent` or `paused`. The caller then puts them back. */
  send(delivery: TakenOrder): Promise<DeliveryResult>;
}
