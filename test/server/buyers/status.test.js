import t from 'tap';
import { ME, startAccountShop } from '../../support/accounts.js';
import { cartConfig, startCartShop } from '../../support/cart-shop.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { AS_BROWSER, figures, ROOM, startRoom } from '../../support/room.js';
import { buy, claimsIn, pay, saleConfig, settle, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, manualClock, tally, until } from '../../support/wait.js';

const STATUS = '/.sluice/buyer/phone';

const statusOf = async (gateway, user, options) => (await gateway.send(STATUS, { user, ...options })).json;
const storeCalls = (gateway) => gateway.metric('sluice_store_calls_total', { op: 'buyers' });

const submit = (gateway, user, path = '/orders', json = { sku: '42' }) =>
  gateway.send(path, { user, json, headers: AS_BROWSER });

/** Where the page of a refusal sends its browser, if anywhere. */
async function followUp(gateway, user, page) {
  const [, address] = /data-address="([^"]+)"/.exec(page.text) ?? [];
  return address && (await gateway.send(address, { user, headers: AS_BROWSER })).headers.location;
}

t.test('a buyer sees their own claim through each state', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const config = saleConfig({ shop, on_success: 'hold', sale: { stock: 5, hold: '10m' } });
  const gateway = await startGateway(t, config, { clock });
  await buy(gateway, 'ann');
  clock.advance(100_000);
  const answer = await gateway.send(STATUS, { user: 'ann' });
  t.has(answer.headers, { 'cache-control': 'no-store', 'sluice-buyer': 'held' });
  t.same(answer.json, {
    sale: 'phone',
    state: 'held',
    units: { checking: 0, pending: 0, held: 1, bought: 0, expired: 0 },
    hold: { until: '2027-01-01T00:10:00.000Z', left: 500 },
    pass: null,
    now: '2027-01-01T00:01:40.000Z',
    poll_after: 15,
  });
  for (const other of ['bob', undefined]) t.has(await statusOf(gateway, other), { state: 'none', poll_after: null });
  t.equal((await gateway.send('/.sluice/buyer/tablet', { user: 'ann' })).reason, 'not_found');

  clock.advance(500_000);
  t.has(await statusOf(gateway, 'ann'), { state: 'expired', hold: null });
  const paying = pay(gateway, 'ann', { hang: true });
  await until(() => shop.hanging[0]);
  t.has(await statusOf(gateway, 'ann'), { state: 'pending', poll_after: 1 });
  shop.hanging[0].writeHead(500).end();
  await paying;
  t.has(await statusOf(gateway, 'ann'), { state: 'checking', hold: null });
  await settle(gateway, (await claimsIn(gateway, 'in_doubt'))[0].id, 'confirm');
  t.has(await statusOf(gateway, 'ann'), { state: 'bought', units: { bought: 1, checking: 0 } });

  const repeated = await submit(gateway, 'ann', '/pay');
  t.equal(repeated.reason, 'no_claim');
  t.equal(await followUp(gateway, 'ann', repeated), `${STATUS}?repeat`);
  clock.advance(60_000);
  t.equal(await followUp(gateway, 'ann', repeated), undefined, 'an old purchase is not taken for this one');

  await buy(gateway, 'cat', { status: 500 });
  t.has(await statusOf(gateway, 'cat'), { state: 'checking', hold: { left: 600 } });
  t.has(await buy(gateway, 'cat'), { status: 409, reason: 'limit_reached' }, 'apps are told what they always were');
  t.equal((await pay(gateway, 'cat')).status, 200, 'an unconfirmed hold can still be paid for');
  t.same(await units(gateway), [3, 0, 0, 2]);
});

