import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import t from 'tap';
import { startBrowser } from '../support/browser.js';
import { startGateway } from '../support/gateway.js';
import { ROOM, roomConfig } from '../support/room.js';
import { listen, startShop } from '../support/shop.js';
import { makeCertificate } from '../support/tls.js';
import { until } from '../support/wait.js';

const tls = makeCertificate(t);
const browser = await startBrowser(t, { hosts: ['*.shop.test', 'brand.test', 'other.test'] });
const shop = await startShop(t, (_seen, response) =>
  response.writeHead(201, { 'Access-Control-Allow-Origin': '*' }).end('ordered'),
);
const storefront = createServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, (request, response) =>
  response.writeHead(200, { 'Content-Type': 'text/plain' }).end(request.headers.cookie ?? 'no cookies'),
);
const port = await listen(t, storefront);
const originOf = (host) => `https://${host}:${port}`;

/** A sale whose buyers are known only by Sluice's own cookie, and a page at `host` that calls it with `fetch`. */
async function start(t, host, options) {
  const cors = { origins: originOf(host), credentials: 'on' };
  const config = roomConfig({ shop, tls, cors, user: 'visitor', sale: { stock: 5 }, ...options });
  const gateway = await startGateway(t, config);
  const api = `https://api.shop.test:${new URL(gateway.url).port}`;
  const page = await browser.open(t, { ignoreHTTPSErrors: true });
  await page.goto(originOf(host));
  const call = (path, init) =>
    page.evaluate(
      async ([url, init]) => {
        const answer = await fetch(url, { credentials: 'include', ...init });
        return { status: answer.status, headers: Object.fromEntries(answer.headers), text: await answer.text() };
      },
      [api + path, init],
    );
  const order = () =>
    call('/orders', { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: '{"sku":"42"}' });
  const admitted = () =>
    until(async () => JSON.parse((await call(ROOM, { method: 'POST' })).text).state === 'admitted');
  return { gateway, page, call, order, admitted };
}

t.test('a storefront on another host of the site reads the room, the order and the refusal', async (t) => {
  const { page, call, order, admitted } = await start(t, 'www.shop.test', { cookies: { domain: 'shop.test' } });
  await admitted();
  const ordered = await order();
  t.match(ordered, { status: 201, text: 'ordered', headers: { 'sluice-claim': /^phone\./, 'room-ticket': /./ } });
  t.equal((await order()).headers['sluice-reason'], 'limit_reached');
  t.match(await call('/.sluice/buyer/phone'), { status: 200, headers: { 'sluice-buyer': /./ } });

  await page.reload();
  t.match(await page.textContent('body'), /sluice_visitor=/, "the storefront's server gets the cookies too");
  await page.goto(originOf('other.test'));
  await t.rejects(order(), /Failed to fetch/);
});

t.test("a storefront on another site keeps its buyer, and reads a queued order's answer", async (t) => {
  const options = { cookies: { same_site: 'none', partitioned: 'on' }, gate: { queue: { rate: '100/s' } } };
  const { page, call, order, admitted } = await start(t, 'brand.test', options);
  await admitted();
  const queued = await order();
  t.match(queued, { status: 202, headers: { 'retry-after': /^\d+$/, location: /^\/\.sluice\/orders\// } });
  await until(async () => (await call(queued.headers.location)).text === 'ordered');
  const cookies = (await page.context().cookies()).sort((a, b) => a.name.localeCompare(b.name));
  const attributes = { domain: 'api.shop.test', sameSite: 'None', secure: true, httpOnly: true };
  t.has(cookies, [
    { name: 'sluice_room_phone', ...attributes },
    { name: 'sluice_visitor', ...attributes },
  ]);
});
