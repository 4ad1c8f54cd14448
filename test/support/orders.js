import { saleConfig } from './sale.js';
import { until } from './wait.js';

/** `saleConfig` for orders that go to a broker. There is no shop. */
export const brokerSale = (to, queue, { gate, sale, ...rest } = {}) =>
  saleConfig({
    shop: { url: 'http://127.0.0.1:1' },
    sale: { stock: 100, ...sale },
    gate: { queue: { to, ...queue }, ...gate },
    ...rest,
  });

export const report = (gateway, json) => gateway.admin('/v1/queue/reports', { method: 'POST', json });

export const poll = (gateway, { headers }, user) => gateway.send(headers.location, { user });

/** The first answer at a queued order's address that is not 202. */
export const resultOf = (gateway, accepted, user) =>
  until(async () => {
    const answer = await poll(gateway, accepted, user);
    return answer.status !== 202 && answer;
  });

/** Resolves when the gateway has settled that many attempts with this result. */
export const delivered = (gateway, result, count = 1) =>
  until(async () => (await gateway.metric('sluice_queue_deliveries_total', { result })) >= count);
