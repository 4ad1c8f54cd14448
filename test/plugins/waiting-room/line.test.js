import t from 'tap';
import { startGateway } from '../../support/gateway.js';
import {
  AS_BROWSER,
  Buyer,
  figures,
  lineUp,
  pollAll,
  ROOM,
  roomConfig,
  START,
  startRoom,
  statesOf,
} from '../../support/room.js';
import { pay, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const shop = await startShop(t);
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);
const placesOf = async (gateway, buyers) => (await pollAll(gateway, buyers)).map(({ place }) => place);

t.test('early buyers are shuffled at the start, and later ones line up behind them in order', async (t) => {
  const draws = [];
  for (let round = 0; round < 2; round++) {
    const { gateway, pass } = await startRoom(t, { shop, sale: { starts_at: START } });
    const early = await lineUp(gateway, 40);
    t.has(early[0].status, { state: 'not_started', starts_at: START, now: '2027-01-01T00:00:00.000Z' });
    t.equal(early[0].status.place, undefined);
    t.equal(await early[0].buy(gateway), 'waiting');
    await pass(60);
    t.same(await placesOf(gateway, await lineUp(gateway, 3, 'late')), [41, 42, 43]);
    const places = await placesOf(gateway, early);
    t.notSame(places, upTo(40));
    t.same(
      places.toSorted((a, b) => a - b),
      upTo(40),
    );
    draws.push(places);
  }
  t.notSame(draws[0], draws[1], 'the same secret, buyers and order of arrival give another draw');
});

t.test('tabs, a dropped ticket and eager polling all come to the same place', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { starts_at: START } });
  await lineUp(gateway, 20);
  const tabs = Array.from({ length: 20 }, () => new Buyer('eager'));
  t.equal(new Set((await pollAll(gateway, tabs)).map(({ ticket }) => ticket)).size, 1);
  await pass(60);
  const { place } = await tabs[0].poll(gateway);
  const again = await inParallel(100, 10, async () => (await new Buyer('eager').poll(gateway)).place);
  t.same(tally(again), { [place]: 100 });
  t.has(await figures(gateway), { joined: 21, drawn: 21 });
});

t.test("a ticket that is altered, or is another buyer's, is as good as none", async (t) => {
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 } });
  const [first, second] = await lineUp(gateway, 2);
  t.equal(first.status.state, 'admitted');
  const own = second.ticket.split('.');
  const tickets = [first.ticket, own.with(2, '1').join('.'), own.with(3, '9999999999999').join('.'), 'é; "', '1....'];
  for (const ticket of tickets) {
    second.ticket = ticket;
    t.equal(await second.buy(gateway), 'waiting');
    t.has(await second.poll(gateway), { state: 'waiting', place: 2 });
  }
  t.equal(await first.buy(gateway), 200);
});

t.test('a guarded route refuses without a pass, and tells an app where the room is', async (t) => {
  const shop = await startShop(t);
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 } });
  await lineUp(gateway, 1);
  const refused = await gateway.send('/ORDERS/', { user: 'script', json: { sku: '42' } });
  t.same(refused.json, { title: 'It is not your turn yet.', status: 403, reason: 'waiting', room: ROOM });
  t.has(refused.headers, { 'cache-control': 'no-store', 'retry-after': '2', 'sluice-reason': 'waiting' });
  const page = await gateway.send('/products/42', { user: 'script', headers: AS_BROWSER });
  t.has(page, { status: 403, headers: { 'cache-control': 'no-store', 'content-type': 'text/html; charset=utf-8' } });
  t.equal(page.text, (await gateway.send('/products/7', { user: 'other', headers: AS_BROWSER })).text);
  t.equal((await gateway.send('/products/42')).result, 'no_user');
  t.equal((await gateway.send(ROOM)).result, 'no_user');
  t.equal((await gateway.send('/.sluice/room/tablet', { user: 'script' })).result, 'not_found');
  t.same(shop.seen, []);
});

t.test('`replies` rewords the refusal', async (t) => {
  const replies = { waiting: { status: 200, json: { error: 'queue' } } };
  const { gateway } = await startRoom(t, { shop, sale: { starts_at: START }, replies });
  const answer = await gateway.send('/products/42', { user: 'a' });
  t.same([answer.status, answer.reason, answer.json], [200, 'waiting', { error: 'queue' }]);
});

