import t from 'tap';
import { barriersOf, NARROW } from '../support/accessibility.js';
import { adminWithRoles, callAs, tokenOf } from '../support/admin-access.js';
import { startBrowser } from '../support/browser.js';
import { startGateway } from '../support/gateway.js';
import { buy, pay, saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';
import { openWarRoom, shows, textOf } from '../support/war-room.js';

// The war room's views beside the overview, on one gateway with 10,000 sales.

const MARKUP = '<img>';

const browser = await startBrowser(t);
const shop = await startShop(t, ({ headers }, response) =>
  response.writeHead(Number(headers['x-status'] ?? 200)).end(JSON.stringify({ id: headers['x-order'] })),
);
const config = { shop, admin: adminWithRoles(), switches: { reviews: 'on' }, campaigns: { spring: { per_user: 5 } } };
const gateway = await startGateway(t, saleConfig({ ...config, sale: { stock: 100 } }));
const holding = await startGateway(
  t,
  saleConfig({ shop, sale: { stock: 9 }, on_success: 'hold', gate: { success: { status: 200, order: 'id' } } }),
);

const api = async (request, json) => (await callAs(gateway, 'admin', request, { json })).json;
const saleOf = (_, index) => ({
  ...{ name: `s${String(index).padStart(4, '0')}`, sku: `p${index}`, stock: index + 1 },
  ...(index >= 9000 && { starts_at: '2099-01-01T00:00:00Z' }),
  ...(index % 250 === 1 && { campaign: 'spring' }),
});
await api('POST /v1/sales/import', Array.from({ length: 9999 }, saleOf));
await buy(gateway, 'ann', { sku: 'p7777', status: 500 });
await api('POST /v1/sales/s0500/pause');
await until(async () => (await api('GET /war-room/figures?fresh=true')).troubles.length === 2);

const visit = (t, role, at, options) => openWarRoom(t, browser, gateway, { token: tokenOf(role), at, ...options });
const click = (page, name) => page.getByRole('button', { name, exact: true }).dblclick();
const timesSent = (page, pattern) => page.urls.filter((url) => pattern.test(url)).length;

t.test('the table has trouble first, and is searched, filtered, sorted and paged', async (t) => {
  const page = await visit(t, 'read', '#/sales');
  const table = page.panel('Sales');
  await shows(t, table.locator('tbody'), /^s7777 open in doubt: 1 7,777 of 7,778 0 1 s0500 paused 501 of 501/);
  await shows(t, table, /1 to 25 of 10,000/);
  t.ok((await page.evaluate(() => document.documentElement.scrollHeight)) < 1500, 'the page is short');
  t.ok(JSON.stringify(await api('GET /war-room/sales')).length < 8000, 'and so is what it reads');

  await page.press('Left');
  await shows(t, table.locator('tbody'), /^s9998 not started 9,999 of/);
  await table.getByLabel('State').selectOption('open');
  await shows(t, table, /s8999 .* 1 to 25 of 9,000/);
  await page.press('Next');
  await shows(t, table.locator('tbody'), /^s8974 /);
  await shows(t, page.getByRole('alert'), /s7777 has 1 unit in doubt/);

  await table.getByRole('link', { name: 's8974' }).press('Enter');
  await shows(t, page.panel('Sale: s8974'), /8,975 of 8,975 left/);
  await page.reload();
  await shows(t, page.panel('Settings'), /sku p8974/);
  await page.goBack();
  await shows(t, table, /s8974 .* 26 to 50 of 9,000/);

  await table.getByLabel('Name or SKU').fill('P432');
  await shows(t, table, /s4329 .* s0432 .* 1 to 11 of 11/);
  t.notMatch(page.url(), /p432/i, 'what is typed stays out of the address');
  await table.getByLabel('Trouble').selectOption('any');
  await shows(t, table, /No sale matches/);
  t.match(await api('GET /war-room/sales?page=999'), { page: 400, offset: 9975 });
  t.match(await api('GET /war-room/sales?sort=size'), { status: 400 });
  t.notOk((await api('GET /v1/sales/s8974/timeline')).from, 'looking at a sale gives it no ledger');
  page.check();
});

t.test('each role sees only the controls that it may use', async (t) => {
  for (const [role, name, controls] of [
    ['read', 'rita', []],
    ['operate', 'otto', ['Confirm', 'Pause', 'Release', 'Restock', 'Pause the campaign', 'Resume the campaign', 'on']],
  ]) {
    const page = await visit(t, role, '#/sales/s7777');
    const seen = new Set();
    for (const [at, text] of [
      ['#/sales/s7777', /Did the shop take the order/],
      ['#/sales?campaign=spring', /has 40 sales/],
      ['#/', /reviews/],
      ['#/import', /needs the role admin/],
    ]) {
      await page.goto(`${gateway.adminUrl}/${at}`);
      await shows(t, page.getByRole('main'), text);
      const buttons = page.locator('main button:not(.sorts *, .pager *, .choice *), main input[type=checkbox]');
      for (const label of await buttons.allInnerTexts()) seen.add(label || 'checkbox');
    }
    t.same([...seen].sort(), role === 'read' ? [] : [...controls, 'Resume', 'checkbox'].sort(), role);
    t.equal(await textOf(page.getByRole('navigation')), `Overview Sales Audit Find ${name} role: ${role} Sign out`);
    page.check();
  }
});

t.test('an operator restocks, and pauses and resumes a campaign, and the audit log tells of it', async (t) => {
  const page = await visit(t, 'operate', '#/sales/s0001');
  await page.getByLabel('New total stock').fill('12');
  await click(page, 'Restock');
  await shows(t, page.getByRole('dialog'), /from 2 to 12\? .* leaves 12 units on sale, in place of 2/);
  await click(page, 'Set the stock');
  await shows(t, page.panel('Sale: s0001'), /12 of 12 left/);
  await shows(t, page.panel('Timeline'), /Stock set to 12/);
  t.equal(timesSent(page, /restock$/), 1);

  await api('POST /v1/sales/s0251/pause');
  await page.getByRole('link', { name: 'spring' }).click();
  await page.press('Pause the campaign spring');
  await shows(t, page.getByRole('dialog'), /Pause the 40 sales of spring/);
  await click(page, 'Pause');
  await shows(t, page.getByRole('status'), /Paused 39 sales of spring. Already so, or ended: 1/);
  await shows(t, page.getByRole('alert'), /41 sales are paused/);
  t.equal((await buy(gateway, 'bob', { sku: 'p8751' })).reason, 'switched_off');
  t.equal((await api('GET /v1/sales/s0002')).paused, false);
  await page.press('Resume the campaign spring');
  await page.press('Resume');
  await shows(t, page.getByRole('status'), /Resumed 40 sales/);
  t.equal((await buy(gateway, 'bob', { sku: 'p8751' })).status, 200);
  t.match(await api('POST /v1/campaigns/spring/resume?after=s9001'), { changed: 0, unchanged: 3, next: null });
  t.match(await api('POST /v1/campaigns/autumn/pause'), { status: 404 });

  await page.getByRole('link', { name: 'Audit' }).click();
  const log = page.panel('Audit log');
  await shows(t, log, /otto operate · by page .* campaign spring .* sale s0001 .* stock: 2 → 12/);
  for (let stock = 1; stock <= 25; stock++) await api('POST /v1/sales/s0003/restock', { stock });
  await page.reload();
  await shows(t, log.locator('tbody'), /^(?!.*s0001).*stock: 24 → 25/);
  await page.press('Older');
  await shows(t, log, /stock: 2 → 12 .* Page 2/);
  page.check();
});

t.test('an import applies what was previewed, once, or nothing', async (t) => {
  const page = await visit(t, 'admin', '#/import');
  const panel = page.panel('Import sales');
  const choose = (text) =>
    panel.getByLabel('File of sales').setInputFiles({ name: 'a.csv', mimeType: 'text/csv', buffer: Buffer.from(text) });
  await choose(`name,sku,stock\nlamp,l,${MARKUP}\n`);
  await shows(t, panel, /Nothing can be imported .* Line 2: .*<img>/);

  await choose('name,sku,stock,starts_at\nlamp,l,5,2099-03-01 10:00\ns0004,p4,50,\n');
  await shows(t, panel, /Line 2: .*zone/);
  await panel.getByLabel('Time zone').selectOption('Asia/Shanghai');
  await shows(t, panel, /1 to add, 1 to change.* s0004: stock: 5 -> 50/);
  await shows(t, panel, /lamp: stock: 5, starts_at: 2099-03-01.02:00.*, ends_at: none/);
  await api('POST /v1/sales/s0004/restock', { stock: 70 });
  await page.press('Import 2 sales from a.csv');
  await shows(t, page.getByRole('status'), /Nothing was imported. The sales have changed/);
  t.equal((await api('GET /v1/sales/lamp')).status, 404);

  await shows(t, panel, /s0004: stock: 70 -> 50/);
  await click(page, 'Import 2 sales from a.csv');
  await shows(t, page.getByRole('status'), /Added 1 sale, and changed 1/);
  t.match(await api('GET /v1/sales/lamp'), { stock: 5, starts_at: '2099-03-01T02:00:00.000Z' });
  t.equal(timesSent(page, /dry_run=false/), 2);
  page.check();
});

t.test('doubts are settled a page at a time, and what was not settled is reported', async (t) => {
  const claims = [];
  for (let count = 0; count < 28; count++) claims.push((await buy(gateway, `u${count}`, { status: 500 })).claim);
  const page = await visit(t, 'operate', '#/sales/phone');
  await page.getByLabel('25 orders in doubt on this page').check();
  await page.press('Next');
  await shows(t, page.panel('Claims'), /3 orders in doubt on this page 0 selected/);
  await page.press('Previous');
  await page.getByLabel('25 orders in doubt on this page').check();
  await page.getByLabel(claims[2], { exact: true }).uncheck();
  await page.press('Release the selected claims');
  await shows(t, page.getByRole('dialog'), /Put 24 units back on sale\? 24 orders in doubt: .* this oversells/);

  // One is paid for while the question is open, and another just before its own request arrives.
  await api(`POST /v1/claims/${claims[0]}/confirm`);
  await page.route(`**/${claims[1]}/release`, async (route) => {
    await api(`POST /v1/claims/${claims[1]}/confirm`);
    await route.continue();
  });
  await page.route(`**/${claims[3]}/release`, (route) =>
    route.fulfill({ status: 503, json: { detail: 'It is frozen.' } }),
  );
  await click(page, 'Release 24 claims');
  await shows(t, page.getByRole('status'), /Released 21 of 24 claims. Left alone.*: 2. Failed: 1. It is frozen/);
  t.equal(timesSent(page, /release$/), 24);
  await shows(t, page.panel('Sale: phone'), /sold 2 held 0 in doubt 5 available 93/);
  await shows(t, page.panel('Timeline'), /claimed 28 sold 2/);
  await page.getByLabel('State of the claims').selectOption('sold');
  await shows(
    t,
    page.panel('Claims').locator('tbody'),
    new RegExp(`^${claims[0]} sold 1 \\S+ ${claims[1]} sold 1 \\S+$`),
  );
  page.check();
});

t.test('an answer to a question that has been overtaken changes nothing', async (t) => {
  const { claim } = await buy(gateway, 'eve', { sku: 'p9', status: 500 });
  const page = await visit(t, 'operate', '#/sales/s0009');
  await page.press(`Confirm ${claim}`);
  await api(`POST /v1/claims/${claim}/release`);
  await page.press('Confirm');
  await shows(t, page.getByRole('status'), /The claim has changed meanwhile/);

  await page.getByLabel('New total stock').fill('12');
  await page.press('Restock');
  await api('POST /v1/sales/s0009/adjust', { delta: -8, key: 'till' });
  await page.press('Set the stock');
  await shows(t, page.getByRole('status'), /The stock has changed meanwhile/);
  t.match(await api('GET /v1/sales/s0009'), { stock: 2, sold: 0 });
  page.check();
});

t.test('the search box says where an order is, and keeps the id to itself', async (t) => {
  const buyer = 'a-secret-session';
  const { claim } = await holding.send('/orders', { user: buyer, json: { sku: '42' }, headers: { 'x-order': MARKUP } });
  const page = await openWarRoom(t, browser, holding);
  const found = page.panel('Where is the order?');
  const find = async (id) => {
    await page.getByRole('searchbox').fill(id);
    await page.keyboard.press('Enter');
  };
  await find(` ${buyer} `);
  await shows(t, found, /The buyer with this id .* 1 unit of phone · order <img> .* waits for its payment/);
  t.notMatch(await page.evaluate(() => JSON.stringify([location.href, sessionStorage, localStorage])), /secret/);
  t.equal(await page.locator('main img').count(), 0);
  await find(`#${MARKUP}`);
  await shows(t, found, /The order with this id 1 claim held/);
  await find('nobody?#/');
  await shows(t, found, /Sluice knows no buyer, order or claim/);

  await page.route('**/v1/orders/*', (route) => route.abort(), { times: 1 });
  await find('nobody');
  await shows(t, found, /This answer is incomplete.* there may be something/);

  await pay(holding, buyer, { status: 500 });
  await find(claim);
  await shows(t, found, /The claim with this id .* does not know whether/);
  await found.getByRole('link', { name: 'phone' }).click();
  await page.getByLabel('1 payment in doubt on this page').check();
  await page.press('Confirm the selected claims');
  await shows(t, page.getByRole('dialog'), /1 payment in doubt: Do this if the payment for it went through/);
  await page.press('Confirm 1 claim');
  await shows(t, page.panel('Sale: phone'), /sold 1 held 0 in doubt 0/);
  page.check();
});

t.test('every view is accessible, and fits the narrowest phone', async (t) => {
  const page = await visit(t, 'admin', '', NARROW);
  await page.getByRole('searchbox').fill('ann');
  await page.keyboard.press('Enter');
  for (const [at, text] of [
    ['#/find', /1 unit of s7777/],
    ['#/', /Funnel/],
    ['#/sales', /1 to 25/],
    ['#/sales/s7777', /First claim .* Did the shop/],
    ['#/import', /spreadsheet/],
    ['#/audit', /by api/],
  ]) {
    await page.goto(`${gateway.adminUrl}/${at}`);
    await shows(t, page.getByRole('main'), text);
    t.same(await barriersOf(page), [], at);
  }
  page.check();
});
