import t from 'tap';
import { logIn, ME, startAccountShop } from '../../support/accounts.js';
import { startGateway } from '../../support/gateway.js';
import { Buyer, figures, pollAll, roomConfig } from '../../support/room.js';
import { onBothLedgers } from '../../support/sale.js';
import { until } from '../../support/wait.js';

/** With a stock of 1, the first in line is let in and all others wait. */
async function start(t, { account, edit, ...more } = {}) {
  const shop = await startAccountShop(t);
  const config = roomConfig({ shop, sale: { stock: 1 }, account: { ...ME, ...account }, ...more });
  edit?.(config);
  return { shop, config, gateway: await startGateway(t, config) };
}

const placeOf = async (gateway, user) => (await new Buyer(user).poll(gateway)).place;
const isLetIn = (gateway, buyer) => until(async () => (await buyer.poll(gateway)).state === 'admitted');

onBothLedgers(
  t,
  'an account has one place on all its devices, and a session without one has none',
  async (t, ledger) => {
    const { gateway } = await start(t, ledger);
    const places = [];
    for (const user of ['ann.1', 'bob.1', 'ann.2', 'invented', 'cat.1']) places.push(await placeOf(gateway, user));
    t.same(places, [1, 2, 1, undefined, 3]);
  },
);

t.test('a session is looked up once, however often it polls', async (t) => {
  const { gateway, shop } = await start(t, { account: { ttl: '1ms' } });
  const buyers = [new Buyer('ann.1'), new Buyer('bob.1')];
  for (let round = 0; round < 5; round++) await pollAll(gateway, buyers);
  t.same(shop.lookups.sort(), ['ann.1', 'bob.1']);
});

t.test('invented sessions from one address are held to the rate, and do not keep another out', async (t) => {
  const { gateway, shop } = await start(t, { account: { rate: '40/s' }, trusted_proxies: ['127.0.0.1'] });
  const from = (address, user) => new Buyer(user, { 'x-forwarded-for': address });
  const began = performance.now();
  const flood = pollAll(
    gateway,
    Array.from({ length: 100 }, (_, index) => from('192.0.2.1', `invented${index}`)),
  );
  await until(() => shop.lookups.length >= 10);
  t.equal((await from('192.0.2.2', 'ann.1').poll(gateway)).place, 1);
  t.ok(shop.lookups.indexOf('ann.1') < 80);
  await flood;
  t.ok(shop.lookups.length <= 5 + (40 * (performance.now() - began)) / 1000);
  t.equal((await figures(gateway)).joined, 1);
});

t.test('a failed look-up gives no place', async (t) => {
  const { gateway, shop } = await start(t, { account: { guests: true } });
  shop.me = (_seen, response) => response.writeHead(500).end();
  t.equal((await new Buyer('ann.1').poll(gateway)).state, 'upstream_failed');
});

for (const next of [undefined, 'renewed']) {
  onBothLedgers(
    t,
    `a guest's place goes to the account at a login${next ? ' with a new session' : ''}`,
    async (t, ledger) => {
      const { gateway } = await start(t, { ...ledger, account: { guests: true } });
      for (const user of ['first', 'guest', 'third']) await placeOf(gateway, user);
      await logIn(gateway, 'guest', 'ann', next);
      t.same([await placeOf(gateway, 'ann.2'), await placeOf(gateway, next ?? 'guest')], [2, 2]);
    },
  );
}

onBothLedgers(t, "a guest's entry follows 16 new sessions, and gets the account at a login", async (t, ledger) => {
  const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
  const { gateway } = await start(t, {
    ...{ ...ledger, account: { guests: true } },
    ...{ sale: { stock: 1, starts_at: inHours(1) }, room: { ballot: { opens_at: inHours(-1) } } },
  });
  const { entry } = (await new Buyer('guest0').poll(gateway)).ballot;
  const entryOf = async (id) => (await gateway.admin(`/v1/rooms/phone/buyers/${id}`)).json.ballot;
  for (let move = 0; move < 17; move++)
    await gateway.send(`/login?as=&sid=guest${move + 1}`, { user: `guest${move}`, json: {} });
  t.match([await entryOf('guest16'), await entryOf('guest17')], [{ entry, account: undefined }, undefined]);
  await logIn(gateway, 'guest16', 'ann');
  t.has(await entryOf('ann'), { entry, account: 'ann' });
});

t.test("a guest's place that has moved is still the account's after a restart", async (t) => {
  const { gateway } = await start(t, { account: { guests: true } });
  for (const user of ['first', 'guest']) await placeOf(gateway, user);
  await logIn(gateway, 'guest', 'ann');
  await gateway.stop();
  const again = await startGateway(t, gateway.file);
  t.same([await placeOf(again, 'ann.2'), await placeOf(again, 'bob.1')], [2, 3]);
});

t.test('one pass does not serve a second account in the same session', async (t) => {
  const { gateway } = await start(t, { sale: { stock: 2 } });
  const buyer = new Buyer('shared');
  await logIn(gateway, 'shared', 'ann');
  for (const one of [buyer, new Buyer('bob.1')]) await isLetIn(gateway, one);
  t.equal(await buyer.buy(gateway), 200);
  await logIn(gateway, 'shared', 'cat');
  t.equal(await buyer.buy(gateway), 'waiting');
});

t.test(
  'with "guard: claims" other products pass, a reply can name the room, and the pass is marked as used',
  async (t) => {
    const replies = { waiting: { json: { go: '{room}?next=/' } } };
    const { gateway } = await start(t, { room: { guard: 'claims' }, on_success: 'hold', replies });
    const [first, second] = [new Buyer('ann.1'), new Buyer('bob.1')];
    await isLetIn(gateway, first);
    t.equal((await second.send(gateway, '/orders', { json: { sku: '7' } })).result, 200);
    t.same((await second.send(gateway, '/orders', { json: { sku: '42' } })).json, { go: '/.sluice/room/phone?next=/' });
    const { ticket } = first;
    t.equal(await first.buy(gateway), 200);
    t.not(first.ticket, ticket);
  },
);