t.test('the ticket is also a cookie, set when it changes', async (t) => {
  const { gateway } = await startRoom(t, { shop });
  const first = await gateway.send(ROOM, { user: 'a' });
  const cookie = `sluice_room_phone=${first.json.ticket}`;
  t.same(first.headers['set-cookie'], [`${cookie}; Path=/; Max-Age=604800; HttpOnly; SameSite=Lax`]);
  const second = await gateway.send(ROOM, { headers: { cookie: `sid=a; ${cookie}` } });
  t.same([second.headers['set-cookie'], second.headers['cache-control']], [undefined, 'no-store']);
});

t.test('people are let in at the rate, up to the units left and the margin', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 10 }, room: { rate: '3/s', margin: '10%' } });
  const buyers = await lineUp(gateway, 20);
  const admitted = [];
  await pass(6, async () => admitted.push(tally(await statesOf(gateway, buyers)).admitted));
  t.same(admitted, [3, 6, 9, 11, 11, 11]);
  t.has(buyers[10].status, { state: 'admitted', pass_until: '2027-01-01T00:05:03.000Z' });
  t.has(buyers[13].status, { state: 'waiting', place: 14, ahead: 2, estimate: 1, likely: false, pass_lasts: 300 });
  const expected = { waiting: 9, admitted: 11, inside: 11, rate: 3 };
  t.has(await figures(gateway), { sale: 'phone', sale_state: 'open', allowed: 11, serving: 11, ...expected });
  for (const [name, value] of Object.entries({ ...expected, store_up: 1 })) {
    t.equal(await gateway.metric(`sluice_room_${name}`, { sale: 'phone' }), value, name);
  }
});

t.test("a no-show's pass goes to the next in line, and the no-show to the back", async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room: { pass: '10s' } });
  const [idle, ...others] = await lineUp(gateway, 3);
  await pass(9, () => pollAll(gateway, others));
  t.same(await statesOf(gateway, others), ['waiting', 'waiting']);
  await pass(1);
  t.same(await statesOf(gateway, others), ['admitted', 'waiting']);
  const spent = idle.ticket;
  t.equal(await idle.buy(gateway), 'waiting');
  for (const ticket of [spent, undefined, spent]) {
    idle.ticket = ticket;
    t.has(await idle.poll(gateway), { state: 'waiting', place: 4 });
  }
});

t.test('people who have left use up no pass, and are next if they come back', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room: { pass: '20s' } });
  const [, ...gone] = await lineUp(gateway, 30);
  const patient = await lineUp(gateway, 2, 'patient');
  await pass(20, () => pollAll(gateway, patient));
  t.same(await statesOf(gateway, patient), ['admitted', 'waiting']);
  t.has(await figures(gateway), { admitted: 2, serving: 31 });
  const rest = [gone[7], patient[1]];
  await pass(20, () => pollAll(gateway, rest));
  t.same(await statesOf(gateway, rest), ['admitted', 'waiting']);
});

t.test('whoever polls first after the draw does not get ahead of those who poll when told', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 3, starts_at: START } });
  const buyers = await lineUp(gateway, 30);
  await pass(59);
  const latest = Math.max(...(await pollAll(gateway, buyers)).map(({ poll_after }) => poll_after));
  await pass(1);
  const eager = await lineUp(gateway, 3, 'eager');
  await pass(Math.ceil(latest), () => pollAll(gateway, eager));
  await pollAll(gateway, buyers);
  await pass(1);
  const admitted = (await pollAll(gateway, [...buyers, ...eager])).filter(({ state }) => state === 'admitted');
  t.same(admitted.map(({ place }) => place).sort(), [1, 2, 3]);
});

