import { dirname, join } from 'node:path';
import t from 'tap';
import { ME, startAccountShop } from '../support/accounts.js';
import { cartConfig, edit, startCartShop } from '../support/cart-shop.js';
import { DIALECTS, startDatabase } from '../support/database.js';
import { sluice, spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { soldClaim, writeLongSale } from '../support/long-sale.js';
import { order, payAs, startProgramme, webhook } from '../support/programme.js';
import { buyPatiently } from '../support/recorded.js';
import { startRedis } from '../support/redis.js';
import { releasedCli } from '../support/released.js';
import { Buyer, roomConfig } from '../support/room.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, until } from '../support/wait.js';

const ask = (gateway, kind, id) => gateway.admin(`/v1/${kind}/${encodeURIComponent(id)}`);

/** A loaded machine may make any call late, which an answer then reports. */
const find = (gateway, kind, id) =>
  until(async () => {
    const { json } = await ask(gateway, kind, id);
    return !json.gaps.some(({ reason }) => /store_unavailable|out_of_time|index_incomplete/.test(reason)) && json;
  });

const timelineOf = (gateway, sale) => find(gateway, `sales/${sale}`, 'timeline');
const typesIn = ({ history }) => history.map(({ type }) => type.replace('claim.', ''));
const storiesIn = ({ claims }) => claims.map((claim) => [claim.sale, ...typesIn(claim)].join(' ')).sort();
const gapsIn = ({ gaps }) => gaps.map(({ of, reason }) => `${of} ${reason}`).sort();
const total = ({ periods }, flow) => periods.reduce((sum, period) => sum + period[flow], 0);

/** One of each fate, in a file's sale and in one from the API. */
async function testFates(t, options) {
  const sales = { phone: { sku: 'phone', stock: 2, per_user: 2 } };
  const { gateway, other } = await startProgramme(t, { ...options, sales, api: { lamp: {}, desk: {} } });
  await order(gateway, 'ann', { phone: 1, lamp: 1 }, { id: 'A-1' });
  await payAs(gateway, 'ann');
  await order(gateway, 'ann', 'desk', { id: '0072' });
  await gateway.admin('/v1/orders/72/release', { json: {} });
  await order(gateway, 'bob', 'phone', { id: 'B-1' });
  await payAs(gateway, 'bob');
  await webhook(gateway, 'B-1', 'refunded');

  const ann = await find(other, 'buyers', 'ann');
  const sold = 'claimed ordered paying sold';
  t.same(storiesIn(ann), ['desk claimed ordered released', `lamp ${sold}`, `phone ${sold}`]);
  t.match(ann, { complete: true, claims: [{ sale: 'desk', order: '0072', history_complete: true }] }, 'newest first');
  t.same((await find(other, 'buyers', ann.claims[0].buyer)).claims, ann.claims, 'the hash finds the buyer too');
  t.same(storiesIn(await find(other, 'buyers', 'bob')), [`phone ${sold} refunded`]);
  t.same(storiesIn(await find(other, 'orders', 'a-1')), [`lamp ${sold}`, `phone ${sold}`]);
  t.same((await find(other, 'orders', '72')).claims, [ann.claims[0]]);
  t.same((await find(other, 'claims', ann.claims[0].id)).claims, [ann.claims[0]]);

  t.same(await find(other, 'buyers', 'cy'), { claims: [], complete: true, gaps: [], places: [], bans: [] });
  for (const [kind, id] of [
    ['orders', 'A-2'],
    ['orders', 'a b\0'],
    ['claims', 'phone.0'],
    ['claims', '../phone.0'],
    ['claims', 'é\0'],
  ])
    t.equal((await find(other, kind, id)).reason, 'not_found', id);

  await gateway.admin('/v1/sales/phone/restock', { json: { stock: 5 } });
  const timeline = await timelineOf(other, 'phone');
  const changes = timeline.changes.map(({ type, stock }) => `${type} ${stock}`).filter((text) => !/joined/.test(text));
  t.same(changes, ['opened 2', 'begun 2', 'all_taken 2', 'sold_out 2', 'restocked 5']);
  t.same([timeline.complete, ...['claimed', 'sold', 'refunded'].map((flow) => total(timeline, flow))], [true, 2, 2, 1]);
  await order(gateway, 'cy', { phone: 2 });
  t.equal(total(await timelineOf(other, 'phone'), 'claimed'), 4, 'a later request adds only what is new');
  return { gateway, ann };
}

onBothLedgers(t, 'a buyer, an order and a claim are found with their history', testFates);

for (const dialect of DIALECTS)
  t.test(`${dialect} answers too, also when Redis is down`, async (t) => {
    const [redis, server] = await Promise.all([startRedis(t), startDatabase(t, dialect)]);
    const { gateway, ann } = await testFates(t, { redis: redis.url, database: server.url });
    await redis.kill();
    t.same(await find(gateway, 'buyers', 'ann'), ann);
    t.same((await find(gateway, 'claims', ann.claims[0].id)).claims, [ann.claims[0]]);
    t.equal((await ask(gateway, 'orders', 'A-1')).status, 503, 'only Redis knows the orders');
  });

t.test('expired, queued and failed claims are found, and a place in the queue', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const gate = { queue: { rate: '100/s', concurrency: 1 } };
  const config = saleConfig({ shop, on_success: 'hold', sale: { stock: 9, hold: '1m' }, gate });
  const gateway = await startGateway(t, config, { clock });
  await buy(gateway, 'ann');
  await until(async () => (await find(gateway, 'buyers', 'ann')).claims[0].state === 'held');
  clock.advance(61_000);
  await units(gateway);
  t.same(storiesIn(await find(gateway, 'buyers', 'ann')), ['phone queued delivering ordered expired']);

  await buy(gateway, 'bob', { hang: true });
  await until(() => shop.hanging.length === 1);
  await buy(gateway, 'cy');
  const { claim } = await buy(gateway, 'di');
  const waiting = { state: 'queued', queue: { place: 4, ahead: 1 }, history_complete: true };
  t.match(await find(gateway, 'claims', claim), { complete: true, claims: [waiting] });
  shop.hanging[0].end();
});

