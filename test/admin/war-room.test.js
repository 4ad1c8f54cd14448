import { appendFileSync } from 'node:fs';
import { dirname } from 'node:path';
import t from 'tap';
import { PHONE, startBrowser } from '../support/browser.js';
import { importSales } from '../support/catalogue.js';
import { reload } from '../support/editable.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, claimsIn, pay, saleConfig, settle, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';
import { figuresOf, openWarRoom, shows, textOf } from '../support/war-room.js';

const browser = await startBrowser(t);

// They spend most of their time waiting for the next poll.
t.jobs = 2;

const visit = (t, gateway, options) => openWarRoom(t, browser, gateway, options);

t.test('a page that opens in mid-sale shows what came before, in the order of the chains', async (t) => {
  const shop = await startShop(t);
  const config = saleConfig({ shop, sale: { stock: 3 }, on_success: 'hold' });
  const limit = { 'rate-limit': { limits: { by: 'user', rate: '1/h' } } };
  config.routes[0].chain.unshift('circuit-breaker', limit);
  config.routes.unshift({
    name: 'queue',
    match: { path: '/queue' },
    chain: [{ 'waiting-room': { sale: 'watch', rate: '7/s' } }],
  });
  config.sales.watch = { sku: '7', stock: 1 };
  const gateway = await startGateway(t, config);
  for (const user of ['ann', 'bob', 'cy', 'dee', ...Array(16).fill('secret-cookie')]) await buy(gateway, user);
  for (let count = 0; count < 5; count++) await gateway.send('/about');
  const counted = ({ requests }) => requests.reduce((sum, { total }) => sum + total, 0);
  await until(async () => counted(await figuresOf(gateway)) === 25);

  const page = await visit(t, gateway, PHONE);
  const funnel = page.panel('Funnel');
  await shows(t, funnel, /25 requests .* the shop forwarded 32.0%/);
  await funnel.getByLabel('Route').selectOption('buy');
  await shows(
    t,
    funnel,
    /circuit-breaker 0% rate-limit rate limited 75.0% stock-gate all held 10.0% the shop forwarded 15.0%$/,
  );
  await shows(t, page.panel('Traffic'), /rate-limit \S+ stock-gate \S+ the shop/);
  await shows(t, page.panel('Sale: phone'), /all held .* 0 of 3 left sold 0 held 3 in doubt 0 available 0/);
  t.notMatch(await page.panel('Sale: phone').innerText(), /Order queue/i);
  await shows(t, page.panel('Sale: watch'), /1 of 1 left .* rate 7\/s/);
  await shows(t, page.panel('Servers and breakers'), /answering shop · 8 calls · median \S+ m?s .* breakers closed/);
  t.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, 'it fits a phone');

  const keys = page.panel('Heaviest keys');
  await shows(t, keys, /user #\w{8} buy 16 93.8%/);
  t.notMatch(JSON.stringify(await figuresOf(gateway)), /secret-cookie/);
  await keys.getByRole('button', { name: /^Ban/ }).click();
  await page.press('Ban');
  await shows(t, keys, /Bans user #\w{8} until/);
  await keys.getByRole('button', { name: /^Lift/ }).click();
  await shows(t, page.getByRole('status'), /Lifted/);
  t.equal((await gateway.admin('/v1/bans')).json.total, 0);

  await until(async () => (await figuresOf(gateway)).traffic.length > 1);
  const { traffic, started_at } = await figuresOf(gateway);
  const seconds = (index) => (traffic[index].at - (traffic[index - 1]?.at ?? started_at)) / 1000;
  const limited = traffic.reduce((sum, { rates }, index) => sum + (rates['rate-limit'] ?? 0) * seconds(index), 0);
  t.equal(Math.round(limited), 15, 'the rates add up to the count');
  t.same((await figuresOf(gateway, `?after=${traffic[0].at}`)).traffic[0], traffic[1]);
  page.check();
});

t.test('with the keyboard alone, an operator pauses, switches and settles doubts', async (t) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, saleConfig({ shop, sale: { stock: 3 }, switches: { reviews: 'on' } }));
  const [taken, lost] = [await buy(gateway, 'ann', { status: 500 }), await buy(gateway, 'bob', { status: 500 })];
  const page = await visit(t, gateway);
  await shows(t, page.getByRole('alert'), /phone has 2 units in doubt/);
  const type = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };

  await page.getByRole('link', { name: 'Sale: phone' }).focus();
  await type('Tab', 'Enter', 'Escape');
  t.equal((await gateway.admin('/v1/sales/phone')).json.paused, false, 'Escape is no');
  await type('Enter', 'Tab', 'Enter');
  await shows(t, page.getByRole('alert'), /phone is paused/);
  t.equal((await buy(gateway, 'cy')).reason, 'switched_off');
  await type('Enter', 'Tab', 'Enter');
  await shows(t, page.panel('Sale: phone'), /open Pause/);

  await page.press(`Confirm ${taken.claim}`);
  await shows(t, page.getByRole('dialog'), /if the shop has an order for/);
  await page.press('Confirm');
  await shows(t, page.getByRole('alert'), /1 unit in doubt/);
  await page.press(`Release ${lost.claim}`);
  await page.press('Release');
  await shows(t, page.panel('Sale: phone'), /sold 1 held 0 in doubt 0 available 2/);
  t.same(await units(gateway), [2, 0, 0, 1]);

  await page.getByRole('switch', { name: 'reviews' }).press('Space');
  await shows(t, page.panel('Switches'), /Overrides the file, which says on Reset off/);
  await page.press('Reset reviews');
  await shows(t, page.panel('Switches'), /reviews on$/);
  page.check();
});

