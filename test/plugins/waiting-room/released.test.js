import t from 'tap';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { Buyer, figures, lineUp, pollAll, roomConfig, statesOf } from '../../support/room.js';
import { units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { until } from '../../support/wait.js';

const shop = await startShop(t);
const cli = await releasedCli();
const placesOf = async (gateway, buyers) => (await pollAll(gateway, buyers)).map(({ place }) => place);
const admits = (gateway, buyer) => until(async () => (await buyer.poll(gateway)).state === 'admitted');

t.test("the release's file and tickets keep their places and passes", async (t) => {
  const file = writeConfig(t, roomConfig({ shop }));
  const released = await spawnGateway(t, file, { cli });
  const buyers = await lineUp(released, 4);
  await admits(released, buyers[1]);
  t.equal(await buyers[0].buy(released), 200);
  await figures(released);
  await released.kill('SIGTERM');

  const gateway = await startGateway(t, file);
  t.has(await figures(gateway), { joined: 4, admitted: 2, inside: 1 });
  t.same(await placesOf(gateway, [...buyers, new Buyer(buyers[2].user), new Buyer('new')]), [1, 2, 3, 4, 3, 5]);
  t.same([await buyers[2].buy(gateway), await buyers[1].buy(gateway)], ['waiting', 200]);
});

t.test('a gateway of the release shares a line on Redis, through an eviction, a sell-out and a restock', async (t) => {
  const redis = await startRedis(t);
  const config = roomConfig({ shop, redis: redis.url, sale: { stock: 1 }, room: { margin: '100%' } });
  const released = await spawnGateway(t, config, { cli });
  const gateway = await startGateway(t, config);
  const buyers = [...(await lineUp(released, 2, 'old')), ...(await lineUp(gateway, 3, 'new'))];
  for (const either of [released, gateway]) t.same(await placesOf(either, buyers), [1, 2, 3, 4, 5]);

  await gateway.admin('/v1/rooms/phone/buyers/old-0', { method: 'DELETE' });
  await admits(released, buyers[2]);
  t.same(await statesOf(released, buyers.slice(3)), ['waiting', 'waiting']);
  t.equal(await buyers[2].buy(released), 200);
  await until(async () => (await figures(gateway)).inside === 0);
  t.has(await buyers[1].poll(gateway), { state: 'sold_out', keeps_place: true });

  await pollAll(gateway, buyers);
  await gateway.admin('/v1/sales/phone/restock', { method: 'POST', json: { stock: 3 } });
  await admits(gateway, buyers[1]);
  await admits(released, buyers[3]);
  t.same([await buyers[1].buy(gateway), await buyers[3].buy(released)], [200, 200]);
  t.same(await units(gateway), [0, 0, 0, 3]);
});
