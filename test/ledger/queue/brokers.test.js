import t from 'tap';
import { roundTrip } from '../../brokers/cases/orders.js';
import { startKafka } from '../../support/brokers.js';
import { startDatabase } from '../../support/database.js';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { brokerSale, delivered, poll, report, resultOf } from '../../support/orders.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { buy, claimsIn, onBothLedgers, pay, saleConfig, settle, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { lossyWire } from '../../support/topologies.js';
import { inParallel, until } from '../../support/wait.js';

// What does not depend on the broker is tested with Kafka's mock, which is quick to start.

const kafka = await startKafka(t, { size: 1 });
let topics = 0;

async function newTopic() {
  const topic = `orders-${++topics}`;
  return { to: { kafka: await kafka.declare(topic) }, read: () => kafka.read(topic) };
}

async function start(t, queue, options) {
  const { to, read } = await newTopic();
  return { read, gateway: await startGateway(t, brokerSale(to, queue, options)) };
}

const reaches = (gateway, wanted) => until(async () => `${await units(gateway)}` === `${wanted}`);

t.test('orders go to Kafka, and reports come back through duplicates, rubbish and an outage of Redis', async (t) => {
  const to = { kafka: { ...(await kafka.declare('orders')), reply_topic: 'replies' } };
  await roundTrip(t, kafka, { to, orders: 'orders', replies: 'replies' });
});

t.test('a message has the whole order, and no header or session that the config does not name', async (t) => {
  const { gateway, read } = await start(
    t,
    { headers: ['Accept-Language', 'x-tag'] },
    { gate: { quantity: undefined } },
  );
  const upload = Buffer.from(
    '--b\r\nContent-Disposition: form-data; name="sku"\r\n\r\n42\r\n' +
      '--b\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n\xff\x00\xfe\r\n--b--\r\n',
    'latin1',
  );
  const type = 'multipart/form-data; boundary=b';
  const headers = {
    'content-type': type,
    'accept-language': 'de',
    'x-tag': ['a', 'b'],
    authorization: 'Bearer private',
  };
  const { claim } = await gateway.send('/orders?from=app', { user: 'private-session', body: upload, headers });
  await gateway.send('/orders', { user: 'b', json: { sku: '42', name: '李' } });
  const messages = await read();
  await until(() => messages.length === 2);
  const [binary, text] = messages.map(({ json }) => json).sort((a, b) => a.id.localeCompare(b.id));
  const { accepted_at, ...rest } = binary;
  t.ok(Math.abs(Date.now() - Date.parse(accepted_at)) < 60_000);
  t.strictSame(rest, {
    ...{ id: claim, buyer: (await claimsIn(gateway, 'queued'))[0].buyer, user: null },
    claims: [{ id: claim, sale: 'phone', sku: '42', quantity: 1 }],
    ...{ route: 'buy', method: 'POST', target: '/orders?from=app' },
    headers: { 'accept-language': 'de', 'x-tag': 'a, b' },
    ...{ content_type: type, body: upload.toString('base64'), body_encoding: 'base64' },
  });
  t.same([text.body, text.body_encoding], ['{"sku":"42","name":"李"}', 'utf8']);
});

t.test('with wait, a buyer gets the report as the answer; an id that is no credential is in the message', async (t) => {
  const { gateway, read } = await start(t, { wait: '20s' }, { user: 'body.customer' });
  const messages = await read();
  const buying = gateway.send('/orders', { json: { sku: '42', customer: 'ada' } });
  const { id, user } = (await until(() => messages[0])).json;
  await report(gateway, { id, result: 'success', answer: { status: 303, headers: { Location: '/thanks' } } });
  t.match([user, await buying], ['ada', { status: 303, headers: { location: '/thanks' } }]);
});

t.test("a report on the admin port keeps every digit of a 64-bit order's number", async (t) => {
  const { gateway } = await start(t);
  const [accepted, order] = [await buy(gateway, 'a'), '1234567890123456789'];
  const body = `{"id": "${accepted.claim}", "result": "success", "order": ${order}, "answer": {"json": [${order}]}}`;
  t.equal((await gateway.admin('/v1/queue/reports', { method: 'POST', body })).status, 200);
  t.match(await claimsIn(gateway, 'sold'), [{ order }]);
  t.strictSame((await resultOf(gateway, accepted, 'a')).json, [order]);
});

