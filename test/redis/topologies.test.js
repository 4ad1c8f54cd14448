import t from 'tap';
import { sluice, startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { cluster, secured, sentinel, standalone } from '../support/topologies.js';
import { inParallel, until } from '../support/wait.js';

const shop = await startShop(t);
let buyers = 0;
const sellOne = (gateway) => until(async () => (await buy(gateway, ++buyers)).status === 200, 60_000);

for (const topology of [standalone, sentinel, cluster]) {
  t.test(`${topology.name}, with TLS, an ACL user without CONFIG, and a prefix`, async (t) => {
    const { redis, master, failOver } = await topology(t, secured(t));
    const shop = await startShop(t);
    const config = saleConfig({ shop, redis: { ...redis, min_replicas: failOver ? 1 : 0 }, sale: { stock: 20 } });
    const gateways = [await startGateway(t, config), await startGateway(t, config)];
    for (const gateway of gateways) await sellOne(gateway);
    await until(async () => (await gateways[0].metric('sluice_stock_units', { state: 'sold' })) === 2);
    t.ok((await master.call('KEYS', '*')).every((key) => /^shop:{(phone|:catalogue|:gateways)}:/.test(key)));
    t.equal(await master.call('EXISTS', 'shop:{phone}:sale'), 1);

    await failOver?.();
    await until(async () => {
      await inParallel(10, 10, (index) => buy(gateways[index % 2], ++buyers));
      return `${await units(gateways[1])}` === '0,0,0,20';
    }, 90_000);
    t.equal(shop.seen.length, 20, 'the sale goes on unaided, and sells exactly its stock');
    t.match(await sluice(['sale', 'audit', 'phone', '-c', gateways[0].file]), { code: 0 });
  });
}

t.test('with min_replicas, a claim that no replica has is refused and given back', async (t) => {
  const { master, redis } = await standalone(t);
  const shop = await startShop(t);
  const gateway = await startGateway(t, saleConfig({ shop, redis: { ...redis, min_replicas: 1 } }));
  t.equal((await buy(gateway, 'a')).reason, 'store_unavailable');
  t.same(shop.seen, []);
  t.match(gateway.logged(/unavailable/), [{ cause: /0 replicas answered/ }]);
  await until(async () => `${await units(gateway)}` === '2,0,0,0');
  await startRedis(t, { config: [`replicaof 127.0.0.1 ${master.port}`] });
  t.ok(await sellOne(gateway));
});

t.test('a password and a database in the URL work, and a wrong password stops the start', async (t) => {
  const server = await startRedis(t, { config: ['requirepass p@ss'], client: { password: 'p@ss', db: 3 } });
  const config = (password) => saleConfig({ shop, redis: `redis://:${password}@127.0.0.1:${server.port}/3` });
  await sellOne(await startGateway(t, config('p%40ss')));
  t.equal(await server.call('EXISTS', 'sluice:{phone}:sale'), 1);
  const { code, stderr } = await sluice(['start', '-c', writeConfig(t, config('hunter2'))]);
  t.match({ code, stderr }, { code: 1, stderr: /Redis refuses the user name or password/ });
  t.notMatch(stderr, /hunter2/);
});

t.test('an eviction policy that can drop the ledger is refused, also on a Redis that comes later', async (t) => {
  const server = await startRedis(t, {
    config: ['maxmemory-policy allkeys-lru', 'rename-command CONFIG SECRET-CONFIG'],
  });
  const file = writeConfig(t, saleConfig({ shop, redis: server.url }));
  t.match(await sluice(['start', '-c', file]), { code: 1, stderr: /^sluice: Redis has maxmemory-policy allkeys-lru/ });

  await server.kill();
  const gateway = await startGateway(t, file);
  await server.start();
  await until(() => gateway.logs.some(({ cause }) => /allkeys-lru/.test(cause)));
  t.equal((await buy(gateway, 'a')).reason, 'store_unavailable');
  await server.call('SECRET-CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
  await sellOne(gateway);
  for (const key of await server.call('KEYS', '*')) t.equal(await server.call('TTL', key), -1, 'no key is volatile');
});

t.test('a Redis that persists nothing is warned of, once', async (t) => {
  const warnings = async (config) => {
    const gateway = await startGateway(t, saleConfig({ shop, redis: (await startRedis(t, { config })).url }));
    await sellOne(gateway);
    return gateway.logged(/persistence/).length;
  };
  t.same([await warnings([]), await warnings(['appendonly yes'])], [1, 0]);
});

t.test('without INFO or pub/sub it still works, and returned units are found by polling', async (t) => {
  const server = await startRedis(t, { config: ['user gate on >x ~* resetchannels +@all -@dangerous'] });
  const config = saleConfig({ shop, redis: { url: server.url, username: 'gate', password: 'x' }, sale: { stock: 1 } });
  const gateways = [await startGateway(t, config), await startGateway(t, config)];
  const { claim } = await buy(gateways[0], 'a', { status: 500 });
  t.equal((await buy(gateways[1], 'b')).reason, 'all_held');
  await gateways[0].admin(`/v1/claims/${claim}/release`, { method: 'POST' });
  t.ok(await sellOne(gateways[1]));
  t.equal(gateways[1].logged(/forbids pub\/sub|does not tell/).length, 2);
});
