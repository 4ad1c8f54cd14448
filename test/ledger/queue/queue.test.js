import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { poll, resultOf } from '../../support/orders.js';
import { writePlugin } from '../../support/plugin.js';
import { startRedis } from '../../support/redis.js';
import { buy, claimsIn, onBothLedgers, saleConfig, units } from '../../support/sale.js';
import { freePort } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const queued = (shop, queue, { gate, ...rest } = {}) =>
  saleConfig({ shop, sale: { stock: 100 }, gate: { queue: { rate: '1000/s', ...queue }, ...gate }, ...rest });

const drained = (gateway) => until(async () => (await gateway.admin('/v1/sales/phone')).json.queued === 0, 60_000);

const stateDirOf = ({ file }) => join(dirname(file), '.sluice');

function textIn(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.jsonl'));
  return files.map((name) => readFileSync(join(folder, name), 'utf8')).join('');
}

onBothLedgers(
  t,
  "a winner gets 202, and then the shop's own answer, which nobody else can read",
  async (t, ledger, redis) => {
    const shop = await startShop(t);
    const gateway = await startGateway(t, queued(shop, {}, ledger));
    const accepted = await buy(gateway, 'private-session', { hang: true });
    t.match(accepted.json, { claim: accepted.claim, state: 'queued', location: accepted.headers.location });
    t.equal(accepted.status, 202);
    await until(() => shop.hanging.length === 1);
    t.match(shop.seen[0].headers, {
      'sluice-claim': accepted.claim,
      'idempotency-key': accepted.claim,
      'x-forwarded-for': '127.0.0.1',
    });
    t.same([shop.seen[0].user, JSON.parse(shop.seen[0].body)], ['private-session', { sku: '42' }]);
    t.equal((await poll(gateway, accepted, 'private-session')).json.state, 'queued');
    t.equal(await gateway.metric('sluice_queue_depth'), 1);

    const stored = async () =>
      textIn(stateDirOf(gateway)) +
      JSON.stringify((await redis?.call('XRANGE', 'sluice:{phone}:queue', '-', '+')) ?? '');
    t.match(await stored(), /request/);
    t.notMatch(await stored(), /private-session/);

    shop.hanging[0].writeHead(201, { 'set-cookie': 'order=7' }).end('thank you');
    const answer = await resultOf(gateway, accepted, 'private-session');
    t.same([answer.status, answer.text, answer.headers['set-cookie']], [201, 'thank you', ['order=7']]);
    for (const user of ['other', undefined]) t.equal((await poll(gateway, accepted, user)).reason, 'not_found');
    t.same(await units(gateway), [99, 0, 0, 1]);
    await until(async () => !/request/.test(await stored()));
    t.equal(await gateway.metric('sluice_requests_total', { outcome: 'queued' }), 1);
    t.equal(await gateway.metric('sluice_queue_deliveries_total', { result: 'success' }), 1);
  },
);

onBothLedgers(
  t,
  'with wait, an order that gets through is answered as if nothing had been queued',
  async (t, ledger) => {
    const shop = await startShop(t);
    const gateway = await startGateway(t, queued(shop, { wait: '20s' }, ledger));
    t.match(await buy(gateway, 'a'), { status: 200, text: 'shop', claim: /^phone\./ });
    t.match(await buy(gateway, 'b', { status: 422 }), { status: 422, text: 'shop' });
    t.match(await buy(gateway, 'c', { status: 500 }), { status: 500, text: 'shop' });
    t.same(await units(gateway), [98, 0, 1, 1]);
    t.equal(shop.seen.length, 3, 'what may have reached the shop is not sent again');
  },
);

t.test('a form post gets a page that waits, and a hold starts at delivery', async (t) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, queued(shop, { wait: '50ms' }, { on_success: 'hold' }));
  const headers = { accept: 'text/html', 'content-type': 'application/x-www-form-urlencoded', 'x-hang': 1 };
  const page = await gateway.send('/orders', { user: 'a', body: 'sku=42', headers });
  t.match(page.text, `;url=${page.headers.location}"`);
  await until(() => shop.hanging.length === 1);
  const answeredAt = Date.now();
  shop.hanging[0].end();
  await drained(gateway);
  t.ok(Date.parse((await claimsIn(gateway, 'held'))[0].expires_at) >= answeredAt + 15 * 60_000);
});