t.test("a failure counts whatever its order's id is, and a success does not", async (t) => {
  const { gateway } = await start(t);
  const { claim: id } = await buy(gateway, 'a');
  t.equal((await report(gateway, { id, result: 'success', order: 'not placed' })).status, 400);
  t.equal((await report(gateway, { id, result: 'failure', order: 'not placed' })).json.state, 'released');
});

onBothLedgers(t, 'an unanswered order ends in doubt, and a late report resolves it', async (t, ledger) => {
  const shop = await startShop(t);
  const queue = { report_timeout: '100ms', idempotent: true };
  const { gateway } = await start(t, queue, { ...ledger, shop, on_success: 'hold' });
  const [taken, declined, silent] = await inParallel(3, 1, (user) => buy(gateway, user));
  await reaches(gateway, [97, 0, 3, 0]);
  t.match(await claimsIn(gateway, 'in_doubt'), Array(3).fill({ tries: 1, failure: 'no_verdict' }));
  t.equal((await resultOf(gateway, silent, 2)).reason, 'upstream_timeout');

  t.same((await report(gateway, { id: taken.claim, result: 'success' })).json, { id: taken.claim, state: 'held' });
  t.equal((await report(gateway, { id: declined.claim, result: 'failure', order: '' })).json.state, 'released');
  t.same(await units(gateway), [98, 1, 1, 0]);
  t.equal((await resultOf(gateway, declined, 1)).reason, 'no_claim');

  const paying = pay(gateway, 0, { hang: true });
  await until(() => shop.hanging.length === 1);
  for (const result of ['success', 'failure']) await report(gateway, { id: taken.claim, result });
  shop.hanging[0].writeHead(500).end();
  await paying;
  t.equal((await report(gateway, { id: taken.claim, result: 'failure' })).json.state, 'in_doubt', 'it may be paid for');
});

onBothLedgers(t, 'success outweighs failure in either order, and never undoes a cancellation', async (t, ledger) => {
  const { gateway } = await start(t, {}, { ...ledger, sale: { stock: 3 } });
  const [a, b, c] = (await inParallel(3, 1, (user) => buy(gateway, user))).map(({ claim }) => claim);
  await delivered(gateway, 'published', 3);
  const states = async (id, ...results) =>
    inParallel(results.length, 1, async (at) => (await report(gateway, { id, result: results[at] })).json.state);
  t.same(await states(a, 'success', 'failure'), ['sold', 'sold']);
  t.same(await states(b, 'failure', 'success'), ['released', 'sold']);
  await settle(gateway, a, 'cancel');
  t.same(await states(a, 'success'), ['released']);
  await states(c, 'failure');
  await inParallel(2, 1, (user) => buy(gateway, `late ${user}`));
  t.same(await states(c, 'success'), ['refund_due']);
  t.same(await units(gateway), [0, 2, 0, 1]);
});

t.test('an order for two sales is one message, and one report settles both, even in doubt', async (t) => {
  const { to, read } = await newTopic();
  const gate = { sku: 'body.items.*', quantity: undefined };
  const config = brokerSale(to, { report_timeout: '100ms' }, { gate, redis: (await startRedis(t)).url });
  config.sales.watch = { sku: '7', stock: 5 };
  const [gateway, messages] = [await startGateway(t, config), await read()];
  const order = (user) => gateway.send('/orders', { user, json: { items: [42, 7] } });
  const [a, b] = [await order('a'), await order('b')];
  await until(() => messages.length === 2);
  const { claims } = messages.find(({ id }) => id === a.claim).json;
  t.match(claims, [
    { id: /^phone\./, sale: 'phone', sku: '42', quantity: 1 },
    { id: a.claim, sale: 'watch', sku: '7', quantity: 1 },
  ]);
  await reaches(gateway, [98, 0, 2, 0]);
  t.equal((await report(gateway, { id: claims[0].id, result: 'failure' })).status, 404, 'only the whole order');
  await report(gateway, { id: a.claim, result: 'success', order: 'A-1' });
  await report(gateway, { id: b.claim, result: 'failure' });
  t.same(await units(gateway), [99, 0, 0, 1]);
  t.same(await units(gateway, 'watch'), [4, 0, 0, 1]);
  t.equal((await gateway.admin('/v1/orders/A-1/confirm', { method: 'POST' })).json.claims.length, 2);
});

