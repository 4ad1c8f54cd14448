// With many sales, only those in use are polled. The others must still be right.
import { readdirSync } from 'node:fs';
import t from 'tap';
import { importSales, putSale } from '../../support/catalogue.js';
import { sluice, spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const SALES = 30;

/** The sales `s0`, `s1` and so on, whose SKUs are `p0`, `p1` and so on. */
async function setUp(t, { sale, start = startGateway, size = 1, ...options }) {
  const shop = await startShop(t);
  const config = saleConfig({ shop, sales: undefined, ...options });
  const gateways = await inParallel(size, size, () => start(t, config));
  const sales = Array.from({ length: SALES }, (_, index) => ({
    name: `s${index}`,
    sku: `p${index}`,
    stock: 1,
    ...sale,
  }));
  await importSales(gateways[0], sales);
  return { shop, gateway: gateways[0], gateways };
}

const idle = (gateway) => until(async () => (await gateway.metric('sluice_sales_active')) === 0);
const P1 = { sku: 'p1' };

onBothLedgers(t, 'an idle sale has no series and no open file, and still refuses by itself', async (t, ledger) => {
  const { gateway } = await setUp(t, { ...ledger, start: spawnGateway });
  const descriptors = () => readdirSync(`/proc/${gateway.child.pid}/fd`).length;
  const before = process.platform === 'linux' && descriptors();
  await inParallel(SALES, 4, (index) => buy(gateway, 'a', { sku: `p${index}` }));
  await idle(gateway);
  if (before) t.ok(await until(() => descriptors() < before + SALES / 2));
  t.notMatch((await gateway.admin('/metrics')).text, /sale="\w/);
  t.equal((await buy(gateway, 'b', P1)).result, 'sold_out');
  t.equal(await gateway.metric('sluice_sales_active'), 0);
});

onBothLedgers(t, "an idle sale's hold can be paid for, or lapses and tells the webhook", async (t, ledger) => {
  const receiver = await startShop(t);
  const events = { webhook: { url: receiver.url, secret: `whsec_${Buffer.alloc(24).toString('base64')}` } };
  const { gateway } = await setUp(t, { ...ledger, events, on_success: 'hold', timeout: '1s', sale: { hold: '5s' } });
  await putSale(gateway, 's2', { sku: 'p2', stock: 1, hold: '1h' });
  await Promise.all([buy(gateway, 'a', P1), buy(gateway, 'b', { sku: 'p2' })]);
  await until(() => receiver.seen.some(({ body }) => JSON.parse(body).type === 'claim.expired'));
  await idle(gateway);
  t.match(await pay(gateway, 'b'), { status: 200, claim: /^s2\./ });
  t.equal((await buy(gateway, 'c', P1)).status, 200);
  t.same(await units(gateway, 's2'), [0, 0, 0, 1]);
});

t.test('an idle sale keeps its series while it has a claim in doubt', async (t) => {
  const { gateway } = await setUp(t, {});
  await buy(gateway, 'a', { ...P1, status: 500 });
  await idle(gateway);
  t.equal(await gateway.metric('sluice_stock_units', { sale: 's1', state: 'in_doubt' }), 1);
});

t.test('a gateway hears of a restock of a sale that is idle and sold out', async (t) => {
  const { gateways } = await setUp(t, { redis: (await startRedis(t)).url, size: 2 });
  const [seller, other] = gateways;
  await buy(seller, 'a', P1);
  await idle(seller);
  await other.admin('/v1/sales/s1/restock', { json: { stock: 2 } });
  t.ok(await until(async () => (await buy(seller, 'b', P1)).status === 200));
  t.equal((await buy(other, 'c', P1)).result, 'sold_out');
});

t.test('a loss of Redis freezes a sale that another gateway sold from, and none that was never used', async (t) => {
  const redis = await startRedis(t);
  const { gateways } = await setUp(t, { redis: redis.url, size: 2, sale: { stock: 2 }, recovery: 'manual' });
  await buy(gateways[0], 'a', P1);
  await gateways[0].stop();
  await redis.call('FLUSHALL');
  t.ok(await until(async () => (await buy(gateways[1], 'b', P1)).result === 'sale_frozen'));
  t.ok(await until(async () => (await buy(gateways[1], 'b', { sku: 'p2' })).claim));
});

t.test("a command's restock of a sale that no gateway has used survives a loss of Redis", async (t) => {
  const redis = await startRedis(t);
  const { gateway } = await setUp(t, { redis: redis.url, sale: { stock: 9 }, recovery: 'manual' });
  const run = (...args) => sluice(['sale', ...args, '-c', gateway.file]);
  await run('restock', 's1', '2');
  await until(() => redis.call('HLEN', 'sluice:{s1}:gateways'));
  await idle(gateway);
  await redis.call('FLUSHALL');
  await until(() => gateway.metric('sluice_sale_frozen'));
  t.match(await run('recover', 's1', '--complete'), { code: 0 });
  t.same(await units(gateway, 's1'), [2, 0, 0, 0]);
});

t.test("a file's idle sale that should be under way, and that Redis has never had, shows as frozen", async (t) => {
  const sales = Array.from({ length: SALES }, (_, index) => [`s${index}`, { sku: `p${index}`, stock: 1 }]);
  sales[1][1].starts_at = '2020-01-01T00:00:00Z';
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t)]);
  const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url, sales: Object.fromEntries(sales) }));
  t.equal(await until(() => gateway.metric('sluice_sale_frozen')), 1);
  t.equal((await buy(gateway, 'a', P1)).result, 'sale_frozen');
});

t.test('an old copy of the catalogue does not refill a sale that another gateway has sold from since', async (t) => {
  const redis = await startRedis(t);
  const { gateways } = await setUp(t, { redis: redis.url, size: 2 });
  const [away, seller] = gateways;
  await putSale(away, 's2', { sku: 'p2', stock: 1, starts_at: '2099-01-01T00:00:00Z' });
  await away.stop();
  await until(async () => (await buy(seller, 'a', P1)).status === 200);
  await seller.stop();
  await redis.call('FLUSHALL');
  t.match(await sluice(['sale', 'status', 's1', '-c', away.file]), { stdout: /frozen/ });
  const again = await startGateway(t, away.file);
  t.equal((await buy(again, 'b', P1)).result, 'sale_frozen');
  t.match((await again.admin('/v1/sales/s2')).json, { frozen: false, available: 1 });
});

t.test('sales that open in the same second each sell exactly their stock', async (t) => {
  const starts_at = new Date(Date.now() + 3000).toISOString();
  const { shop, gateways } = await setUp(t, {
    redis: (await startRedis(t)).url,
    size: 2,
    sale: { stock: 2, starts_at },
  });
  await inParallel(SALES * 4, 40, (user) =>
    until(async () => {
      const { result } = await buy(gateways[user % 2], `${user}`, { sku: `p${user >> 2}` });
      return result === 200 || result === 'sold_out';
    }),
  );
  const sold = tally(shop.seen.map(({ body }) => JSON.parse(body).sku));
  t.same(Object.values(sold), Array(SALES).fill(2));
});
