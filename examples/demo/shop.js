// An ordinary shop, which knows nothing of Sluice.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { Orders } from './orders.js';

export const SKU = '42';
export const PRODUCT_PATH = `/products/${SKU}`;

const PAGE = readFileSync(new URL('product.html', import.meta.url));
const SCRIPT = readFileSync(new URL('product.browser.js', import.meta.url));
const ACCESSORIES = ['Leather case', 'Fast charger', 'Earbuds'];

const json = (status, value) => [status, { 'Content-Type': 'application/json' }, JSON.stringify(value)];
const html = (status, body) => [status, { 'Content-Type': 'text/html; charset=utf-8' }, body];

const notice = (status, text, more = '') =>
  html(
    status,
    `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${text}</title><body style="font: 1.1rem system-ui; max-width: 30rem; margin: 15vh auto; padding: 1rem">
    <h1>${text}</h1>${more}<p><a href="${PRODUCT_PATH}">Back to the phone</a></p>`,
  );

// A browser without scripts posts the forms itself, and needs pages in answer.
const wantsPage = (request) => request.headers.accept?.includes('text/html');
const refuse = (request, status, title) => (wantsPage(request) ? notice(status, title) : json(status, { title }));
const accept = (request, status, { id }) =>
  wantsPage(request) ? [303, { Location: '/order' }] : json(status, { order: id });

async function itemIn(request) {
  const body = await readText(request);
  const isForm = request.headers['content-type']?.startsWith('application/x-www-form-urlencoded');
  return isForm ? Object.fromEntries(new URLSearchParams(body)) : JSON.parse(body);
}

const PAY_FORM =
  '<form method="post" action="/pay"><button style="font: inherit; padding: 0.5em 2em">Pay</button></form>';

function orderPage(order) {
  if (!order) return notice(404, 'You have no order.');
  if (order.paid) return notice(200, `Order ${order.id} is paid. The phone is yours!`);
  if (order.due <= Date.now()) return notice(200, `Order ${order.id} was not paid for in time.`);
  return notice(200, `Order ${order.id} is reserved. Now pay for it.`, PAY_FORM);
}

const buyerOf = (request) => /(?:^|;\s*)sid=([^;]+)/.exec(request.headers.cookie ?? '')?.[1];

/** Stands for signing in. */
const sessionFor = (request) => (buyerOf(request) ? {} : { 'Set-Cookie': `sid=${randomUUID()}; Path=/; SameSite=Lax` });

const signedIn = (handler) => (request) => {
  const buyer = buyerOf(request);
  return buyer ? handler(buyer, request) : refuse(request, 401, 'Please sign in first.');
};

const routesOf = (orders) => ({
  'GET /': (request) => [302, { Location: PRODUCT_PATH, ...sessionFor(request) }],
  [`GET ${PRODUCT_PATH}`]: () => html(200, PAGE),
  'GET /product.js': () => [200, { 'Content-Type': 'text/javascript' }, SCRIPT],
  'GET /session': (request) => [204, { 'Cache-Control': 'no-store', ...sessionFor(request) }],
  'GET /order': signedIn((buyer) => orderPage(orders.latestOf(buyer))),
  [`GET /recommendations/${SKU}`]: () => json(200, ACCESSORIES),

  'POST /orders': signedIn(async (buyer, request) => {
    const item = await itemIn(request).catch(() => undefined);
    if (String(item?.sku) !== SKU) return refuse(request, 400, 'We do not sell that.');
    if (Number(item.quantity ?? 1) !== 1) return refuse(request, 400, 'One phone to an order.');
    const order = await orders.place(buyer);
    return order ? accept(request, 201, order) : refuse(request, 409, 'Sold out.');
  }),

  'POST /pay': signedIn((buyer, request) => {
    const order = orders.pay(buyer);
    return order ? accept(request, 200, order) : refuse(request, 409, 'You have nothing to pay for.');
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
    const [status, headers, body] = route ? await route(request) : refuse(request, 404, 'There is no such page.');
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
