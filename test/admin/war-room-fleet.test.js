import t from 'tap';
import { PHONE, startBrowser } from '../support/browser.js';
import { apply } from '../support/editable.js';
import { spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { resultOf } from '../support/orders.js';
import { startRedis } from '../support/redis.js';
import { releasedCli } from '../support/released.js';
import { Buyer, roomConfig } from '../support/room.js';
import { buy, saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { manualClock, until } from '../support/wait.js';
import { figuresOf, openWarRoom, shows, textOf } from '../support/war-room.js';

// The war room's traffic, servers, keys and gateways. war-room.test.js has its sales and controls.

const browser = await startBrowser(t);

// They spend most of their time waiting for the next poll.
t.jobs = 3;

const visit = (t, gateway, options) => openWarRoom(t, browser, gateway, options);
const NO_SERVER = 'http://127.0.0.1:1';
const portOf = ({ url }) => new URL(url).port;
const gatewaysOf = async (gateway) => (await gateway.admin('/v1/gateways')).json.gateways;

async function repeat(times, send) {
  for (let index = 0; index < times; index++) await send(index);
}

t.test('any gateway shows the fleet: its funnel, and who differs, is older, stops or falls silent', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const config = saleConfig({ shop, redis: redis.url, sale: { stock: 3 }, watch: 'off', recovery: 'manual' });
  const [first, second] = [await startGateway(t, config), await startGateway(t, config)];
  const third = await spawnGateway(t, { ...config, admin: undefined, warm_up: 'off', secret: 'a secret of the third' });
  for (const [index, gateway] of [first, second, third].entries()) {
    await buy(gateway, `buyer-${index}`);
    await repeat(index + 1, () => gateway.send('/about'));
  }
  const page = await visit(t, second, PHONE);
  const [alerts, fleet, funnel] = [page.getByRole('alert'), page.panel('Gateways'), page.panel('Funnel')];
  await shows(t, funnel, /3 gateways .* 9 requests/);
  await shows(t, alerts, new RegExp(`^The config differs on \\S+:${portOf(third)}.$`));
  const { hash } = (await first.admin('/v1/config')).json;
  await shows(t, fleet, new RegExp(`:${portOf(first)} started at \\S+ live \\d+\\.\\d+\\.\\d+ ${hash} `));
  t.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, 'it fits a phone');
  const stored = await redis.call('HGETALL', 'sluice:{:gateways}:v1:reports');
  t.notMatch(JSON.stringify(stored), /secret|buyer-/);

  await third.kill();
  const older = await spawnGateway(t, { ...config, recovery: undefined }, { cli: await releasedCli() });
  await shows(t, alerts, /No figures from \S+: another version of Sluice/);
  t.equal((await buy(older, 'late')).reason, 'sold_out');
  await first.stop();
  await shows(t, fleet, new RegExp(`:${portOf(first)} started at \\S+ stopped`));
  await shows(t, alerts, new RegExp(`^No sign of life from \\S+:${portOf(third)}. No figures from`));
  await shows(t, funnel, /1 of 3 gateways report .* 9 requests/);

  await redis.kill();
  await shows(t, alerts, /Redis does not answer. Nothing is known of other gateways/);
  await shows(t, funnel, /other gateways unknown/);
  t.same((await gatewaysOf(second)).map(({ state }) => state).sort(), ['live', 'older', 'stopped', 'unknown']);
  page.check();
});

t.test("another gateway's troubles and version are told, and a report that cannot be read hides nobody", async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const config = { shop, redis: redis.url, watch: 'off' };
  const [own, other] = [await startGateway(t, config), await startGateway(t, config)];
  await apply(other, { ...config, nonsense: 1 });
  const page = await visit(t, own);
  await shows(t, page.getByRole('alert'), new RegExp(`^The last reload failed on \\S+:${portOf(other)}.$`));

  const [text] = await redis.call('HVALS', 'sluice:{:gateways}:v1:reports');
  const later = { ...JSON.parse(text), id: 'later', name: '<b>later</b>', version: '99.0.0', more: 1 };
  const write = `redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]); local time = redis.call('TIME')
    redis.call('ZADD', KEYS[2], time[1] * 1000 + math.floor(time[2] / 1000), ARGV[1])`;
  const keys = ['reports', 'heard'].map((name) => `sluice:{:gateways}:v1:${name}`);
  await redis.call('EVAL', write, 2, ...keys, 'later', JSON.stringify(later));
  await redis.call('EVAL', write, 2, ...keys, 'garbled', '{"id":');
  await shows(t, page.getByRole('alert'), /The version differs on <b>later<\/b>. No figures from garbled/);

  await other.stop();
  const restarted = await startGateway(t, writeConfig(t, { ...config, listen: `127.0.0.1:${portOf(other)}` }));
  const onItsPort = async () => (await gatewaysOf(own)).filter(({ name }) => name.endsWith(`:${portOf(restarted)}`));
  await until(async () => (await onItsPort()).some(({ state }) => state === 'live'));
  t.match(await onItsPort(), { length: 1 }, 'a restarted gateway is listed once');
  page.check();
});

