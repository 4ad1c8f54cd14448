import { backoff, type Host, type QueuedOrder } from 'sluice-gateway/sdk';
import type { OrderPayload, PayloadCodec } from './payload-codec.js';
import type { SinkReadiness } from './sink-readiness.js';
import type { DeliveryResult, OrderSink } from './sinks/sink.js';

const RETRY = { initial: 500, max: 60_000, jitter: true };

export interface DeliveryContext {
  readonly host: Host;
  /** By route. */
  readonly sinks: ReadonlyMap<string, OrderSink>;
  readonly readiness: SinkReadiness;
  readonly codec: PayloadCodec;
}

async function putBack(
  queued: QueuedOrder,
  riders: QueuedOrder[],
  result: 'unsent' | 'paused',
): Promise<DeliveryResult> {
  const retryIn = result === 'unsent' ? backoff(queued.tries - 1, RETRY) : 0;
  // Riders first, so that whoever takes the order next can take them too.
  await Promise.all(riders.map((rider) => rider.putBack(retryIn, result === 'unsent')));
  await queued.putBack(retryIn, result === 'unsent');
  return result;
}

/** Adds an order's riders (its claims in other sales) to `taken`. Returns a result if one cannot be taken. */
async function takeRiders(
  { riders }: OrderPayload,
  taken: QueuedOrder[],
  { ledger }: Host,
  timeout: number,
): Promise<'paused' | 'failure' | undefined> {
  for (const { sale, id } of riders) {
    const rider = await ledger.find(sale)?.queue.takeRider(id, timeout);
    if (typeof rider === 'object') taken.push(rider);
    else if (rider === undefined || rider === 'queued') return 'paused';
    else if (rider !== 'held' && rider !== 'sold') return 'failure';
  }
  return undefined;
}

function whyUndeliverable(order: OrderPayload | undefined, sink: OrderSink | undefined): string | undefined {
  if (!order) return 'it was sealed with another secret';
  if (!sink) return `the route "${order.route}" has no queue here`;
  if (!order.message === !sink.reportTerms) return undefined;
  return `the route "${order.route}" sent its orders to ${order.message ? 'a broker' : 'the shop'} when it was queued`;
}

/**
 * Sends one queued order to its route's sink. `timeout` is the one that the order was taken with. If that sink is not
 * ready, the order is `postponed`, so that those behind it can go to other sinks.
 */
export async function deliver(
  queued: QueuedOrder,
  timeout: number,
  { host, sinks, readiness, codec }: DeliveryContext,
): Promise<DeliveryResult | 'postponed'> {
  const [order, body] = codec.openOrder(queued.id, queued.request) ?? [];
  const sink = order && sinks.get(order.route);
  const cause = whyUndeliverable(order, sink);
  if (!order || !sink || cause) {
    host.log.error({ claim: queued.id, cause }, 'a queued order cannot be delivered');
    return putBack(queued, [], 'unsent');
  }
  const delay = readiness.delayFor(sink);
  if (delay !== undefined) return queued.putBack(delay, false).then(() => 'postponed');
  const riders: QueuedOrder[] = [];
  const obstacle = await takeRiders(order, riders, host, timeout);
  if (obstacle === 'failure') {
    await Promise.all([queued, ...riders].map((one) => one.settle({ result: obstacle }, false)));
    return obstacle;
  }
  const sendBy = Math.min(...[queued, ...riders].map(({ sendBy }) => sendBy));
  const result = obstacle ?? (await sink.send({ order, body, queued, riders, sendBy }));
  return result === 'unsent' || result === 'paused' ? putBack(queued, riders, result) : result;
}
