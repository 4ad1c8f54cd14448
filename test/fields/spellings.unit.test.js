import { gzipSync } from 'node:zlib';
import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { connectHttp2 } from '../support/http2.js';
import { startShop } from '../support/shop.js';

const shop = await startShop(t);
const gate = (sku, quantity) => [{ 'stock-gate': { sku, quantity, on_success: 'hold' } }];
const gateway = await startGateway(t, {
  shop,
  http2: 'on',
  sales: { phone: { sku: ['40', 'PHONE-X'], stock: 10_000, per_user: 100 } },
  routes: [
    { name: 'batch', match: { path: '/batch' }, chain: ['deny'] },
    {
      name: 'add',
      match: { where: { 'query.route': 'checkout/cart.add' } },
      chain: gate('body.product_id', 'body.quantity'),
    },
    {
      name: 'put',
      match: { method: 'PUT', path: '/cart/:id' },
      chain: gate(['param.id', 'body.id', 'body.more.*'], 'body.quantity'),
    },
    { name: 'cut', match: { path: '/cut' }, chain: gate({ field: 'body.gid', pattern: '^gid:(\\d+)$' }) },
    { name: 'pattern', match: { where: { 'query.route': { pattern: '^pay/.+\\.confirm$' } } }, chain: ['deny'] },
    {
      name: 'graphql',
      match: ['add', 'addMany'].map((field) => ({ path: '/api', where: { [`graphql.${field}`]: { present: true } } })),
      chain: gate(
        ['graphql.add.id', 'graphql.addMany.inputs.*.id'],
        ['graphql.add.quantity', 'graphql.addMany.inputs.*.quantity'],
      ),
    },
    {
      name: 'form',
      match: { where: { 'header.content-type': { pattern: 'form' }, 'body.add-to-cart': { present: true } } },
      chain: gate('body.add-to-cart'),
    },
    { name: 'rest', match: { path: '/*' } },
  ],
});

const clients = { 'HTTP/1.1': gateway, 'HTTP/2': await connectHttp2(t, gateway.url) };

let buyers = 0;
const held = async () => (await gateway.admin('/v1/sales/phone')).json.held;

/** The units that a request claimed, or why it was refused. A refusal must not have reached the shop. */
async function effect(client, path, options) {
  const [units, seen] = [await held(), shop.seen.length];
  const { reason } = await client.send(path, { user: ++buyers, ...options });
  return reason && shop.seen.length === seen ? reason : (await held()) - units;
}

const typed = (type, body, headers) => ({ body, headers: { 'content-type': type, ...headers } });
const form = (body, headers) => typed('application/x-www-form-urlencoded', body, headers);
const json = (body) => typed('application/json', body);
const part = (head, value) => `--b\r\nContent-Disposition: ${head}\r\n\r\n${value}\r\n`;
const parts = (...all) => typed('multipart/form-data; boundary=b', `${all.join('')}--b--\r\n`);
const gql = (query, variables, more) => ['/api', { json: { query, variables, ...more } }];
const ADD = '/index.php?route=checkout/cart.add';
const [AMBIGUOUS, BAD, UNSUPPORTED] = ['ambiguous_request', 'bad_request', 'unsupported_body'];

async function check(t, rows) {
  for (const [index, [expected, path, options]] of rows.entries()) {
    for (const [version, client] of Object.entries(clients))
      t.equal(await effect(client, path, options), expected, `row ${index + 1} gives ${expected} in ${version}`, {
        path,
      });
  }
}

t.test('a route is recognised as generously as a shop would', (t) =>
  check(t, [
    [1, '/any/where?route=CHECKOUT/CART.add', form('product_id=40')],
    [1, '/?route=check-out/ca!rt.add', form('product_id=40')],
    [1, '/?ROUTE=checkout%2Fc%C3%A9art.add', form('product_id=40')],
    [AMBIGUOUS, '/?route=home&route=checkout/cart.add', form('product_id=40')],
    [AMBIGUOUS, '/?route%00x=checkout/cart.add', form('product_id=40')],
    [AMBIGUOUS, '/?a=1;route=checkout/cart.add', form('product_id=40')],
    ['blocked', '/?route=PAY/c-od.con!firm'],
    ['blocked', '/BATCH/'],
    [1, '/page', form('add-to-cart=40')],
    [AMBIGUOUS, '/page', form('add-to-cart[]=40')],
    [0, '/page', form('comment=hello')],
    [0, '/page', typed('text/plain', 'x'.repeat(300_000))],
    [0, '/?route=checkout/cart.list'],
  ]),
);

t.test('a method override reaches the guard, and never leads round it', (t) =>
  check(t, [
    [1, '/cart/40', form('', { 'x-http-method-override': 'put' })],
    [1, '/cart/40?_method=PUT'],
    [2, '/cart/40', form('_method=PUT&quantity=2')],
    [1, '/cart/40', form('.method=PUT')],
    [1, '/cart/40?_method=GET', { method: 'PUT' }],
    [AMBIGUOUS, '/cart/40?_method=PATCH', form('_method=PUT')],
    [0, '/cart/40', form('a=1')],
  ]),
);

