import { startGateway } from './gateway.js';
import { saleConfig } from './sale.js';
import { manualClock } from './wait.js';

export const ROOM = '/.sluice/room/phone';
export const AS_BROWSER = { accept: 'text/html' };

/** A minute after a `manualClock` starts. */
export const START = '2027-01-01T00:01:00.000Z';

/** `saleConfig`, with a room before `POST /orders` and `GET /products/*`. */
export function roomConfig({ room, ...options }) {
  const config = saleConfig({ secret: 'a secret that gateways share', ...options });
  config.routes[0].chain.unshift({ 'waiting-room': { sale: 'phone', rate: '100/s', margin: 0, ...room } });
  const chain = [{ 'waiting-room': { sale: 'phone' } }];
  config.routes.splice(1, 0, { name: 'product', match: { method: 'GET', path: '/products/*' }, chain });
  return config;
}

/** It calls the room's store, so the line has moved as far as it can when this resolves. */
export const figures = async (gateway) => (await gateway.admin('/v1/rooms')).json[0];

/** An embedded room whose time moves only by `pass(seconds, eachSecond)`. */
export async function startRoom(t, options) {
  const clock = manualClock();
  const gateway = await startGateway(t, roomConfig(options), { clock });
  async function pass(seconds, eachSecond) {
    for (let second = 0; second < seconds; second++) {
      await eachSecond?.();
      await figures(gateway);
      clock.advance(1000);
      await figures(gateway);
    }
  }
  return { gateway, clock, pass };
}

/** An app's buyer, who shows the latest ticket with each request. */
export class Buyer {
  constructor(user, headers) {
    this.user = user;
    this.headers = headers;
  }

  async send(gateway, path, { headers, ...options } = {}) {
    const ticket = this.ticket && { 'room-ticket': this.ticket };
    const all = { ...this.headers, ...ticket, ...headers };
    const answer = await gateway.send(path, { user: this.user, headers: all, ...options });
    this.ticket = answer.headers['room-ticket'] ?? this.ticket;
    return answer;
  }

  /** The status, or for a refusal its reason as `state`. */
  async poll(gateway) {
    const { reason, json } = await this.send(gateway, ROOM, { method: 'POST' });
    this.status = reason ? { state: reason } : json;
    this.ticket = json.ticket ?? this.ticket;
    return this.status;
  }

  async buy(gateway, headers) {
    return (await this.send(gateway, '/orders', { json: { sku: '42' }, headers })).result;
  }
}

export const pollAll = (gateway, buyers) => Promise.all(buyers.map((buyer) => buyer.poll(gateway)));

export const statesOf = async (gateway, buyers) => (await pollAll(gateway, buyers)).map(({ state }) => state);

/** Buyers who have joined one after another. */
export async function lineUp(gateway, count, name = 'buyer') {
  const buyers = Array.from({ length: count }, (_, index) => new Buyer(`${name}-${index}`));
  for (const buyer of buyers) await buyer.poll(gateway);
  return buyers;
}
