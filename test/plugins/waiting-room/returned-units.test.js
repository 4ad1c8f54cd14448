import t from 'tap';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, figures, lineUp, pollAll, roomConfig, startRoom, statesOf } from '../../support/room.js';
import { claimsIn, settle } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { until } from '../../support/wait.js';

const shop = await startShop(t);
const restock = (gateway, stock) => gateway.admin('/v1/sales/phone/restock', { method: 'POST', json: { stock } });

t.test('a restock goes to those who kept their places, in order, and a newcomer is behind them', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 } });
  const [winner, gone, ...waiting] = await lineUp(gateway, 5);
  t.equal(await winner.buy(gateway), 200);
  t.has(await winner.poll(gateway), { state: 'sold_out', keeps_place: undefined, check_after: undefined });
  t.has(await waiting[1].poll(gateway), { state: 'sold_out', keeps_place: true, place: 4, ahead: 2, check_after: 2 });
  t.equal(waiting[1].status.poll_after, undefined, 'an app that polls while it has that member still stops');
  t.equal(await new Buyer('script').buy(gateway), 'sold_out');
  t.has(await figures(gateway), { joined: 5 }, 'an order that is refused takes no place');
  const late = new Buyer('late');
  t.has(await late.poll(gateway), { state: 'sold_out', keeps_place: true, place: 6 });

  await pass(20, () => pollAll(gateway, [...waiting, late]));
  await restock(gateway, 3);
  t.equal(await late.buy(gateway), 'waiting');
  await pass(1);
  t.same(await statesOf(gateway, [...waiting, late]), ['admitted', 'admitted', 'waiting', 'waiting']);
  t.equal((await gone.poll(gateway)).state, 'waiting');
});

t.test('passes that were left over do not race for a refunded unit, on any gateway', async (t) => {
  const redis = await startRedis(t);
  const config = roomConfig({ shop, redis: redis.url, sale: { stock: 1, per_user: 2 }, room: { margin: '200%' } });
  const [one, two] = [await startGateway(t, config), await startGateway(t, config)];
  const [first, second, quick, last] = await lineUp(one, 4);
  t.same(await statesOf(one, [first, second, quick, last]), ['admitted', 'admitted', 'admitted', 'waiting']);
  t.equal(await quick.buy(one), 200);
  await until(async () => (await figures(two)).inside === 0);
  t.has(await pollAll(two, [first, second]), [
    { state: 'sold_out', keeps_place: true, place: 1 },
    { state: 'sold_out', keeps_place: true, place: 2 },
  ]);

  const [sold] = await claimsIn(one, 'sold');
  await settle(one, sold.id, 'release', { refund: true });
  for (const gateway of [one, two]) {
    await until(async () => (await figures(gateway)).sale_state === 'open');
    t.equal(await second.buy(gateway), 'waiting');
    t.equal(await quick.buy(gateway), 'limit_reached');
  }
  await until(async () => (await first.poll(two)).state === 'admitted');
  t.equal(await first.buy(two), 200);
});

t.test("a lapsed hold goes to the next in line, although its buyer's pass still runs", async (t) => {
  const options = { shop, on_success: 'hold', timeout: '1s', sale: { stock: 1, hold: '10s' } };
  const { gateway, pass } = await startRoom(t, options);
  const [lapsed, next] = await lineUp(gateway, 2);
  t.equal(await lapsed.buy(gateway), 200);
  await pass(12, () => next.poll(gateway));
  await until(async () => (await figures(gateway)).sale_state === 'open');
  t.equal(await lapsed.buy(gateway), 'limit_reached');
  await until(async () => (await next.poll(gateway)).state === 'admitted');
  t.equal(await next.buy(gateway), 200);
});

t.test('a withdrawn pass keeps its place after it would have ended, and comes back whole', async (t) => {
  const { gateway, pass, clock } = await startRoom(t, {
    shop,
    sale: { stock: 1 },
    room: { margin: '100%', pass: '5s' },
  });
  const [winner, slow, behind] = await lineUp(gateway, 3);
  t.equal(await winner.buy(gateway), 200);
  await pass(12, () => pollAll(gateway, [slow, behind]));
  t.has(slow.status, { state: 'sold_out', place: 2 });
  await restock(gateway, 2);
  await figures(gateway);
  t.has(await pollAll(gateway, [slow, behind]), [
    { state: 'admitted', pass_until: new Date(clock.now() + 5000).toISOString() },
    { state: 'waiting' },
  ]);
});

t.test('a buyer whose order for the last unit is rejected can try again at once, and gains no time', async (t) => {
  const shop = await startShop(t);
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 } });
  const [first] = await lineUp(gateway, 2);
  const { pass_until } = first.status;
  for (const status of [422, 409]) {
    const order = first.buy(gateway, { 'x-hang': 1 });
    await until(() => shop.hanging.length > 0);
    await pass(2);
    t.has(await figures(gateway), { sale_state: 'all_held', inside: 0 });
    shop.hanging.pop().writeHead(status).end();
    t.equal(await order, status);
  }
  await figures(gateway);
  t.has(await first.poll(gateway), { state: 'admitted', pass_until });
});

t.test('a pass that ends during an order which is then rejected does not start afresh', async (t) => {
  const shop = await startShop(t);
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room: { pass: '5s' } });
  const [first, next] = await lineUp(gateway, 2);
  await pass(4, () => next.poll(gateway));
  const order = first.buy(gateway, { 'x-hang': 1 });
  await until(() => shop.hanging.length > 0);
  await pass(2);
  shop.hanging.pop().writeHead(422).end();
  await order;
  await pass(1);
  t.same(await statesOf(gateway, [first, next]), ['waiting', 'admitted']);
});