onBothLedgers(t, 'the backlog and the concurrency have limits, and a refusal takes no unit', async (t, ledger) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, queued(shop, { backlog: 5, concurrency: 2 }, ledger));
  const answers = await inParallel(8, 1, (user) => buy(gateway, user, { hang: true }));
  t.same(tally(answers.map(({ result }) => result)), { 202: 5, overloaded: 3 });
  t.same(await units(gateway), [95, 5, 0, 0]);
  for (let done = 0; done < 5; done++) {
    await until(() => shop.hanging.length >= Math.min(5, done + 2));
    t.equal(shop.hanging.length, Math.min(5, done + 2));
    shop.hanging[done].end();
  }
  await drained(gateway);
  t.same(await units(gateway), [95, 0, 0, 5]);
});

onBothLedgers(t, 'what never reached the shop is retried, and at last frees its unit', async (t, ledger) => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const gateway = await startGateway(t, queued({ url }, { max_tries: 2 }, ledger));
  const accepted = await buy(gateway, 'a');
  t.equal((await resultOf(gateway, accepted, 'a')).reason, 'upstream_failed');
  t.match(await claimsIn(gateway, 'failed'), [{ id: accepted.claim, tries: 2, failure: 'tries' }]);
  t.same(await units(gateway), [100, 0, 0, 0]);
});

onBothLedgers(
  t,
  'with idempotent, an unknown answer is tried again, and a doubt outlasts the tries',
  async (t, ledger) => {
    const shop = await startShop(t, ({ user }, response) =>
      response.writeHead(user === 'a' && shop.seen.length > 2 ? 200 : 503).end(),
    );
    const gateway = await startGateway(t, queued(shop, { idempotent: true, max_tries: 2 }, ledger));
    const [a] = await Promise.all([buy(gateway, 'a'), buy(gateway, 'b')]);
    await drained(gateway);
    t.same(
      shop.seen.filter(({ user }) => user === 'a').map(({ headers }) => headers['idempotency-key']),
      [a.claim, a.claim],
    );
    t.same(await units(gateway), [98, 0, 1, 1]);
  },
);

t.test('an open breaker pauses delivery without using up tries', async (t) => {
  const shop = await startShop(t);
  const config = queued(shop, { rate: '5/s', max_tries: 1 });
  const shutter = (_options, _host, { refusal }) => ({
    steers: true,
    onRequest: () => (globalThis.shut ? refusal('circuit_open') : undefined),
  });
  config.plugins = [writePlugin(t, 'shutter', shutter)];
  config.routes[0].chain.push('shutter');
  globalThis.shut = true;
  const gateway = await startGateway(t, config);
  const accepted = await buy(gateway, 'a');
  await until(async () => (await gateway.metric('sluice_queue_deliveries_total', { result: 'paused' })) >= 3);
  globalThis.shut = false;
  t.equal((await resultOf(gateway, accepted, 'a')).status, 200);
});

onBothLedgers(t, 'an order for two sales is one request, all or nothing', async (t, ledger) => {
  const shop = await startShop(t);
  const config = queued(shop, { wait: '20s' }, { ...ledger, gate: { sku: 'body.items.*', quantity: undefined } });
  config.sales.watch = { sku: '7', stock: 5 };
  const gateway = await startGateway(t, config);
  const order = (user, items) => gateway.send('/orders', { user, json: { items } });
  t.match((await order('a', [42, 7])).claim, /^watch\.\w+, phone\.\w+$/);
  t.equal((await order('b', [7])).status, 200);
  t.equal((await order('b', [42, 7])).reason, 'limit_reached');
  t.same([await units(gateway), await units(gateway, 'watch'), shop.seen.length], [[99, 0, 0, 1], [3, 0, 0, 2], 2]);
});

