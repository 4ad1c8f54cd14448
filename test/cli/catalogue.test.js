import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { importSales, putSale, removeSale } from '../support/catalogue.js';
import { csvFile, saleCommands } from '../support/commands.js';
import { sluice, startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, onBothLedgers, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, until } from '../support/wait.js';

// Most of a recovery's time is its wait for the gateways.
t.jobs = 2;

const shop = await startShop(t);
const configOf = (t, ledger) => writeConfig(t, saleConfig({ shop, ...ledger, sales: undefined, recovery: 'manual' }));
const stateDirOf = (file) => join(dirname(file), '.sluice');
/** More than stay active, so that a gateway opens only those that are bought from. */
const programme = (count) => Array.from({ length: count }, (_, at) => ({ name: `s${at}`, sku: `p${at}`, stock: 2 }));
const sells = (gateway, user, sku) => until(async () => (await buy(gateway, user, { sku })).status === 200);

onBothLedgers(
  t,
  'imported sales are read without being opened, and steered with no gateway',
  async (t, ledger, redis) => {
    const file = configOf(t, ledger);
    const { run, json } = saleCommands(file);
    const sheet = (stock) => csvFile(t, 'name,sku,stock', ...programme(30).map(({ name, sku }) => [name, sku, stock]));
    t.match(await run('import', sheet(5)), { code: 0, stdout: /Added 30 sales and changed 0/ });

    const listed = await json('list');
    t.equal(listed.length, 30);
    t.match(listed[0], { name: 's0', state: 'open', available: 5, source: 'api', revision: 1 });
    t.match(await json('audit', 's1'), { ok: true, claims: 0 });
    t.same(await json('export', 's1'), []);
    t.match(await run('recover', 's1'), { code: 0, stdout: /not frozen/ });
    t.match(await run('status', 'headphones'), { code: 1, stderr: /expected one of s0, .* and 20 more\n$/ });
    const ledgers = redis ? await redis.call('KEYS', '*}:sale') : readdirSync(join(stateDirOf(file), 'journal'));
    t.same(ledgers, redis ? [] : ['gateway.id'], 'none is opened');

    t.match(await json('pause', 's1'), { state: 'paused', available: 5 });
    t.match(await json('open', 's2'), { state: 'open', available: 5 });
    await run('import', sheet(7));
    t.match(await json('restock', 's2', '9'), { stock: 9 });
    t.match(await json('status', 's1'), { stock: 7 }, 'an edit counts before any gateway has applied it');

    const gateway = await startGateway(t, file);
    await sells(gateway, 'a', 'p2');
    t.same(await units(gateway, 's2'), [8, 0, 0, 1], 'the earlier edit does not undo the restock');
    t.equal((await buy(gateway, 'a', { sku: 'p1' })).reason, 'switched_off');
    await run('resume', 's1');
    await sells(gateway, 'a', 'p1');
    t.same(await units(gateway, 's1'), [6, 0, 0, 1]);
  },
);

onBothLedgers(t, 'a removed sale is exported with the others, and archived', async (t, ledger) => {
  const gateway = await startGateway(t, configOf(t, ledger));
  const { run, json } = saleCommands(gateway.file);
  await importSales(gateway, [...programme(20), { name: 'lamp', sku: '007', stock: 3 }]);
  await putSale(gateway, 'desk', { sku: '=1+1', stock: 3 });
  for (const sku of ['007', '=1+1']) await sells(gateway, 'a', sku);
  await removeSale(gateway, 'lamp');

  t.notMatch((await run('list')).stdout, /lamp/);
  t.match((await run('list', '--all')).stdout, /lamp +removed +3 +2 +0 +0 +1/);
  const { store_up: _, ...inApi } = (await gateway.admin('/v1/sales/lamp?removed=any')).json;
  t.same(await json('status', 'lamp'), inApi);
  const [, ...rows] = (await run('export', '--all')).stdout.trimEnd().split('\n');
  t.match(rows, [/^desk\..*,sold,.*,'=1\+1$/, /^lamp\..*,sold,.*,'007$/]);
  t.match(await json('export', '--all'), [{ sku: '=1+1' }, { sku: '007' }]);

  t.match(await run('archive', 'desk'), { code: 1, stderr: /not finished/ });
  t.match(await json('archive', 'lamp'), { archived: true, sold: 1 });
  t.ok(existsSync(join(stateDirOf(gateway.file), 'archive/lamp.json')));
});

