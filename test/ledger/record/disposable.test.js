import { readdirSync } from 'node:fs';
import { dirname } from 'node:path';
import t from 'tap';
import { FIRST_SHARED_TABLES } from '../../../dist/src/ledger/record/database/sql/shared/definitions.js';
import { putSale } from '../../support/catalogue.js';
import { csvFile, runCommand } from '../../support/commands.js';
import { connectDatabase, startDatabase } from '../../support/database.js';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import {
  addSales,
  answered,
  claimOf,
  DURABLE,
  notify,
  order,
  payAs,
  programmeConfig,
  reaches,
  sendOrder,
  startProgrammeShop,
  webhook,
} from '../../support/programme.js';
import { startRedis } from '../../support/redis.js';
import { buy, saleConfig, units } from '../../support/sale.js';
import { testSharedTables } from '../../support/shared-tables-contract.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

// Gateways that have a database, and keep nothing on their disks. Each one starts in a new, empty folder.

const postgres = await startDatabase(t, 'postgres');
const servers = { postgres, mysql: await startDatabase(t, 'mysql') };
t.jobs = 3;

async function setUp(t, { server = postgres, redisOptions, ...options } = {}) {
  const [shop, redis, database] = await Promise.all([
    startProgrammeShop(t),
    startRedis(t, redisOptions),
    server.createDatabase(),
  ]);
  const stores = { redis: redis.url, database: database.url };
  const count = async (table) => Number((await database.query(`select count(*) as n from sluice_${table}`))[0].n);
  return { shop, redis, database, stores, count, config: programmeConfig({ shop, ...stores, ...options }) };
}

const filesOf = ({ file }) => readdirSync(dirname(file));
const keysOf = async (gateway, sale) => (await gateway.admin(`/v1/sales/${sale}`)).json;
const hasLapsed = ({ expires_at }) => until(() => Date.now() > new Date(expires_at).getTime());

