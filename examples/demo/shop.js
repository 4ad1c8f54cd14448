// An ordinary shop, which knows nothing of Sluice.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json as readJson } from 'node:stream/consumers';
import { Orders } from './orders.js';

export const SKU = '42';
export const PRODUCT_PATH = `/products/${SKU}`;

const PAGE = readFileSync(new URL('product.html', import.meta.url));
const ACCESSORIES = ['Leather case', 'Fast charger', 'Earbuds'];

const json = (status, value) => [status, { 'Content-Type': 'application/json' }, JSON.stringify(value)];
const refuse = (status, title) => json(status, { title });

const buyerOf = (request) => /(?:^|;\s*)sid=([^;]+)/.exec(request.headers.cookie ?? '')?.[1];

/** Stands for signing in. */
const sessionFor = (request) => (buyerOf(request) ? {} : { 'Set-Cookie': `sid=${randomUUID()}; Path=/; SameSite=Lax` });

const signedIn = (handler) => (request) => {
  const buyer = buyerOf(request);
  return buyer ? handler(buyer, request) : refuse(401, 'Please sign in first.');
};

const routesOf = (orders) => ({
  'GET /': (request) => [302, { Location: PRODUCT_PATH, ...sessionFor(request) }],
  [`GET ${PRODUCT_PATH}`]: () => [200, { 'Content-Type': 'text/html; charset=utf-8' }, PAGE],
  [`GET /recommendations/${SKU}`]: () => json(200, ACCESSORIES),

  'POST /orders': signedIn(async (buyer, request) => {
    const item = await readJson(request).catch(() => undefined);
    if (String(item?.sku) !== SKU) return refuse(400, 'We do not sell that.');
    if (Number(item.quantity ?? 1) !== 1) return refuse(400, 'One phone to an order.');
    const order = await orders.place(buyer);
    return order ? json(201, { order: order.id }) : refuse(409, 'Sold out.');
  }),

  'POST /pay': signedIn((buyer) => {
    const order = orders.pay(buyer);
    return order ? json(200, { order: order.id }) : refuse(409, 'You have nothing to pay for.');
  }),
});

/** Two servers on free ports, with one database. */
export async function startShop(stock) {
  const orders = new Orders(stock);
  const routes = routesOf(orders);
  let requests = 0;

  async function serve(request, response) {
    requests++;
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    const route = routes[`${method} ${request.url.split('?')[0]}`];
    const [status, headers, body] = route ? await route(request) : refuse(404, 'There is no such page.');
    response.writeHead(status, headers).end(body);
  }

  const servers = [createServer(serve), createServer(serve)];
  await Promise.all(servers.map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));

  return {
    urls: servers.map((server) => `http://127.0.0.1:${server.address().port}`),
    books: () => ({ requests, placed: orders.placed, paid: orders.paid }),
    stop() {
      for (const server of servers) server.close().closeAllConnections();
    },
  };
}
