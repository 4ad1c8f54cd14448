import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { importSales } from '../../support/catalogue.js';
import { runCommand, saleCommands } from '../../support/commands.js';
import { startDatabase } from '../../support/database.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { recordedSale } from '../../support/recorded.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { buy, saleConfig, units } from '../../support/sale.js';
import { callback, hook, settleConfig, startOrderShop } from '../../support/settle.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

// Most of a recovery is waiting.
t.jobs = 5;

const KEEP = /keep the state_dir/;
const LEFT = /has left its sales/;

const shop = await startShop(t);
const stateDirOf = ({ file }) => join(dirname(file), '.sluice');
const nameOf = (gateway) => readFileSync(join(stateDirOf(gateway), 'journal/gateway.id'), 'utf8').trim();
const rosterIn = async (redis) => (await redis.call('HKEYS', 'sluice:{phone}:gateways')).sort();
const sells = (gateway, user, sku) => until(async () => (await buy(gateway, user, { sku })).status === 200, 40_000);
const saleAt = async (gateway) => (await gateway.admin('/v1/sales/phone')).json;
const recovers = (gateway) => until(() => gateway.metric('sluice_recoveries_total', { result: 'recovered' }), 40_000);

function journalOf(gateway, inner = '') {
  const folder = join(stateDirOf(gateway), 'journal/phone', inner);
  const files = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.jsonl')) : [];
  return files.map((name) => readFileSync(join(folder, name), 'utf8')).join('');
}

async function fleetConfig(t, more) {
  const redis = await startRedis(t, { config: ['enable-debug-command local'] });
  return { redis, config: saleConfig({ shop, redis: redis.url, on_success: 'hold', sale: { stock: 9 }, ...more }) };
}

t.test(
  'a gateway that joins takes no order or payment until the running one has its name in the journal',
  async (t) => {
    const redis = await startRedis(t);
    const config = settleConfig({ shop: await startOrderShop(t), redis: redis.url, sale: { stock: 9 } });
    const a = await spawnGateway(t, config);
    for (const user of ['first', 'other']) await sells(a, user);
    a.child.kill('SIGSTOP');
    // However long the start takes, the suspended gateway still counts as live.
    const workers = 'sluice:{:catalogue}:v1:workers';
    const [id, presence] = await redis.call('HGETALL', workers);
    const stayLive = () => JSON.stringify({ ...JSON.parse(presence), until: Date.now() + 7000, seq: 1e6 });
    const renewals = setInterval(() => redis.call('HSET', workers, id, stayLive()), 100);
    t.teardown(() => clearInterval(renewals));
    const b = await startGateway(t, config);
    const order = buy(b, 'second');
    const payments = [hook(b, 'first', 'paid'), callback(b, 'other')].map(async (answer) => ({
      status: (await answer).status,
      answeredAt: Date.now(),
    }));
    const { at } = await until(async () => JSON.parse(await redis.call('HGET', 'sluice:{phone}:acks', nameOf(b))));
    await until(() => Date.now() > at + 500);
    const knownAt = Math.min(Date.now(), at + 4000);
    a.child.kill('SIGCONT');
    t.equal((await order).status, 200);
    const { claimed_at } = JSON.parse(await redis.call('HGET', 'sluice:{phone}:claims', (await order).claim));
    t.ok(claimed_at >= knownAt, 'the claim waited');
    for (const { status, answeredAt } of await Promise.all(payments))
      t.same([status, answeredAt >= knownAt], [200, true], 'the payment waited');
    await until(() => journalOf(a).includes(nameOf(b)));
  },
);

t.test('a dead gateway holds up one that joins only for a while, and no order is refused', async (t) => {
  const { config } = await fleetConfig(t);
  const a = await spawnGateway(t, config);
  await sells(a, 'first');
  await a.kill();
  t.equal((await buy(await startGateway(t, config), 'second')).status, 200);
});