t.test(
  'a doubt about a payment asks about the payment, and a refund that is due is shown until it is made',
  async (t) => {
    const shop = await startShop(t);
    const gateway = await startGateway(t, saleConfig({ shop, on_success: 'hold' }));
    const late = await buy(gateway, 'dee');
    await settle(gateway, late.claim, 'release');
    const paying = await buy(gateway, 'bob');
    await settle(gateway, (await buy(gateway, 'cy')).claim, 'confirm');
    await pay(gateway, 'bob', { status: 500 });
    t.equal((await settle(gateway, late.claim, 'confirm')).json.reason, 'refund_due');

    const page = await visit(t, gateway);
    await shows(t, page.getByRole('alert'), /phone has 1 refund due/);
    await shows(t, page.panel('Sale: phone'), new RegExp(`${paying.claim} Did the payment go through`));
    await page.press(`Confirm ${paying.claim}`);
    await shows(
      t,
      page.getByRole('dialog'),
      /if the payment for \S+ went through. An order that still waits .* not enough/,
    );
    await page.press('Cancel');
    await page.press(`Refunded ${late.claim}`);
    await page.press('Refunded');
    await shows(t, page.getByRole('status'), /Noted the refund/);
    await shows(t, page.getByRole('alert'), /^(?!.*refund)/);
    t.equal((await claimsIn(gateway, 'refunded')).length, 1);
    page.check();
  },
);

t.test('queued orders that failed are shown, also for a sale that has become idle', async (t) => {
  const config = saleConfig({ shop: { url: 'http://127.0.0.1:1' }, gate: { queue: { rate: '100/s', max_tries: 1 } } });
  const gateway = await startGateway(t, config);
  await importSales(
    gateway,
    Array.from({ length: 30 }, (_, index) => ({ name: `s${index}`, sku: `p${index}`, stock: 2 })),
  );
  await buy(gateway, 'ann', { sku: 'p29' });
  await until(async () => (await claimsIn(gateway, 'failed', 's29')).length === 1);
  await until(async () => (await gateway.metric('sluice_sales_active')) === 0);

  const page = await visit(t, gateway);
  await shows(t, page.getByRole('alert'), /1 queued order of s29 never reached the shop/);
  await shows(t, page.panel('Sale: s29'), /Order queue empty .*Failed orders: 1 .* out of tries/);
  t.equal(await gateway.metric('sluice_sales_active'), 0, 'looking wakes no sale');
  page.check();
});

t.test("it names a file's stock that is not in force, and gives no figures for a frozen sale", async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const config = saleConfig({ shop, redis: redis.url, recovery: 'manual' });
  const first = await startGateway(t, config);
  await buy(first, 'ann');
  await first.stop();
  config.sales.phone.stock = 50;
  const gateway = await startGateway(t, writeConfig(t, config, dirname(first.file)));
  const page = await visit(t, gateway);
  await shows(t, page.getByRole('alert'), /The file's stock of 50 for phone is not in force/);
  await shows(t, page.panel('Sale: phone'), /1 of 2 left .* but 2 is in force.* sluice sale restock phone 50/);

  await redis.call('FLUSHALL');
  await shows(t, page.panel('Sale: phone'), /^Sale: phone frozen Stock unknown \D+$/);
  await shows(t, page.getByRole('alert'), /phone is frozen/);
  page.check();
});

