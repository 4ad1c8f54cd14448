import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { saleCommands } from '../../support/commands.js';
import { DIALECTS, startDatabase } from '../../support/database.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { buyPatiently, recordedSale, recordedUnits, sellOut } from '../../support/recorded.js';
import { startRedis } from '../../support/redis.js';
import { buy, pay, units } from '../../support/sale.js';
import { scratchFolder } from '../../support/scratch.js';
import { hook, settleConfig, startOrderShop, stateOf } from '../../support/settle.js';
import { listen, startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

t.jobs = 2;

const ordersAt = (shop) => shop.seen.filter(({ url }) => url === '/orders').map(({ user }) => user);
const figures = (gateway, wanted) => until(async () => `${await units(gateway)}` === `${wanted}`, 40_000);

/** A wire to the database that, once armed, cuts the connection when the server answers a COMMIT that follows a claim. */
async function commitLoser(t, server) {
  const wire = { isArmed: false, lost: 0 };
  const relay = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1').on('error', () => {});
    let [hasClaim, isCommitting] = [false, false];
    client.on('data', (bytes) => {
      hasClaim ||= wire.isArmed && bytes.includes('claimed');
      isCommitting ||= hasClaim && /commit/i.test(bytes.toString('latin1'));
      upstream.write(bytes);
    });
    upstream.on('data', (bytes) => {
      if (!isCommitting) return client.write(bytes);
      Object.assign(wire, { isArmed: false, lost: wire.lost + 1 });
      client.destroy();
    });
    client.on('close', () => upstream.destroy());
    upstream.on('close', () => client.destroy());
  });
  const port = await listen(t, relay);
  return Object.assign(wire, { urlOf: ({ url }) => url.replace(`:${server.port}/`, `:${port}/`) });
}