t.test('a gateway that stops hands its journal on, and no recovery waits for it', async (t) => {
  const { redis, config } = await fleetConfig(t);
  const [a, b] = await Promise.all([startGateway(t, config), spawnGateway(t, { ...config, workers: 2 })]);
  await sells(a, 'x');
  await redis.call('SAVE');
  await inParallel(4, 4, (user) => sells(b, `${user}`));
  await b.kill('SIGTERM');
  t.equal(b.logged(LEFT).length, 1);
  t.same(await rosterIn(redis), [nameOf(a)]);
  rmSync(stateDirOf(b), { recursive: true });

  await redis.call('DEBUG', 'RELOAD', 'NOSAVE');
  await recovers(a);
  t.same(await units(a), [4, 5, 0, 0]);
  t.same(await rosterIn(redis), [nameOf(a)], 'although the snapshot had it');
});

t.test('rolling restarts copy a claim once, and a gateway that has come back is waited for again', async (t) => {
  const { redis, config } = await fleetConfig(t);
  const fleet = await Promise.all([startGateway(t, config), startGateway(t, config)]);
  await Promise.all(fleet.map((gateway, user) => sells(gateway, `${user}`)));
  const copies = () => fleet.map((gateway) => journalOf(gateway).match(/"buyer"/g).length);
  const counts = [];
  for (let round = 0; round < 2; round++) {
    for (const [index, gateway] of fleet.entries()) {
      await gateway.stop();
      t.equal(gateway.logged(LEFT).length, 1);
      fleet[index] = await (round + index === 2 ? spawnGateway : startGateway)(t, gateway.file);
    }
    counts.push(copies());
  }
  t.same(counts[1], counts[0]);

  const [a, b] = fleet;
  await sells(b, 'after its return');
  await b.kill();
  await redis.call('FLUSHALL');
  await until(async () => (await saleAt(a)).recovery);
  t.match((await saleAt(a)).recovery.missing, [{ gateway: nameOf(b) }]);
  t.match(await saleCommands(a.file).run('recover', 'phone', '--journal', stateDirOf(b)), { code: 0 });
  t.same(await units(a), [6, 3, 0, 0]);
});

t.test('queued orders are handed on with the journal, and removed once they are delivered', async (t) => {
  const slowShop = await startShop(t);
  const gate = { queue: { rate: '100/s', concurrency: 1 } };
  const { redis, config } = await fleetConfig(t, { shop: slowShop, gate, on_success: 'sell' });
  const a = await startGateway(t, config);
  await buy(a, 'slow', { hang: true });
  await until(() => slowShop.hanging[0]);
  const b = await startGateway(t, config);
  t.equal((await buy(b, 'waiting')).status, 202);
  await b.stop();
  t.equal(b.logged(LEFT).length, 1);

  await redis.call('FLUSHALL');
  await recovers(a);
  slowShop.hanging[0].end();
  await until(async () => (await units(a))[3] === 2);
  t.equal(slowShop.seen.length, 2);
  await until(() => journalOf(a, 'queue') === '');
});

t.test('sales that are idle on the other gateway are handed on too', async (t) => {
  const { redis, config } = await fleetConfig(t, { sales: undefined });
  const [a, b] = await Promise.all([startGateway(t, config), startGateway(t, config)]);
  await importSales(
    a,
    Array.from({ length: 20 }, (_, at) => ({ name: `s${at}`, sku: `p${at}`, stock: 1 })),
  );
  await inParallel(3, 3, (at) => sells(b, 'x', `p${at}`));
  await b.stop();
  t.match(b.logged(LEFT), [{ sales: 3 }]);
  await redis.call('FLUSHALL');
  await until(async () => (await a.metric('sluice_recoveries_total', { result: 'recovered' })) === 3, 40_000);
  t.same(await units(a, 's2'), [0, 1, 0, 0]);
});

t.test('without an heir, a gateway stays on the roster and says that its state_dir is needed', async (t) => {
  const { redis, config } = await fleetConfig(t);
  const [a, b] = await Promise.all([startGateway(t, { ...config, recovery: 'manual' }), startGateway(t, config)]);
  await sells(b, 'x');
  await b.stop();
  t.match(b.logged(KEEP), [{ level: 'warn', sales: ['phone'], cause: 'no running gateway takes journals' }]);
  t.same(await rosterIn(redis), [nameOf(a), nameOf(b)].sort());
  t.notMatch(await redis.call('KEYS', '*').then(String), 'hand-over');
});

