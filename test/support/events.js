import { writePlugin } from './plugin.js';
import { startShop } from './shop.js';
import { until } from './wait.js';

/**
 * A webhook's receiver. `events` grows by `{ id, type, json }`, as a broker's `read` does. While `isDown` is set it
 * refuses everything.
 */
export async function startReceiver(t) {
  const receiver = { events: [], isDown: false };
  const { url, seen } = await startShop(t, ({ body, headers }, response) => {
    const json = JSON.parse(body);
    if (!receiver.isDown) receiver.events.push({ id: headers['webhook-id'], type: json.type, json });
    response.writeHead(receiver.isDown ? 503 : 204).end();
  });
  return Object.assign(receiver, { seen, webhook: { url, secret: `whsec_${Buffer.alloc(24).toString('base64')}` } });
}

/** What a receiver keeps that drops repeats by their id. */
export const withoutRepeats = (events) => [...new Map(events.map((event) => [event.id, event])).values()];

export const ofType = (events, type) => withoutRepeats(events).filter((event) => event.type === type);

/** The numbers of these events, in ascending order. */
export const seqsOf = (events) =>
  withoutRepeats(events)
    .map(({ json }) => json.data.seq)
    .sort((a, b) => a - b);

export const lagOf = (gateway, sink) => gateway.metric('sluice_events_lag', { sink });

/** Waits until `events` has `count` different ones of a type, and the gateway says that the sink has them all. */
export const delivered = (gateway, sink, events, type, count = 1) =>
  until(async () => ofType(events, type).length >= count && (await lagOf(gateway, sink)) === 0);

/** A `saleConfig` with a plugin that `announce` reaches. */
export function withAnnouncer(t, config) {
  const plugin = writePlugin(t, 'announcer', (_options, host) => {
    const sale = host.ledger.sale('phone');
    const handle = (_params, { type, items }) =>
      sale.announce(type, items).then(
        (refusal) => ({ refused: refusal?.reason }),
        (error) => ({ error: error.message }),
      );
    host.admin({ method: 'POST', path: '/v1/announce', handle });
    return { onRequest() {} };
  });
  const route = { name: 'announcer', match: { path: '/announcer' }, chain: ['announcer'] };
  return { ...config, plugins: [plugin], routes: [route, ...config.routes] };
}

export const announce = async (gateway, type, items) =>
  (await gateway.admin('/v1/announce', { json: { type, items } })).json;

export const winners = (count, from = 0) =>
  Array.from({ length: count }, (_, index) => ({ key: `entry${from + index}`, data: { place: from + index } }));