for (const dialect of DIALECTS) {
  t.test(dialect, async (t) => {
    const server = await startDatabase(t, dialect);

    t.test('a grant is committed before the shop has its order, and the crowd adds no row', async (t) => {
      const known = [];
      const shop = await startShop(t, async ({ headers }, response) => {
        known.push(...(await database.query(`select id from sluice_claims where id = '${headers['sluice-claim']}'`)));
        response.end();
      });
      const { database, config } = await recordedSale(t, server, { shop, sale: { stock: 5 } });
      const gateways = await Promise.all([startGateway(t, config), startGateway(t, config)]);
      await buyPatiently(gateways[0], 'first');
      await until(async () => (await recordedUnits(database)).sold === 1);
      const changes = async () =>
        (await database.query('select seq from sluice_changes where claim_id is not null')).length;
      const before = await changes();
      await inParallel(60, 10, (at) => buy(gateways[at % 2], 'first'));
      t.equal(await changes(), before);
      await inParallel(60, 10, (at) => buy(gateways[at % 2], `buyer${at}`));
      await sellOut(gateways, () => ordersAt(shop).length >= 5);
      await until(async () => (await recordedUnits(database)).sold === 5);
      t.same([ordersAt(shop).length, known.length], [5, 5]);
      t.ok(await gateways[0].metric('sluice_database_commits_total', { result: 'ok' }));
    });

    t.test('an old snapshot sells nothing twice, although every gateway that knew better is gone', async (t) => {
      const shop = await startShop(t);
      const { redis, config } = await recordedSale(t, server, { shop, sale: { stock: 6 } });
      const old = await spawnGateway(t, config);
      await buyPatiently(old, 'early');
      await figures(old, [5, 0, 0, 1]);
      await redis.call('SAVE');
      for (const user of ['a', 'b', 'c']) await buyPatiently(old, user);
      await figures(old, [2, 0, 0, 4]);
      await Promise.all([old.kill(), redis.kill()]);
      await redis.start();

      const fresh = await Promise.all([startGateway(t, config), startGateway(t, config)]);
      t.equal((await buyPatiently(fresh[0], 'b')).reason, 'limit_reached');
      await sellOut(fresh, () => ordersAt(shop).length >= 6);
      t.equal(new Set(ordersAt(shop)).size, 6);
      t.equal(ordersAt(shop).length, 6);
    });

    t.test('of two masters, only one can grant each unit', async (t) => {
      const shop = await startShop(t);
      const { redis, config } = await recordedSale(t, server, { shop, sale: { stock: 8 } });
      const second = await startRedis(t, { config: [`replicaof 127.0.0.1 ${redis.port}`] });
      await redis.call('CONFIG', 'SET', 'repl-diskless-sync-delay', 0);
      const a = await startGateway(t, config);
      await buyPatiently(a, 'early');
      await figures(a, [7, 0, 0, 1]);
      await until(
        async () => (await redis.call('WAIT', 1, 100)) === 1 && second.call('EXISTS', 'sluice:{phone}:claims'),
      );
      await second.call('REPLICAOF', 'NO', 'ONE');
      const b = await startGateway(t, { ...config, redis: second.url });
      await inParallel(40, 8, (at) => buy([a, b][at % 2], `buyer${at >> 1}`));
      await buyPatiently(b, 'buyer0');
      await buyPatiently(a, 'buyer0');
      await b.stop();
      await sellOut([a], () => true);
      t.ok(ordersAt(shop).length <= 8);
      t.equal(new Set(ordersAt(shop)).size, ordersAt(shop).length);
      await until(async () => (await units(a))[3] === ordersAt(shop).length, 40_000);
    });

    t.test('a flush loses no hold, payment, early report or change of the stock', async (t) => {
      const shop = await startOrderShop(t);
      const { redis, database } = await recordedSale(t, server, { shop });
      const config = settleConfig({ shop, redis: redis.url, database: database.url, sale: { stock: 3 } });
      const old = await startGateway(t, config);
      const adjust = (gateway) =>
        gateway.admin('/v1/sales/phone/adjust', { method: 'POST', json: { delta: 2, key: 'delivery' } });
      for (const user of ['holder', 'payer']) await buyPatiently(old, user);
      await until(() => stateOf(old, 'payer'));
      for (const user of ['payer', 'early']) await hook(old, user, 'paid');
      t.equal((await adjust(old)).status, 200);
      await old.stop();
      await redis.call('FLUSHALL');

      const fresh = await startGateway(t, config);
      await buyPatiently(fresh, 'early');
      t.equal((await adjust(fresh)).status, 200);
      t.equal((await pay(fresh, 'holder')).status, 200);
      await figures(fresh, [2, 0, 0, 3]);
      t.match(fresh.logged(/recovered automatically/), [{ claims: 2, from: ['database'] }]);
    });

    t.test('a commit whose reply is lost counts once, and its unit comes back', async (t) => {
      const [shop, wire] = [await startShop(t), await commitLoser(t, server)];
      const { database, config } = await recordedSale(t, server, { shop, sale: { stock: 2 } });
      const gateway = await startGateway(t, { ...config, database: wire.urlOf(database) });
      await buyPatiently(gateway, 'first');
      await until(async () => (await recordedUnits(database)).sold === 1);
      wire.isArmed = true;
      await until(async () => (await buy(gateway, 'unlucky')) && wire.lost > 0);
      t.same(ordersAt(shop), ['first']);
      await until(async () => (await buy(gateway, 'unlucky')).status === 200);
      await until(async () => (await recordedUnits(database)).sold === 2);
      t.same(ordersAt(shop), ['first', 'unlucky']);
      const claimed = await database.query("select claim_id from sluice_changes where type = 'claimed'");
      t.equal(new Set(claimed.map(({ claim_id }) => claim_id)).size, claimed.length);
    });

    t.test('an archived sale keeps its rows, and stays archived through a flush', async (t) => {
      const { redis, database, config } = await recordedSale(t, server, {
        shop: await startShop(t),
        sale: { stock: 1 },
      });
      const gateway = await startGateway(t, config);
      await buyPatiently(gateway, 'only');
      await figures(gateway, [0, 0, 0, 1]);
      const out = join(scratchFolder(t), 'phone.json');
      t.match(await saleCommands(gateway.file).run('archive', 'phone', '--out', out), { code: 0 });
      t.same(await database.query('select archived from sluice_sales'), [{ archived: 'purged' }]);
      await redis.call('FLUSHALL');
      await until(() => gateway.logged(/recovered automatically/).length, 40_000);
      t.equal((await buyPatiently(gateway, 'late')).reason, 'ended');
      t.same(await recordedUnits(database), { sold: 1 });
    });

    t.test('commits that the database has lost are copied from Redis again', async (t) => {
      const { database, config } = await recordedSale(t, server, { shop: await startShop(t), sale: { stock: 3 } });
      const gateway = await startGateway(t, config);
      await buyPatiently(gateway, 'first');
      await until(async () => (await recordedUnits(database)).sold === 1);
      const [{ seq, nonce }] = await database.query('select seq, nonce from sluice_changes where seq = 1');
      for (const table of ['claims', 'changes where seq > 1']) await database.query(`delete from sluice_${table}`);
      await database.query(`update sluice_sales set seq = ${seq}, nonce = '${nonce}'`);
      await buyPatiently(gateway, 'second');
      await until(async () => (await recordedUnits(database)).sold === 2);
      t.equal(gateway.logged(/has lost commits/).length, 1);
    });

    for (const [fault, begin, end] of [
      ['hangs', () => server.pause(), () => server.resume()],
      ['crashes', () => server.kill(), () => server.start()],
    ]) {
      t.test(`while the database ${fault}, only orders are refused, and nothing is stranded`, async (t) => {
        const shop = await startShop(t);
        const { database, config } = await recordedSale(t, server, { shop, sale: { stock: 4 } });
        const gateway = await startGateway(t, config);
        await buyPatiently(gateway, 'first');
        const inFlight = buyPatiently(gateway, 'slow', { hang: true });
        await until(() => shop.hanging.length);
        await begin();
        try {
          shop.hanging[0].end();
          t.equal((await inFlight).status, 200);
          const answers = await inParallel(30, 10, (at) => buy(gateway, `buyer${at}`));
          t.same([...new Set(answers.map(({ reason }) => reason))], ['store_unavailable']);
          t.equal((await gateway.send('/about')).status, 200);
          await until(() => gateway.metric('sluice_database_workers_down'));
          await until(async () => (await gateway.metric('sluice_store_up')) === 0);
        } finally {
          await end();
        }
        await until(async () => (await buy(gateway, 'after')).status === 200, 40_000);
        await until(async () => (await buy(gateway, 'last')).status === 200, 40_000);
        await until(async () => (await recordedUnits(database)).sold === 4);
        t.same(ordersAt(shop), ['first', 'slow', 'after', 'last']);
      });
    }
  });
}
