import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { buy, onBothLedgers, saleConfig, settle, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

/** A shop whose order means "buy my cart", and which keeps the cart afterwards. Requests say what it is to become. */
async function cartShop(t, ledger, cart = { items: 'lines', sku: 'id', quantity: 'n' }) {
  const carts = new Map();
  const orders = [];
  const shop = await startShop(t, ({ url, user, body }, response) => {
    const { sku, quantity, to } = JSON.parse(body.toString() || '{}');
    const lines = carts.get(user) ?? {};
    if (url === '/edit' || url === '/orders') carts.set(user, { ...lines, [sku]: quantity ?? 1 });
    if (url === '/login') carts.set(to, lines);
    if (url === '/login') response.setHeader('set-cookie', `sid=${to}`);
    if (url === '/pay') orders.push(lines);
    const listed = Object.entries(lines).flatMap(([id, n]) => (n ? [{ id, n }] : []));
    const page = listed.map(({ id, n }) => `<tr><a href="?id=${id}"><input value="${n}">`).join('') || 'Nothing here';
    response.end(shop.cartAnswer ?? (cart.pattern ? page : JSON.stringify({ lines: listed })));
  });
  const checkout = { cart: { path: '/cart', changed_by: ['buy', 'edit'], ...cart } };
  const config = saleConfig({ shop, sale: { stock: 4, per_user: 3 }, on_success: 'hold', checkout, ...ledger });
  config.routes.splice(1, 0, {
    name: 'edit',
    match: [{ path: ['/edit', '/login'] }, { where: { 'query.add': { present: true } } }],
  });
  const gateway = await startGateway(t, config);
  const other = ledger.redis ? await startGateway(t, config) : gateway;
  return {
    ...{ shop, gateway, carts, orders },
    edit: (user, sku, quantity, headers) => other.send('/edit', { user, json: { sku, quantity }, headers }),
    order: async (user, headers, path = '/pay') => (await gateway.send(path, { user, json: {}, headers })).result,
  };
}

onBothLedgers(t, 'the holds are made to match the cart', async (t, ledger) => {
  const { gateway, carts, orders, edit, order } = await cartShop(t, ledger);
  await buy(gateway, 'a');
  await edit('a', 42, 50);
  t.equal(await order('a'), 'limit_reached');
  await edit('a', 42, 3);
  t.equal(await order('a'), 200);
  carts.set('early', { 42: 2 });
  t.equal(await order('early'), 'sold_out');
  t.same(await units(gateway), [1, 0, 0, 3]);

  await buy(gateway, 'b');
  await edit('b', 42, 0);
  t.same(await units(gateway), [1, 0, 0, 3], 'a removal frees the unit at once');
  await buy(gateway, 'b');
  carts.set('b', { 28: 5 });
  t.equal(await order('b'), 200);
  t.same(await units(gateway), [1, 0, 0, 3], 'and one that the gateway did not see, at checkout');
  t.same([await order('early'), await order(undefined), orders.length], ['sold_out', 200, 3]);
});

onBothLedgers(t, 'a repeated checkout sells nothing twice', async (t, ledger) => {
  const { gateway, orders, order } = await cartShop(t, ledger);
  await buy(gateway, 'a');
  t.same((await Promise.all([order('a'), order('a')])).sort(), [200, 'limit_reached']);
  t.same([await units(gateway), orders.length], [[3, 0, 0, 1], 1]);
  await buy(gateway, 'a');
  t.equal(await order('a'), 200, 'but the same can be bought again');
  t.same(await units(gateway), [2, 0, 0, 2]);
});

onBothLedgers(t, 'an edit and a checkout take turns, and cannot be one request', async (t, ledger) => {
  const { shop, gateway, carts, orders, edit, order } = await cartShop(t, {
    ...ledger,
    user: ['header.x-token', 'cookie.sid'],
  });
  await buy(gateway, 'a');
  const editing = edit('a', 42, 50, { 'x-hang': 1, 'x-token': 'an id that the shop ignores' });
  await until(() => shop.hanging.length === 1);
  t.equal(await order('a'), 'rate_limited');
  const ordering = order('a');
  carts.set('a', { 42: 50 });
  shop.hanging[0].end();
  await editing;
  t.equal(await ordering, 'limit_reached');
  t.equal(await order('a', {}, '/pay?add=42'), 'ambiguous_request');
  t.same(orders, []);
});

onBothLedgers(t, 'the last unit stays with its holder through a login', async (t, ledger) => {
  const { gateway, order } = await cartShop(t, ledger);
  await buy(gateway, 'other', { quantity: 3 });
  await buy(gateway, 'guest');
  await gateway.send('/login', { user: 'guest', json: { to: 'member' } });
  t.equal(await order('member'), 200);
  t.same(await units(gateway), [0, 3, 0, 1]);
});

t.test('a page is read by a pattern, and a cart that cannot be read is not ordered', async (t) => {
  const cart = { pattern: 'id=(?<sku>\\d+)"><input value="(?<quantity>[^"]*)"', each: '<tr>', empty: 'Nothing here' };
  const { shop, gateway, carts, order } = await cartShop(t, {}, cart);
  carts.set('a', { 28: 1, 42: 2 });
  t.same([await order('a'), await order('b'), await units(gateway)], [200, 200, [2, 0, 0, 2]]);
  for (const page of [
    'Maintenance',
    '<tr>id=28"><input value="1"><tr>a line of a new kind',
    '<tr>id=42"><input value="1.5"',
    '<tr>Nothing here',
  ]) {
    shop.cartAnswer = page;
    t.equal(await order('c'), 'upstream_failed', page);
  }
});

onBothLedgers(t, 'a payment that names its order pays for that order alone', async (t, ledger) => {
  const shop = await startShop(t, (_seen, response) => response.end(JSON.stringify({ id: shop.seen.length })));
  const [gate, checkout] = [{ success: { order: 'id' } }, { order: 'body.order' }];
  const gateway = await startGateway(
    t,
    saleConfig({ shop, sale: { stock: 3, per_user: 3 }, on_success: 'hold', gate, checkout, ...ledger }),
  );
  const [, second] = [await buy(gateway, 'a'), await buy(gateway, 'a'), await buy(gateway, 'a')];
  const pay = async (order) => (await gateway.send('/pay', { user: 'a', json: { order } })).result;
  t.same([await pay('01'), await pay(1), await pay(900), await units(gateway)], [200, 200, 200, [0, 2, 0, 1]]);
  await settle(gateway, second.claim, 'release');
  t.same([await pay(2), await pay('2abc'), await pay('')], ['hold_expired', 'ambiguous_request', 'bad_request']);

  const byOrder = (path, json) => gateway.admin(`/v1/orders/${path}`, { method: 'POST', json });
  t.match((await byOrder('3/confirm')).json, { claims: [{ state: 'sold', order: '3' }] });
  t.same([(await byOrder('3/release')).json.reason, (await byOrder('900/confirm')).status], ['already_sold', 404]);
  await byOrder('3/release', { refund: true });
  t.same(await units(gateway), [2, 0, 0, 1]);
});
