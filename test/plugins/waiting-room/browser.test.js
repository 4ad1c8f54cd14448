import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startShop as startDemoShop } from '../../../examples/demo/shop.js';
import { barriersOf, NARROW } from '../../support/accessibility.js';
import { PHONE, startBrowser } from '../../support/browser.js';
import { figures, lineUp, pollAll, ROOM, START, startRoom } from '../../support/room.js';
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
  browser.open(t, { ...NARROW, cookies: [{ name: 'sid', value: user, url: gateway.url }], ...options });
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
  await shows(page, /opens.*January 1 at/);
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

t.test('the page keeps its place through a reload and an outage, and when all is sold', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room: { rate: '1/s' } });
  const [first] = await lineUp(gateway, 3);
  const page = await openAs(t, 'a', gateway);
  await page.goto(`${gateway.url}/products/42`);
  await page.reload();
  await shows(page, 'Your place 3');
  await shows(page, 'At least 3 seconds to go');
  t.same(await barriersOf(page), []);

  await page.context().setOffline(true);
  await shows(page, 'We cannot get through');
  t.equal(await first.buy(gateway), 200);
  await page.context().setOffline(false);
  await shows(page, 'You keep your place');
  t.equal(await page.getByRole('heading').innerText(), 'Sold out');
  t.equal(await page.title(), 'Sold out');

  await gateway.admin('/v1/sales/phone/restock', { json: { stock: 4 } });
  await pass(4, () => lookAgain(page).catch(() => {}));
  await page.getByRole('button', { name: 'Order' }).waitFor();
  t.same(page.errors, []);
});

t.test('without scripts the page refreshes itself, and explains a form that it stopped', async (t) => {
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 } });
  const [first] = await lineUp(gateway, 1);
  const page = await openAs(t, 'a', gateway, { javaScriptEnabled: false });
  const seen = async () => {
    await page.goto(`${gateway.url}/products/42`);
    return [await page.locator('main').innerText(), await page.locator('meta[http-equiv=refresh]').count()];
  };
  t.match(await seen(), [/^Waiting room\s+Keep this page open/, 1]);
  await page.goto(`${gateway.url}/form`);
  await page.getByRole('button').click();
  t.match(await page.locator('main').innerText(), /did not go through\. When it is your turn, please send it again/);
  await page.getByRole('link', { name: 'Wait in line' }).click();
  t.equal(new URL(page.url()).pathname, ROOM);
  await first.buy(gateway);
  t.match(await seen(), [/^Sold out\s+The last one has gone.*You keep your place/s, 1]);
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

t.test('a browser that keeps no cookie is told so, and takes no place', async (t) => {
  const { gateway } = await startRoom(t, { shop, user: 'visitor' });
  const page = await browser.open(t, { ...NARROW, locale: 'es' });
  const asked = [];
  await page.route('**/*', async (route) => {
    const request = route.request();
    asked.push(request.method());
    const { pathname, search } = new URL(request.url());
    const answer = await gateway.send(pathname + search, { method: request.method(), headers: request.headers() });
    const { 'set-cookie': _dropped, ...headers } = answer.headers;
    await route.fulfill({ status: answer.status, headers, body: answer.bytes });
  });
  await page.goto(`${gateway.url}${ROOM}?next=/products/42`);
  await shows(page, 'Se necesitan cookies');
  await lookAgain(page);
  t.same(await barriersOf(page), []);
  t.same(asked, ['GET', 'POST', 'POST', 'POST']);
  t.has(await figures(gateway), { joined: 0 });
});

