import { dirname, join } from 'node:path';
import t from 'tap';
import { readCatalogue } from '../../../dist/src/ledger/catalogue/replica.js';
import { withinCampaign } from '../../../dist/src/ledger/lookup/recovery-campaign.js';
import { Recovery } from '../../../dist/src/ledger/recovery/recovery.js';
import { RedisStore } from '../../../dist/src/ledger/stores/redis/store.js';
import { removeSale } from '../../support/catalogue.js';
import { apply } from '../../support/editable.js';
import { sluice } from '../../support/gateway.js';
import {
  answered,
  claimOf,
  order,
  payAs,
  reaches,
  sendOrder,
  startProgramme,
  webhook,
} from '../../support/programme.js';
import { startRedis } from '../../support/redis.js';
import { onBothLedgers, units } from '../../support/sale.js';
import { scratchFolder } from '../../support/scratch.js';
import { cluster } from '../../support/topologies.js';
import { inParallel, tally, until } from '../../support/wait.js';

t.jobs = 2;

const IN_SPRING = { campaign: 'spring', per_user: 2, stock: 100 };

/** The campaign has the file's sale `filed`, and the API's `one`, `two` and `brief`. `outside` is in none. */
const startSpring = (t, options, per_user = 2) =>
  startProgramme(t, {
    campaigns: { spring: { per_user } },
    sales: { filed: { sku: 'filed', ...IN_SPRING } },
    api: { one: IN_SPRING, two: IN_SPRING, brief: { ...IN_SPRING, hold: '200ms' }, outside: {} },
    ...options,
  });

const report = (gateway, id, status, more) => answered(() => webhook(gateway, id, status, more));

async function race(t, ledger) {
  const { gateway, other } = await startSpring(t, ledger);
  const sales = ['filed', 'one', 'two'];
  const granted = await inParallel(10, 3, async (buyer) => {
    const orders = [gateway, other].flatMap((at, index) =>
      sales.map((sale) => order(at, `b${buyer}`, sale, { id: `${buyer}-${index}-${sale}` })),
    );
    return tally(await Promise.all(orders));
  });
  // A claim whose reply came late counts until it is undone, so a slow machine may grant fewer at first.
  for (const [buyer, results] of granted.entries()) {
    let count = results[200] ?? 0;
    await until(async () => count >= 2 || ((await order(other, `b${buyer}`, 'one')) === 200 && ++count >= 2));
    t.same([count, await order(gateway, `b${buyer}`, 'two')], [2, 'limit_reached']);
  }
  const held = async () => (await Promise.all(sales.map((sale) => units(gateway, sale)))).map(([, held]) => held);
  t.ok(await until(async () => (await held()).reduce((sum, count) => sum + count) === 20));
  t.equal(await order(gateway, 'b0', 'outside'), 200);
}

onBothLedgers(t, "a buyer's racing orders get the campaign's limit, and no more", race);
t.test('and so they do on a cluster', async (t) => race(t, { redis: (await cluster(t)).redis }));

onBothLedgers(t, 'the count follows cancellations, refunds, carts and logins', async (t, ledger) => {
  const { gateway, other } = await startSpring(t, { ...ledger, settle: { quantity: 'body.quantity' } });
  t.equal(await order(gateway, 'a', { one: 2, filed: 1 }), 'limit_reached', 'a cart counts as a whole');
  t.ok(await until(async () => (await order(gateway, 'a', { one: 1, filed: 1 }, { id: 'cart' })) === 200));
  await report(other, 'cart', 'paid');
  t.equal(await order(other, 'a', 'two'), 'limit_reached');
  await report(other, 'cart', 'cancelled');
  t.equal(await order(other, 'a', { two: 2 }, { id: 'second' }), 200, 'a cancellation makes room');
  await report(gateway, 'cart', 'paid');
  for (const sale of ['one', 'filed']) t.ok(await reaches(gateway, sale, 'cart', 'refund_due'), 'and keeps it');
  await report(gateway, 'second', 'refunded', { quantity: 1 });
  t.same([await order(other, 'a', { one: 2 }), await order(other, 'a', 'one')], ['limit_reached', 200]);

  await order(gateway, 'member', 'one');
  await order(gateway, 'guest', { two: 1, filed: 1 }, { to: 'member' });
  t.equal(await order(other, 'member', 'one'), 'limit_reached', 'a login moves what the limit allows');
  t.same([await order(other, 'guest', { one: 2 }), await order(other, 'guest', 'one')], ['limit_reached', 200]);
});

onBothLedgers(t, "a checkout counts what the shop's cart has beyond the holds", async (t, ledger) => {
  const { shop, gateway, other } = await startSpring(t, { ...ledger, withCart: true });
  const checkOut = async (quantities) => {
    shop.cart = Object.entries(quantities).map(([sku, quantity]) => ({ sku, quantity }));
    return (await answered(() => other.send('/checkout', { user: 'a', json: {} }))).result;
  };
  shop.cart = [{ sku: 'one', quantity: 1 }];
  await order(gateway, 'a', 'one', { id: null });
  t.equal(await checkOut({ one: 1, two: 2 }), 'limit_reached');
  t.equal(await checkOut({ one: 1, two: 1 }), 200);
  t.equal(await checkOut({ filed: 1 }), 'limit_reached');
});

