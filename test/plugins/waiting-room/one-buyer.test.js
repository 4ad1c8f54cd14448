import t from 'tap';
import { logIn, ME, startAccountShop } from '../../support/accounts.js';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, roomConfig } from '../../support/room.js';
import { settle } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { until } from '../../support/wait.js';

// Holds and places follow a guest to each new session, and the session that they leave has its whole limit again.

const accountShop = await startAccountShop(t);
const redis = await startRedis(t);
const withGuests = { shop: accountShop, account: { ...ME, guests: true }, sale: { stock: 5 } };

async function letIn(gateway, user) {
  const buyer = new Buyer(user);
  await until(async () => (await buyer.poll(gateway)).state === 'admitted');
  return buyer;
}

const order = (gateway, buyer) => buyer.send(gateway, '/orders', { json: { sku: '42' } });

t.test('a pass takes no more units for a session whose holds the shop has given to a new one', async (t) => {
  let sessions = 0;
  const shop = await startShop(t, (_seen, response) => response.setHeader('Set-Cookie', `sid=new-${++sessions}`).end());
  const gateway = await startGateway(t, roomConfig({ shop, sale: { stock: 5 }, on_success: 'hold' }));
  const scalper = await letIn(gateway, 'old');
  const claim = (await order(gateway, scalper)).headers['sluice-claim'];
  await until(async () => (await gateway.send('/.sluice/buyer/phone', { user: 'new-1' })).json.state === 'held');
  t.match((await order(gateway, scalper)).json, { reason: 'limit_reached', detail: /pass has been used/ });
  await settle(gateway, claim, 'release');
  t.equal(await scalper.buy(gateway), 200, 'until those are given back');
});

t.test('a pass with which a guest has bought takes nothing for their next session', async (t) => {
  const gateway = await startGateway(t, roomConfig(withGuests));
  t.equal(await (await letIn(gateway, 'buys')).buy(gateway), 200);
  await until(async () => (await gateway.send('/.sluice/buyer/phone', { user: 'buys' })).json.state === 'bought');
  await logIn(gateway, 'buys', 'ann', 'bought');
  const next = await letIn(gateway, 'bought');
  t.same([next.status.place, await next.buy(gateway)], [1, 'limit_reached']);
});

t.test('a guest who holds a unit and logs in can add another', async (t) => {
  const config = roomConfig({ ...withGuests, sale: { stock: 5, per_user: 2 }, on_success: 'hold' });
  const gateway = await startGateway(t, config);
  t.equal(await (await letIn(gateway, 'holds')).buy(gateway), 200);
  await logIn(gateway, 'holds', 'bob', 'held');
  const next = await letIn(gateway, 'held');
  t.same([next.status.place, await next.buy(gateway)], [1, 200]);
});

for (const [store, ledger] of Object.entries({ embedded: {}, redis: { redis: redis.url } })) {
  t.test(`a guest's ticket takes nothing once its place has gone to another session (${store})`, async (t) => {
    const gateway = await startGateway(t, roomConfig({ ...withGuests, ...ledger }));
    const [guest, other] = [await letIn(gateway, `left-${store}`), await letIn(gateway, 'other')];
    await logIn(gateway, guest.user, 'cy', `next-${store}`);
    const next = await letIn(gateway, `next-${store}`);
    t.same([await guest.buy(gateway), await next.buy(gateway)], ['limit_reached', 200]);
    if (ledger.redis) await redis.call('DEL', ...(await redis.call('KEYS', '*room.phone*')));
    t.equal(await other.buy(gateway), 200, 'a guest who has kept their place can buy, also after a loss of data');
  });
}

t.test("a session that has changed accounts uses up the new account's pass, and not its ticket's", async (t) => {
  const gateway = await startGateway(t, roomConfig({ ...withGuests, account: ME }));
  await logIn(gateway, 'shared', 'dee');
  const buyer = await letIn(gateway, 'shared');
  await letIn(gateway, 'eve.1');
  await logIn(gateway, 'shared', 'eve');
  t.equal(await buyer.buy(gateway), 200);
  const stateOf = async (account) => (await gateway.admin(`/v1/rooms/phone/buyers/${account}`)).json.state;
  t.same([await stateOf('dee'), await stateOf('eve')], ['admitted', 'bought']);
});