t.test('the page tells of a lane, of a pass that has run out, and of an eviction', async (t) => {
  const room = { pass: '5s', lanes: [{ name: 'members', where: { 'cookie.sid': 'a' } }] };
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room });
  await lineUp(gateway, 1, 'first');
  const page = await openAs(t, 'a', gateway, { colorScheme: 'dark' });
  await page.goto(`${gateway.url}${ROOM}?next=/products/42`);
  await shows(page, 'Your lane: members');
  await gateway.admin('/v1/rooms/phone/buyers/first-0', { method: 'DELETE' });
  await pass(2, () => lookAgain(page).catch(() => {}));
  await page.getByRole('button', { name: 'Order' }).waitFor();
  const [next] = await lineUp(gateway, 1);
  await pass(6, () => next.poll(gateway));
  await page.reload();
  await shows(page, 'Your time to buy has run out');
  t.same(await barriersOf(page), []);

  await gateway.admin('/v1/rooms/phone/buyers/a', { method: 'DELETE' });
  await lookAgain(page);
  await shows(page, 'has been taken away');
  await page.reload();
  t.equal(await page.getByRole('heading').innerText(), 'Your place in line has been taken away');
  t.same(page.errors, []);
});

t.test('a buyer who was let in at once, and so has no ticket, is told that their pass has run out', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 2 }, room: { pass: '5s' } });
  const pages = [await openAs(t, 'a', gateway), await openAs(t, 'b', gateway, { javaScriptEnabled: false })];
  for (const page of pages) await page.goto(`${gateway.url}/products/42`);
  const next = await lineUp(gateway, 2);
  await pass(6, () => pollAll(gateway, next));
  for (const page of pages) await page.reload();
  await shows(pages[0], 'Your time to buy has run out');
  t.match(await pages[1].locator('main').innerText(), 'Your time to buy has run out');
});

t.test("a ballot's entrant is told when to come back, and then their deadline", async (t) => {
  const room = { margin: undefined, pass: '1h', ballot: { opens_at: '2027-01-01T00:00:00Z' } };
  const { gateway, clock, pass } = await startRoom(t, { shop, sale: { starts_at: START }, room });
  const page = await openAs(t, 'a', gateway, { locale: 'en-GB', timezoneId: 'Asia/Tokyo' });
  await page.goto(`${gateway.url}/products/42`);
  await shows(page, /Come back on 1 January at 0?9:01/);
  await page.getByText('Check the draw').click();
  await shows(page, (await gateway.send(`${ROOM}/ballot`)).json.commitment);
  t.same(await barriersOf(page), []);

  clock.advance(60_000);
  await pass(2);
  await lookAgain(page);
  await shows(page, 'Buy before 1 January at 10:01');
  await page.goto(`${gateway.url}${ROOM}?next=/products/42`);
  await shows(page, 'Buy before 1 January 2027 at 10:01');
  await page.getByRole('link', { name: 'Go and buy' }).click();
  await page.getByRole('button', { name: 'Order' }).waitFor();
  t.same(page.errors, []);
});

t.test('a join is tried again after a rate limit, goes by way of a challenge, and stops for a block', async (t) => {
  const template = join(scratchFolder(t), 'wait.html');
  writeFileSync(template, '<p data-when="rate_limited" hidden>Slow down</p>');
  const { gateway } = await startRoom(t, { shop, sale: { starts_at: START }, room: { template } });
  const page = await openAs(t, 'a', gateway);
  // A browser meets these in a poll only if they begin after its page has loaded.
  const refusals = [['rate_limited'], ['challenge_required', { challenge: '/challenge' }], ['blocked']];
  await page.route(`**${ROOM}`, (route) => {
    const [reason, json = {}] = refusals.shift();
    return route.fulfill({ status: 403, headers: { 'Sluice-Reason': reason, 'Retry-After': '60' }, json });
  });
  await page.goto(`${gateway.url}/products/42?colour=red`);
  await shows(page, 'Slow down');
  await lookAgain(page);
  await page.waitForURL(`${gateway.url}/challenge?next=%2Fproducts%2F42%3Fcolour%3Dred`);
  await page.goto(`${gateway.url}/products/42`);
  await shows(page, 'You cannot join this line');
  t.same(page.errors, []);
});