onBothLedgers(t, 'a lapsed hold is taken again only within the limit', async (t, ledger) => {
  const { gateway, other } = await startSpring(t, { ...ledger, timeout: '2s' }, 1);
  for (const buyer of ['a', 'b', 'c']) await order(gateway, buyer, 'brief');
  for (const buyer of ['a', 'b', 'c']) await reaches(gateway, 'brief', `${buyer}-order`, 'expired');
  t.equal(await order(other, 'a', 'one', { id: 'instead' }), 200);
  await report(gateway, 'instead', 'paid');
  t.equal(await payAs(gateway, 'a'), 'hold_expired');
  await report(gateway, 'a-order', 'paid');
  t.ok(await reaches(gateway, 'brief', 'a-order', 'refund_due'));
  t.same([await payAs(other, 'b'), await order(gateway, 'b', 'one')], [200, 'limit_reached']);

  const [result] = await Promise.all([order(other, 'c', 'two', { id: 'race' }), report(gateway, 'c-order', 'paid')]);
  t.ok(await reaches(gateway, 'brief', 'c-order', result === 200 ? 'refund_due' : 'sold'), 'one of the two wins');
});

onBothLedgers(t, 'a queued order counts from the moment that it is accepted', async (t, ledger) => {
  const { gateway, other } = await startSpring(t, { ...ledger, gate: { queue: { rate: '50/s' } } }, 1);
  t.same([await order(gateway, 'a', 'one'), await order(other, 'a', 'two')], [202, 'limit_reached']);
  await reaches(gateway, 'one', 'a-order', 'held');
  t.match((await report(other, 'a-order', 'paid')).json.claims, [{ state: 'sold' }]);
  t.equal(await order(other, 'a', 'filed'), 'limit_reached');
});

t.test('a reload changes the limit, and a sale counts until it is archived', async (t) => {
  const { config, gateway } = await startSpring(t, {}, 1);
  await order(gateway, 'a', 'one');
  await payAs(gateway, 'a');
  await removeSale(gateway, 'one');
  t.equal(await order(gateway, 'a', 'two'), 'limit_reached');
  await apply(gateway, { ...config, campaigns: { spring: { per_user: 2 } } });
  t.same([await order(gateway, 'a', 'two'), await order(gateway, 'a', 'filed')], [200, 'limit_reached']);
  t.match(await sluice(['sale', 'archive', 'one', '-c', gateway.file], { cwd: t.testdir() }), { code: 0 });
  t.equal(await order(gateway, 'a', 'filed'), 200);

  await order(gateway, 'b', 'two');
  t.equal((await apply(gateway, { ...config, campaigns: undefined, sales: undefined })).status, 200);
  t.equal((await sendOrder(gateway, 'c', 'two')).reason, 'store_unavailable', 'without its limit, a sale refuses');
  t.equal(gateway.logged(/lacks the campaign/).length, 1);
  t.equal(await payAs(gateway, 'b'), 200);
});

t.test('the count and the index are whole after a loss of Redis and a recovery', async (t) => {
  const api = { one: IN_SPRING, two: IN_SPRING };
  const redis = await startRedis(t);
  const { gateway, other } = await startSpring(t, { redis: redis.url, sales: undefined, api, recovery: 'manual' });
  await order(gateway, 'a', { one: 2 });
  await order(other, 'b', 'two');
  await reaches(gateway, 'two', 'b-order', 'held');
  await redis.call('FLUSHALL');
  await until(async () => (await gateway.admin('/v1/sales/one')).json.state === 'frozen');
  t.not((await webhook(other, 'b-order', 'paid')).status, 200);
  const recover = (sale) => sluice(['sale', 'recover', sale, '-c', gateway.file, '--complete']);
  t.match(await recover('two'), { code: 0 });
  await reaches(other, 'two', 'b-order', 'sold');
  const refused = await until(async () => (await sendOrder(other, 'a', 'two')).result === 'sale_frozen');
  t.ok(refused, 'a count that is not known grants nothing');
  t.match(await recover('one'), { code: 0 });
  t.ok(await until(async () => (await order(other, 'a', 'two')) === 'limit_reached'));
  t.same(
    [await order(other, 'b', { one: 2 }), (await claimOf(other, 'one', 'a-order')).state],
    ['limit_reached', 'held'],
  );
});

t.test('a late payment that a recovery applies is held to the limit', async (t) => {
  const redis = await startRedis(t);
  const { gateway } = await startSpring(t, { redis: redis.url, timeout: '2s', recovery: 'manual' }, 1);
  for (const buyer of ['a', 'b']) await order(gateway, buyer, 'brief');
  for (const buyer of ['a', 'b']) await reaches(gateway, 'brief', `${buyer}-order`, 'expired');
  await order(gateway, 'a', 'one', { id: 'instead' });

  const config = { url: new URL(redis.url), prefix: 'sluice:', min_replicas: 0 };
  const store = new RedisStore({ config, stateDir: scratchFolder(t), log: console });
  t.teardown(() => store.close());
  await store.start();
  await store.scripts.run('brief', { op: 'freeze' });
  for (const buyer of ['a', 'b']) t.equal((await report(gateway, `${buyer}-order`, 'paid')).reason, 'sale_frozen');
  const recovery = new Recovery(store.scripts, 'brief', [join(dirname(gateway.file), '.sluice/journal/brief')]);
  const campaigns = new Map([['spring', { per_user: 1 }]]);
  const options = { withinCampaign: withinCampaign('brief', store, await readCatalogue(store.catalogue), campaigns) };
  await recovery.reopen(await recovery.gather(0), IN_SPRING, options);
  t.ok(await reaches(gateway, 'brief', 'a-order', 'refund_due'));
  t.ok(await reaches(gateway, 'brief', 'b-order', 'sold'));
});