/** Returns the function that takes one group of keys back to this moment, as the failover of one cluster node can. */
async function snapshotOf(redis, tag) {
  const keys = () => redis.call('KEYS', `sluice:{:${tag}}:*`);
  const script = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('COPY', key, 'saved:' .. key) end`;
  await redis.call('EVAL', script, 0, `sluice:{:${tag}}:*`);
  return async () => {
    await redis.call('DEL', ...(await keys()));
    for (const key of await redis.call('KEYS', 'saved:*')) await redis.call('RENAME', key, key.slice('saved:'.length));
  };
}

for (const [dialect, server] of Object.entries(servers)) {
  t.test(`the shared tables keep their contract (${dialect})`, async (t) => {
    const { url } = await server.createDatabase();
    const database = await connectDatabase(t, url);
    testSharedTables(t, async () => {
      await database.run(async ({ db }) => {
        for (const { name } of FIRST_SHARED_TABLES) await db.deleteFrom(name).execute();
      });
      return database;
    });
  });

  t.test(`a payment that a dead gateway owed gets its unit before another buyer can (${dialect})`, async (t) => {
    // A payment waits as a report for a sale from the API, and as a command for one from the file.
    const phone = { sku: 'phone', stock: 1, hold: '3s' };
    const sales = dialect === 'mysql' ? { phone } : undefined;
    const { redis, config, count } = await setUp(t, { server, redisOptions: DURABLE, sales });
    const [dying, other] = await Promise.all([spawnGateway(t, config), startGateway(t, config)]);
    if (!sales) await addSales(other, { phone });
    t.equal(await order(dying, 'ann', 'phone'), 200);
    const claim = await until(() => claimOf(other, 'phone', 'ann-order'));
    await redis.kill();
    t.equal((await answered(() => notify(dying, 'ann-order', 'paid'))).status, 200);
    await until(async () => (await count("pending where kind <> 'callback'")) > 0);
    await hasLapsed(claim);
    await dying.kill();

    await redis.start();
    t.equal(await order(other, 'bob', 'phone'), 'sold_out');
    await reaches(other, 'phone', 'ann-order', 'sold');
    await until(async () => (await count('pending')) === 0);
    t.strictSame([filesOf(dying), filesOf(other)], [['gateway.yaml'], ['gateway.yaml']]);
  });
}

t.test("a dead gateway's callback ends in doubt, and a live one's is left to it", async (t) => {
  const sales = { phone: { sku: 'phone', stock: 2 } };
  const { shop, config, count } = await setUp(t, { sales });
  const impatient = { ...config, upstreams: { shop: { servers: [shop.url], timeout: '3s' } } };
  const [dying, living] = await Promise.all([spawnGateway(t, impatient), startGateway(t, config)]);
  for (const user of ['ann', 'bob']) t.equal(await order(living, user, 'phone'), 200);
  await until(() => claimOf(living, 'phone', 'bob-order'));
  const hang = { headers: { 'x-hang': 1 } };
  const rejected = notify(living, 'bob-order', 'paid', hang);
  await until(() => shop.hanging.length === 1);
  notify(dying, 'ann-order', 'paid', hang).catch(() => {});
  await until(() => shop.hanging.length === 2);
  await dying.kill();

  // A gateway that starts looks at every callback, since it cannot tell whose gateway is alive.
  const fresh = await startGateway(t, config);
  shop.hanging[0].writeHead(400).end('no');
  await rejected;
  await reaches(fresh, 'phone', 'ann-order', 'in_doubt');
  await until(async () => (await count('pending')) === 0);
  t.strictSame(await units(fresh), [0, 1, 1, 0]);
});

t.test('a settlement that the database missed is written when it is back, and outlives its gateway', async (t) => {
  const sales = { phone: { sku: 'phone', stock: 20 } };
  const { redis, database, config, count } = await setUp(t, { redisOptions: DURABLE, sales });
  const first = await startGateway(t, config);
  await inParallel(20, 5, (n) => order(first, `buyer${n}`, 'phone'));
  await redis.kill();
  await database.query('alter table sluice_pending rename to away');
  await inParallel(20, 5, (n) => webhook(first, `buyer${n}-order`, 'paid'));
  t.equal(first.logged(/cannot write .*pending settlement/).length, 1);
  await database.query('alter table away rename to sluice_pending');
  await until(async () => (await count("pending where kind = 'owed'")) === 20);

  const second = await startGateway(t, config);
  await first.stop();
  await redis.start();
  await until(async () => (await units(second))[3] === 20);
  await until(async () => (await count('pending')) === 0);
});

t.test('what a run with journals still owed is sent by the next, which has a database', async (t) => {
  const { redis, config } = await setUp(t, { redisOptions: DURABLE, sales: { phone: { sku: 'phone', stock: 1 } } });
  const before = await spawnGateway(t, { ...config, database: undefined });
  t.equal(await order(before, 'ann', 'phone'), 200);
  await until(() => claimOf(before, 'phone', 'ann-order'));
  await redis.kill();
  t.equal((await notify(before, 'ann-order', 'paid')).status, 200);
  await before.kill();

  await redis.start();
  const after = await startGateway(t, writeConfig(t, config, dirname(before.file)));
  await reaches(after, 'phone', 'ann-order', 'sold');
});

t.test('sales from the API and queued orders outlast the loss of Redis and of every gateway at once', async (t) => {
  const { redis, stores } = await setUp(t);
  const shop = await startShop(t);
  const configAt = (rate) => ({ ...saleConfig({ shop, gate: { queue: { rate } }, ...stores }), sales: undefined });
  const old = await spawnGateway(t, configAt('1/h'));
  // Among this many, a sale is opened only by its first buyer.
  const others = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`other${n}`, {}]));
  await addSales(old, { phone: { stock: 3 }, untouched: { stock: 1 }, ...others });
  for (const user of ['ann', 'bob', 'cy'])
    t.equal((await answered(() => buy(old, user, { sku: 'phone' }))).status, 202);
  await until(async () => (await keysOf(old, 'phone')).sold === 1);
  await old.kill();
  await redis.call('FLUSHALL');

  const fresh = await startGateway(t, configAt('1000/s'));
  t.not((await buy(fresh, 'dan', { sku: 'phone' })).status, 200, 'the product is guarded from the first request');
  await until(async () => (await keysOf(fresh, 'phone')).sold === 3);
  t.strictSame(shop.seen.map(({ user }) => user).sort(), ['ann', 'bob', 'cy']);
  t.equal((await answered(() => buy(fresh, 'dan', { sku: 'untouched' }))).status, 202);
  t.match(await keysOf(fresh, 'untouched'), { stock: 1 });
  t.strictSame([...new Set(fresh.logged(/^frozen/).map(({ sale }) => sale))], ['phone']);
  t.strictSame([filesOf(old), filesOf(fresh)], [['gateway.yaml'], ['gateway.yaml']]);
});

t.test('without its catalogue the database confirms no edit, and a rolled-back Redis is not believed', async (t) => {
  const { redis, database, config } = await setUp(t, { sales: { other: { sku: 'other', stock: 1 } } });
  const old = await startGateway(t, config);
  await redis.call('SAVE');
  await addSales(old, { phone: { stock: 0 } });
  await database.query('alter table sluice_catalogue rename to away');
  await t.rejects(putSale(old, 'watch', { sku: 'watch', stock: 1 }), /not confirmed/);
  await old.stop();
  await redis.kill();
  await redis.start();

  const fresh = await startGateway(t, config);
  for (const sku of ['phone', 'ordinary']) t.equal((await sendOrder(fresh, 'ann', sku)).result, 'store_unavailable');
  await database.query('alter table away rename to sluice_catalogue');
  t.equal(await order(fresh, 'ann', 'ordinary'), 200);
  await until(async () => (await sendOrder(fresh, 'ann', 'phone')).result === 'sold_out');
});

t.test('a rolling deploy ends with the file that all gateways have', async (t) => {
  const { redis, config } = await setUp(t);
  const start = (per_user) => startGateway(t, { ...config, sales: { phone: { sku: 'phone', stock: 9, per_user } } });
  const inForce = async () => (await keysOf(edited, 'phone')).keys?.per_user;
  const old = await start(1);
  const edited = await start(2);
  await old.stop();
  t.equal(await inForce(), 2);

  await redis.call('FLUSHALL');
  const late = await start(1);
  await until(() => late.logged(/conflict: sales.phone.per_user/).length > 0);
  t.equal(await inForce(), 2, 'an old gateway that starts late undoes nothing');
  await late.stop();

  const abandoned = await start(3);
  await until(async () => (await inForce()) === 3);
  await abandoned.stop();
  await until(async () => (await inForce()) === 2);
});

t.test('a rollback of the index alone is noticed by gateways that never saw the lost links', async (t) => {
  const { redis, config } = await setUp(t);
  const old = await spawnGateway(t, { ...config, workers: 2 });
  await addSales(old, { phone: {} });
  t.equal(await order(old, 'ann', 'phone'), 200);
  const rollBack = await snapshotOf(redis, 'index');
  t.equal(await order(old, 'bob', 'phone'), 200);
  await old.kill();
  await rollBack();

  const fresh = await startGateway(t, config);
  t.equal(await payAs(fresh, 'bob'), 200);
  await until(async () => (await units(fresh))[3] === 1);
  await until(() => fresh.logged(/the index is rebuilt/).length > 0);
});

t.test("a campaign's limit holds although Redis has forgotten the buyer's other sale", async (t) => {
  const { shop, redis, config, count } = await setUp(t, { campaigns: { spring: { per_user: 1 } }, withCart: true });
  const gateway = await startGateway(t, config);
  await addSales(gateway, { phone: { campaign: 'spring' }, watch: { campaign: 'spring', hold: '1s' } });
  // No mark gives this loss away, as on a second master that has yet to be found out.
  async function forgetLinksToPhone() {
    const links = await redis.call('ZRANGE', 'sluice:{:index}:v1:links', 0, -1);
    await redis.call('ZREM', 'sluice:{:index}:v1:links', ...links.filter((link) => /^b:.* phone$/.test(link)));
  }
  t.equal(await order(gateway, 'ann', 'watch', { id: 'late' }), 200);
  await reaches(gateway, 'watch', 'late', 'expired');
  t.equal(await order(gateway, 'ann', 'phone'), 200);
  const changes = await count("changes where sale = 'watch'");
  t.equal(await order(gateway, 'ann', 'watch'), 'limit_reached');
  t.equal(await count("changes where sale = 'watch'"), changes, 'a buyer whom Redis refuses leaves no trace');

  await forgetLinksToPhone();
  t.equal(await payAs(gateway, 'ann'), 'limit_reached');
  await answered(() => webhook(gateway, 'late', 'paid'));
  await reaches(gateway, 'watch', 'late', 'refund_due');
  t.equal(await order(gateway, 'ann', 'watch'), 'limit_reached');
  shop.cart = [{ sku: 'watch', quantity: 1 }];
  t.equal((await answered(() => gateway.send('/checkout', { user: 'ann', json: {} }))).result, 'limit_reached');
  await until(async () => (await units(gateway, 'watch'))[0] === 10);
});

t.test('commands need no state directory, and what they import outlasts Redis', async (t) => {
  const { redis, stores, config } = await setUp(t);
  const onRedis = (...args) => runCommand(['sale', ...args, '--redis', stores.redis]);
  const run = (...args) => onRedis(...args, '--database', stores.database);
  t.match(await run('import', csvFile(t, 'name,sku,stock', 'phone,phone,1')), { code: 0 });
  await redis.call('FLUSHALL');

  const gateway = await startGateway(t, config);
  t.equal(await order(gateway, 'ann', 'phone'), 200);
  t.equal(await payAs(gateway, 'ann'), 200);
  t.equal(await order(gateway, 'bob', 'phone'), 'sold_out');
  t.match((await onRedis('status', 'phone')).stderr, /record of phone is in a database.*add --database URL/);
  const archived = await runCommand(['sale', 'archive', 'phone', '-c', gateway.file]);
  t.match(archived, { code: 0, stdout: /Its claims stay in the database/ });
  t.strictSame(filesOf(gateway), ['gateway.yaml']);
});
