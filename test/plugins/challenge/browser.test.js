import t from 'tap';
import { TEXTS } from '../../../dist/plugins/challenge/texts.js';
import { PHONE, startBrowser } from '../../support/browser.js';
import { CHALLENGE } from '../../support/challenge.js';
import { startGateway } from '../../support/gateway.js';
import { figures, ROOM } from '../../support/room.js';
import { startShop } from '../../support/shop.js';
import { startProviderMock } from './provider-mock.js';

const FORM =
  '<h1>Our products</h1><form method="post" action="/orders"><input name="size"><button>Order</button></form>';
const shop = await startShop(t, ({ method, body }, response) =>
  response.setHeader('Content-Type', 'text/html').end(method === 'POST' ? `Ordered ${body}` : FORM),
);
const [browser, mock] = [await startBrowser(t), await startProviderMock(t)];
const work = { max: 1000 };
const route = (name, ...chain) => ({ name, match: { path: `/${name}` }, chain });
const provided = (name, provider = name) => route(name, { challenge: mock.options(provider, { name, work }) });
const gateway = await startGateway(t, {
  shop,
  user: 'visitor',
  sales: { phone: { sku: '42', stock: 10 } },
  routes: [
    route('product', { challenge: { work } }),
    route('orders', 'challenge'),
    route('sale', 'challenge', { 'waiting-room': { sale: 'phone', rate: '100/s' } }),
    ...['turnstile', 'hcaptcha', 'recaptcha-v2', 'recaptcha-v3'].map((name) => provided(name)),
    provided('outage', 'turnstile'),
    { name: 'rest', match: { path: '/*' } },
  ],
});

const shows = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const solved = () => gateway.metric('sluice_challenges_total', { result: 'solved' });

async function open(t, options) {
  const page = await browser.open(t, { ...PHONE, ...options });
  const visit = (path) => page.goto(gateway.url + path, { waitUntil: 'commit' });
  return { page, visit };
}

/** Unlike 127.0.0.1, this is no secure context. */
const SITE = 'http://shop.example';

/** A browser whose proxy passes every request on to the gateway. With `cdn.dropsCookies`, it leaves their cookies out. */
async function openThroughCdn(t, options) {
  const cdn = await startShop(t, async ({ method, url, headers }, response) => {
    const { cookie: _, ...withoutCookies } = headers;
    const sent = { method, headers: cdn.dropsCookies ? withoutCookies : headers };
    const answer = await gateway.send(new URL(url).pathname, sent);
    response.writeHead(answer.status, answer.headers).end(answer.bytes);
  });
  return { cdn, page: await browser.open(t, { ...PHONE, proxy: { server: cdn.url }, ...options }) };
}

t.test('a phone solves it once, on plain HTTP, with nothing from elsewhere', async (t) => {
  const { page, cdn } = await openThroughCdn(t);
  const before = await solved();
  await page.goto(`${SITE}/product#top`, { waitUntil: 'commit' });
  await shows(page, 'Our products');
  t.same(await page.evaluate(() => [typeof crypto.subtle, location.hash]), ['undefined', '#top']);
  t.equal((await page.reload()).status(), 200);
  t.same([(await solved()) - before, page.errors], [1, []]);
  t.same(
    cdn.seen.filter(({ url }) => !url.startsWith(`${SITE}/`)),
    [],
  );
});

t.test('a form is not lost, and the keyboard alone gets back to it', async (t) => {
  const { page, visit } = await open(t);
  await visit('/');
  await page.getByRole('textbox').fill('M');
  await page.keyboard.press('Enter');
  await shows(page, 'Please go back and submit again');
  await shows(page, 'did not go through');
  t.notOk(shop.seen.some(({ method }) => method === 'POST'));
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Order' }).press('Enter');
  await shows(page, 'Ordered size=M');
});

t.test("a link to the room's own address is challenged, and then joins", async (t) => {
  const { page, visit } = await open(t);
  const before = await solved();
  await visit(`${ROOM}?next=/sale`);
  await shows(page, 'Our products');
  t.same([page.url(), (await solved()) - before], [`${gateway.url}/sale`, 1]);
  t.equal((await figures(gateway)).joined, 1);
  await visit(`${CHALLENGE}?next=//other.example/`);
  t.equal(page.url(), `${gateway.url}/`, "the challenge's own page leads only to this site");
});

t.test("each provider's widget gives a token that passes", async (t) => {
  const { page, visit } = await open(t);
  for (const provider of ['turnstile', 'hcaptcha', 'recaptcha-v2']) {
    await visit(`/${provider}`);
    await shows(page, 'complete the check below');
    t.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 360), `${provider} fits a phone`);
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows(page, 'Our products');
  }
  await visit('/recaptcha-v3');
  await shows(page, 'Our products');
  t.same([mock.calls.length, page.errors], [4, []]);

  mock.fault = (response) => response.writeHead(503).end();
  await visit('/outage');
  await shows(page, 'Our products');
  t.equal(mock.calls.length, 4, 'and when its script does not load, a proof of work does');
});

t.test('it says when cookies or scripts are missing, and does not loop', async (t) => {
  const { page, cdn } = await openThroughCdn(t, { locale: 'de-DE' });
  cdn.dropsCookies = true;
  await page.goto(`${SITE}/product`);
  await shows(page, 'Diese Prüfung benötigt Cookies');
  t.same(
    cdn.seen.map(({ method }) => method),
    ['GET', 'POST'],
  );
  cdn.dropsCookies = false;
  await page.keyboard.press('Enter');
  await shows(page, 'Our products');

  const plain = await open(t, { javaScriptEnabled: false });
  await plain.visit('/');
  await plain.page.getByRole('button', { name: 'Order' }).click();
  await plain.page.waitForURL('**/orders');
  t.match(await plain.page.locator('main').innerText(), /did not go through.*needs JavaScript.*Back button/s);
});

t.test('a cache that keeps the page does not make it reload for ever', async (t) => {
  const { page, visit } = await open(t);
  const { bytes: body } = await gateway.send('/product', { headers: { accept: 'text/html' } });
  let loads = 0;
  await page.route('**/product', (route) => route.fulfill({ body, contentType: 'text/html', status: 403 }, loads++));
  await visit('/product');
  await shows(page, 'could not be completed');
  t.equal(loads, 6);
});

t.test('every text is there in all seven languages', async (t) => {
  for (const language of ['en', 'zh', 'es', 'de', 'fr', 'ja', 'pt']) {
    const { text } = await gateway.send('/product', { headers: { accept: 'text/html', 'accept-language': language } });
    const missing = Object.values(TEXTS).filter(({ translations }) => !text.includes(translations[language]));
    t.same(missing, [], language);
  }
});