t.test('orders reach the server that the route would pick', async (t) => {
  const shops = [await startShop(t), await startShop(t)];
  const config = queued(shops[0], {});
  config.upstreams.shop.servers = shops.map(({ url }) => url);
  for (const route of [config.routes[0], config.routes[2]]) route.chain = ['hash-route', ...(route.chain ?? [])];
  const gateway = await startGateway(t, config);
  await inParallel(20, 4, (user) => Promise.all([buy(gateway, user), gateway.send('/', { user })]));
  await drained(gateway);
  for (const { seen } of shops) t.same(new Set(Object.values(tally(seen.map(({ user }) => user)))), new Set([2]));
});

t.test('two gateways share one rate; when one dies, no order is doubled or missing', async (t) => {
  const [count, rate] = [400, 100];
  const times = [];
  const shop = await startShop(t, (_seen, response) => {
    times.push(performance.now());
    setTimeout(() => response.end(), 30);
  });
  const { url } = await startRedis(t);
  const config = queued(shop, { rate: `${rate}/s` }, { redis: url, timeout: '1s', sale: { stock: count } });
  const gateways = await Promise.all([spawnGateway(t, config), spawnGateway(t, config)]);
  const answers = await inParallel(count, 50, (user) => buy(gateways[user % 2], user));
  t.same(tally(answers.map(({ result }) => result)), { 202: count });
  await until(() => shop.seen.length > count / 2, 60_000);
  await gateways[0].kill();
  await drained(gateways[1]);

  const got = shop.seen.map(({ headers }) => headers['sluice-claim']);
  const [sold, doubts] = [await claimsIn(gateways[1], 'sold'), await claimsIn(gateways[1], 'in_doubt')];
  t.equal(new Set(got).size, got.length);
  t.equal(sold.length + doubts.length, count);
  t.ok(sold.every(({ id }) => got.includes(id)));
  t.ok(times.length <= 1.5 * rate * ((times.at(-1) - times[0]) / 1000), 'two gateways do not double the rate');
});

t.test('the embedded queue survives kill -9', async (t) => {
  const shop = await startShop(t);
  const first = await spawnGateway(t, queued(shop, { concurrency: 1 }, { secret: undefined }));
  await buy(first, 'a', { hang: true });
  const accepted = await inParallel(5, 1, (user) => buy(first, user));
  await until(() => shop.hanging.length === 1);
  await first.kill();
  const second = await startGateway(t, first.file);
  t.equal((await resultOf(second, accepted[4], 4)).status, 200);
  t.same(
    shop.seen.map(({ user }) => user),
    ['a', '0', '1', '2', '3', '4'],
  );
  t.same(await units(second), [94, 0, 1, 5]);
});

t.test('recovery after Redis is lost delivers what was queued, and doubts what was under way', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const gateway = await startGateway(t, queued(shop, { concurrency: 1 }, { redis: redis.url, timeout: '1s' }));
  await buy(gateway, 'a', { hang: true });
  await until(() => shop.hanging.length === 1);
  await inParallel(5, 1, (user) => buy(gateway, user));
  await redis.call('FLUSHALL');
  await until(() => gateway.metric('sluice_recoveries_total', { result: 'recovered' }));
  await drained(gateway);
  t.same(shop.seen.map(({ user }) => user).sort(), ['0', '1', '2', '3', '4', 'a']);
  t.same(await units(gateway), [94, 0, 1, 5]);
});

t.test('a queue cannot share its chain with another guard, or disagree with another queue', async (t) => {
  const config = queued({ url: 'http://127.0.0.1:1' }, {});
  config.routes[0].chain.push('checkout');
  config.routes[1].chain = queued({}, { rate: '5/s' }).routes[0].chain;
  await t.rejects(
    startGateway(t, config),
    /"checkout" cannot guard a route whose requests "stock-gate" queues.*same rate and concurrency/s,
  );
});