t.test("a cart's hold is found as it shrinks, and once it is checked out", async (t) => {
  const gateway = await startGateway(t, cartConfig({ shop: await startCartShop(t), sale: { per_user: 2 } }));
  await buy(gateway, 'ann', { quantity: 2 });
  t.match(await find(gateway, 'buyers', 'ann'), { claims: [{ state: 'held', quantity: 2, checked_out: false }] });
  await edit(gateway, 'ann', '42', 1);
  await pay(gateway, 'ann');
  await until(async () => (await units(gateway))[3] === 1);
  const { claims, complete } = await find(gateway, 'buyers', 'ann');
  t.match([complete, claims[0]], [true, { state: 'sold', quantity: 1, checked_out: true }]);
  t.ok(typesIn(claims[0]).includes('reduced'));
});

t.test("an account's id finds what it took as a guest, and no id reaches the log", async (t) => {
  const shop = await startAccountShop(t);
  const account = { ...ME, guests: true };
  const config = saleConfig({ shop, on_success: 'hold', account, log: { level: 'debug' } });
  const gateway = await startGateway(t, config);
  await buy(gateway, 'annabel.1');
  await buy(gateway, 'guest-session');
  t.match(await find(gateway, 'buyers', 'annabel'), { claims: [{ state: 'held', checked_out: false }] });
  t.equal((await find(gateway, 'buyers', 'guest-session')).claims.length, 1);
  t.match(await find(gateway, 'buyers', 'annabel.1'), { complete: false, gaps: [{ reason: 'maybe_session' }] });
  t.equal((await find(gateway, 'buyers', 'annabel')).complete, true);
  const texts = [(await ask(gateway, 'buyers', 'guest-session')).text, JSON.stringify(gateway.logs)];
  t.notMatch(texts.join(), /annabel|guest-session/);
});