t.test('after a loss of Redis, --all recovers every frozen sale, and links its buyers again', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, configOf(t, { redis: redis.url }));
  const { run, json } = saleCommands(gateway.file);
  const later = { name: 'later', sku: 'later', stock: 1, starts_at: '2099-01-01T00:00:00Z' };
  await importSales(gateway, [...programme(40), later]);
  await inParallel(40, 8, (at) => sells(gateway, 'a', `p${at}`));
  await removeSale(gateway, 's0');
  await gateway.stop();
  await redis.call('FLUSHALL');

  const bare = await sluice(['sale', 'list', '--redis', redis.url]);
  t.match(bare.stderr, /Redis has no catalogue of sales.*--state-dir/);
  const listed = await run('list');
  t.match(listed, { stdout: /later +not_started.*39 frozen sales.*recover --all/s, stderr: /Redis has lost 41 of/ });
  t.match(await run('export', '--all'), { code: 1, stdout: /^$/, stderr: /frozen \(s0, .* and 30 more\)/ });
  t.match(await run('import', csvFile(t, 'name,sku,stock', 'twin,p39,1')), { code: 1, stdout: /"s39" sells "p39"/ });
  t.match(await run('recover', '--all', '--sold', '1'), { code: 1, stderr: /cannot be used with/ });

  const recovered = await json('recover', '--all', '--complete');
  t.same(
    recovered.map(({ sold, frozen }) => [sold, frozen]),
    Array(40).fill([1, false]),
  );
  t.equal(await redis.call('ZCARD', ...(await redis.call('KEYS', '*:links'))), 40);
  t.match(await run('recover', '--all'), { code: 0, stdout: 'No sale is frozen.', stderr: /^$/ });

  const restarted = await startGateway(t, gateway.file);
  await sells(restarted, 'b', 'p39');
  t.equal((await buy(restarted, 'c', { sku: 'p39' })).reason, 'sold_out');
});

t.test('--all takes the journals of idle sales from the running gateways', async (t) => {
  const redis = await startRedis(t);
  const [a, b] = await Promise.all([1, 2].map(() => startGateway(t, configOf(t, { redis: redis.url }))));
  const { json } = saleCommands(a.file);
  await importSales(a, programme(20));
  for (const [user, gateway] of Object.entries({ a, b }))
    await inParallel(3, 3, (at) => sells(gateway, user, `p${at}`));
  await redis.call('FLUSHALL');

  const recovered = await json('recover', '--all', '--complete', '--wait', '20s');
  t.match(recovered, Array(3).fill({ state: 'sold_out', sold: 2 }));
});

t.test('--all needs the same proof as for one sale, and finds sales that only --journal knows', async (t) => {
  const redis = await startRedis(t);
  const [a, b] = await Promise.all([1, 2].map(() => startGateway(t, configOf(t, { redis: redis.url }))));
  const { run, json } = saleCommands(a.file);
  await importSales(a, programme(20));
  await sells(a, 'a', 'p0');
  await a.stop();
  await importSales(b, [{ name: 'late', sku: 'late', stock: 1 }]);
  await sells(b, 'b', 'late');
  await b.stop();
  await redis.call('FLUSHALL');

  t.match(await run('recover', '--all', '--journal', stateDirOf(b.file), '--wait', '1ms'), {
    code: 1,
    stdout: /late stays frozen.*those of: \S+ \(listened on .*s0 stays frozen.*Recovered 0 of 21 frozen sales/s,
  });
  const recovered = await json('recover', '--all', '--journal', stateDirOf(b.file), '--complete');
  t.match(recovered, [
    { name: 'late', state: 'sold_out' },
    { name: 's0', sold: 1 },
  ]);
});

t.test('an import with no gateway running survives a loss of Redis', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, configOf(t, { redis: redis.url }));
  const { run, json } = saleCommands(gateway.file);
  await gateway.stop();
  await run('import', csvFile(t, 'name,sku,stock', 'lamp,42,1'));
  await redis.call('FLUSHALL');
  t.match(await json('list'), [{ name: 'lamp', keys: { stock: 1 } }]);
});
