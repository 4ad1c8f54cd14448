import t from 'tap';
import { startKafka } from '../../support/brokers.js';
import { importSales, removeSale } from '../../support/catalogue.js';
import { apply } from '../../support/editable.js';
import {
  announce,
  delivered,
  lagOf,
  ofType,
  seqsOf,
  startReceiver,
  winners,
  withAnnouncer,
  withoutRepeats,
} from '../../support/events.js';
import { sluice, spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

const [kafka, shop] = await Promise.all([startKafka(t), startShop(t)]);
let topics = 0;

async function newTopic() {
  const topic = `events${++topics}`;
  return { options: await kafka.declare(topic), messages: await kafka.read(topic) };
}

const oneTo = (last) => Array.from({ length: last }, (_, index) => index + 1);
const typesOf = (events) => withoutRepeats(events).map(({ type }) => type);

onBothLedgers(t, 'each sink gets the same events, and one that is down holds no other up', async (t, ledger) => {
  const [receiver, topic] = await Promise.all([startReceiver(t), newTopic()]);
  receiver.isDown = true;
  const events = { webhook: { ...receiver.webhook, types: ['claim.sold', 'sale.*'] }, kafka: topic.options };
  const gateway = await startGateway(t, saleConfig({ shop, on_success: 'hold', events, ...ledger }));
  const claims = await inParallel(2, 2, async (user) => (await buy(gateway, user)).claim);
  await inParallel(2, 2, (user) => pay(gateway, user));
  await delivered(gateway, 'kafka', topic.messages, 'claim.sold', 2);
  await until(async () => withoutRepeats(topic.messages).length === (await lagOf(gateway, 'webhook')));

  const all = withoutRepeats(topic.messages);
  t.same(seqsOf(all), oneTo(all.length));
  for (const claim of claims)
    t.same(typesOf(all.filter(({ key }) => key === claim)), ['claim.claimed', 'claim.paying', 'claim.sold']);
  t.equal(ofType(all, 'sale.opened')[0].key, 'phone');
  t.ok((await gateway.metric('sluice_events_lag_seconds', { sink: 'webhook' })) > 0);
  t.equal(await gateway.metric('sluice_events_lag_seconds', { sink: 'kafka' }), 0);
  t.match(gateway.logged(/its events wait/), { length: 1, 0: { sink: 'webhook', sale: 'phone', cause: 'status 503' } });

  receiver.isDown = false;
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 2);
  t.same(
    receiver.events,
    all
      .filter(({ type }) => type === 'claim.sold' || type.startsWith('sale.'))
      .sort((a, b) => a.json.data.seq - b.json.data.seq)
      .map(({ id, type, json }) => ({ id, type, json })),
  );
  t.equal(gateway.logged(/the webhook works again/).length, 1);
  const confirmed = { sink: 'webhook', result: 'confirmed' };
  t.equal(await gateway.metric('sluice_events_sent_total', confirmed), receiver.events.length);
});

onBothLedgers(t, "a plugin's events reach a sink, and a repeat has the same id", async (t, ledger) => {
  const topic = await newTopic();
  const events = { kafka: { ...topic.options, types: 'ballot.*' } };
  const gateway = await startGateway(t, withAnnouncer(t, saleConfig({ shop, events, ...ledger })));
  const odd = { key: 'a"/\\', data: { list: [], large: 2 ** 53 - 1, text: '\ud800\0😀' } };
  t.same(await announce(gateway, 'ballot.won', [odd, ...winners(600)]), {});
  t.same(await announce(gateway, 'ballot.won', winners(2)), {});
  for (const [type, item, error] of [
    ['claim.sold', odd, /type is like "ballot.won"/],
    ['ballot.won', { key: 'a b', data: {} }, /key is 1 to 128/],
    ['ballot.won', { key: 'a', data: { text: 'x'.repeat(1024) } }, /at most 1024 bytes/],
    ['ballot.won', { key: 'a', data: { sale: 'other' } }, /cannot have "sale"/],
  ])
    t.match(await announce(gateway, type, [...winners(1, 1000), item]), { error });
  await announce(gateway, 'ballot.expired', winners(1));
  await until(() => topic.messages.length >= 604);

  t.equal(ofType(topic.messages, 'ballot.won').length, 601);
  t.same(typesOf(topic.messages.filter(({ key }) => key === 'phone:entry0')), ['ballot.won', 'ballot.expired']);
  const { data } = topic.messages.find(({ json }) => json.data.key === odd.key).json;
  t.strictSame(data, { v: 1, sale: 'phone', seq: 2, key: odd.key, ...odd.data });
  t.same(await units(gateway), [2, 0, 0, 0]);
});

