// One catalogue on every gateway, through outages, restarts and a loss of Redis.
import t from 'tap';
import { putSale, removeSale } from '../../support/catalogue.js';
import { sluice, spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const DURABLE = { args: ['--appendonly', 'yes', '--appendfsync', 'always'] };
const PHONE = { sku: '42', stock: 3 };
const ORDINARY = { sku: '7' };

/** A config that has no sales. */
async function setUp(t, { server, ...options } = {}) {
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t, server)]);
  return { shop, redis, config: saleConfig({ shop, redis: redis.url, sales: undefined, ...options }) };
}

const ordersOfPhone = (shop) => shop.seen.filter(({ body }) => body.includes('"42"')).length;
const crowd = (gateways, size) => inParallel(size, 8, (user) => buy(gateways[user % gateways.length], `crowd-${user}`));
const isRead = async (gateway, up = true) => (await gateway.metric('sluice_catalogue_up')) === Number(up);
const answers = (gateway, user, result, options) =>
  until(async () => (await buy(gateway, user, options)).result === result);

t.test('a sale that one gateway was given is guarded by all', async (t) => {
  const { shop, config } = await setUp(t);
  const gateways = await Promise.all([startGateway(t, config), spawnGateway(t, { ...config, workers: 2 })]);
  t.match(await buy(gateways[1], 'early', ORDINARY), { status: 200, claim: undefined });
  await putSale(gateways[0], 'phone', PHONE);
  await crowd(gateways, 30);
  t.equal(ordersOfPhone(shop), 3);
  t.same(await units(gateways[1]), [0, 0, 0, 3]);
});

t.test("a sale in only one gateway's file is guarded by all", async (t) => {
  const { shop, config } = await setUp(t);
  const other = await startGateway(t, config);
  const owner = await startGateway(t, { ...config, sales: { phone: { ...PHONE, stock: 1 } } });
  t.equal((await buy(owner, 'first')).status, 200);
  t.same(tally((await crowd([other], 6)).map(({ result }) => result)), { sold_out: 6 });
  t.equal(ordersOfPhone(shop), 1);
});

t.test('a gateway that was suspended while a sale began does not pass its product', async (t) => {
  const { shop, config } = await setUp(t);
  const [gateway, suspended] = await Promise.all([startGateway(t, config), spawnGateway(t, config)]);
  await inParallel(8, 8, (user) => buy(suspended, `${user}`, ORDINARY));
  suspended.child.kill('SIGSTOP');
  const putting = putSale(gateway, 'phone', { ...PHONE, stock: 1 });
  await until(() => gateway.metric('sluice_catalogue_sales'));
  await answers(gateway, 'first', 200);
  const waiting = crowd([suspended], 8);
  await putting;
  suspended.child.kill('SIGCONT');
  await waiting;
  t.equal(ordersOfPhone(shop), 1);
  t.ok(await answers(suspended, 'last', 'sold_out'));
});

t.test('a new sale grants nothing while a live gateway has yet to read it', async (t) => {
  const { redis, config } = await setUp(t);
  const gateway = await startGateway(t, config);
  const workers = 'sluice:{:catalogue}:v1:workers';
  const showLife = () =>
    redis.call('HSET', workers, 'slow/0', JSON.stringify({ until: Date.now() + 6000, seq: 0, file: '' }));
  await showLife();
  const renewing = setInterval(showLife, 200);
  t.teardown(() => clearInterval(renewing));
  const putting = putSale(gateway, 'phone', PHONE);
  await until(() => gateway.metric('sluice_catalogue_sales'));
  t.equal((await buy(gateway, 'a')).result, 'store_unavailable');
  clearInterval(renewing);
  await redis.call('HDEL', workers, 'slow/0');
  await putting;
  t.equal((await buy(gateway, 'a')).status, 200);
});

