import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { span } from '../../dist/src/cli/sale/report/format.js';
import { PeriodCounter } from '../../dist/src/ledger/search/timeline.js';
import { barriersOf, NARROW } from '../support/accessibility.js';
import { startBrowser } from '../support/browser.js';
import { runCommand } from '../support/commands.js';
import { startDatabase } from '../support/database.js';
import { startGateway } from '../support/gateway.js';
import { buyPatiently, recordedSale } from '../support/recorded.js';
import { buy, pay, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { manualClock, until } from '../support/wait.js';

const command = ({ file }, ...args) => runCommand(['sale', ...args], { cwd: dirname(file) });

/** The page's markup, and its words with single spaces. */
async function report(gateway, ...flags) {
  const { code, stderr } = await command(gateway, 'report', 'phone', ...flags);
  if (code !== 0) throw new Error(stderr);
  const markup = readFileSync(join(dirname(gateway.file), 'phone-report.html'), 'utf8');
  return {
    markup,
    text: markup
      .replace(/<style>[^<]*|<[^>]*>/g, ' ')
      .replace(/\s+/g, ' ')
      .replaceAll('&#39;', "'"),
  };
}

t.test('a report tells how a sale went, before and after it is archived', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock(Date.parse('2026-01-01T00:00:00Z'))];
  const sale = { stock: 2, hold: '1m', starts_at: '2026-01-01T00:00:10Z' };
  const gateway = await startGateway(t, saleConfig({ shop, on_success: 'hold', sale }), { clock });
  clock.advance(12_000);
  await buy(gateway, 'refused', { status: 400 });
  await until(async () => (await units(gateway))[0] === 2);
  await buy(gateway, 'ann');
  clock.advance(3000);
  await buy(gateway, 'idle');
  await pay(gateway, 'ann', { status: 500 });
  await until(async () => (await units(gateway))[2] === 1);
  t.match(
    (await report(gateway)).text,
    /is not over.*Sold out after Not reached.*Still in doubt, and to be settled: 1 claim/,
  );

  const [doubt] = (await gateway.admin('/v1/buyers/ann')).json.claims;
  await gateway.admin(`/v1/claims/${doubt.id}/confirm`, { json: {} });
  clock.advance(70_000);
  await units(gateway);
  await buy(gateway, 'bob');
  await pay(gateway, 'bob');
  await until(async () => (await units(gateway))[3] === 2);
  const facts = [
    'Units sold 2 of 2 Every unit taken after 5 s Sold out after 1 min 15 s Buyers with a claim 4',
    "Times count from the sale's start, at 2026-01-01 08:00:10",
    'How many requests came, and which layer refused them, is unknown',
    'Got a claim 4 100.0% Became an order 2 50.0% Sold 2 50.0%',
    'Expired: the hold ran out 1 1',
    'Fell into doubt, for lack of a clear answer from the shop: 1 unit',
    'Sold out 2026-01-01 08:01:25 2',
  ];
  const missingIn = ({ text }) => facts.filter((fact) => !text.includes(fact));
  const live = await report(gateway, '--zone', 'Asia/Shanghai');
  t.same(missingIn(live), [], live.text);
  t.notMatch(live.markup, new RegExp(`is not over|${doubt.buyer}`));

  await gateway.stop();
  t.equal((await command(gateway, 'archive', 'phone', '--out', 'phone.json')).code, 0);
  t.match(await command(gateway, 'report', 'phone'), { code: 1, stderr: /has been archived; add --archive FILE/ });
  t.same(missingIn(await report(gateway, '--archive', 'phone.json', '--zone', 'GMT+8')), []);

  const file = join(dirname(gateway.file), 'phone.json');
  const { timeline, ...archive } = JSON.parse(readFileSync(file, 'utf8'));
  writeFileSync(file, JSON.stringify(archive));
  const old = await report(gateway, '--archive', file);
  t.match(old.text, /taken after Unknown Sold out after 1 min 15 s or more.*when it was claimed.*has no timeline/);

  timeline.changes[0].type = '<img src=x>';
  writeFileSync(file, JSON.stringify({ ...archive, timeline }));
  const page = await (await startBrowser(t)).open(t, NARROW);
  await page.setContent((await report(gateway, '--archive', file)).markup);
  t.equal(await page.getByText('<img src=x>').count(), 1);
  t.same(await barriersOf(page), []);

  writeFileSync(file, JSON.stringify({ ...archive, claims: [null] }));
  t.match(await command(gateway, 'report', 'phone', '--archive', file), { code: 1, stderr: /is damaged/ });
});

t.test('an archived sale is read from the database, and a wrong Prometheus is an error', async (t) => {
  const shop = await startShop(t);
  const { config } = await recordedSale(t, await startDatabase(t, 'postgres'), { shop, sale: { stock: 1 } });
  const gateway = await startGateway(t, config);
  await until(async () => (await buyPatiently(gateway, 'ann')).status === 200);
  await until(async () => (await command(gateway, 'archive', 'phone')).code === 0);
  t.match((await report(gateway)).text, /1 of 1 .* Sold out after [\d.]+ s Buyers.*From the claims in the database/);

  const url = shop.url.replace('//', '//me:hidden@');
  const { code, stderr } = await command(gateway, 'report', 'phone', '--prometheus', url);
  t.same(
    [code, stderr.trim().replace(/^\w+: /, '')],
    [1, `cannot ask Prometheus at ${shop.url}: it answered 200, with no series`],
  );
  t.equal(shop.seen.at(-1).headers.authorization, `Basic ${btoa('me:hidden')}`);
});

t.test('periods grow to stay few, and lose no unit', async (t) => {
  const counter = new PeriodCounter();
  for (let second = 0; second < 4000; second++) counter.add(second * 1000, 'sold', 2);
  const { period_ms, periods } = counter;
  t.same([period_ms, periods.length, new Set(periods.map(({ sold }) => sold))], [10_000, 400, new Set([20])]);
});

t.test('a span is shown in its two largest units', async (t) => {
  const spans = [0, 42, 1250, 59_990, 3_601_000, 90_061_000].map(span);
  t.same(spans, ['0 s', '0.042 s', '1.3 s', '1 min', '1 h', '1 d 1 h']);
});