t.test('a hold that comes back calls the next in line, and a sell-out reaches all at their next poll', async (t) => {
  const options = { shop, on_success: 'hold', timeout: '1s', sale: { stock: 1, hold: '30s' }, room: { pass: '5s' } };
  const { gateway, pass } = await startRoom(t, options);
  const [first, ...others] = await lineUp(gateway, 3);
  t.equal(await first.buy(gateway), 200);
  await pass(29, () => pollAll(gateway, others));
  t.has(others[0].status, { state: 'waiting', sale_state: 'all_held', ahead: 0 });
  t.equal((await first.send(gateway, '/products/42')).result, 200, 'a pass lasts as long as its hold');
  await pass(2);
  await until(async () => (await others[0].poll(gateway)).state === 'admitted');
  t.equal((await others[1].poll(gateway)).state, 'waiting');
  t.equal(await others[0].buy(gateway), 200);
  t.equal((await pay(gateway, others[0].user)).result, 200);
  t.same(await statesOf(gateway, [others[1], new Buyer('new')]), ['sold_out', 'sold_out']);
  t.equal(await others[1].buy(gateway), 'sold_out');
  t.equal((await others[0].send(gateway, '/products/42')).result, 200, 'the winner can still see the shop');
  t.has(await figures(gateway), { waiting: 0, sale_state: 'sold_out' });
});

t.test('an order that the shop turns down does not lengthen the pass, or call anyone else', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room: { pass: '5s' } });
  const [first, second] = await lineUp(gateway, 2);
  t.equal(await first.buy(gateway, { 'x-status': 422 }), 422);
  await pass(4);
  t.same(await statesOf(gateway, [first, second]), ['admitted', 'waiting']);
  await pass(1);
  t.same(await statesOf(gateway, [first, second]), ['waiting', 'admitted']);
});

t.test('an order that is queued uses its pass, like one that the shop has answered', async (t) => {
  for (const wait of [undefined, '20s']) {
    const config = roomConfig({ shop, room: { rate: '1/s' } });
    config.routes[0].chain[1]['stock-gate'].queue = { rate: '100/s', wait };
    const gateway = await startGateway(t, config);
    const [buyer] = await lineUp(gateway, 1);
    t.has(await figures(gateway), { inside: 1 });
    t.equal(await buyer.buy(gateway), wait ? 200 : 202);
    t.has(await figures(gateway), { inside: 0 });
  }
});

t.test('a visitor gets a place only after returning the cookie, and twenty to an address', async (t) => {
  const { gateway } = await startRoom(t, { shop, user: 'visitor' });
  const cookiesOf = ({ headers }) => headers['set-cookie'].map((line) => line.split(';')[0]).join('; ');
  const first = await inParallel(22, 1, () => gateway.send(ROOM));
  t.has(first[0].json, { state: 'waiting', needs_cookie: true, poll_after: 1, place: undefined, ticket: undefined });
  t.equal((await gateway.send(ROOM, { headers: AS_BROWSER })).status, 200, 'a browser is not redirected');
  t.has(await gateway.send('/products/42'), { reason: 'waiting', headers: { 'retry-after': '1' } });
  t.has(await figures(gateway), { joined: 0 });

  const answers = await inParallel(22, 1, (index) =>
    gateway.send(ROOM, { headers: { cookie: cookiesOf(first[index]) } }),
  );
  t.same(tally(answers.map(({ result }) => result)), { 200: 20, limit_reached: 2 });
  for (const cookie of [cookiesOf(first[4]), `${cookiesOf(first[4])}; ${cookiesOf(answers[4])}`]) {
    t.has((await gateway.send(ROOM, { headers: { cookie } })).json, { place: 5 });
  }
});

t.test('the end of the sale ends the wait', async (t) => {
  const { gateway, clock } = await startRoom(t, { shop, sale: { stock: 1, ends_at: START } });
  const buyers = await lineUp(gateway, 2);
  clock.advance(60_000);
  t.same(await statesOf(gateway, buyers), ['ended', 'ended']);
  t.equal(await buyers[1].buy(gateway), 'ended');
});

t.test('polls are further apart, the further back the buyer is', async (t) => {
  const { gateway } = await startRoom(t, { shop, sale: { stock: 1 }, room: { rate: '1/s' } });
  const buyers = await lineUp(gateway, 700);
  t.same(
    [1, 100, 400, 699].map((index) => buyers[index].status.poll_after),
    [2, 6, 20, 30],
  );
});

