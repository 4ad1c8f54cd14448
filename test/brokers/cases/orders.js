import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { environment, ROOT, startGateway } from '../../support/gateway.js';
import { read } from '../../support/manual.js';
import { brokerSale, delivered, report, resultOf } from '../../support/orders.js';
import { startRedis } from '../../support/redis.js';
import { buy, claimsIn, units } from '../../support/sale.js';
import { inParallel, until } from '../../support/wait.js';

/** What RabbitMQ and Kafka both do. `to` has a reply queue or topic, called `replies`. */
export async function roundTrip(t, broker, { to, orders, replies }) {
  const redis = await startRedis(t, { args: ['--save', '', '--appendonly', 'yes', '--appendfsync', 'always'] });
  const gateway = await startGateway(t, brokerSale(to, { concurrency: 2 }, { redis: redis.url }));
  const messages = await broker.read(orders);
  const accepted = await inParallel(5, 1, (user) => buy(gateway, user));
  const [sold, declined, badAnswer, inOutage] = accepted.map(({ claim }) => claim);
  await until(() => messages.length === 5);
  t.same(
    messages.map(({ json }) => json.id).sort(),
    accepted.map(({ claim }) => claim).sort(),
    'none waited for a report',
  );
  t.match(
    messages.find(({ id }) => id === sold),
    { type: 'order', replyTo: replies, json: { claims: [{ id: sold, sku: '42', quantity: 1 }] } },
  );

  const success = { id: sold, result: 'success', order: 7, answer: { status: '201', json: { order: 7 } } };
  for (const body of [
    Buffer.from('not JSON'),
    { id: sold },
    { id: 'phone.unknown', result: 'success' },
    { id: 'tablet.unknown', result: 'success' },
    success,
    success,
    Buffer.from(`\uFEFF${JSON.stringify({ id: declined, result: 'FAILURE', order: null, answer: { body: 'No.' } })}`),
    { id: badAnswer, result: 'success', answer: { headers: { 'X-Note': 'a\r\nb' } } },
  ])
    await broker.send(replies, body, 'one partition');
  t.match(await resultOf(gateway, accepted[0], 0), { status: 201, json: { order: 7 }, claim: sold });
  t.match(await resultOf(gateway, accepted[1], 1), { status: 409, text: 'No.' });
  t.match(await resultOf(gateway, accepted[2], 2), { status: 200, json: { state: 'sold' } });
  t.same(await units(gateway), [96, 2, 0, 2]);
  const reports = (result) => gateway.metric('sluice_queue_reports_total', { result });
  await until(async () => (await reports('success')) === 3 && (await reports('not_found')) === 2);
  t.same([await reports('failure'), await reports('invalid')], [1, 3]);

  await delivered(gateway, 'published', 5);
  await redis.kill();
  await broker.send(replies, { id: inOutage, result: 'success', answer: { body: 'At last.' } });
  await until(() => reports('deferred'));
  t.match(await report(gateway, { id: inOutage, result: 'failure' }), { status: 503, headers: { 'retry-after': '1' } });
  await redis.start();
  await until(async () => (await reports('success')) === 4);
  t.match(await resultOf(gateway, accepted[3], 3), { status: 200, text: 'At last.' });
  t.equal(messages.length, 5);
}

export default (t, rabbit) => {
  t.test(
    'orders go to RabbitMQ, and reports come back through duplicates, rubbish and an outage of Redis',
    async (t) => {
      await rabbit.declare('order-replies');
      const to = { amqp: { ...(await rabbit.declare('orders')), reply_queue: 'order-replies' } };
      await roundTrip(t, rabbit, { to, orders: 'orders', replies: 'order-replies' });
    },
  );

  t.test('an order that no queue is bound for is tried again, and at last frees its unit', async (t) => {
    const amqp = { ...(await rabbit.declare('bound-orders', { types: ['order'] })), routing_key: 'misspelt' };
    const gateway = await startGateway(t, brokerSale({ amqp }, { max_tries: 2 }));
    t.equal((await resultOf(gateway, await buy(gateway, 'a'), 'a')).reason, 'upstream_failed');
    t.match(await claimsIn(gateway, 'failed'), [{ tries: 2, failure: 'tries' }]);
    t.same(await units(gateway), [100, 0, 0, 0]);
  });

  t.test('the log says so if the reply queue gets the orders', async (t) => {
    const amqp = { ...(await rabbit.declare('looped-orders')), reply_queue: 'looped-orders' };
    const gateway = await startGateway(t, brokerSale({ amqp }));
    const { claim } = await buy(gateway, 'a');
    t.match(await until(() => gateway.logged(/was dropped/)[0]), { claim, cause: /^it is an order/ });
  });

  t.test('an order that RabbitMQ finds too large frees its unit, and holds no other up', async (t) => {
    // Older servers read the setting, and newer ones the term.
    const setLimit = (bytes) =>
      rabbit.evaluate(
        `application:set_env(rabbit, max_message_size, ${bytes}), persistent_term:put(max_message_size, ${bytes})`,
      );
    await setLimit(100_000);
    t.teardown(() => setLimit(16 * 2 ** 20));
    const gateway = await startGateway(t, brokerSale({ amqp: await rabbit.declare('large-orders') }));
    const large = await gateway.send('/orders', { user: 'a', json: { sku: '42', note: 'x'.repeat(100_000) } });
    await inParallel(3, 3, (user) => buy(gateway, user));
    await delivered(gateway, 'published', 3);
    t.equal((await resultOf(gateway, large, 'a')).reason, 'no_claim');
    t.same([await rabbit.count('large-orders'), await units(gateway)], [3, [97, 3, 0, 0]]);
  });

  t.test('the example pipeline prints what its README shows', async (t) => {
    const options = { cwd: ROOT, env: environment({ AMQP_URL: rabbit.url }), timeout: 120_000 };
    const { stdout } = await promisify(execFile)(process.execPath, ['examples/pipeline/run.js'], options);
    t.equal(stdout.replace(/^Starting.*\n/, ''), /^ada orders[^`]+/m.exec(read('examples/pipeline/README.md'))[0]);
  });
};
