import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { importSales } from '../../support/catalogue.js';
import { saleCommands } from '../../support/commands.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, pay, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

// Most of a recovery is waiting.
t.jobs = 6;

const shop = await startShop(t);
const nameOf = ({ file }) => readFileSync(join(dirname(file), '.sluice/journal/gateway.id'), 'utf8').trim();
const sells = (gateway, user, sku) => until(async () => (await buy(gateway, user, { sku })).status === 200, 40_000);
const recordIn = async (redis) => JSON.parse(await redis.call('GET', 'sluice:{phone}:sale')) ?? {};
const saleAt = async (gateway) => (await gateway.admin('/v1/sales/phone')).json;
const recoveries = (gateway, result) => gateway.metric('sluice_recoveries_total', { result });

async function recoveredEvents(redis) {
  const events = await redis.call('XRANGE', 'sluice:{phone}:events', '-', '+');
  return events.map(([, fields]) => fields.join(' ')).filter((event) => event.includes('type recovered'));
}

/** Two gateways, one with a hold and one with a sold unit, of five. Each is started by `start`, with more config. */
async function midSale(t, [startA, configA] = [startGateway], [startB, configB] = [startGateway]) {
  const redis = await startRedis(t);
  const config = saleConfig({ shop, redis: redis.url, on_success: 'hold', sale: { stock: 5 } });
  const [a, b] = await Promise.all([startA(t, { ...config, ...configA }), startB(t, { ...config, ...configB })]);
  await sells(a, 'holder');
  await redis.call('SAVE');
  await sells(b, 'payer');
  await pay(b, 'payer');
  await until(async () => (await units(a))[3] === 1 && (await units(b))[3] === 1);
  return { redis, config, a, b };
}

t.test('one gateway recovers a lost sale, and it is logged, counted and an event', async (t) => {
  const { redis, a, b } = await midSale(t);
  await redis.call('FLUSHALL');
  await sells(a, 'new');
  t.same(await units(b), [2, 2, 0, 1]);
  await until(async () => (await buy(b, 'payer')).reason === 'limit_reached');
  t.match(await recoveredEvents(redis), { length: 1, 0: /stock 5 automatic 1$/ });
  t.equal(await until(async () => (await recoveries(a, 'recovered')) + (await recoveries(b, 'recovered'))), 1);
  t.match(
    [a, b].flatMap(({ logged }) => logged(/recovered automatically/)),
    [{ sale: 'phone', claims: 2, from: [nameOf(a), nameOf(b)].sort() }],
  );
});

t.test('a sale stays frozen and names the missing gateway, until that returns', async (t) => {
  // The gateway that returns cannot lead, so the other has to notice it.
  const { redis, a, b } = await midSale(t, [startGateway], [spawnGateway, { recovery: 'manual' }]);
  await b.kill();
  await redis.call('FLUSHALL');
  const { recovery } = await until(async () => (await saleAt(a)).recovery && saleAt(a));
  t.match(recovery, { missing: [{ gateway: nameOf(b) }], heard: [nameOf(a)], watched: true, error: null });
  t.match((await saleCommands(b.file).run('status', 'phone')).stdout, `have not been heard from: ${nameOf(b)}`);
  t.match(a.logged(/stays frozen/), { length: 1, 0: { missing: [nameOf(b)] } });
  t.equal((await buy(a, 'new')).reason, 'sale_frozen');

  // Only the gateway's return can bring the next attempt forward.
  const record = await until(async () => !(await recordIn(redis)).lease.holder && recordIn(redis));
  record.blocked.retry_at += 3_600_000;
  await redis.call('SET', 'sluice:{phone}:sale', JSON.stringify(record));
  await startGateway(t, b.file);
  await sells(a, 'new');
  t.same(await units(a), [2, 2, 0, 1]);
  t.notOk((await saleAt(a)).recovery);
});