t.test('the token is asked for, and only its tab keeps it, until it signs out', async (t) => {
  const gateway = await startGateway(t, { admin: { listen: '127.0.0.1:0', token: 'sesame' } });
  t.equal((await gateway.admin('/war-room/figures')).status, 401);
  for (const path of ['/war-room/../gather.js', '/war-room/lit-html/../package.json']) {
    t.equal((await gateway.admin(path)).status, 401, path);
  }
  t.match((await gateway.admin('/')).headers['content-security-policy'], /default-src 'none'.*frame-ancestors 'none'/);

  const page = await visit(t, gateway);
  const offer = async (token) => {
    await page.getByLabel('Admin token').fill(token);
    await page.keyboard.press('Enter');
  };
  await offer('barley');
  await shows(t, page.getByRole('main'), /not accepted/);
  const stored = () => page.evaluate(() => [localStorage.length, sessionStorage.length, document.cookie]);
  t.same(await stored(), [0, 0, '']);
  await offer('sesame');
  await shows(t, page.panel('Sales'), /no sales/);
  t.notMatch([...page.urls, await page.content()].join(), /sesame/);
  t.same(await stored(), [0, 1, '']);

  await page.reload();
  await shows(t, page.getByRole('navigation'), /admin role: admin Sign out/);
  const otherTab = await page.context().newPage();
  await otherTab.goto(gateway.adminUrl);
  await shows(t, otherTab.getByRole('main'), /^Admin token/);
  await page.press('Sign out');
  await page.getByLabel('Admin token').waitFor();
  t.same(await stored(), [0, 0, '']);
  page.check();
});

t.test('it follows reloads, and shows what others wrote as text', async (t) => {
  const shop = await startShop(t);
  const chain = [{ 'rate-limit': { limits: { by: 'param.id', rate: '1/h' } } }];
  const config = { shop, routes: [{ name: 'item', match: { path: '/:id' }, chain }] };
  const gateway = await startGateway(t, config);
  for (let count = 0; count < 8; count++) await gateway.send(`/${encodeURIComponent('<img src=x>')}`);
  const page = await visit(t, gateway);
  await shows(t, page.panel('Heaviest keys'), /<img src=x>/);

  appendFileSync(gateway.file, '"<img>": 1\n');
  await reload(gateway);
  await shows(t, page.panel('Config'), /reload failed .* Errors .*<img>/);
  t.match(await textOf(page.getByRole('alert')), /old config is still serving/);
  t.equal(await page.locator('main img').count(), 0);

  const other = await startShop(t);
  writeConfig(t, { ...config, shop: other, sales: { watch: { sku: '7', stock: 9 } } }, dirname(gateway.file));
  await reload(gateway);
  await shows(t, page.panel('Sale: watch'), /9 of 9 left/);
  t.same(await page.panel('Servers and breakers').locator('code').allInnerTexts(), [other.url]);
  page.check();
});

t.test('it keeps the last figures, and says so, when the store or the gateway goes', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url }));
  await buy(gateway, 'ann', { status: 500 });
  const page = await visit(t, gateway);
  await shows(t, page.getByRole('banner'), /in doubt.* live$/);

  await redis.kill();
  await shows(t, page.panel('Sale: phone'), /1 of 2 left, when the store last answered .* cannot list/);
  t.match(await textOf(page.getByRole('alert')), /The store does not answer/);
  await page.press('Pause phone');
  await page.press('Pause');
  await shows(t, page.getByRole('status'), /The store did not answer/);

  await gateway.stop();
  await shows(t, page.getByRole('banner'), /The gateway does not answer. These figures are from .* stale$/);
  t.match(await textOf(page.panel('Sale: phone')), /1 of 2 left/);
  page.check();
});

t.test(
  'of many sales it shows those that need attention, counts the rest, and tells of a lost catalogue',
  async (t) => {
    const [shop, redis] = [await startShop(t), await startRedis(t)];
    const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url }));
    const starts = (index) => (index < 100 ? undefined : '2099-01-01T00:00:00Z');
    const sale = (_, index) => ({ name: `s${index}`, sku: `p${index}`, stock: 2, starts_at: starts(index) });
    await importSales(gateway, Array.from({ length: 1100 }, sale));
    await buy(gateway, 'ann', { sku: 'p50', status: 500 });
    await until(async () => (await gateway.metric('sluice_sales_active')) === 0);

    const page = await visit(t, gateway, PHONE);
    await shows(t, page.panel('Other sales'), /1,099 more than those below not started 1,000 open 99$/);
    await shows(t, page.getByRole('alert'), /s50 has 1 unit in doubt.$/);
    await shows(t, page.panel('Sale: phone'), /2 of 2 left/);

    for (let index = 0; index < 22; index++) await buy(gateway, 'ann', { sku: `p${index}`, status: 500 });
    await shows(t, page.panel('Other sales'), /1,098 more .* 20 more sales in need of attention/);
    await shows(t, page.getByRole('alert'), / 23 sales have units in doubt.$/);
    t.equal(await page.panel(/^Sale: /).count(), 3);
    t.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, 'it fits a phone');

    await redis.kill();
    await shows(t, page.getByRole('alert'), /The catalogue of sales cannot be read/);
    await shows(t, page.panel('Other sales'), /not started 1,000 unknown 98/);
    page.check();
    const newcomer = await visit(t, await startGateway(t, saleConfig({ shop, redis: redis.url, sales: undefined })));
    await shows(t, newcomer.getByRole('alert'), /never read the catalogue/);
    await shows(t, newcomer.panel('Sales'), /not been read/);
  },
);