t.test('with no breaker and no health check, a shop that errs, refuses or hangs is in the top line', async (t) => {
  const [erring, hanging, late] = [await startShop(t), await startShop(t), await startShop(t)];
  const upstreams = {
    erring: { servers: [erring.url] },
    refusing: { servers: [NO_SERVER] },
    hanging: { servers: [hanging.url] },
    late: { servers: [late.url], timeout: '100ms' },
  };
  const routes = Object.keys(upstreams).map((name) => ({ name, match: { path: `/${name}` }, upstream: name }));
  const gateway = await startGateway(t, { upstreams, routes });
  const page = await visit(t, gateway);
  const [alerts, servers] = [page.getByRole('alert'), page.panel('Servers and breakers')];
  await shows(t, servers, /no recent answers/);
  t.notMatch(await textOf(servers), /answering/, 'nothing is known yet');

  const waiting = gateway.send('/hanging', { headers: { 'x-hang': 1 } });
  await repeat(3, () => gateway.send('/erring', { headers: { 'x-status': 500 } }));
  await repeat(2, () => gateway.send('/refusing'));
  await shows(t, alerts, /answers most calls with an error .* refuses or breaks most connections.* hangs/);
  await shows(
    t,
    servers,
    /errors erring · 3 calls · 3 with 5xx .* 2 not connected .* hangs hanging · 0 calls · 1 waiting/,
  );

  await gateway.send('/late', { headers: { 'x-hang': 1 } });
  await shows(t, alerts, /^4 of the shop's 4 servers are in trouble.$/);
  hanging.hanging[0].end();
  await waiting;
  await repeat(80, () => gateway.send('/erring'));
  await shows(t, alerts, /^\S+ refuses or breaks most connections. \S+ lets most calls time out.$/);
  t.equal(await gateway.metric('sluice_upstream_calls_total'), 87, 'each call is counted once');
  t.equal(await gateway.metric('sluice_upstream_waiting'), 0);
  page.check();
});

t.test("a breaker's alert ends when it would take a request again", async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  // A status that only the breaker takes for a failure.
  const chain = [{ 'circuit-breaker': { min_requests: 2, statuses: 429 } }];
  const gateway = await startGateway(t, { shop, chain }, { clock });
  await repeat(2, () => gateway.send('/', { headers: { 'x-status': 429 } }));
  const page = await visit(t, gateway);
  await shows(t, page.getByRole('alert'), /has an open breaker/);
  clock.advance(60_000);
  await shows(t, page.panel('Servers and breakers'), /breaker tries the next request/);
  t.equal(await textOf(page.getByRole('alert')), '');
});

t.test("queued orders count as reaching the shop, and a room's polls as neither kept from it nor sent", async (t) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, roomConfig({ shop, gate: { queue: { rate: '100/s' } } }));
  const buyer = new Buyer('ann');
  await until(async () => (await buyer.poll(gateway)).state === 'admitted');
  await repeat(20, () => buyer.poll(gateway));
  const accepted = await buyer.send(gateway, '/orders', { json: { sku: '42' } });
  t.equal((await resultOf(gateway, accepted, 'ann')).status, 200);
  const polls = (await gateway.metric('sluice_requests_total')) - 1;

  const page = await visit(t, gateway);
  await shows(
    t,
    page.panel('Funnel'),
    new RegExp(` 1 requests .* the shop queued 1 100% Not in the funnel: ${polls} `),
  );
  await shows(t, page.locator('.vitals'), /Kept from the shop 0% .* Sent to the shop \S+ 1 in the last minute/);
  await shows(t, page.panel('Traffic'), /polls and checks .* own calls to the shop/);
});

t.test(
  'only real keys can be banned, a ban says whom it hits, and each ban can be lifted, one at a time',
  async (t) => {
    const limits = [
      { rate: '1000/h' },
      { by: 'ip', rate: '1000/h' },
      { by: 'path', rate: '1000/h' },
      { by: 'user', rate: '4/h' },
    ];
    const gateway = await startGateway(t, { shop: await startShop(t), chain: [{ 'rate-limit': { limits } }] });
    await repeat(16, () => gateway.send('/item', { user: 'ann' }));
    const ban = (index) => ({ method: 'POST', json: { by: 'ip', value: `192.0.2.${index}`, for: '1h' } });
    await repeat(60, (index) => gateway.admin('/v1/bans', ban(index)));
    const banned = async () => (await gateway.admin('/v1/bans')).json.bans.map(({ value }) => value);

    const page = await visit(t, gateway);
    const keys = page.panel('Heaviest keys');
    await shows(t, keys, /ip 127.0.0.1 all 16 75.0% Ban/);
    await shows(t, keys, /path \/item all 16 75.0% (?!Ban\b)/);
    t.same((await figuresOf(gateway)).top.keys.map(({ by }) => by.join()).sort(), ['ip', 'path', 'user']);
    await page.press('Ban ip 127.0.0.1');
    await shows(t, page.getByRole('dialog'), /This hits everyone at the address 127.0.0.1/);
    await page.press('Cancel');

    // The second click comes when the next ban has moved under the pointer.
    await keys.getByRole('button', { name: /^Lift/ }).first().click();
    await shows(t, keys, /Show all 59/);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });

    await page.press('Show all 59');
    await page.press('Older');
    await page.press('Lift ip 192.0.2.0');
    await shows(t, keys, /58 found/);
    await keys.getByLabel('Find a ban').fill('2.17');
    await page.press('Lift ip 192.0.2.17');
    await shows(t, keys, / 0 found/);
    t.equal((await banned()).length, 57);
    page.check();
  },
);
