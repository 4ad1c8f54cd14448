import t from 'tap';
import { startDatabase } from '../../support/database.js';
import { announce, delivered, startReceiver, winners, withAnnouncer } from '../../support/events.js';
import { startGateway } from '../../support/gateway.js';
import { buyPatiently, recordedSale } from '../../support/recorded.js';
import { startShop } from '../../support/shop.js';
import { until } from '../../support/wait.js';

const [server, shop] = await Promise.all([startDatabase(t, 'postgres'), startShop(t)]);

/** Each change in the database, as the id that its event has. */
const recordedIds = async (database) =>
  (await database.query("select seq, nonce from sluice_changes where type <> 'ballot.won' order by seq")).map(
    ({ seq, nonce }) => `evt_phone_${seq}-${nonce}`,
  );

t.test('with a database, a sink goes on where it was after Redis has lost everything', async (t) => {
  const receiver = await startReceiver(t);
  const { redis, database, config } = await recordedSale(t, server, {
    ...{ shop, sale: { stock: 5 } },
    events: { webhook: receiver.webhook },
  });
  const gateway = await startGateway(t, withAnnouncer(t, config));
  await buyPatiently(gateway, 'ann');
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold');
  const cursor = async () => Number((await database.query('select seq from sluice_cursors'))[0]?.seq);
  await until(async () => (await cursor()) === receiver.events.length);

  receiver.isDown = true;
  await buyPatiently(gateway, 'bob');
  await announce(gateway, 'ballot.won', winners(1));
  const refused = await until(() => receiver.seen[receiver.events.length]);
  await redis.call('FLUSHALL');
  await buyPatiently(gateway, 'cy');
  receiver.isDown = false;
  await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 3);

  const [ledgers, announced] = [false, true].map((is) =>
    receiver.events.filter(({ type }) => (type === 'ballot.won') === is),
  );
  t.same(
    ledgers.map(({ id }) => id),
    await recordedIds(database),
  );
  t.match(announced, { length: 1, 0: { json: { data: { key: 'entry0', place: 0 } } } });
  const again = receiver.events.find(({ id }) => id === refused.headers['webhook-id']);
  t.strictSame(again.json, JSON.parse(refused.body), 'the database gives the body that Redis gave');
  t.match(ledgers.find(({ type }) => type === 'sale.recovered').json.data, { automatic: true });
});

t.test('with a database, a sink gets the events that the stream has trimmed', async (t) => {
  const receiver = await startReceiver(t);
  receiver.isDown = true;
  const events = { max: 100, webhook: { ...receiver.webhook, types: ['sale.opened', 'ballot.won'] } };
  const { redis, config } = await recordedSale(t, server, { shop, events });
  const gateway = await startGateway(t, withAnnouncer(t, config));
  await until(() => receiver.seen.length);
  await announce(gateway, 'ballot.won', winners(3));
  for (let round = 0; round < 3; round++) await announce(gateway, 'test.filler', winners(100));
  t.ok((await redis.call('XLEN', 'sluice:{phone}:events')) < 200);
  receiver.isDown = false;
  await delivered(gateway, 'webhook', receiver.events, 'ballot.won', 3);
  t.equal(receiver.events[0].type, 'sale.opened');
  t.equal(await gateway.metric('sluice_events_dropped_total'), 0);
});