t.test('a product is counted, or the request is refused', (t) =>
  check(t, [
    [0, ADD, form('product_id=28&quantity=-3')],
    [3, ADD, form('product_id=40&product_id=40&quantity=3')],
    [AMBIGUOUS, ADD, form('product_id=28&product_id=40')],
    [AMBIGUOUS, ADD, json('{"product_id":28,"product_id":40}')],
    [AMBIGUOUS, `${ADD}&product_id=40`, form('product_id=28')],
    [AMBIGUOUS, `${ADD}&quantity=9`, form('product_id=40&quantity=1')],
    [AMBIGUOUS, ADD, form('product_id=40', { cookie: 'sid=a; sid=b' })],
    ...['40abc', '040', '4e1', '-40', '40.9'].map((id) => [AMBIGUOUS, ADD, form(`product_id=${id}`)]),
    [1, ADD, form('product_id=+phone-x+')],
    ...['product.id', 'product+id', 'product[id', 'product_id%00', 'product.id[x]'].map((name) => [
      AMBIGUOUS,
      ADD,
      form(`product_id=28&${name}=40`),
    ]),
    [AMBIGUOUS, ADD, form('product_id=28&+product_id=40')],
    [AMBIGUOUS, ADD, form('product_id[]=40')],
    ...['-3', '0', '1e2', '2.9', ''].map((quantity) => [BAD, ADD, form(`product_id=40&quantity=${quantity}`)]),
    [BAD, ADD, form('quantity=1')],
    [UNSUPPORTED, ADD, { ...form(gzipSync('product_id=40'), { 'content-encoding': 'gzip' }) }],
    [UNSUPPORTED, ADD, typed('application/x-www-form-urlencoded,x', 'product_id=40')],
    [UNSUPPORTED, ADD, typed('application/json; charset=utf-16', '{}')],
    [2, '/cart/40', { method: 'PUT', json: { id: 40, more: [28, 40] } }],
    [AMBIGUOUS, '/cart/28', { method: 'PUT', json: { id: 40 } }],
    [1, '/cut', { json: { gid: 'gid:40' } }],
    [BAD, '/cut', { json: { gid: 'GID:40' } }],
  ]),
);

t.test('multipart is read when it is plain, and refused when parsers could differ', (t) =>
  check(t, [
    [2, ADD, parts(part('form-data; name="product_id"', 40), part('form-data; name=quantity', 2))],
    [
      1,
      ADD,
      parts(
        part('form-data; name="product_id"', 40),
        part('form-data; name="f"; filename="a b.png"\r\nContent-Type: image/png', 'x'),
      ),
    ],
    ...[
      'name="product_id"',
      "form-data; name='product_id'",
      'form-data; name="a"; name="product_id"',
      'form-data;\r\n name="product_id"',
    ].map((head) => [BAD, ADD, parts(part('form-data; name="product_id"', 28), part(head, 40))]),
    [
      BAD,
      ADD,
      parts(part('form-data; name="product_id"', 28), part('form-data; name="product_id"', 40).replaceAll('\r', '')),
    ],
  ]),
);

t.test('GraphQL is read through aliases, fragments and variables', (t) =>
  check(t, [
    [
      5,
      ...gql(
        'mutation { a: add(id: 40, quantity: 2) { id } b: add(id: "40", quantity: 3) { id } c: add(id: 28, quantity: 9) }',
      ),
    ],
    [2, ...gql('mutation { a: add(id: 40, quantity: 2) { id } a: add(id: 40, quantity: 2) { code } }')],
    [4, ...gql('mutation { ...F ...F } fragment F on Mutation { ... { add(id: 40, quantity: 4) } ...F }')],
    [7, ...gql('mutation($i: ID, $n: Int = 7) { add(id: $i, quantity: $n) }', { i: 40, I: 28, N: 1 })],
    [6, ...gql('mutation($n: Int = 7) { add(id: 40, quantity: $n) }', '{"n": 6}')],
    [
      5,
      ...gql('mutation($l: [I], $n: Int) { addMany(inputs: $l) x: addMany(inputs: [{id: 40, quantity: $n}]) }', {
        l: [
          { id: 28, quantity: 1 },
          { id: 40, quantity: 2 },
        ],
        n: 3,
      }),
    ],
    [1, ...gql('mutation A { add(id: 28) } mutation B { add(id: 40) }', {}, { operationName: 'B' })],
    [1, ...gql('mutation($s: Boolean) { a: add(id: 40) @skip(if: $s) b: add(id: 40) @include(if: $s) }', { s: true })],
    [1, `/api?query=${encodeURIComponent('mutation { add(id: 40) }')}`],
    [0, ...gql('{ add: products { id } }')],
    [0, '/api', { method: 'OPTIONS' }],
    [AMBIGUOUS, ...gql('mutation A { add(id: 28) } mutation B { add(id: 40) }')],
    [AMBIGUOUS, ...gql('mutation { a: add(id: 28) b: addMany(inputs: {id: 40, quantity: 1}) }')],
    [AMBIGUOUS, ...gql('mutation { add(id: "40.0") }')],
    [AMBIGUOUS, '/api', json('{"query": "mutation($i: ID) { add(id: $i) }", "variables": {"i": 28, "i": 40}}')],
    [BAD, '/api', { json: [{ query: 'mutation { add(id: 40) }' }] }],
    [BAD, '/api', { json: { extensions: { persistedQuery: { sha256Hash: 'ab' } } } }],
    [BAD, ...gql(`{${'a{'.repeat(20_000)}`)],
  ]),
);
