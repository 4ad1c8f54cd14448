import t from 'tap';
import { startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, figures, lineUp, pollAll, ROOM, roomConfig, START, startRoom, statesOf } from '../../support/room.js';
import { startShop } from '../../support/shop.js';
import { manualClock, until } from '../../support/wait.js';

const shop = await startShop(t);
const redis = await startRedis(t);

const buyerPath = ({ user }) => `/v1/rooms/phone/buyers/${encodeURIComponent(user)}`;
const evict = (gateway, buyer) => gateway.admin(buyerPath(buyer), { method: 'DELETE' });
const ban = (gateway, by, value) => gateway.admin('/v1/bans', { method: 'POST', json: { by, value, for: '1h' } });
const from = (address, user) => new Buyer(user, { 'x-forwarded-for': address });

/** Two gateways on one Redis, with limits and a blocked address before the room. */
async function startPair(t, stock) {
  await redis.call('FLUSHALL');
  const config = roomConfig({ shop, redis: redis.url, sale: { stock }, trusted_proxies: ['127.0.0.1'] });
  const limits = ['user', 'ip'].map((by) => ({ by, rate: '1000/s' }));
  config.routes[0].chain.unshift({ block: { deny: { ip: ['203.0.113.9'] } } }, { 'rate-limit': { limits } });
  return [await startGateway(t, config), await startGateway(t, config)];
}

t.test('no way into the line leads round the steps before the room', async (t) => {
  const [gateway] = await startPair(t, 1);
  const blocked = from('203.0.113.9', 'bot');
  t.same(await blocked.poll(gateway), { state: 'blocked' });
  t.equal((await blocked.send(gateway, '/products/42')).result, 'blocked');
  t.equal(await blocked.buy(gateway), 'blocked');
  t.has(await figures(gateway), { joined: 0 });
});

t.test('an evicted buyer loses their pass on every gateway, and the next in line gets it', async (t) => {
  const [one, two] = await startPair(t, 1);
  const [first, second, third] = await lineUp(one, 3, 'a/b c');
  t.has((await two.admin(buyerPath(first))).json, { state: 'admitted', place: 1, pass_until: first.status.pass_until });
  t.has(await evict(two, first), { status: 200, json: { state: 'evicted', place: 1, pass_until: undefined } });
  for (const gateway of [one, two]) {
    t.has(await figures(gateway), { evicted: 1, inside: 1, admitted: 2 });
    t.equal(await first.buy(gateway), 'blocked');
    t.has((await first.send(gateway, ROOM)).json, { reason: 'blocked', evicted: true });
    t.same(await statesOf(gateway, [new Buyer(first.user), second, third]), ['blocked', 'admitted', 'waiting']);
  }
  t.equal((await evict(one, first)).status, 200, 'it can be repeated');
  t.equal((await evict(one, new Buyer('nobody'))).status, 404);
  t.equal((await one.admin('/v1/rooms/tablet/buyers/a', { method: 'DELETE' })).status, 404);
});

t.test('a ban takes the places that its buyer or address joined with, even if they never ask again', async (t) => {
  const [one, two] = await startPair(t, 2);
  const bots = [from('192.0.2.1', 'bot-1'), from('192.0.2.1', 'bot-2'), from('192.0.2.1', 'bot-3')];
  const people = [from('192.0.2.2', 'ada'), from('192.0.2.2', 'bob'), from('192.0.2.2', 'cy')];
  for (const buyer of [...bots, ...people]) await buyer.poll(one);

  await ban(two, 'ip', '192.0.2.1');
  await until(async () => (await people[1].poll(one)).state === 'admitted');
  t.same(await statesOf(one, people), ['admitted', 'admitted', 'waiting']);
  bots[0].headers['x-forwarded-for'] = '192.0.2.77';
  t.match(await bots[0].buy(one), /^(?:blocked|waiting)$/, 'the pass does not work from another address');

  const { id } = (await ban(one, 'user', 'ada')).json;
  await until(async () => (await people[2].poll(two)).state === 'admitted');
  t.same(await people[0].poll(two), { state: 'blocked' });
  await one.admin(`/v1/bans/${id}`, { method: 'DELETE' });
  await until(async () => (await people[0].poll(one)).place);
  t.equal(people[0].status.state, 'waiting');
  t.ok(people[0].status.place > 6, 'after the ban, the buyer is at the back');
});

t.test('evictions are given back to a Redis that has lost them', async (t) => {
  const [one] = await startPair(t, 1);
  const [, second] = await lineUp(one, 2);
  await evict(one, second);
  await redis.call('DEL', ...(await redis.call('KEYS', '*room.phone*')));
  await until(() => redis.call('EXISTS', 'sluice:{:room.phone}:v1:0:evicted'));
  const later = await startGateway(t, roomConfig({ shop, redis: redis.url, sale: { stock: 1 } }));
  t.same(await second.poll(later), { state: 'blocked' });
});

t.test('a buyer who is evicted before the draw gets no pass, and may join at the back after `pass`', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 9, starts_at: START }, room: { pass: '90s' } });
  const [evicted, ...others] = await lineUp(gateway, 4);
  await evict(gateway, evicted);
  await pass(59);
  await pass(8, () => pollAll(gateway, [evicted, ...others]));
  t.same(await statesOf(gateway, [evicted, ...others]), ['blocked', 'admitted', 'admitted', 'admitted']);
  t.has(await figures(gateway), { admitted: 3 });
  await pass(23);
  t.has(await evicted.poll(gateway), { place: 5 });
});

t.test('an eviction outlives a restart without Redis', async (t) => {
  const clock = manualClock();
  const file = writeConfig(t, roomConfig({ shop, sale: { stock: 1 } }));
  const first = await startGateway(t, file, { clock });
  const buyers = await lineUp(first, 2);
  await evict(first, buyers[0]);
  await first.stop();
  const second = await startGateway(t, file, { clock });
  t.same(await statesOf(second, buyers), ['blocked', 'admitted']);
  t.has(await figures(second), { inside: 1 });
});
