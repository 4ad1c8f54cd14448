// What a shopper sees in Chromium: with plain forms before a shop that knows nothing of Sluice, and in the demo.
import { readFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { PLAIN_CONFIG, ROOM_CONFIG } from '../../../examples/demo/gateway.js';
import { startShop as startDemoShop } from '../../../examples/demo/shop.js';
import { PHONE, startBrowser } from '../../support/browser.js';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { figures } from '../../support/room.js';
import { saleConfig, units } from '../../support/sale.js';
import { listen, startShop } from '../../support/shop.js';
import { manualClock, until } from '../../support/wait.js';

const FORMS = `<form method="post" action="/orders"><button name="sku" value="42">Buy</button></form>
  <form method="post" action="/pay"><button>Pay</button></form>`;

const [browser, redis] = await Promise.all([startBrowser(t), startRedis(t)]);

const press = (page, name) => page.getByRole('button', { name }).click({ noWaitAfter: true });

/** With SCREENSHOTS set to a folder, it also saves the page there. */
async function shows(t, page, text) {
  await page.getByText(text).filter({ visible: true }).first().waitFor({ timeout: 20_000 });
  t.pass(text);
  const { SCREENSHOTS } = process.env;
  if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${t.name.slice(0, 24)} - ${text}.png`) });
}

/**
 * Two gateways on one Redis, behind a balancer that sends each request to the next one. The shop keeps each order and
 * payment in `posts` for the test to answer.
 */
async function startFleet(t, options) {
  const posts = [];
  const shop = await startShop(t, ({ method }, response) =>
    method === 'POST' ? posts.push(response) : response.setHeader('content-type', 'text/html').end(FORMS),
  );
  const config = saleConfig({ shop, redis: { url: redis.url, prefix: `${t.name.replace(/\W/g, '')}:` }, ...options });
  const gateways = [await startGateway(t, config), await startGateway(t, config)];
  let turn = 0;
  const balancer = createServer((request, response) => {
    const { method, headers, url } = request;
    const sent = forward(gateways[turn++ % 2].url + url, { method, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(sent.on('error', () => response.destroy()));
    response.on('close', () => sent.destroy());
  });
  const url = `http://127.0.0.1:${await listen(t, balancer)}`;
  async function visit(user, options) {
    const page = await browser.open(t, { ...PHONE, cookies: [{ name: 'sid', value: user, url }], ...options });
    await page.goto(url);
    return page;
  }
  const nthPost = (n) => until(() => posts[n - 1]);
  return { gateway: gateways[0], url, posts, nthPost, visit };
}

/** Clicks, and again once the shop has the first request. Playwright's own click would wait for the navigation. */
async function clickTwice(page, name, atShop) {
  const { x, y } = await page.getByRole('button', { name }).boundingBox();
  await page.mouse.click(x + 5, y + 5);
  await atShop();
  await page.mouse.click(x + 5, y + 5);
}

t.test('sell: a double click on the last unit shows that the order went through', async (t) => {
  const { gateway, posts, nthPost, visit } = await startFleet(t, { sale: { stock: 1 } });
  const page = await visit('ann');
  await clickTwice(page, 'Buy', () => nthPost(1));
  await shows(t, page, 'Your order is being processed');
  posts[0].end('thanks');
  await shows(t, page, 'Your order went through');
  await page.reload();
  t.same([posts.length, await units(gateway), page.errors], [1, [0, 0, 0, 1], []]);

  for (const javaScriptEnabled of [true, false]) {
    const late = await visit('bob', { javaScriptEnabled });
    const asked = late.waitForResponse(/after=sold_out/);
    await press(late, 'Buy');
    t.equal((await asked).status(), 204);
    await until(async () => (await late.evaluate(() => getComputedStyle(document.documentElement).opacity)) === '1');
    t.match(await late.evaluate(() => document.querySelector('h1').textContent), 'Sold out', 'others keep the refusal');
  }
  const again = await visit('ann', { javaScriptEnabled: false, locale: 'de-DE', colorScheme: 'dark' });
  await press(again, 'Buy');
  await shows(t, again, 'Ihre Bestellung ist eingegangen');
});

t.test('hold: double clicks on Buy and Pay, in flight and after', async (t) => {
  const { gateway, url, posts, nthPost, visit } = await startFleet(t, { on_success: 'hold' });
  const page = await visit('ann');
  await clickTwice(page, 'Buy', () => nthPost(1));
  await shows(t, page, 'It is reserved for you');
  posts[0].writeHead(409).end('no');
  await shows(t, page, 'it did not go through');

  await page.goto(url);
  // The first click's answer is a 204, which leaves the form on screen as a slow answer would.
  await clickTwice(page, 'Buy', async () => {
    const answered = page.waitForResponse(/orders/);
    (await nthPost(2)).writeHead(204).end();
    await answered;
  });
  await shows(t, page, 'It is reserved for you');
  await page.getByRole('link', { name: 'Back to the shop' }).click();
  await clickTwice(page, 'Pay', () => nthPost(3));
  await shows(t, page, 'Your order is being processed');
  posts[2].end('paid');
  await shows(t, page, 'Your order went through');
  await page.goto(url);
  await press(page, 'Pay');
  await shows(t, page, 'did not order or pay for anything more');
  t.same([posts.length, await units(gateway), page.errors], [3, [1, 0, 0, 1], []]);
});

for (const [on_success, advice, stock] of [
  ['sell', 'Please do not order or pay again', [1, 0, 1, 0]],
  ['hold', 'you can order again after that time', [1, 1, 0, 0]],
]) {
  t.test(`${on_success}: after a shop error, the order is being checked`, async (t) => {
    const { gateway, url, posts, nthPost, visit } = await startFleet(t, { on_success });
    const page = await visit('ann');
    await press(page, 'Buy');
    (await nthPost(1)).writeHead(500).end('Database error');
    await shows(t, page, 'Database error');
    await page.goto(url);
    await press(page, 'Buy');
    await shows(t, page, advice);
    t.equal(await page.title(), 'Your order is being checked');
    t.same([posts.length, await units(gateway)], [1, stock]);
  });
}

/** The demo's own config without its random shedding, on a clock that the test holds. */
async function startDemo(t, file) {
  const [shop, clock] = [await startDemoShop(5), manualClock()];
  t.teardown(shop.stop);
  const { state_dir, ...config } = parse(readFileSync(file, 'utf8').replace('ratio: 0.2', 'ratio: 0'));
  const addresses = { SLUICE_LISTEN: '127.0.0.1:0', SLUICE_ADMIN_LISTEN: '127.0.0.1:0' };
  const terms = { SALE_STARTS_AT: new Date(clock.now()).toISOString(), ROOM_RATE: '100/s' };
  const env = { ...addresses, ...terms, SHOP_URL_1: shop.urls[0], SHOP_URL_2: shop.urls[1] };
  return { shop, clock, gateway: await startGateway(t, config, { clock, env }) };
}

/** A page that comes back into sight asks at once, which spares the test its wait. */
const lookAgain = (page) => page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));