for (const others of [0, 10]) {
  t.test(`a refusal leads only to a claim in its own sale, beside ${others} more sales`, async (t) => {
    const config = saleConfig({ shop: await startShop(t), on_success: 'hold' });
    config.sales.tablet = { sku: '43', stock: 1 };
    for (let n = 0; n < others; n++) config.sales[`other-${n}`] = { sku: `x${n}`, stock: 1 };
    const gateway = await startGateway(t, config);
    await buy(gateway, 'bob', { sku: '43' });
    await buy(gateway, 'ann');
    const refused = await submit(gateway, 'ann', '/orders', { sku: '43' });
    t.equal(refused.reason, 'all_held');
    t.equal(await storeCalls(gateway), 0, 'the refusal itself asks nothing');
    t.equal(await followUp(gateway, 'ann', refused), undefined);
    t.equal(await followUp(gateway, 'bob', refused), '/.sluice/buyer/tablet?repeat');
    await pay(gateway, 'ann');
    t.equal(await followUp(gateway, 'ann', await submit(gateway, 'ann', '/pay')), `${STATUS}?repeat`);
  });
}

t.test('an earlier purchase is not shown as the result of an order that the shop rejects', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const gateway = await startGateway(t, saleConfig({ shop, sale: { per_user: 2 } }), { clock });
  const heading = async () =>
    /<h1>(.*?)</.exec((await gateway.send(STATUS, { user: 'ann', headers: AS_BROWSER })).text)[1];
  await buy(gateway, 'ann');
  t.equal(await heading(), 'Your order went through');
  clock.advance(60_000);
  const second = buy(gateway, 'ann', { hang: true });
  await until(() => shop.hanging[0]);
  t.equal(await heading(), 'Your order is being processed');
  shop.hanging[0].writeHead(400).end();
  await second;
  t.equal(await heading(), 'You have bought in this sale');
});

t.test('a payment that was stopped does not lead to a purchase in another sale', async (t) => {
  const config = saleConfig({ shop: await startShop(t), on_success: 'hold' });
  config.sales.tablet = { sku: '43', stock: 1 };
  const paying = config.routes.find(({ match }) => match.path === '/pay');
  paying.chain.unshift({ 'rate-limit': { limits: [{ by: 'user', rate: '1/h' }] } });
  const gateway = await startGateway(t, config);
  await buy(gateway, 'ann', { sku: '43' });
  await pay(gateway, 'ann');
  await buy(gateway, 'ann');
  const stopped = await submit(gateway, 'ann', '/pay');
  t.equal(stopped.reason, 'rate_limited');
  t.equal(await followUp(gateway, 'ann', stopped), `${STATUS}?repeat`, 'but to the hold that is still unpaid');
});

t.test('a crowd of invented buyers costs the store a bounded number of calls, and the shop none', async (t) => {
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t)]);
  const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url }));
  await buy(gateway, 'ann');
  await statusOf(gateway, 'ann');
  const [before, began] = [await storeCalls(gateway), performance.now()];
  const crowd = inParallel(1000, 250, async (n) => (await statusOf(gateway, `invented-${n}`)).state);
  t.equal((await statusOf(gateway, 'ann')).state, 'bought');
  t.equal((await buy(gateway, 'bob')).status, 200);
  const { none, unknown = 0 } = tally(await crowd);
  t.equal(none + unknown, 1000);
  const [calls, elapsed] = [(await storeCalls(gateway)) - before, performance.now() - began];
  t.ok(calls > 0 && calls <= 2 + elapsed / 49, `${calls} calls in ${Math.round(elapsed)} ms`);
  t.equal(shop.seen.length, 2);

  await redis.kill();
  await until(async () => (await statusOf(gateway, 'ann')).state === 'unknown');
  t.has(await statusOf(gateway, 'ann'), { units: null, poll_after: 5 });
});

t.test('with accounts, it is the account that is shown, and look-ups keep to account.rate', async (t) => {
  const shop = await startAccountShop(t);
  const gateway = await startGateway(t, saleConfig({ shop, account: { ...ME, rate: '50/s' } }));
  await buy(gateway, 'ann.1');
  t.equal((await statusOf(gateway, 'ann.2')).state, 'bought');
  t.equal((await statusOf(gateway, 'bob.1')).state, 'none');
  const began = performance.now();
  await inParallel(30, 30, (n) => statusOf(gateway, `invented-${n}`));
  t.ok(shop.lookups.length - 3 <= 6 + (performance.now() - began) / 20);
});