t.test('a gateway keeps its catalogue through an outage and a restart', async (t) => {
  const { shop, redis, config } = await setUp(t, { server: DURABLE });
  const first = await startGateway(t, config);
  await putSale(first, 'phone', PHONE);
  await redis.kill();
  await until(() => isRead(first, false));
  t.equal((await buy(first, 'a')).result, 'store_unavailable');
  await first.stop();
  const again = await startGateway(t, first.file);
  t.equal((await buy(again, 'a')).result, 'store_unavailable');
  t.equal((await buy(again, 'a', ORDINARY)).status, 200);
  t.equal(ordersOfPhone(shop), 0);
  await redis.start();
  t.ok(await answers(again, 'a', 200));
});

t.test(
  'a gateway that has never had the catalogue refuses on guarded routes, even if Redis returns empty',
  async (t) => {
    const { shop, redis, config } = await setUp(t);
    const old = await startGateway(t, config);
    await putSale(old, 'phone', { ...PHONE, starts_at: '2099-01-01T00:00:00Z' });
    await redis.kill();
    const fresh = await startGateway(t, config);
    t.equal((await buy(fresh, 'a', ORDINARY)).result, 'store_unavailable');
    t.equal((await pay(fresh, 'a')).result, 'store_unavailable');
    t.equal((await fresh.send('/page')).status, 200);
    await redis.start();
    await answers(fresh, 'a', 'not_started');
    t.equal(ordersOfPhone(shop), 0);
    t.equal((await buy(fresh, 'a', ORDINARY)).status, 200);
  },
);

for (const isRunning of [true, false]) {
  t.test(`the catalogue survives a loss of Redis while the gateway is ${isRunning ? 'up' : 'down'}`, async (t) => {
    const { shop, redis, config: automatic } = await setUp(t);
    const config = { ...automatic, recovery: 'manual' };
    let gateway = await startGateway(t, config);
    await putSale(gateway, 'phone', PHONE);
    await putSale(gateway, 'removed', { sku: '7', stock: 1 });
    await removeSale(gateway, 'removed');
    await buy(gateway, 'a');
    if (!isRunning) await gateway.stop();
    await redis.call('FLUSHALL');
    if (!isRunning) gateway = await startGateway(t, gateway.file);
    await answers(gateway, 'b', 'sale_frozen');
    await until(() => redis.call('EXISTS', 'sluice:{:catalogue}:v1:log'));

    const newcomer = await startGateway(t, config);
    t.equal((await buy(newcomer, 'b')).result, 'sale_frozen');
    t.match(await buy(newcomer, 'b', ORDINARY), { status: 200, claim: undefined });
    t.match(await sluice(['sale', 'recover', 'phone', '-c', gateway.file, '--complete']), { code: 0 });
    await answers(newcomer, 'b', 200);
    await answers(gateway, 'c', 200);
    await answers(newcomer, 'd', 'sold_out');
    t.equal(ordersOfPhone(shop), 3);
  });
}

t.test('an edit survives the restore of an older snapshot', async (t) => {
  const { redis, config } = await setUp(t);
  const gateway = await startGateway(t, config);
  await putSale(gateway, 'phone', PHONE);
  await redis.call('SAVE');
  await putSale(gateway, 'phone', { ...PHONE, starts_at: '2099-01-01T00:00:00Z' });
  await redis.kill();
  await redis.start();
  await until(() => gateway.logged(/lost a part of the catalogue/)[0]);
  t.equal((await buy(await startGateway(t, config), 'a')).result, 'not_started');
});

onBothLedgers(t, 'a sale from the API, and its holds, outlive a crash', async (t, ledger) => {
  const shop = await startShop(t);
  const first = await spawnGateway(t, saleConfig({ shop, ...ledger, on_success: 'hold', sales: undefined }));
  await putSale(first, 'phone', { ...PHONE, stock: 1 });
  await buy(first, 'a');
  await first.kill();
  const again = await startGateway(t, first.file);
  t.equal((await buy(again, 'b')).result, 'all_held');
  t.equal((await pay(again, 'a')).status, 200);
  t.same(await units(again), [0, 0, 0, 1]);
});