onBothLedgers(t, 'sales that went idle or were removed while the broker was down lose no event', async (t, ledger) => {
  const topic = await newTopic();
  await kafka.kill();
  const config = saleConfig({ shop, sales: undefined, events: { kafka: topic.options }, ...ledger });
  const first = await startGateway(t, config);
  await importSales(
    first,
    oneTo(30).map((number) => ({ name: `s${number}`, sku: `p${number}`, stock: 1 })),
  );
  await inParallel(30, 10, (index) => buy(first, 'ann', { sku: `p${index + 1}` }));
  await removeSale(first, 's1');
  await until(async () => (await first.metric('sluice_sales_active')) === 0 && (await lagOf(first, 'kafka')) >= 90);
  await first.stop();

  await kafka.start();
  const second = await startGateway(t, first.file);
  await delivered(second, 'kafka', topic.messages, 'claim.sold', 30);
  t.equal(new Set(ofType(topic.messages, 'claim.sold').map(({ json }) => json.data.sale)).size, 30);
});

onBothLedgers(t, 'a reload adds, removes and changes a sink, and an archive waits for it', async (t, ledger) => {
  const receiver = await startReceiver(t);
  const configWith = (webhook) => saleConfig({ shop, events: { webhook }, watch: 'off', ...ledger });
  const gateway = await startGateway(t, configWith());
  await buy(gateway, 'ann');
  t.match((await apply(gateway, configWith(receiver.webhook))).json, { needs_restart: { length: 0 } });
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold');

  await apply(gateway, configWith());
  await until(async () => !(await gateway.admin('/metrics')).text.includes('sluice_events_lag'));
  await buy(gateway, 'bob');
  const broken = await startReceiver(t);
  broken.isDown = true;
  await apply(gateway, configWith(broken.webhook));
  await until(() => broken.seen.length);
  t.equal(ofType(receiver.events, 'claim.sold').length, 1);
  t.match(await sluice(['sale', 'archive', 'phone', '-c', gateway.file]), {
    code: 1,
    stderr: /a reader \(webhook\) has yet to get some of phone's events/,
  });

  await apply(gateway, configWith(receiver.webhook));
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 2);
  t.same(
    receiver.events.map(({ json }) => json.data.seq),
    oneTo(receiver.events.length),
    'it goes on where it was',
  );
  t.equal((await sluice(['sale', 'archive', 'phone', '-c', gateway.file])).code, 0);
  t.equal(ofType(receiver.events, 'sale.archived').length, 1);
});

t.test('an embedded ledger that starts afresh repeats no id, and one that restarts keeps its ids', async (t) => {
  const receiver = await startReceiver(t);
  const config = saleConfig({ shop, events: { webhook: receiver.webhook } });
  receiver.isDown = true;
  const first = await startGateway(t, config);
  const { headers } = await until(() => receiver.seen[0]);
  await first.stop();
  receiver.isDown = false;
  await delivered(await startGateway(t, first.file), 'webhook', receiver.events, 'sale.opened');
  t.equal(receiver.events[0].id, headers['webhook-id']);
  await startGateway(t, config);
  await until(() => receiver.events.length === 2);
  t.equal(ofType(receiver.events, 'sale.opened').length, 2);
});