/** Waits until the page has dealt with the answer. */
async function submit(page, name) {
  await Promise.all([page.waitForResponse((answer) => answer.request().method() === 'POST'), press(page, name)]);
  await page.locator('[aria-busy=true]').waitFor({ state: 'detached' });
}

t.test('the demo shows a hold, its lapse, and a repeated click', async (t) => {
  const { shop, clock, gateway } = await startDemo(t, PLAIN_CONFIG);
  const page = await browser.open(t, PHONE);
  await page.goto(gateway.url);
  await submit(page, 'Pay');
  await shows(t, page, 'You have no reservation to pay for');
  await page.getByRole('button', { name: 'Buy' }).dblclick();
  await shows(t, page, 'Order 1 is reserved');
  await submit(page, 'Buy');
  t.equal(await page.locator('#message.good').innerText(), 'Order 1 is reserved. Now pay for it.');
  t.match(await page.getByRole('timer').innerText(), /^Time to pay: 1[45]:\d\d$/);
  await page.reload();
  await shows(t, page, 'Your order is reserved');

  clock.advance(15 * 60_000);
  await lookAgain(page);
  await shows(t, page, 'Your reservation has run out');
  for (const name of ['Pay', 'Pay', 'Buy']) {
    await submit(page, name);
    t.equal(await page.locator('#message.good').innerText(), 'Order 1 is paid. The phone is yours!');
  }
  t.has(shop.books(), { placed: 1, paid: 1 });
  t.same(page.errors, []);
});

t.test('the demo works without JavaScript', async (t) => {
  const { shop, gateway } = await startDemo(t, PLAIN_CONFIG);
  const page = await browser.open(t, { ...PHONE, javaScriptEnabled: false });
  await page.goto(`${gateway.url}/products/42`);
  await press(page, 'Buy');
  await shows(t, page, 'Order 1 is reserved');
  await press(page, 'Pay');
  await shows(t, page, 'Order 1 is paid');
  await page.goto(`${gateway.url}/products/42`);
  await press(page, 'Pay');
  await shows(t, page, 'Your order went through');
  t.has(shop.books(), { placed: 1, paid: 1 });
});

t.test('the demo with a room says when the pass has run out', async (t) => {
  const { clock, gateway } = await startDemo(t, ROOM_CONFIG);
  const page = await browser.open(t, PHONE);
  const enter = () =>
    until(async () => {
      clock.advance(500);
      await figures(gateway);
      return (await page.goto(gateway.url).catch(() => undefined))?.ok();
    });
  await enter();
  await shows(t, page, 'Your pass lasts');
  clock.advance(120_000);
  await lookAgain(page);
  await shows(t, page, 'Your pass has run out');
  await page.getByRole('link', { name: 'Join the line again' }).click();
  await enter();
  await press(page, 'Buy');
  await shows(t, page, 'Time to pay');
  t.same(page.errors, []);
});
