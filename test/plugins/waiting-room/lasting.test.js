import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, figures, lineUp, pollAll, roomConfig, START, statesOf } from '../../support/room.js';
import { startShop } from '../../support/shop.js';
import { inParallel, manualClock, tally, until } from '../../support/wait.js';

const shop = await startShop(t);
const placesOf = async (gateway, buyers) => (await pollAll(gateway, buyers)).map(({ place }) => place);
const withoutTickets = (buyers) => buyers.map(({ user }) => new Buyer(user));

async function startPair(t, options) {
  const redis = await startRedis(t);
  const config = roomConfig({ shop, redis: redis.url, sale: { stock: 1 }, ...options });
  return { redis, config, one: await startGateway(t, config), two: await startGateway(t, config) };
}

t.test('gateways share one line, one limit on passes, and the news of a sell-out', async (t) => {
  const { one, two } = await startPair(t);
  const buyers = [...(await lineUp(one, 2, 'one')), ...(await lineUp(two, 2, 'two'))];
  for (const gateway of [one, two]) {
    t.same(await placesOf(gateway, buyers), [1, 2, 3, 4]);
    t.same(await placesOf(gateway, withoutTickets(buyers)), [1, 2, 3, 4]);
    t.same(await statesOf(gateway, buyers), ['admitted', 'waiting', 'waiting', 'waiting']);
    t.has(await figures(gateway), { joined: 4, waiting: 3, admitted: 1 });
  }
  t.equal(await buyers[0].buy(two), 200);
  await until(async () => (await buyers[3].poll(one)).state === 'sold_out');
});

t.test('gateways and their workers agree on the draw, and so does one that starts later', async (t) => {
  const redis = await startRedis(t);
  const sale = { stock: 1, starts_at: new Date(Date.now() + 4000).toISOString() };
  const config = roomConfig({ shop, redis: redis.url, sale });
  const first = await startGateway(t, config);
  const buyers = await lineUp(first, 30);
  await until(async () => (await buyers[0].poll(first)).place);
  const places = await placesOf(first, buyers);
  t.equal(new Set(places).size, 30);
  await first.stop();
  const later = await spawnGateway(t, { ...config, workers: 2 });
  t.same(await placesOf(later, buyers), places);
  t.same(await placesOf(later, withoutTickets(buyers)), places);
  await until(async () => (await later.metric('sluice_room_waiting')) === 29);
});

t.test('polls cost Redis nothing, with a ticket or without, and Redis learns no buyer or address', async (t) => {
  const { redis, one } = await startPair(t, { room: { per_address: 100 } });
  const buyers = await lineUp(one, 20, 'private');
  const calls = () => one.metric('sluice_room_store_calls_total');
  const [began, before] = [performance.now(), await calls()];
  t.ok(before >= 20, 'a stranger who comes alone costs a call');
  const everyone = [...buyers, ...withoutTickets(buyers)];
  const answers = await inParallel(2000, 1, (index) => everyone[index % 40].send(one, '/products/42'));
  await inParallel(1000, 1, (index) => everyone[index % 40].poll(one));
  t.same(tally(answers.map(({ result }) => result)), { 200: 100, waiting: 1900 });
  const made = (await calls()) - before;
  t.ok(made <= (performance.now() - began) / 250 + 3, `${made} calls, all of them by the clock`);

  const keys = await redis.call('KEYS', 'sluice:{:room.phone}:v1:0:*');
  t.ok(keys.length >= 6);
  for (const key of keys) t.ok((await redis.call('PTTL', key)) > 0, `${key} expires`);
  const [numbers, addresses] = await Promise.all(
    ['numbers', 'addresses'].map((name) => redis.call('HKEYS', `sluice:{:room.phone}:v1:0:${name}`)),
  );
  t.same([numbers.length, addresses.length], [20, 1]);
  t.notMatch([...numbers, ...addresses].join(), /private|127\.0/);
});

t.test('while Redis is away places hold and strangers wait, and an empty Redis is taught the line', async (t) => {
  const { redis, one, two } = await startPair(t);
  const buyers = await lineUp(one, 3);
  await figures(two);
  await redis.kill();
  await until(async () => !(await figures(two)).store_up);
  t.has(await pollAll(two, buyers), [{ state: 'admitted' }, { state: 'waiting', place: 2 }, { place: 3 }]);
  t.equal(await buyers[1].buy(two), 'waiting');
  const stranger = new Buyer('stranger');
  t.same(await stranger.poll(two), { state: 'store_unavailable' });
  t.equal(two.logged(/waiting room's store is unavailable/).length, 1);

  await redis.start();
  await until(async () => (await stranger.poll(two)).place);
  t.same(await placesOf(two, [...buyers, stranger]), [1, 2, 3, 4]);
});

t.test('the embedded line outlives kill -9, and a last line that was cut short', async (t) => {
  const file = writeConfig(t, roomConfig({ shop, sale: { stock: 1 }, secret: undefined }));
  const first = await spawnGateway(t, file);
  const buyers = await lineUp(first, 3, 'private');
  await first.kill();
  const book = join(dirname(file), '.sluice/rooms/phone/0.jsonl');
  t.notMatch(readFileSync(book, 'utf8'), 'private');
  appendFileSync(book, '["join","half');

  const second = await startGateway(t, file);
  t.same(await placesOf(second, [...withoutTickets(buyers), new Buyer('new')]), [1, 2, 3, 4]);
  t.same(await statesOf(second, buyers), ['admitted', 'waiting', 'waiting']);
  await second.stop();

  writeFileSync(book, '{"format":2}\n');
  await t.rejects(spawnGateway(t, file), /expected format 1, got 2.*remove it to start a new line/);
});

t.test('the embedded draw outlives a restart', async (t) => {
  const clock = manualClock();
  const file = writeConfig(t, roomConfig({ shop, sale: { starts_at: START } }));
  const first = await startGateway(t, file, { clock });
  const buyers = await lineUp(first, 20);
  clock.advance(60_000);
  t.has(await figures(first), { drawn: 20 });
  const places = await placesOf(first, buyers);
  await first.stop();
  t.same(await placesOf(await startGateway(t, file, { clock }), buyers), places);
});
