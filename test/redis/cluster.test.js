import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { buy, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { cluster, slotMigration } from '../support/topologies.js';
import { until } from '../support/wait.js';

const shop = await startShop(t);
const { master, others, redis } = await cluster(t);
const masters = [master, ...others];

/** Makes `x-calls` calls at once, each of which counts itself in a key of `x-group`, and answers with their results. */
const counter = writePlugin(t, 'counter', (_options, host, sdk) => {
  const redis = host.fleet.redis();
  const script = redis.script("return redis.call('INCR', KEYS[1])");
  return {
    async onRequest({ headers }) {
      const keys = [redis.key(headers.get('x-group'), 'count'), redis.key(headers.get('x-group'), 'absent')];
      const call = () => script.run(keys.slice(0, Number(headers.get('x-keys'))), []).catch(({ message }) => message);
      const results = await Promise.all(Array.from({ length: Number(headers.get('x-calls')) }, call));
      return sdk.reply({ body: JSON.stringify(results) });
    },
  };
});

async function startCounter(t) {
  const gateway = await startGateway(t, { shop, redis, plugins: [counter], chain: ['counter'] });
  return async (group, { calls = 1, keys = 1 } = {}) => {
    const { text } = await gateway.send('/', { headers: { 'x-group': group, 'x-calls': calls, 'x-keys': keys } });
    return JSON.parse(text);
  };
}

async function ownerOf(key) {
  for (const node of masters) if (await node.call('EXISTS', key).then(Number.isInteger, () => false)) return node;
}

async function migration(key, to) {
  const from = await ownerOf(key);
  const rest = masters.filter((node) => node !== from && node !== to);
  return { from, ...(await slotMigration(key, from, to ?? rest.shift(), rest)) };
}

/**
 * The result of a call that `node` first answers with `error`, and whose cause `end` then removes. A busy machine may
 * take longer over that than a call is retried for, so it is done again until the call gets through.
 */
function afterRetry(node, error, { begin, call, end }) {
  return until(async () => {
    await node.call('CONFIG', 'RESETSTAT');
    await begin();
    const results = call();
    await until(async () => (await node.call('INFO', 'errorstats')).includes(`errorstat_${error}:`));
    await end();
    return (await results).find(Number.isInteger);
  }, 10_000);
}

t.test("the first burst of a plugin's calls waits for its node's connection", async (t) => {
  const count = await startCounter(t);
  t.same(
    await count('burst', { calls: 20 }),
    Array.from({ length: 20 }, (_, index) => index + 1),
  );
});

t.test('a call that meets CLUSTERDOWN runs once when the cluster is back, and never after it has failed', async (t) => {
  const count = await startCounter(t);
  await count('down');
  const node = await ownerOf('{:down}');
  const slot = await node.call('CLUSTER', 'KEYSLOT', '{:down}');
  await node.call('CONFIG', 'SET', 'cluster-require-full-coverage', 'no');
  const [begin, end] = ['DELSLOTS', 'ADDSLOTS'].map((change) => () => node.call('CLUSTER', change, slot));
  await begin();
  t.match(await count('down'), [/^CLUSTERDOWN/]);
  await end();
  t.equal(await afterRetry(node, 'CLUSTERDOWN', { begin, call: () => count('down'), end }), 2);
});

t.test('calls follow a slot in migration, and each runs once', async (t) => {
  const count = await startCounter(t);
  await count('moving');
  const { from, begin, moveKeys, finish, cancel } = await migration('{:moving}');
  t.equal(await afterRetry(from, 'TRYAGAIN', { begin, call: () => count('moving', { keys: 2 }), end: cancel }), 2);
  await begin();
  t.match(await count('moving', { keys: 2 }), [/^TRYAGAIN/]);
  await moveKeys();
  t.same(await count('moving', { calls: 3 }), [3, 4, 5], 'by ASK');
  await finish();
  t.same(await count('moving', { keys: 2 }), [6]);
});

t.test('gateways share their audit log', async (t) => {
  const config = { shop, redis, switches: { reviews: 'on' } };
  const [one, other] = [await startGateway(t, config), await startGateway(t, config)];
  await one.admin('/v1/switches/reviews', { method: 'PUT', json: { on: false } });
  const entry = await until(async () => (await other.admin('/v1/audit')).json.entries[0]);
  t.has(entry, { target: 'switch reviews', after: { on: false } });
});

t.test("min_replicas asks the master that has the sale's slot now", async (t) => {
  const config = saleConfig({ shop, redis: { ...redis, min_replicas: 1 }, sale: { stock: 5 } });
  const gateway = await startGateway(t, config);
  const moveTo = async (node) => {
    const { begin, moveKeys, finish } = await migration('{phone}', node);
    for (const step of [begin, moveKeys, finish]) await step();
  };
  await until(async () => (await buy(gateway, 'a')).status === 200);

  await moveTo(others[0]);
  t.equal((await buy(gateway, 'b')).reason, 'store_unavailable', 'that master has no replica');
  await until(() => gateway.logs.some(({ cause }) => /0 replicas answered/.test(cause)));
  await moveTo(master);
  await until(async () => (await buy(gateway, 'c')).status === 200);
  await until(async () => `${await units(gateway)}` === '3,0,0,2');
  t.same(
    shop.seen.map(({ user }) => user),
    ['a', 'c'],
  );
});