t.test('a gateway does not leave a Redis that has lost a claim of another of its workers', async (t) => {
  const { redis, config } = await fleetConfig(t);
  const [a, b] = await Promise.all([startGateway(t, config), startGateway(t, config)]);
  await Promise.all([sells(a, 'x'), sells(b, 'y')]);
  const claim = { ...JSON.parse((await redis.call('HVALS', 'sluice:{phone}:claims'))[0]), id: 'phone.lost' };
  const { generation, seq } = JSON.parse(await redis.call('GET', 'sluice:{phone}:sale'));
  const lines = [
    { format: 1, sale: 'phone', gateway: nameOf(b), store: 'redis' },
    { op: 'claim', at: Date.now(), mark: { generation, seq: seq + 1, nonce: '1' }, claims: [claim] },
  ];
  const file = join(stateDirOf(b), 'journal/phone/000099.jsonl');
  writeFileSync(file, lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  await b.stop();
  t.match(b.logged(KEEP), [{ cause: /frozen/ }]);
  await until(async () => (await saleAt(a)).state === 'frozen');
});

t.test("a gateway does not leave while another of its workers owes the index an order's report", async (t) => {
  const { config } = await fleetConfig(t);
  const [, b] = await Promise.all([startGateway(t, config), startGateway(t, config)]);
  await sells(b, 'x');
  const folder = join(stateDirOf(b), 'index/reports');
  const value = { order: '7', report: { how: 'confirm', heard: Date.now() }, told: [] };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'other.json'), JSON.stringify({ format: 1, value }));
  await b.stop();
  t.match(b.logged(KEEP), [{ cause: /reports of orders/ }]);
});

t.test('a gateway that joins a sale in a database grants nothing until the database has its name', async (t) => {
  const server = await startDatabase(t, 'postgres');
  const { database, config } = await recordedSale(t, server, { shop, sales: undefined });
  const first = await startGateway(t, config);
  await importSales(
    first,
    Array.from({ length: 20 }, (_, at) => ({ name: `s${at}`, sku: `p${at}`, stock: 9 })),
  );
  await inParallel(2, 2, (at) => sells(first, 'x', `p${at}`));
  await first.stop();
  // The sales are idle on this one.
  await startGateway(t, config);
  const journalled = await startGateway(t, { ...config, database: undefined });
  await sells(journalled, 'y', 'p0');
  t.match(JSON.stringify(await database.query("select * from sluice_sales where name = 's0'")), nameOf(journalled));

  await server.stop();
  t.equal((await buy(journalled, 'y', { sku: 'p1' })).reason, 'store_unavailable');
  await server.start();
  await sells(journalled, 'y', 'p1');
});

t.test('a gateway whose sale is in a database leaves without an heir', async (t) => {
  const { redis, config } = await recordedSale(t, await startDatabase(t, 'postgres'), { shop, sale: { stock: 9 } });
  const recorded = await startGateway(t, config);
  await sells(recorded, 'x');
  const journalled = await startGateway(t, { ...config, database: undefined });
  await sells(journalled, 'y');
  await journalled.stop();
  t.same(journalled.logged(KEEP), []);
  t.same(await rosterIn(redis), ['database']);
  await redis.call('FLUSHALL');
  await recovers(recorded);
  t.same(await units(recorded), [7, 0, 0, 2]);
});

t.test('the last release is never misled by a hand-over', async (t) => {
  const cli = await releasedCli();
  const { redis, config } = await fleetConfig(t);
  const [a, b, c] = await Promise.all([1, 2, 3].map(() => startGateway(t, config)));
  await Promise.all([sells(b, 'x'), sells(c, 'y')]);
  await b.stop();
  const old = await spawnGateway(t, config, { cli });
  await c.stop();
  t.match(c.logged(KEEP), [{ cause: /older version/ }]);
  await Promise.all([a.stop(), old.kill()]);
  await redis.call('FLUSHALL');
  const journals = [c, old].flatMap((gateway) => ['--journal', stateDirOf(gateway)]);
  const recover = (cli) => runCommand(['sale', 'recover', 'phone', '-c', a.file, '--wait', '1s', ...journals], { cli });
  t.match(await recover(cli), { code: 1, stdout: nameOf(b) }, 'it reads the new journals, and still waits');
});