t.test('`per_address` caps the places of one network', async (t) => {
  const { gateway } = await startRoom(t, { shop, room: { per_address: 2 }, trusted_proxies: ['127.0.0.1'] });
  const from = (address, user) => new Buyer(user, { 'x-forwarded-for': address }).poll(gateway);
  t.has(await from('2001:db8::1', 'a'), { place: 1 });
  t.has(await from('2001:db8::2', 'b'), { place: 2 });
  t.same(await from('2001:db8::3', 'c'), { state: 'limit_reached' });
  t.has(await from('2001:db8::3', 'a'), { place: 1 });
  t.has(await from('192.0.2.1', 'd'), { place: 3 });
});

t.test("the room's address sends a browser on, but only within the site", async (t) => {
  const { gateway } = await startRoom(t, { shop });
  const targets = {
    '/products/42?colour=red#top': '/products/42?colour=red#top',
    '/é\r\nX: 1': '/%C3%A9X:%201',
    'https://elsewhere.example/': '/',
    '//elsewhere.example': '/',
    '/\\elsewhere.example': '/',
    '/.//elsewhere.example': '/',
  };
  for (const [next, location] of Object.entries(targets)) {
    const answer = await gateway.send(`${ROOM}?next=${encodeURIComponent(next)}`, { user: 'a', headers: AS_BROWSER });
    t.same([answer.status, answer.headers.location], [303, location]);
  }
});

t.test('all units sell, in the order of the draw, although a third never buy and some never stop asking', async (t) => {
  const options = { shop, sale: { stock: 30, starts_at: START }, room: { rate: '10/s', pass: '5s' } };
  const { gateway, pass, clock } = await startRoom(t, options);
  const buyers = await lineUp(gateway, 300);
  const willing = buyers.filter((_, index) => index % 3 > 0);
  const eager = buyers.filter((_, index) => index % 10 === 0);
  const winners = new Set();
  async function act(buyer) {
    if (winners.has(buyer) || (clock.now() < buyer.due && !eager.includes(buyer))) return;
    const { state, place, poll_after = 1 } = await buyer.poll(gateway);
    buyer.due = clock.now() + 1000 * poll_after;
    buyer.drawn ??= place;
    if (state === 'admitted' && willing.includes(buyer) && (await buyer.buy(gateway)) === 200) winners.add(buyer);
  }
  await pass(58);
  for (let second = 0; second < 200 && winners.size < 30; second++) await pass(1, () => Promise.all(buyers.map(act)));
  t.same(await units(gateway), [0, 0, 0, 30]);
  const first = willing.toSorted((a, b) => a.drawn - b.drawn).slice(0, 30);
  t.same([...winners].map(({ user }) => user).sort(), first.map(({ user }) => user).sort());
});

t.test('neither another route nor a cart that was filled early leads round the room', async (t) => {
  const shop = await startShop(t, (_seen, response) => response.end('[{ "id": 42, "n": 1 }]'));
  const cart = { path: '/cart', items: '$', sku: 'id', quantity: 'n', changed_by: 'side' };
  const config = roomConfig({ shop, sale: { stock: 2 }, on_success: 'hold', checkout: { cart }, room: { pass: '1h' } });
  const chain = [{ 'stock-gate': { sku: 'body.sku', on_success: 'hold' } }];
  config.routes.unshift({ name: 'side', match: { path: '/side' }, chain });
  const gateway = await startGateway(t, config);
  const [first, second, late] = await lineUp(gateway, 3);
  await until(async () => (await statesOf(gateway, [first, second])).every((state) => state === 'admitted'));
  const add = async (buyer, sku) => (await buyer.send(gateway, '/side', { json: { sku } })).result;
  const order = async (buyer) => (await buyer.send(gateway, '/pay', { json: {} })).result;

  t.same([await add(late, 42), await order(late)], ['waiting', 'waiting']);
  t.equal(await add(late, 7), 200, 'other products need no pass');
  t.same(await units(gateway), [2, 0, 0, 0]);
  t.same([await add(first, 42), await order(first), await order(second)], [200, 200, 200]);
  t.same(await units(gateway), [0, 0, 0, 2]);
});
