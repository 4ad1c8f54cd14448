import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startShop as startDemoShop } from '../../../examples/demo/shop.js';
import { PHONE, startBrowser } from '../../support/browser.js';
import { figures, lineUp, START, startRoom } from '../../support/room.js';
import { units } from '../../support/sale.js';
import { scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';

const browser = await startBrowser(t);
const shop = await startShop(t, (_seen, response) =>
  response
    .setHeader('Content-Type', 'text/html')
    .end('<form method="post" action="/orders"><button>Order</button></form>'),
);

const openAs = (t, user, gateway, options) =>
  browser.open(t, { ...PHONE, cookies: [{ name: 'sid', value: user, url: gateway.url }], ...options });
const shows = (page, text) => page.getByText(text).filter({ visible: true }).waitFor();
const overflows = (page) => page.evaluate(() => document.documentElement.scrollWidth > window.innerWidth);

/** A page that comes back into sight polls at once, which spares the test its wait. */
const lookAgain = (page) => page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));

t.test('a phone goes from the countdown to a paid order', async (t) => {
  const demo = await startDemoShop(2);
  t.teardown(demo.stop);
  const options = {
    shop: { url: demo.urls[0] },
    on_success: 'hold',
    sale: { starts_at: START },
    room: { rate: '1/s' },
  };
  const { gateway, clock } = await startRoom(t, options);
  clock.advance(40_000);
  const page = await browser.open(t, PHONE);
  await page.goto(gateway.url);
  await shows(page, 'You are in the draw');
  t.match(await page.getByRole('timer').innerText(), /^00:[012]\d$/, "by the gateway's clock, not the phone's");
  t.notOk(await overflows(page));

  clock.advance(20_000);
  await figures(gateway);
  await lookAgain(page);
  await page.getByRole('button', { name: 'Buy' }).click();
  t.equal(page.url(), `${gateway.url}/products/42`);
  await shows(page, 'Order 1 is reserved');
  await page.getByRole('button', { name: 'Pay' }).click();
  await shows(page, 'Order 1 is paid');
  t.same(await units(gateway), [1, 0, 0, 1]);
  t.has(demo.books(), { placed: 1, paid: 1 });
  t.same(page.errors, []);
});

t.test('the page keeps its place through a reload and an outage, and says when all is sold', async (t) => {
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 }, room: { rate: '1/s' } });
  const [first] = await lineUp(gateway, 3);
  const page = await openAs(t, 'a', gateway);
  await page.goto(`${gateway.url}/products/42`);
  await page.reload();
  await shows(page, 'Your place 3');
  await shows(page, 'At least 3 seconds to go');
  t.notOk(await overflows(page));

  await page.context().setOffline(true);
  await shows(page, 'We cannot get through');
  t.equal(await first.buy(gateway), 200);
  await page.context().setOffline(false);
  await shows(page, 'The last one has gone');
  t.equal(await page.getByRole('heading').innerText(), 'Sold out');
  t.same(page.errors, []);
});

t.test('without scripts the page refreshes itself, until there is nothing to wait for', async (t) => {
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 } });
  const [first] = await lineUp(gateway, 1);
  const page = await openAs(t, 'a', gateway, { javaScriptEnabled: false });
  const seen = async () => {
    await page.goto(`${gateway.url}/products/42`);
    return [await page.locator('main').innerText(), await page.locator('meta[http-equiv=refresh]').count()];
  };
  t.match(await seen(), [/^Waiting room\s+Keep this page open/, 1]);
  await first.buy(gateway);
  t.match(await seen(), [/^Sold out\s+The last one has gone[^\n]*\s*$/, 0]);
});

t.test("a template is filled in, and a refused form's page leads back to the form", async (t) => {
  const template = join(scratchFolder(t), 'wait.html');
  writeFileSync(template, '<html lang="de"><p data-when="waiting" hidden>Noch <b data-room="estimate"></b></p>');
  const room = { template, pass: '5s', rate: '1/s' };
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room });
  await lineUp(gateway, 1);
  const page = await openAs(t, 'a', gateway);
  await page.goto(`${gateway.url}/form`);
  const orders = () => shop.seen.filter(({ url }) => url === '/orders').length;
  const before = orders();
  await page.getByRole('button').click();
  await shows(page, 'Noch 1 Sekunde');
  await pass(5);
  await page.waitForURL(`${gateway.url}/form`);
  t.equal(orders(), before, 'the form is not sent again');
});
