import t from 'tap';
import { barriersOf, NARROW } from '../support/accessibility.js';
import { startBrowser } from '../support/browser.js';
import { startGateway } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { startShop } from '../support/shop.js';
import { manualClock } from '../support/wait.js';

const browser = await startBrowser(t);
const shop = await startShop(t, (_seen, response) =>
  response
    .setHeader('Content-Type', 'text/html')
    .end('<h1>Shop</h1><form method="post" action="/refuse/shed"><input name="note"><button>Order</button></form>'),
);
const plugin = writePlugin(t, 'refuse', (_options, _host, { refusal }) => ({
  onRequest: ({ path }) => refusal(path.split('/')[2], { retryAfter: 1 }),
}));
const clock = manualClock();
const gateway = await startGateway(
  t,
  {
    shop,
    plugins: [plugin],
    secret: 'a secret for tests only',
    user: 'ip',
    // Yellow cannot be read on white as it is.
    pages: { name: 'Lemon', colour: '#ff0' },
    sales: { phone: { sku: '42', stock: 2, starts_at: '2027-01-01T00:10:00Z' } },
    routes: [
      { name: 'refuse', match: { path: '/refuse/*' }, chain: ['refuse'] },
      { name: 'buy', match: { path: '/buy' }, chain: [{ 'stock-gate': { sku: 'query.sku', on_success: 'sell' } }] },
      { name: 'rest', match: { path: '/*' } },
    ],
  },
  { clock },
);

const shows = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** A page whose clock is years wrong, and moves only by `page.clock`. `loads` has the methods of its page loads. */
async function openWithClock(t, options) {
  const page = await browser.open(t, { ...NARROW, ...options });
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(3_600_000);
  page.loads = [];
  return page.on('request', (request) => request.isNavigationRequest() && page.loads.push(request.method()));
}

const reloadsWithin = (page, ms) => Promise.all([page.waitForEvent('load'), page.clock.fastForward(ms)]);

/** Lets an hour pass, and then waits for a request that any reload would have come before. */
async function passAnHour(page) {
  await page.clock.fastForward(3_600_000);
  await page.evaluate(() => fetch('/').then(({ status }) => status));
}

t.test('any colour is made readable, and the pages have no barriers on a narrow phone', async (t) => {
  const views = [
    ['/buy?sku=42', 'de', 'light'],
    ['/refuse/shed', 'ja', 'dark'],
  ];
  for (const [path, locale, colorScheme] of views) {
    const page = await browser.open(t, { ...NARROW, locale, colorScheme });
    await page.goto(gateway.url + path);
    await page.locator('#stop').click();
    t.same(await barriersOf(page), [], `${path} in ${locale}`);
    await page.close();
  }
});

t.test("the opening is shown in the shopper's zone, counted by the gateway's clock, and then entered", async (t) => {
  const page = await openWithClock(t, { locale: 'en-GB', timezoneId: 'Asia/Kolkata' });
  await page.goto(`${gateway.url}/buy?sku=42`);
  t.match(await page.locator('time').innerText(), /^1 January 2027 at 05:40:00/);
  t.equal(await page.getByRole('timer').innerText(), '10:00');
  await page.clock.fastForward(599_000);
  t.equal(await page.getByRole('timer').innerText(), '00:01');
  t.same(page.loads, ['GET'], 'not before the opening');
  clock.advance(600_000);
  await reloadsWithin(page, 4100);
  t.equal(await page.getByRole('heading').innerText(), 'Shop');
  t.same(page.errors, []);
});

t.test('a busy page tries again six times, and then leaves it to the shopper', async (t) => {
  const page = await openWithClock(t);
  await page.goto(`${gateway.url}/refuse/shed`);
  for (let tries = 0; tries < 6; tries++) {
    await shows(page, 'will try again by itself');
    await reloadsWithin(page, 4500 * 2 ** tries + 100);
  }
  await shows(page, 'has stopped trying');
  await passAnHour(page);
  t.equal(page.loads.length, 7);
});

t.test('the keyboard stops the retries, and tries again', async (t) => {
  const page = await openWithClock(t);
  await page.goto(`${gateway.url}/refuse/overloaded`);
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await passAnHour(page);
  t.equal(page.loads.length, 1);
  await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')]);
  t.equal(page.loads.length, 2, 'the focus had moved to "Try again"');
});

t.test('neither a form nor a GET that may have reached the shop is sent again', async (t) => {
  const page = await openWithClock(t);
  await page.goto(`${gateway.url}/refuse/upstream_timeout`);
  await passAnHour(page);
  await page.getByRole('link', { name: 'Back to the shop' }).click();
  await page.getByRole('textbox').fill('Ring twice');
  await page.getByRole('button').click();
  await shows(page, 'What you submitted did not go through');
  await passAnHour(page);
  t.same(page.loads, ['GET', 'GET', 'POST']);
  await page.getByRole('button', { name: 'Go back' }).click();
  t.equal(await page.getByRole('textbox').inputValue(), 'Ring twice');
});