t.test('a loss that no gateway watched waits for an operator', async (t) => {
  const { redis, a, b } = await midSale(t, [startGateway, { recovery: 'manual' }], [spawnGateway]);
  await b.kill();
  await a.stop();
  await redis.call('FLUSHALL');
  const back = await Promise.all([startGateway(t, a.file), startGateway(t, b.file)]);
  await until(async () => (await saleAt(back[0])).recovery?.heard.length === 2);
  t.match((await saleAt(back[0])).recovery, { watched: false, missing: { length: 0 }, message: /no gateway watched/ });
  t.match(await saleCommands(a.file).run('recover', 'phone', '--complete'), { code: 0, stdout: /is recovered/ });
  t.match(await recoveredEvents(redis), { length: 1, 0: /stock 5$/ });
});

t.test('another gateway finishes the recovery of a leader that is killed', async (t) => {
  const manual = { recovery: 'manual' };
  const { redis, config, a, b } = await midSale(t, [startGateway, manual], [spawnGateway, manual]);
  // The first leader cannot finish without this one's journal.
  b.child.kill('SIGSTOP');
  await redis.call('FLUSHALL');
  await until(async () => (await recordIn(redis)).watched);
  // These two came after the loss, so the recovery needs no journal of theirs.
  const starting = spawnGateway(t, config);
  const { lease } = await until(async () => (await recordIn(redis)).lease && recordIn(redis), 60_000);
  await (await starting).kill();
  b.child.kill('SIGCONT');
  const successor = await startGateway(t, config);
  await until(() => recoveries(successor, 'recovered'), 40_000);
  t.ok((await recordIn(redis)).generation > lease.until);
  t.same(await units(a), [3, 1, 0, 1]);
});

t.test('another gateway takes over from a suspended leader, which does no harm when it wakes', async (t) => {
  const { redis, config, a, b } = await midSale(t, [spawnGateway], [startGateway, { recovery: 'manual' }]);
  await redis.call('FLUSHALL');
  await until(async () => (await recordIn(redis)).lease?.holder && (await recordIn(redis)).watched);
  a.child.kill('SIGSTOP');
  const successor = await startGateway(t, config);
  await until(async () => (await recoveries(successor, 'incomplete')) > 0);
  const journal = join(dirname(a.file), '.sluice');
  t.match(await saleCommands(b.file).run('recover', 'phone', '--journal', journal), { code: 0 });
  await sells(b, 'new');
  const { generation } = await recordIn(redis);

  a.child.kill('SIGCONT');
  await until(() => recoveries(a, 'overtaken'));
  await sells(a, 'newer');
  t.match(await recordIn(redis), { generation, frozen: undefined, held: 3, sold: 1 });
});

t.test("an older version's command, which takes no lease, is left to its work", async (t) => {
  const { redis, a } = await midSale(t);
  const record = { ...(await recordIn(redis)), frozen: 'recovering', inquiry: 'of an older command' };
  await redis.call('SET', 'sluice:{phone}:sale', JSON.stringify(record));
  const { lease, inquiry } = await until(async () => (await recordIn(redis)).lease && recordIn(redis));
  t.match({ lease, inquiry }, { lease: { holder: 'command' }, inquiry: record.inquiry });

  // The command has died, and its time is over.
  await redis.call('SET', 'sluice:{phone}:sale', JSON.stringify({ ...record, lease: { ...lease, until: 0 } }));
  await until(async () => (await recoveredEvents(redis)).length);
  await until(async () => (await saleAt(a)).state === 'open');
  t.same(await units(a), [3, 1, 0, 1]);
});

t.test('idle sales are recovered too', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url, sales: undefined }));
  await importSales(
    gateway,
    Array.from({ length: 20 }, (_, at) => ({ name: `s${at}`, sku: `p${at}`, stock: 2 })),
  );
  await inParallel(20, 20, (at) => sells(gateway, 'a', `p${at}`));
  await until(async () => !(await gateway.admin('/metrics')).text.includes('sale="s'));
  await redis.call('FLUSHALL');
  await until(async () => (await recoveries(gateway, 'recovered')) === 20, 40_000);
  await sells(gateway, 'b', 'p7');
  t.equal((await buy(gateway, 'c', { sku: 'p7' })).reason, 'sold_out');
});
