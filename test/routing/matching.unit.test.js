import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { rawExchange } from '../support/http.js';
import { connectHttp2 } from '../support/http2.js';

/** A route that answers with its own name. */
const route = (name, match) => ({
  name,
  match,
  chain: [{ switch: { name: 'never', reply: { status: 200, headers: { 'X-Route': name } } } }],
});

const gateway = await startGateway(t, {
  http2: 'on',
  switches: { never: false },
  routes: [
    route('orders', { method: 'post', path: '/orders' }),
    route('product', { method: 'GET', path: '/products/:id' }),
    route('static', [{ path: '/static/*' }, { host: ['*.cdn.example', 'img.example'] }]),
    route('cart', { where: { 'query.route': ['cart.add', 'cart.edit'] } }),
    route('form', { method: 'POST', path: '/form', where: { 'body.action': 'buy' } }),
    route('unicode', { path: '/秒杀' }),
    route('root', { path: '/' }),
  ],
});

const http2 = await connectHttp2(t, gateway.url);

/** The route or the refusal, which must be the same over HTTP/1.1 and HTTP/2. */
async function routeOf(path, options) {
  const answers = await Promise.all([gateway.send(path, options), http2.send(path, options)]);
  return [...new Set(answers.map(({ headers, reason }) => headers['x-route'] ?? reason))].join(' or ');
}

t.test('every spelling of a path meets the same guard', async (t) => {
  const spellings = [
    '/orders',
    '/ORDERS',
    '/orders/',
    '//orders',
    '/%6frders',
    '/orders;v=1',
    '/;x/orders',
    '/orders?a',
    '/orders%2F',
    '/orders%20',
    '/\\orders',
  ];
  for (const path of spellings) t.equal(await routeOf(path, { method: 'POST' }), 'orders', path);
  t.equal(await routeOf('/orders'), 'no_route', 'but not another method');
  t.equal(await routeOf('/orders/1', { method: 'POST' }), 'no_route');
  t.equal(await routeOf(encodeURI('/秒杀')), 'unicode');
});

t.test('dot segments, fragments and NULs get 400', async (t) => {
  for (const path of [
    '/a/../orders',
    '/./orders',
    '/a/%2e%2E/orders',
    '/a/..;/orders',
    '/a%2f..%2forders',
    '/a\\..\\orders',
    '/orders#x',
    '/orders%00',
  ]) {
    t.equal(await routeOf(path), 'bad_request', path);
  }
  t.equal(await routeOf('/static/.well-known/a..b?to=/../'), 'static');
});

t.test('a parameter is one segment, a star is the rest, and GET covers HEAD', async (t) => {
  t.equal(await routeOf('/products/1', { method: 'HEAD' }), 'product');
  t.equal(await routeOf('/products/a%2Fb'), 'product');
  t.equal(await routeOf('/products/1/2'), 'no_route');
  t.equal(await routeOf('/products/'), 'no_route');
  for (const path of ['/static', '/static/', '/static/a/b', '/static/a%0Ab']) t.equal(await routeOf(path), 'static');
  t.equal(await routeOf('/statics'), 'no_route');
  t.equal(await routeOf('//'), 'root');
});

t.test('a host is compared without case, port or final dot', async (t) => {
  for (const host of ['IMG.example:8080', 'img.example.', 'a.cdn.example'])
    t.equal(await routeOf('/x', { headers: { host } }), 'static');
  t.equal(await routeOf('/x', { headers: { host: 'acdn.example' } }), 'no_route');
});

t.test('where looks at any field, the body too', async (t) => {
  t.equal(await routeOf('/x?route=CART.add'), 'cart');
  t.equal(await routeOf('/x?route=home'), 'no_route');
  t.equal(await routeOf('/x?route=home&route=cart.add'), 'ambiguous_request');
  t.equal(await routeOf('/form', { json: { action: 'buy' }, headers: { 'transfer-encoding': 'chunked' } }), 'form');
  t.equal(await routeOf('/form', { json: { action: 'look' } }), 'no_route');
  t.equal(await routeOf('/form', { body: 'action=buy' }), 'unsupported_body', 'unreadable is not "no match"');
});

t.test('an absolute target is matched by its path', async (t) => {
  t.match(
    (await rawExchange(t, gateway.url, 'POST http://shop/orders HTTP/1.1\r\nHost: shop\r\n\r\n')).received,
    /X-Route: orders/,
  );
});

t.test('the first route that fits wins, whether it names its first segment or not', async (t) => {
  const gateway = await startGateway(t, {
    switches: { never: false },
    routes: [
      route('early', { path: '/shop/early' }),
      route('any', { path: ['/:language/cart', '/other'] }),
      route('shop', { path: '/shop/*' }),
      route('greek', { path: '/οδός' }),
      route('rest', { path: '/*' }),
    ],
  });
  const expected = { '/Shop/early': 'early', '/shop/cart': 'any', '/en/cart': 'any', '/other': 'any', '/shop': 'shop' };
  for (const [path, name] of Object.entries({ ...expected, '/ΟΔΌΣ': 'greek', '/οδόσ': 'greek', '/': 'rest' }))
    t.equal((await gateway.send(encodeURI(path))).headers['x-route'], name, path);
});