t.test('it shows a pass and its end, and joins no line', async (t) => {
  const { gateway, pass } = await startRoom(t, { shop: await startShop(t), room: { pass: '30s' } });
  t.has(await statusOf(gateway, 'ann'), { state: 'none', pass: null });
  t.equal((await figures(gateway)).joined, 0);
  let ticket;
  await pass(3, async () => ({ ticket } = (await gateway.send(ROOM, { user: 'ann' })).json));
  const headers = { 'room-ticket': ticket };
  const { until: end, left } = (await statusOf(gateway, 'ann', { headers })).pass;
  t.ok(left > 25 && left <= 30, `${left} s left`);
  t.equal((await statusOf(gateway, 'bob', { headers })).pass, null);
  await pass(30);
  t.same((await statusOf(gateway, 'ann', { headers })).pass, { until: end, left: 0 });
  t.equal((await figures(gateway)).joined, 1);
});

t.test('a second checkout of a cart leads to the order, which still waits for its payment', async (t) => {
  const shop = await startCartShop(t);
  const gateway = await startGateway(t, cartConfig({ shop, checkout: { on_success: 'hold' } }));
  await buy(gateway, 'ann');
  await pay(gateway, 'ann');
  // Some shops keep the cart until the payment.
  shop.carts.set('ann', { 42: 1 });
  const repeated = await submit(gateway, 'ann', '/pay', {});
  t.equal(repeated.reason, 'limit_reached');
  const page = await gateway.send(await followUp(gateway, 'ann', repeated), { user: 'ann', headers: AS_BROWSER });
  t.match(page.text, /<h1>Your order went through<.*not paid for yet/s);
  t.equal(shop.orders.length, 1);
});

t.test("an earlier step's refusal leads to the order too, in a merchant's own words", async (t) => {
  const pages = { texts: { fr: { 'buyer.bought.title': 'Merci <3' } } };
  const config = saleConfig({ shop: await startShop(t), pages });
  config.routes[0].chain.unshift({ 'rate-limit': { limits: [{ by: 'user', rate: '1/h' }] } });
  const gateway = await startGateway(t, config);
  await buy(gateway, 'ann');
  const repeated = await submit(gateway, 'ann');
  t.equal(repeated.reason, 'rate_limited');
  const headers = { ...AS_BROWSER, 'accept-language': 'fr' };
  const page = await gateway.send(await followUp(gateway, 'ann', repeated), { user: 'ann', headers });
  t.match(page.text, '<h1>Merci &#60;3</h1>');
  const ordinary = await submit(gateway, 'ann', '/orders', { sku: 'socks' });
  t.same([ordinary.reason, await followUp(gateway, 'ann', ordinary)], ['rate_limited', undefined]);
});

t.test('a gateway of the last release sells an unconfirmed hold, and its own sales are shown', async (t) => {
  const [shop, redis, cli] = await Promise.all([startShop(t), startRedis(t), releasedCli()]);
  const config = saleConfig({ shop, on_success: 'hold', redis: redis.url, workers: 1 });
  const [old, gateway] = await Promise.all([spawnGateway(t, config, { cli }), startGateway(t, config)]);
  await until(async () => (await buy(gateway, 'ann', { status: 500 })).status === 500);
  t.equal((await statusOf(gateway, 'ann')).state, 'checking');
  t.equal((await buy(old, 'ann')).reason, 'limit_reached');
  t.equal((await pay(old, 'ann')).status, 200);
  t.equal((await statusOf(gateway, 'ann')).state, 'bought');
  t.same(await units(gateway), [1, 0, 0, 1]);
});
