import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { importSales } from '../../support/catalogue.js';
import { runCommand } from '../../support/commands.js';
import { startDatabase } from '../../support/database.js';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { buyPatiently, recordedSale, recordedUnits, sellOut } from '../../support/recorded.js';
import { releasedCli } from '../../support/released.js';
import { buy, pay, units } from '../../support/sale.js';
import { hook, settleConfig, startOrderShop, stateOf } from '../../support/settle.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

t.jobs = 4;

const [server, cli] = await Promise.all([startDatabase(t, 'postgres'), releasedCli()]);
const stateDirOf = ({ file }) => join(dirname(file), '.sluice');
const dbImport = (file, ...args) => runCommand(['db', 'import', '-c', file, ...args]);
const withoutDatabase = ({ database: _, ...config }) => config;

t.test('a sale of the last release moves while it sells, and then survives a flush without any journal', async (t) => {
  const shop = await startShop(t);
  const options = { shop, sale: { stock: 130 }, events: { keep: 100 } };
  const { redis, database, config } = await recordedSale(t, server, options);
  const old = await spawnGateway(t, withoutDatabase(config), { cli });
  await inParallel(110, 5, (at) => buyPatiently(old, `old${at}`));

  const fresh = await startGateway(t, config);
  await until(() => fresh.logs.some(({ cause }) => /run: sluice db import/.test(cause)));
  t.equal((await buy(fresh, 'too-soon')).reason, 'store_unavailable');
  t.equal((await buy(old, 'meanwhile')).status, 200);
  t.match(await dbImport(fresh.file), { code: 0, stdout: /has 1 sale: phone\.\nThese gateways are running/ });
  await inParallel(10, 2, (at) => buyPatiently([old, fresh][at % 2], `both${at}`));
  await until(async () => (await recordedUnits(database)).sold === 121);

  await old.kill();
  t.match(await dbImport(fresh.file), { code: 1, stdout: /their journals are not at hand/ });
  t.match(await dbImport(fresh.file, '--journal', stateDirOf(old)), { code: 0, stdout: /No recovery needs a journal/ });
  t.has((await fresh.admin('/v1/audit')).json.entries, [
    { action: 'sluice db import', ok: true, after: { imported: ['phone'] } },
    { action: 'sluice db import', ok: false },
  ]);
  await redis.call('FLUSHALL');
  t.equal((await buyPatiently(fresh, 'old7')).reason, 'limit_reached');
  await sellOut([fresh], () => shop.seen.length >= 130);
  t.equal(shop.seen.length, 130);
});

t.test('a sale whose events were trimmed since its import goes on without an operator', async (t) => {
  const shop = await startShop(t);
  const { database, config } = await recordedSale(t, server, { shop, sale: { stock: 60 }, events: { keep: 100 } });
  const old = await spawnGateway(t, withoutDatabase(config), { cli });
  await buyPatiently(old, 'first');
  t.match(await dbImport(writeConfig(t, config)), { code: 0 });
  await inParallel(110, 5, (at) => buyPatiently(old, `refused${at}`, { status: 422 }));
  await buyPatiently(old, 'second');

  const fresh = await startGateway(t, config);
  t.equal((await buyPatiently(fresh, 'second')).reason, 'limit_reached');
  t.equal((await buyPatiently(fresh, 'third')).status, 200);
  await until(async () => (await recordedUnits(database)).sold === 3);
  t.match(fresh.logged(/recovered automatically/), [{ sale: 'phone' }]);
});

t.test('while a gateway keeps a journal, a recovery has both records', async (t) => {
  const shop = await startShop(t);
  const { redis, database, config } = await recordedSale(t, server, { shop, sale: { stock: 8 } });
  const [old, fresh] = await Promise.all([spawnGateway(t, withoutDatabase(config), { cli }), startGateway(t, config)]);
  await inParallel(4, 1, (at) => buyPatiently([old, fresh][at % 2], `before${at}`));
  await until(async () => (await recordedUnits(database)).sold === 4);
  await buyPatiently(old, 'last');
  await redis.call('FLUSHALL');
  await sellOut([fresh, old], () => shop.seen.length >= 8);
  t.equal(shop.seen.length, 8);
  await until(async () => (await recordedUnits(database)).sold === 8);
});

t.test('stopped gateways leave their catalogue, claims and unsent payments to the database', async (t) => {
  const shop = await startOrderShop(t);
  const { redis, database } = await recordedSale(t, server, { shop });
  const config = settleConfig({ shop, redis: redis.url, database: database.url, sale: { stock: 3, hold: '1h' } });
  const old = await spawnGateway(t, withoutDatabase(config));
  await importSales(old, [{ name: 'lamp', sku: '7', stock: 1, hold: '1h' }]);
  for (const [user, sku] of [['holder'], ['payer'], ['other', '7']]) await buyPatiently(old, user, { sku });
  await until(() => stateOf(old, 'payer'));
  await redis.kill();
  await hook(old, 'payer', 'paid');
  await old.kill();
  await redis.start();

  const file = writeConfig(t, config, dirname(old.file));
  t.match(await dbImport(file), { code: 1, stdout: /phone is not imported: phone stays frozen/ });
  t.match(await dbImport(file, '--complete'), { code: 0, stdout: /has 2 sales: lamp, phone\.\nIt has also taken/ });
  rmSync(stateDirOf(old), { recursive: true });
  await redis.call('FLUSHALL');
  const fresh = await startGateway(t, config);
  t.equal((await buyPatiently(fresh, 'late', { sku: '7' })).reason, 'all_held');
  await until(async () => (await pay(fresh, 'holder')).status === 200);
  await until(async () => `${await units(fresh)}` === '1,0,0,2');
});

t.test('the command says what it lacks', async (t) => {
  const { config } = await recordedSale(t, server, { shop: await startShop(t) });
  t.match(await dbImport(writeConfig(t, withoutDatabase(config))), { code: 1, stderr: /needs "database"/ });
  t.match(await dbImport(writeConfig(t, config), '--journal', '/nowhere'), {
    code: 1,
    stderr: /no gateway's state_dir/,
  });
});
