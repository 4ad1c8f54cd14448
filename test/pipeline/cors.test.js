import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { rawConnection, rawExchange } from '../support/http.js';
import { figures, ROOM, roomConfig } from '../support/room.js';
import { saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const WWW = 'https://www.shop.example';
const APP = 'capacitor://localhost';
const OTHER = 'https://other.example';
const cors = { origins: [WWW, APP, 'https://*.preview.example'], credentials: 'on' };

const from = (origin, options) => ({ ...options, headers: { origin, ...options?.headers } });
const allowed = ({ headers }) => headers['access-control-allow-origin'];
const corsOf = ({ headers }) => Object.keys(headers).filter((name) => name.startsWith('access-control-'));
const preflight = (origin, method = 'POST', headers = {}) =>
  from(origin, { method: 'OPTIONS', headers: { 'access-control-request-method': method, ...headers } });

/** A shop with CORS of its own, which allows whoever asks, and forgets Vary. */
const shop = await startShop(t, ({ headers }, response) => {
  response.writeHead(200, {
    'Access-Control-Allow-Origin': headers.origin ?? '*',
    'Access-Control-Expose-Headers': 'Shop-Token, Retry-After',
    'Access-Control-Allow-Methods': 'PUT',
  });
  response.end('shop');
});

t.test('with a top-level cors', async (t) => {
  const route = (name, more) => ({ name, match: { path: `/${name}` }, ...more });
  const gateway = await startGateway(t, {
    cors,
    limits: { header_size: '2KB' },
    upstreams: { shop: { servers: [shop.url] }, down: { servers: ['http://127.0.0.1:1'] } },
    routes: [
      route('plain'),
      route('cached', { chain: [{ cache: { ttl: '1h' } }] }),
      route('limited', { chain: [{ 'rate-limit': { limits: [{ by: 'ip', rate: '1/h' }] } }] }),
      route('shed', { chain: [{ 'random-fail': { ratio: 1 } }] }),
      route('down', { upstream: 'down' }),
      route('own', { cors: 'off' }),
      route('public', { cors: { origins: '*', expose: 'X-Total' } }),
      { name: 'partner', match: { path: '/split', where: { 'header.x-partner': 'yes' } }, cors: { origins: OTHER } },
      route('split'),
    ].map((route) => ({ upstream: 'shop', ...route })),
  });

  t.test("the shop's headers are replaced, and what it exposes stays exposed", async (t) => {
    const { headers } = await gateway.send('/plain', from(WWW));
    t.has(headers, { 'access-control-allow-origin': WWW, 'access-control-allow-credentials': 'true', vary: 'Origin' });
    t.match(headers['access-control-expose-headers'], /^Sluice-Reason, Retry-After, Room-Ticket, .*Id, shop-token$/);
    t.equal(headers['access-control-allow-methods'], undefined);
  });

  t.test('only the listed origins are allowed', async (t) => {
    for (const origin of [APP, 'https://a.b.preview.example'])
      t.equal(allowed(await gateway.send('/plain', from(origin))), origin);
    const lookalikes = ['http://www.shop.example', `${WWW}:8443`, `${WWW}.other.example`, 'https://xpreview.example'];
    for (const origin of [OTHER, 'null', 'https://preview.example', `${OTHER}/.preview.example`, ...lookalikes]) {
      const answer = await gateway.send('/plain', from(origin));
      t.same([corsOf(answer), answer.headers.vary], [[], 'Origin'], origin);
    }
  });

  t.test('one cached page serves each origin with its own headers', async (t) => {
    const origins = [WWW, APP, OTHER, WWW];
    const answers = [];
    for (const origin of origins) answers.push(await gateway.send('/cached', from(origin)));
    answers.push(await gateway.send('/cached'));
    t.same(answers.map(allowed), [WWW, APP, undefined, WWW, undefined]);
    t.equal(shop.seen.filter(({ url }) => url === '/cached').length, 1);
  });

  t.test("the gateway's own replies can be read", async (t) => {
    const reasons = { '/shed': 'shed', '/down': 'upstream_failed', '/none': 'no_route', '/a/../b': 'bad_request' };
    for (const [path, reason] of Object.entries(reasons)) {
      const answer = await gateway.send(path, from(APP));
      t.same([answer.reason, allowed(answer)], [reason, APP]);
    }
  });

  t.test('a request whose head cannot be read is answered for the first origin', async (t) => {
    const answer = await gateway.send('/plain', from(APP, { headers: { cookie: 'x'.repeat(4000) } }));
    t.same([answer.status, allowed(answer)], [431, WWW]);
  });

  t.test('a request whose body cannot be read is answered for its own origin', async (t) => {
    const head = `POST /plain HTTP/1.1\r\nHost: a\r\nOrigin: ${APP}\r\nTransfer-Encoding: chunked\r\n\r\n`;
    const { received } = await rawExchange(t, gateway.url, `${head}nonsense\r\n`);
    t.match(received, new RegExp(`^HTTP/1.1 400 .*Access-Control-Allow-Origin: ${APP}\r\n`, 's'));
  });

  t.test('a preflight is answered here, and uses no limit', async (t) => {
    const asking = preflight(WWW, 'PUT', { 'access-control-request-headers': 'authorization,room-ticket' });
    await gateway.send('/limited', asking);
    const { status, headers } = await gateway.send('/limited', asking);
    t.equal(status, 204);
    t.has(headers, {
      'access-control-allow-origin': WWW,
      'access-control-allow-credentials': 'true',
      'access-control-allow-methods': 'PUT',
      'access-control-allow-headers': 'authorization,room-ticket',
      'access-control-max-age': '600',
    });
    const refused = await gateway.send('/limited', preflight(OTHER));
    t.same([refused.reason, corsOf(refused)], ['blocked', []]);
    t.equal((await gateway.send('/limited', from(WWW, { method: 'OPTIONS' }))).text, 'shop', 'this is no preflight');
    t.equal((await gateway.send('/limited', from(WWW))).reason, 'rate_limited');
  });

  t.test('a preflight goes by every route that its request could take', async (t) => {
    for (const origin of [WWW, OTHER]) t.equal(allowed(await gateway.send('/split', preflight(origin))), origin);
    t.equal(allowed(await gateway.send('/split', from(OTHER))), undefined);
    t.equal(allowed(await gateway.send('/split', from(OTHER, { headers: { 'x-partner': 'yes' } }))), OTHER);
  });

  t.test('a route may leave CORS to the shop, or have its own', async (t) => {
    for (const request of [from(OTHER), preflight(OTHER)])
      t.has(await gateway.send('/own', request), { text: 'shop', headers: { 'access-control-allow-origin': OTHER } });
    const { headers } = await gateway.send('/public');
    t.equal(headers['access-control-allow-origin'], '*');
    t.match(headers['access-control-expose-headers'], 'X-Total');
    t.same([headers.vary, headers['access-control-allow-credentials']], [undefined, undefined]);
  });
});

t.test("a route's cors covers the addresses that its replies lead to", async (t) => {
  const config = roomConfig({ shop });
  config.routes[0].cors = cors;
  config.routes.at(-1).cors = { origins: OTHER, credentials: 'on' };
  const gateway = await startGateway(t, config);
  const before = await figures(gateway);
  t.equal((await gateway.send(ROOM, { ...preflight(WWW), user: 'ann' })).status, 204);
  t.has(await figures(gateway), { joined: before.joined });
  for (const path of [ROOM, '/.sluice/buyer/phone']) {
    t.equal(allowed(await gateway.send(path, from(WWW, { user: 'ann' }))), WWW, path);
    t.equal(allowed(await gateway.send(path, from(OTHER, { user: 'ann' }))), undefined, path);
  }
});

t.test("a queued order's stored answer is for the origin that asks for it", async (t) => {
  const gateway = await startGateway(t, saleConfig({ shop, cors, gate: { queue: { rate: '100/s' } } }));
  const queued = await gateway.send('/orders', from(WWW, { user: 'ann', json: { sku: '42' } }));
  t.same([queued.status, allowed(queued)], [202, WWW]);
  const poll = (origin) => gateway.send(queued.headers.location, from(origin, { user: 'ann' }));
  await until(async () => (await poll(WWW)).text === 'shop');
  t.same((await Promise.all([WWW, APP, OTHER].map(poll))).map(allowed), [WWW, APP, undefined]);
});

t.test('the refusal of one connection too many can be read', async (t) => {
  const gateway = await startGateway(t, { shop, cors, limits: { connections: 1 } });
  const first = await rawConnection(t, gateway.url);
  first.write('GET / HTTP/1.1\r\nHost: a\r\nX-Hang: 1\r\n\r\n');
  await until(() => shop.hanging.length > 0);
  const { received } = await rawExchange(t, gateway.url, '');
  t.match(received, new RegExp(`Sluice-Reason: overloaded.*Access-Control-Allow-Origin: ${WWW}\r\n`, 's'));
  shop.hanging.pop().end();
});

t.test('origins are read as browsers write them, and unsafe ones are refused', async (t) => {
  const gateway = await startGateway(t, { shop, cors: { origins: 'HTTPS://Bücher.Example:443/' } });
  t.ok(allowed(await gateway.send('/', from('https://xn--bcher-kva.example'))));
  await t.rejects(startGateway(t, { cors: { origins: '*', credentials: 'on' } }), /expected named origins/);
  for (const origins of ['shop.example', `${WWW}/cart`, 'https://*.com', 'https://*', 'null'])
    await t.rejects(startGateway(t, { cors: { origins } }), /expected an origin such as/, origins);
});