t.test('the embedded ledger reads a backlog from its journal, across a checkpoint and a restart', async (t) => {
  const topic = await newTopic();
  const events = { kafka: { ...topic.options, types: 'ballot.won' } };
  const first = await startGateway(t, withAnnouncer(t, saleConfig({ shop, events })));
  await announce(first, 'ballot.won', winners(10));
  await delivered(first, 'kafka', topic.messages, 'ballot.won', 10);
  await kafka.kill();
  // These fill more journal than one checkpoint covers.
  const filler = Array.from({ length: 50 }, (_, index) => ({ key: `k${index}`, data: { text: 'x'.repeat(1000) } }));
  for (let round = 1; round <= 45; round++) {
    await announce(first, 'test.filler', filler);
    await announce(first, 'ballot.won', winners(10, round * 10));
  }
  await first.stop();
  await kafka.start();
  await delivered(await startGateway(t, first.file), 'kafka', topic.messages, 'ballot.won', 460);
  t.equal(topic.messages.length, 460, 'none came twice');
});

t.test('when the gateway that sends is killed, another takes over, and repeats what was not confirmed', async (t) => {
  const [redis, topic] = await Promise.all([startRedis(t), newTopic()]);
  const config = saleConfig({ shop, redis: redis.url, events: { kafka: topic.options } });
  const doomed = await spawnGateway(t, config);
  await delivered(doomed, 'kafka', topic.messages, 'sale.opened');
  kafka.losesAcks = true;
  await buy(doomed, 'ann');
  await until(async () => ofType(topic.messages, 'sale.begun').length && (await units(doomed))[3]);
  await doomed.kill();
  kafka.losesAcks = false;
  t.ok((await redis.call('PTTL', 'sluice:{phone}:feeder:kafka')) <= 12_000, 'its lease ends in time');

  const heir = await startGateway(t, config);
  await delivered(heir, 'kafka', topic.messages, 'claim.sold');
  await until(() => topic.messages.filter(({ type }) => type === 'sale.begun').length > 1);
  const last = await redis.call('XLEN', 'sluice:{phone}:events');
  await until(() => withoutRepeats(topic.messages).length >= last);
  t.same(seqsOf(topic.messages), oneTo(last));
});

t.test('the webhook passes from the last release to a new gateway beside it, in mid-event', async (t) => {
  const [redis, receiver, topic] = await Promise.all([startRedis(t), startReceiver(t), newTopic()]);
  const configWith = (more) =>
    saleConfig({ shop, redis: redis.url, sale: { stock: 5 }, events: { webhook: receiver.webhook, ...more } });
  const old = await spawnGateway(t, configWith(), { cli: await releasedCli() });
  await until(() => receiver.events.length);
  const gateway = await startGateway(t, withAnnouncer(t, configWith({ kafka: topic.options })));
  await announce(gateway, 'ballot.won', winners(1));
  await buy(gateway, 'ann');
  t.equal((await buy(old, 'bob')).status, 200);
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 2);
  t.equal(await gateway.metric('sluice_webhook_deliveries_total'), 0, 'the old gateway has the lease');

  receiver.isDown = true;
  await buy(old, 'cy');
  await until(() => receiver.seen.length > receiver.events.length);
  await old.kill('SIGTERM');
  receiver.isDown = false;
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 3);
  await delivered(gateway, 'kafka', topic.messages, 'claim.sold', 3);
  t.same(
    receiver.events.map(({ json }) => json.data.seq),
    oneTo(receiver.events.length),
  );
  const sold = (events) => Object.fromEntries(ofType(events, 'claim.sold').map(({ id, json }) => [id, json.timestamp]));
  t.same(sold(topic.messages), sold(receiver.events));
  t.equal((await redis.call('XPENDING', 'sluice:{phone}:events', 'sluice-webhook'))[0], 0);
});