t.test('while the broker is down, orders wait without using a try', async (t) => {
  const { gateway } = await start(t, { max_tries: 1 });
  await kafka.kill();
  await buy(gateway, 'a');
  await until(() => gateway.logged(/cannot publish/).length);
  t.match(await claimsIn(gateway, 'queued'), [{ tries: 0 }]);
  await kafka.start();
  await delivered(gateway, 'published');
});

t.test('a broker that is down holds up no order for the shop', async (t) => {
  const [shop, { to }] = [await startShop(t), await newTopic()];
  const pace = { rate: '1000/s', concurrency: 2 };
  const config = brokerSale(to, { ...pace, max_tries: 1 }, { shop });
  const chain = [{ 'stock-gate': { sku: 'body.sku', on_success: 'sell', queue: pace } }];
  config.routes.unshift({ name: 'direct', match: { path: '/direct' }, chain });
  const gateway = await startGateway(t, config);
  await kafka.kill();
  await inParallel(3, 1, (user) => buy(gateway, user));
  await until(() => gateway.logged(/cannot publish/).length);
  const direct = await gateway.send('/direct', { user: 'd', json: { sku: '42' } });
  t.equal((await resultOf(gateway, direct, 'd')).status, 200);
  await kafka.start();
  await delivered(gateway, 'published', 3);
});

t.test('a gateway that is cut off from Redis defers a report for a sale that it does not know', async (t) => {
  const [redis, { to }] = [await startRedis(t), await newTopic()];
  const wire = await lossyWire(t, redis);
  const gateway = await startGateway(t, brokerSale(to, {}, { redis: wire.url }));
  const statusOf = async () => (await report(gateway, { id: 'watch.1', result: 'success' })).status;
  t.equal(await statusOf(), 404);
  wire.losing = true;
  await until(async () => (await statusOf()) === 503);
  await wire.mend();
  await until(async () => (await statusOf()) === 404);
});

for (const idempotent of [false, true]) {
  t.test(`an unconfirmed order is ${idempotent ? 'published again' : 'left to its report'}`, async (t) => {
    const { gateway, read } = await start(t, { idempotent });
    const messages = await read();
    await buy(gateway, 'first');
    await delivered(gateway, 'published');
    kafka.losesAcks = true;
    const early = await buy(gateway, 'early');
    await until(() => messages.length === 2);
    await kafka.kill();
    kafka.losesAcks = false;
    await kafka.start();
    await delivered(gateway, 'unknown');
    await buy(gateway, 'last');
    await delivered(gateway, 'published', idempotent ? 3 : 2);
    await until(() => messages.length === (idempotent ? 4 : 3));
    t.equal(messages.filter(({ id }) => id === early.claim).length, idempotent ? 2 : 1);
    t.equal((await poll(gateway, early, 'early')).status, 202);
    t.equal((await report(gateway, { id: early.claim, result: 'failure' })).json.state, 'released');
  });
}

t.test('a report counts before its publish is confirmed, and after its gateway has died', async (t) => {
  const { to, read } = await newTopic();
  const file = writeConfig(t, brokerSale(to));
  const [first, messages] = [await spawnGateway(t, file), await read()];
  const confirmed = await buy(first, 'a');
  await delivered(first, 'published');
  kafka.losesAcks = true;
  t.teardown(() => Object.assign(kafka, { losesAcks: false }));
  const unconfirmed = await buy(first, 'b');
  await until(() => messages.length === 2);
  t.equal((await report(first, { id: unconfirmed.claim, result: 'success' })).json.state, 'sold');
  await first.kill();

  const second = await startGateway(t, file);
  t.equal((await poll(second, confirmed, 'a')).status, 202, 'a restart does not end the wait');
  await report(second, { id: confirmed.claim, result: 'success', answer: { body: 'Yours.' } });
  t.equal((await resultOf(second, confirmed, 'a')).text, 'Yours.');
  t.same(await units(second), [98, 0, 0, 2]);
});

