import t from 'tap';
import { PHONE, startBrowser } from '../support/browser.js';
import { startGateway } from '../support/gateway.js';
import { resultOf } from '../support/orders.js';
import { startRedis } from '../support/redis.js';
import { saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const HTML = { 'content-type': 'text/html' };
const FORM = `<form method="post" action="/cart/orders" enctype="multipart/form-data">
  <input type="hidden" name="sku" value="42"><button>Buy</button></form>`;
const ORDER_PAGE = /\/\.sluice\/orders\//;

const browser = await startBrowser(t);

/** A shop whose orders wait in `orders` for the test's answer. Its other pages show their own address. */
async function start(t, { queue, ...options } = {}) {
  const orders = [];
  const shop = await startShop(t, ({ method, url }, response) =>
    method === 'POST'
      ? orders.push(response)
      : response.writeHead(200, HTML).end(url === '/' ? FORM : `<h1>${url}</h1>`),
  );
  const config = saleConfig({ shop, gate: { queue: { rate: '100/s', ...queue } }, ...options });
  config.routes[0].match.path = '/cart/orders';
  return {
    shop: { ...shop, orders },
    config,
    gateway: await startGateway(t, config),
    next: () => until(() => orders.shift()),
  };
}

async function visit(t, { url }, options) {
  const page = await browser.open(t, { cookies: [{ name: 'sid', value: 'ada', url }], ...options });
  await page.goto(url);
  return page;
}

const heading = (page, name) => page.getByRole('heading', { name, exact: true }).waitFor();

t.test('the page waits in the shopper’s language, survives a reload, and follows a relative redirect', async (t) => {
  const { gateway, next } = await start(t);
  const page = await visit(t, gateway, { ...PHONE, locale: 'de-DE' });
  await page.click('button');
  await heading(page, 'Ihre Bestellung ist in der Warteschlange');
  t.match(page.url(), ORDER_PAGE);
  t.equal((await page.reload()).status(), 202);
  t.equal(await page.textContent('#wait'), 'Voraussichtliche Wartezeit: 1 Sekunde');
  (await next()).writeHead(302, { location: 'thanks?order=7' }).end();
  await heading(page, '/cart/thanks?order=7');
  t.same([await units(gateway), page.errors], [[1, 0, 0, 1], []]);
});

t.test('without scripts, an answer that begins a new session can be reloaded, and its links work', async (t) => {
  const { gateway, next } = await start(t, { queue: { wait: '10ms' } });
  const page = await visit(t, gateway, { javaScriptEnabled: false });
  await page.click('button');
  const answer =
    '<!doctype html><html><head><title>Order</title></head><h1>Thank you</h1><a href="../receipt">Receipt</a>';
  (await next()).writeHead(200, { ...HTML, 'set-cookie': 'sid=new; Path=/' }).end(answer);
  await heading(page, 'Thank you');
  t.equal((await page.reload()).status(), 200);
  const { pathname } = new URL(page.url());
  const proof = (await page.context().cookies()).find(({ name }) => name === 'sluice-order').value;
  t.equal((await gateway.send(pathname, { headers: { cookie: `sid=eve; sluice-order=${proof}` } })).status, 404);
  await page.click('a');
  await heading(page, '/receipt');
});

for (const [stock, refusal] of [
  [2, 'limit_reached'],
  [1, 'all_held'],
]) {
  t.test(`a second click gets the first one’s answer, where an API client gets ${refusal}`, async (t) => {
    const { gateway, next, shop } = await start(t, { sale: { stock }, queue: { wait: '20s' } });
    const page = await visit(t, gateway);
    // The first click's request stays open, so the second replaces it, as in a double click.
    await page.evaluate(() => {
      const click = () => document.querySelector('button').click();
      fetch('/ordered', { headers: { 'X-Hang': 1 } }).then(click);
      click();
    });
    await until(() => shop.orders.length === 1 && shop.hanging[0]?.end());
    await heading(page, 'Your order is in line');
    t.equal((await gateway.send('/cart/orders', { user: 'ada', json: { sku: '42' } })).reason, refusal);
    (await next()).writeHead(200, HTML).end('<h1>Thank you</h1>');
    await heading(page, 'Thank you');
    t.same(await units(gateway), [stock - 1, 0, 0, 1]);
  });
}

t.test('a repeat on another gateway finds the order too, but no other buyer or form does', async (t) => {
  const { gateway, config, next } = await start(t, { redis: (await startRedis(t)).url, sale: { stock: 9 } });
  const other = await startGateway(t, config);
  const headers = {
    accept: 'text/html',
    'sec-fetch-mode': 'navigate',
    'content-type': 'application/x-www-form-urlencoded',
  };
  const submit = (to, user, body = 'sku=42') => to.send('/cart/orders', { user, body, headers });
  const first = await submit(gateway, 'ada');
  t.match(first, { status: 303, headers: { location: ORDER_PAGE } });
  await until(async () => (await submit(other, 'ada')).headers.location === first.headers.location);
  t.equal((await submit(other, 'ada', 'sku=42&colour=red')).reason, 'limit_reached');
  t.equal((await submit(other, 'bob', 'sku=42&quantity=10')).status, 409);

  (await next()).writeHead(201, { location: '../orders/7', refresh: '5; url=?again' }).end();
  t.match((await resultOf(other, first, 'ada')).headers, {
    location: '/orders/7',
    refresh: '5; url=/cart/orders?again',
  });
});
