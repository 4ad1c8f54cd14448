import t from 'tap';
import { startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

t.test('on passes; off refuses, or gives the fixed reply', async (t) => {
  const route = (name, options) => ({ name, match: { path: `/${name}` }, chain: [{ switch: options }] });
  const gateway = await startGateway(t, {
    shop: await startShop(t),
    switches: { reviews: 'on', tips: 'off' },
    replies: { switched_off: { body: 'later' } },
    routes: [
      route('a', { name: 'reviews' }),
      route('b', { name: 'tips' }),
      route('c', { name: 'tips', reply: { status: 200, json: [] } }),
    ],
  });
  t.equal((await gateway.send('/a')).text, 'shop');
  t.match(await gateway.send('/b'), { status: 503, reason: 'switched_off', text: 'later' });
  t.match(await gateway.send('/c'), { status: 200, reason: 'switched_off', text: /^\[\]$/ });
  t.equal(await gateway.metric('sluice_requests_total', { plugin: 'switch', outcome: 'switched_off' }), 2);
});

const tips = async (t, config) => ({
  shop: await startShop(t),
  switches: { tips: 'on' },
  chain: [{ switch: { name: 'tips' } }],
  ...config,
});
const set = (gateway, json, name = 'tips') => gateway.admin(`/v1/switches/${name}`, { method: 'PUT', json });
const gives = (gateway, result) => until(async () => (await gateway.send('/')).result === result);

t.test('the admin API sets a switch on every gateway, and wins over the file until it is taken back', async (t) => {
  const redis = await startRedis(t);
  const config = await tips(t, { redis: redis.url });
  const [first, second] = [await startGateway(t, config), await startGateway(t, config)];
  t.same((await set(first, { on: false })).json, {
    name: 'tips',
    on: false,
    source: 'admin',
    file: true,
    shared: true,
  });
  t.equal((await first.send('/')).result, 'switched_off');
  await gives(second, 'switched_off');

  const late = await startGateway(t, config);
  t.equal((await late.send('/')).result, 'switched_off');
  t.match(late.logged(/overrides the file/), [{ switch: 'tips' }]);
  await late.admin('/v1/switches/tips', { method: 'DELETE' });
  await gives(first, 200);
  t.same((await first.admin('/v1/switches')).json, [{ name: 'tips', on: true, source: 'file', file: true }]);

  await redis.kill();
  t.match((await set(first, { on: false })).json, { on: false, shared: false });
  await redis.start();
  await gives(late, 'switched_off');
});

t.test('without Redis, a switch stays set across a restart', async (t) => {
  const file = writeConfig(t, await tips(t));
  const gateway = await startGateway(t, file);
  t.match(await set(gateway, { on: 'maybe' }), { status: 400, text: /on: expected true or false/ });
  t.match(await set(gateway, { on: false }, 'tisp'), { status: 404, text: /unknown switch/ });
  await set(gateway, { on: false });
  await gateway.stop();
  t.equal((await (await startGateway(t, file)).send('/')).result, 'switched_off');
});

t.test("a fallback changes only the destination, and gets no more than the route's own time", async (t) => {
  const [shop, spare] = [await startShop(t), await startShop(t)];
  const config = saleConfig({ shop, switches: { main: 'off' }, sale: { stock: 1 } });
  config.upstreams.spare = { servers: spare.url, timeout: '1h' };
  config.upstreams.hasty = { servers: shop.url, timeout: '50ms' };
  for (const route of config.routes) {
    route.upstream = route.name === 'rest' ? 'hasty' : 'shop';
    route.chain = [{ switch: { name: 'main', fallback: 'spare' } }, ...(route.chain ?? [])];
  }
  const gateway = await startGateway(t, config);
  t.same([(await buy(gateway, 'a')).result, (await buy(gateway, 'b')).result], [200, 'sold_out']);
  t.same([shop.seen.length, spare.seen.length], [0, 1]);
  t.equal((await gateway.send('/', { headers: { 'x-hang': 1 } })).result, 'upstream_timeout');
});