for (const record of ['journals', 'a database']) {
  t.test(`after a recovery from ${record}, a published order keeps its unit, and is not published again`, async (t) => {
    const [redis, { to, read }] = [await startRedis(t), await newTopic()];
    const database = record === 'journals' ? undefined : (await startDatabase(t, 'postgres')).url;
    const config = brokerSale(to, { idempotent: true }, { redis: redis.url, database });
    const [gateway, other, messages] = [await startGateway(t, config), await startGateway(t, config), await read()];
    const accepted = await inParallel(3, 1, (user) => buy(gateway, user));
    const published = (one) => one.metric('sluice_queue_deliveries_total', { result: 'published' });
    await until(async () => (await published(gateway)) + (await published(other)) === 3);
    await report(other, { id: accepted[0].claim, result: 'success' });
    await redis.call('FLUSHALL');
    const recovered = (one) => one.metric('sluice_recoveries_total', { result: 'recovered' });
    await until(async () => (await recovered(gateway)) + (await recovered(other)), 60_000);
    t.same(await units(gateway), [97, 2, 0, 1]);

    await until(async () => (await report(other, { id: accepted[1].claim, result: 'success' })).status === 200);
    const next = await until(async () => (await buy(other, 'next')).claim);
    await until(() => messages.some(({ id }) => id === next));
    t.same([messages.length, await units(gateway)], [4, [96, 2, 0, 2]]);
  });
}

t.test('a released gateway neither sends a broker’s order to the shop nor frees a published one', async (t) => {
  const [redis, shop, { to }] = [await startRedis(t), await startShop(t), await newTopic()];
  const common = { redis: redis.url, shop, sale: { stock: 3 } };
  const gateway = await startGateway(t, brokerSale(to, { report_timeout: '1s', idempotent: true }, common));
  const published = await buy(gateway, 'a');
  await delivered(gateway, 'published');
  await kafka.kill();
  t.teardown(kafka.start);
  await buy(gateway, 'b');
  await until(() => gateway.logged(/cannot publish/).length);
  await gateway.stop();

  const oldConfig = saleConfig({ ...common, gate: { queue: { rate: '100/s', wait: '20s' } } });
  const old = await spawnGateway(t, oldConfig, { cli: await releasedCli() });
  await until(() => old.logged(/cannot be delivered/).length);
  t.equal((await buy(old, 'c')).status, 200);
  t.equal((await resultOf(old, published, 'a')).reason, 'upstream_timeout');
  t.same([shop.seen.map(({ user }) => user), (await buy(old, 'd')).reason], [['c'], 'all_held']);
});

t.test('a mistake in a report or in the config gets a message that names it', async (t) => {
  const { to } = await newTopic();
  const gateway = await startGateway(t, brokerSale(to));
  const { claim: id } = await buy(gateway, 'a');
  for (const [json, detail] of [
    [{ result: 'success' }, /^id: expected the "id"/],
    [{ id, result: 'ok' }, /^result: expected "success" or "failure"/],
    [{ id, result: 'success', order: 'a b' }, /^order: expected the shop's id/],
    [{ id, result: 'success', answer: { status: 99 } }, /^answer: status: expected a whole number/],
    [{ id, result: 'success', answer: { headers: { 'Content-Length': '1' } } }, /^answer: .*Content-Length/],
  ])
    t.match(await report(gateway, json), { status: 400, json: { detail } });
  t.same(await units(gateway), [99, 1, 0, 0]);

  for (const [config, message] of [
    [brokerSale(undefined), /expected a "rate" such as 100\/s, or a broker/],
    [brokerSale({}), /expected either "amqp" or "kafka"/],
    [brokerSale(undefined, { rate: '1/s', headers: ['x'] }), /expected "to" beside/],
    [brokerSale(to, { headers: ['a: b'] }), /expected the name of a header/],
    [brokerSale({ kafka: { ...to.kafka, reply_topic: to.kafka.topic } }), /expected another topic/],
    [brokerSale(to, {}, { gate: { success: { status: 200 } } }), /success.*whose consumer reports/],
  ])
    await t.rejects(startGateway(t, config), message);
});