t.test("a buyer's place and bans are shown, and a store that is lost or down is not an empty answer", async (t) => {
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t)]);
  const config = roomConfig({
    shop,
    redis: redis.url,
    user: { field: 'cookie.sid', fold_case: true },
    recovery: 'manual',
  });
  config.routes.at(-1).chain = [{ 'rate-limit': { limits: [{ by: 'user', rate: '100/s' }] } }];
  const gateway = await startGateway(t, config);
  const ann = new Buyer('ann');
  await until(async () => (await ann.poll(gateway)).state === 'admitted');
  await until(async () => (await ann.buy(gateway)) === 200);
  const { id } = (await gateway.admin('/v1/bans', { json: { by: 'user', value: 'ann', for: '1h' } })).json;
  const found = await find(gateway, 'buyers', 'Ann');
  t.match(found, {
    complete: true,
    claims: [{ state: 'sold' }],
    places: [{ sale: 'phone', place: 1 }],
    bans: [{ id }],
  });
  t.same((await find(gateway, 'buyers', 'bob')).bans, []);

  await redis.call('FLUSHALL');
  t.ok(gapsIn(await find(gateway, 'buyers', 'ann')).includes('claims sale_frozen'));
  t.match(await find(gateway, 'claims', found.claims[0].id), { status: 503, reason: 'sale_frozen' });

  await redis.kill();
  await until(async () => (await gateway.metric('sluice_catalogue_up')) === 0);
  const blind = (await ask(gateway, 'buyers', 'ann')).json;
  t.same([blind.complete, blind.claims], [false, []]);
  t.same(
    gapsIn(blind).filter((gap) => !gap.includes('index')),
    ['bans', 'claims', 'places'].map((part) => `${part} store_unavailable`),
  );
  for (const path of [`claims/${found.claims[0].id}`, 'orders/1', 'sales/phone/timeline'])
    t.match((await gateway.admin(`/v1/${path}`)).json, { status: 503, reason: 'store_unavailable' }, path);
});

t.test('on Redis, trimmed events and an archive are reported', async (t) => {
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t)]);
  const config = saleConfig({ shop, redis: redis.url, sale: { stock: 1000 }, events: { keep: 100 } });
  const gateway = await startGateway(t, config);
  const { claim } = await buyPatiently(gateway, 'first', { status: 400 });
  // More than one batch of released claims follows it.
  await inParallel(600, 20, (index) => buyPatiently(gateway, `buyer-${index}`, { status: 400 }));
  await until(async () => (await units(gateway))[1] === 0);
  const found = await find(gateway, 'buyers', 'first');
  t.match(found, { complete: false, claims: [{ id: claim, state: 'released', history_complete: false }] });
  t.same(gapsIn(found), ['history events_missing']);
  t.same(gapsIn(await timelineOf(gateway, 'phone')), ['timeline events_missing']);

  await gateway.admin('/v1/sales/phone/pause', { json: {} });
  t.equal((await sluice(['sale', 'archive', 'phone', '-c', gateway.file])).code, 0);
  t.equal((await find(gateway, 'claims', claim)).status, 410);
  t.same(gapsIn(await find(gateway, 'buyers', 'first')), ['claims archived']);
  t.same(gapsIn(await timelineOf(gateway, 'phone')), ['timeline archived']);
});

t.test('a look-up says that it has not searched an archived sale of the API', async (t) => {
  const { gateway } = await startProgramme(t, { api: { lamp: {} } });
  await gateway.admin('/v1/sales/lamp/pause', { json: {} });
  t.equal((await sluice(['sale', 'archive', 'lamp', '-c', gateway.file])).code, 0);
  await until(async () => (await gateway.admin('/v1/sales/lamp')).json.archived);
  const gaps = [{ of: 'claims', reason: 'archived', sales: ['lamp'] }];
  t.match(await find(gateway, 'buyers', 'ann'), { complete: false, gaps });
  t.match(await find(gateway, 'orders', '7'), { status: 404, gaps });
});

onBothLedgers(t, 'what the last release has written is found', async (t, ledger) => {
  const [shop, cli] = await Promise.all([startShop(t), releasedCli()]);
  const file = writeConfig(t, saleConfig({ shop, ...ledger, workers: 1 }));
  const old = await spawnGateway(t, file, { cli });
  await buyPatiently(old, 'ann', { status: 400 });
  await until(async () => (await buy(old, 'ann')).status === 200);
  await old.kill('SIGTERM');
  const found = await find(await startGateway(t, file), 'buyers', 'ann');
  t.same([found.complete, storiesIn(found)], [true, ['phone claimed released', 'phone claimed sold']]);
});

t.test('a history is found anywhere in a long journal', async (t) => {
  const sold = 5000;
  const file = writeConfig(t, saleConfig({ shop: await startShop(t), sale: { stock: sold }, state_dir: 'state' }));
  writeLongSale(join(dirname(file), 'state'), { sold, stock: sold });
  const gateway = await startGateway(t, file);
  for (const index of [0, 1777, sold - 1]) {
    const { id, buyer } = soldClaim(index);
    const found = await find(gateway, 'buyers', buyer);
    t.same([found.complete, found.claims[0].id, storiesIn(found)], [true, id, ['phone claimed sold']]);
  }
  const timeline = await timelineOf(gateway, 'phone');
  t.same([timeline.complete, timeline.periods.length, total(timeline, 'sold')], [true, 5, sold]);
});
