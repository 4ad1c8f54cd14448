import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { startBrowser } from '../../support/browser.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { rawConnection } from '../../support/http.js';
import { answerOf, connectHttp2, FRAME, frames, PREFACE, rawHttp2 } from '../../support/http2.js';
import { startRedis } from '../../support/redis.js';
import { buy, saleConfig, units } from '../../support/sale.js';
import { listen, startShop } from '../../support/shop.js';
import { makeCertificate } from '../../support/tls.js';
import { tally, until } from '../../support/wait.js';

const [NO_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL] = [0, 2, 7, 8];
const HANG = { 'x-hang': '1' };

const at = async (t, server) => ({ url: `http://127.0.0.1:${await listen(t, server)}` });
const closing = (emitter) => new Promise((resolve) => emitter.on('close', resolve));

async function start(t, config = {}) {
  const shop = config.shop ?? (await startShop(t));
  const gateway = await startGateway(t, { http2: 'on', shop, ...config });
  return { shop, gateway, client: await connectHttp2(t, gateway.url) };
}

const head = (method, path, ...others) => [
  ...Object.entries({ ':method': method, ':scheme': 'http', ':authority': 'shop.example', ':path': path }),
  ...others,
];

for (const fast_lane of ['on', 'off']) {
  t.test(`both versions share a port, and the shop gets plain HTTP/1.1 (fast_lane ${fast_lane})`, async (t) => {
    const { shop, gateway, client } = await start(t, { fast_lane, via: 'on' });
    const forged = { 'sluice-claim': 'x', sluice_claim: 'x', 'x-forwarded-for': '192.0.2.1', te: 'trailers' };
    const headers = { host: 'Shop.Example', cookie: ['a=1', 'sid=ann'], ...forged };
    const answer = await client.send('//A%2fb;c/?x=%zz', { headers, body: 'abc' });
    t.match(answer, { status: 200, text: 'shop' });
    t.match(shop.seen[0], { url: '//A%2fb;c/?x=%zz', body: Buffer.from('abc') });
    t.same(shop.seen[0].headers, {
      ...{ host: 'Shop.Example', connection: 'keep-alive', cookie: 'a=1; sid=ann', 'content-length': '3' },
      ...{ 'x-request-id': answer.headers['x-request-id'], via: '2 sluice', 'x-forwarded-for': '127.0.0.1' },
      ...{ 'x-forwarded-proto': 'http', 'x-forwarded-host': 'Shop.Example' },
    });
    t.equal(shop.seen[0].rawHeaders.filter((name) => name === 'cookie').length, 1);
    t.equal((await gateway.send('/')).text, 'shop');
    t.equal((await gateway.send('/', { body: 'a', headers: { 'transfer-encoding': 'chunked' } })).text, 'shop');
    t.equal(await gateway.metric('sluice_http2_connections'), 1);

    const slow = await rawConnection(t, gateway.url);
    slow.write(PREFACE.slice(0, 5));
    await sleep(20);
    slow.write(PREFACE.slice(5) + frames.headers(1, head('GET', '/'), true));
    await slow.waitFor(/shop/);
  });
}

t.test('the preface is not HTTP/2 when that is off, or after a request', async (t) => {
  for (const [http2, before, statuses] of [
    ['off', '', [400]],
    ['on', 'GET / HTTP/1.1\r\nHost: a\r\n\r\n', [200, 400]],
  ]) {
    const gateway = await startGateway(t, { http2, shop: await startShop(t) });
    const connection = await rawConnection(t, gateway.url);
    connection.write(before + PREFACE);
    await connection.closed;
    t.same(connection.statuses, statuses);
  }
});

t.test('whatever an HTTP/1 shop answers reaches the client', async (t) => {
  const name = 'attachment; filename="\xe6\x89\x8b.txt"';
  const lines = ['Set-Cookie: a=1', 'Set-Cookie: b=2', 'Connection: x-hop', 'X-Hop: 1', `Content-Disposition: ${name}`];
  const awkward = ['ETag: "a"', 'ETag: "a"', 'Age: 1', 'Age: 2', 'HTTP2-Settings: x', 'X-Pad: a  ', '__proto__: x'];
  const answers = {
    '/': `201 Created\r\n${[...lines, ...awkward].join('\r\n')}\r\nContent-Length: 2\r\n\r\n\xff\0`,
    '/head': '200 OK\r\nContent-Length: 50\r\n\r\n',
    '/204': '204 No Content\r\n\r\n',
    '/205': '205 Reset Content\r\nContent-Length: 2\r\n\r\nab',
    '/304': '304 Not Modified\r\nContent-Length: 50\r\n\r\n',
    '/999': '999 Odd\r\nContent-Length: 0\r\n\r\n',
    '/chunked': '200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n',
  };
  const server = createTcpServer((socket) =>
    socket.on('data', (bytes) => socket.write(`HTTP/1.1 ${answers[String(bytes).split(' ')[1]]}`, 'latin1')),
  );
  const { client } = await start(t, { shop: await at(t, server) });
  const { status, headers, bytes } = await client.send('/');
  t.same([status, ...bytes], [201, 255, 0]);
  t.has(headers, { 'set-cookie': ['a=1', 'b=2'], 'content-disposition': name, etag: '"a"', age: '1, 2', 'x-pad': 'a' });
  t.notOk(headers['x-hop']);
  t.equal((await client.send('/head', { method: 'HEAD' })).headers['content-length'], '50');
  t.equal((await client.send('/../refused', { method: 'HEAD' })).reason, 'bad_request');
  for (const status of [204, 205, 304]) t.has(await client.send(`/${status}`), { status, text: '' });
  t.equal((await client.send('/999')).status, 502);
  t.equal((await client.send('/chunked')).text, 'abc');
});

t.test('large bodies pass whole, both ways, with a length or without', async (t) => {
  const echo = createServer((incoming, response) => incoming.pipe(response));
  const { client } = await start(t, { shop: await at(t, echo) });
  for (const size of [2 ** 16, 2 ** 21]) {
    const body = randomBytes(size);
    for (const headers of [{}, { 'content-length': size }])
      t.ok(body.equals((await client.send('/', { body, headers })).bytes));
  }
  const expecting = client.open('/', 'PUT', { expect: '100-continue' });
  await once(expecting, 'continue');
  t.equal((await answerOf(expecting.end('abc'))).text, 'abc');
});

t.test('a side that does not read holds the other back, but not the other streams', async (t) => {
  const responses = [];
  const server = createServer(({ url }, response) => (url === '/ok' ? response.end('ok') : responses.push(response)));
  const { client } = await start(t, { shop: await at(t, server), limits: { drain_time: '1ms' } });
  async function isBlocked(stream) {
    for (let written = 0; written < 2 ** 26; written += 2 ** 16) {
      if (stream.write(Buffer.alloc(2 ** 16))) continue;
      if (await Promise.race([once(stream, 'drain').then(() => false), sleep(300, true)])) return true;
    }
    return false;
  }
  const download = client.open('/', 'GET', {}, true);
  const response = await until(() => responses[0]);
  t.same(await Promise.all([isBlocked(response), isBlocked(client.open('/', 'PUT'))]), [true, true]);
  t.equal((await client.send('/ok')).text, 'ok');
  download.close(CANCEL);
  await closing(response);
});

t.test('an answer that breaks off is reset, and one that comes early ends the upload', async (t) => {
  const { shop, client } = await start(t, { limits: { body_size: '1KB' } });
  const stream = client.open('/', 'GET', HANG, true);
  const response = await until(() => shop.hanging[0]);
  response.write('first');
  await once(stream, 'data');
  response.destroy();
  await closing(stream);
  t.equal(stream.rstCode, INTERNAL_ERROR);

  const upload = client.open('/../refused', 'PUT', { 'content-length': 900_000 });
  upload.write('abc');
  t.match(await answerOf(upload), { status: 400, text: /dot segment/ });
  await until(() => upload.closed);
  t.equal(upload.rstCode, NO_ERROR);
});

t.test('nothing that HTTP/2 can spell passes a guard or smuggles a request', async (t) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, saleConfig({ shop, http2: 'on', sale: { stock: 0 } }));
  const order = '{"sku":"42"}';
  const buyer = Object.entries({ cookie: 'sid=ann', 'content-type': 'application/json' });
  const smuggled = `POST /orders HTTP/1.1\r\nHost: a\r\nContent-Length: 12\r\n\r\n${order}`;
  const request = (fields, body = order) => frames.headers(1, [...fields, ...buyer]) + frames.data(1, body, true);
  const replacing = (name, value) =>
    head('POST', '/orders').map((field) => (field[0] === name ? [name, value] : field));
  const outcomeOf = async (text) => {
    const connection = await rawHttp2(t, gateway.url);
    connection.write(text);
    return connection.outcome(1);
  };
  t.equal(await outcomeOf(request(head('POST', '/orders'))), 'sold_out', 'a body without a length is read');

  const malformed = {
    'a method in lower case': request(head('post', '/orders')),
    'a request line as the method': request(head('POST /orders HTTP/1.1\r\nX:', '/')),
    'a space in the path': request(head('POST', '/orders HTTP/1.1')),
    'a tab in the path': request(head('POST', '/orders\t')),
    'a line break in the path': request(head('POST', '/ HTTP/1.1\r\n\r\nPOST /orders')),
    'a path without a slash': request(head('POST', 'orders')),
    'a URL as the path': request(head('POST', 'http://shop/orders')),
    'an asterisk': request(head('OPTIONS', '*')),
    'two paths': request(head('POST', '/', [':path', '/orders'])),
    'an unknown pseudo-header': request(head('POST', '/', [':url', '/orders'])),
    'another scheme': request(replacing(':scheme', 'ftp')),
    'a path in the authority': request(replacing(':authority', 'shop/orders?')),
    'a user in the authority': request(replacing(':authority', 'a@shop')),
    'a Host that differs': request(head('POST', '/', ['host', 'other.example'])),
    'no host': request(head('POST', '/').filter(([name]) => name !== ':authority')),
    'a transfer coding': request(head('POST', '/', ['transfer-encoding', 'chunked']), `0\r\n\r\n${smuggled}`),
    'a Connection header': request(head('POST', '/', ['connection', 'cookie'])),
    'a name in upper case': request(head('POST', '/', ['Transfer-Encoding', 'chunked'])),
    'a body beyond a length of 0': request(head('POST', '/', ['content-length', '0']), smuggled),
    'a body beyond its length': request(head('POST', '/', ['content-length', '1']), `a${smuggled}`),
    'a body short of its length': request(head('POST', '/', ['content-length', '99'])),
    'a length without a body': frames.headers(1, head('POST', '/', ['content-length', '9']), true),
    'two lengths': request(head('POST', '/', ['content-length', '12'], ['content-length', '0'])),
    'a signed length': request(head('POST', '/', ['content-length', '+12'])),
    'an unknown expectation': request(head('POST', '/', ['expect', 'x'])),
    CONNECT: frames.headers(1, Object.entries({ ':method': 'CONNECT', ':authority': new URL(shop.url).host })),
    'an extended CONNECT': frames.headers(1, head('CONNECT', '/', [':protocol', 'websocket'])),
  };
  const checks = Object.entries(malformed).map(async ([name, text]) => [name, await outcomeOf(text)]);
  for (const [name, outcome] of await Promise.all(checks)) t.match(outcome, /^(?:reset|closed|bad_request)$/, name);
  t.same(shop.seen, []);

  await outcomeOf(request(head('POST', '/', ['x-a', 'a\r\nx-injected: 1'], ['x-b: 1\r\nx-injected', '1'])));
  await outcomeOf(request(head('GET', '/\xe7\xa7\x92'), smuggled));
  const trailers = frames.headers(1, Object.entries({ cookie: 'sid=bob', 'x-injected': '1' }), true);
  await outcomeOf(frames.headers(1, head('POST', '/trailers')) + frames.data(1, 'abc') + trailers);
  t.same(
    shop.seen.slice(-2).map(({ url, body, user }) => [url, String(body), user]),
    [
      ['/%E7%A7%92', smuggled, 'ann'],
      ['/trailers', 'abc', undefined],
    ],
  );
  t.notOk(shop.seen.some(({ url, headers }) => url === '/orders' || headers['x-injected']));
});

t.test('an upload that is reset, or overruns its length, never reaches the shop whole', async (t) => {
  const uploads = [];
  const server = createServer((incoming) => uploads.push(incoming.resume()));
  const { gateway } = await start(t, { shop: await at(t, server) });
  const expect = ['expect', '100-continue'];
  for (const [fields, ending] of [
    [[expect], frames.reset(1, NO_ERROR)],
    [[expect], frames.reset(1, CANCEL)],
    [[expect, ['content-length', '4']], frames.data(1, 'd') + frames.data(1, 'e', true)],
  ]) {
    const connection = await rawHttp2(t, gateway.url);
    connection.write(frames.headers(1, head('PUT', '/', ...fields)) + frames.data(1, 'abc'));
    const upload = await until(() => uploads.pop());
    connection.write(ending);
    await closing(upload);
    t.notOk(upload.complete);
  }
});

t.test('a reset stream is a client that left, and frees no unit whose order reached the shop', async (t) => {
  const shop = await startShop(t);
  const gateway = await startGateway(t, saleConfig({ shop, http2: 'on', sale: { stock: 3 } }));
  const client = await connectHttp2(t, gateway.url);
  const leavings = [(stream) => stream.close(CANCEL), (stream) => stream.close(), () => client.session.destroy()];
  for (const [index, leave] of leavings.entries()) {
    const headers = { cookie: `sid=${index}`, 'content-type': 'application/json', ...HANG };
    const stream = client.open('/orders', 'POST', headers).end('{"sku":"42"}');
    await until(() => shop.hanging[index]);
    leave(stream);
  }
  await until(async () => (await gateway.metric('sluice_http2_connections')) === 0);
  t.equal((await units(gateway))[0], 0);
  shop.hanging[0].end();
  shop.hanging[1].end();
  shop.hanging[2].destroy();
  await until(async () => (await units(gateway)).join() === '0,0,1,2');
  t.equal(await gateway.metric('sluice_requests_total', { outcome: 'aborted' }), 3);
  t.equal((await buy(gateway, 'late')).status, 409);
});

t.test('streams, heads and resets are limited', async (t) => {
  const { shop, gateway, client } = await start(t, { limits: { header_size: '4KB', drain_time: '1ms' } });
  t.equal((await client.send('/', { headers: { 'x-large': 'a'.repeat(5000) } })).status, 431);
  const cookie = Array.from({ length: 180 }, (_, index) => `c${index}=1`);
  t.equal((await client.send('/', { headers: { cookie } })).status, 200);
  await t.rejects(client.send('/', { headers: { 'x-large': 'a'.repeat(9000) } }));

  const large = await connectHttp2(t, gateway.url);
  const streams = Array.from({ length: 17 }, () => large.open('/', 'POST', { 'x-large': 'a'.repeat(3900) }));
  await closing(streams[16]);
  t.same(tally(streams.map(({ rstCode }) => rstCode)), { [NO_ERROR]: 16, [REFUSED_STREAM]: 1 });

  const ids = (count, first) => Array.from({ length: count }, (_, index) => first + 2 * index);
  const crowded = await rawHttp2(t, gateway.url);
  for (const id of ids(101, 1)) crowded.write(frames.headers(id, head('POST', '/')));
  t.equal(await crowded.outcome(201), 'reset');

  const resetting = await rawHttp2(t, gateway.url);
  resetting.write(frames.headers(1, head('GET', '/', ['x-hang', '1']), true));
  const response = await until(() => shop.hanging[0]);
  for (const id of ids(400, 3)) {
    resetting.write(frames.headers(id, head('POST', '/')) + frames.reset(id, CANCEL));
    if (id % 50 === 1) await sleep(1);
  }
  await resetting.next(({ type }) => type === FRAME.goAway);
  t.equal(await gateway.metric('sluice_http2_reset_limit_total'), 1);
  response.end('still answered');
  await resetting.next(({ payload }) => payload === 'still answered');
});

t.test('a slow request, a stalled reader and an idle connection are ended, but not a slow shop', async (t) => {
  const { shop, client } = await start(t, { limits: { request_time: '200ms', idle_time: '1s' } });
  const patient = client.send('/', { headers: HANG });
  const slowAnswer = await until(() => shop.hanging[0]);
  const unfinished = client.open('/', 'POST');
  await closing(unfinished);
  t.equal(unfinished.rstCode, INTERNAL_ERROR);
  client.session.settings({ initialWindowSize: 4 });
  client.open('/', 'GET', HANG, true);
  const unread = await until(() => shop.hanging[1]);
  unread.write('more than the window');
  await closing(unread);
  slowAnswer.end('late');
  t.equal((await patient).text, 'late');
  t.equal((await once(client.session, 'goaway'))[0], NO_ERROR);
});

t.test('several workers sell exactly, and a drain sends GOAWAY and answers what is open', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const config = saleConfig({ shop, http2: 'on', workers: 2, redis: redis.url, sale: { stock: 5 } });
  const gateway = await spawnGateway(t, config);
  const clients = await Promise.all(Array.from({ length: 6 }, () => connectHttp2(t, gateway.url)));
  const orders = Array.from({ length: 60 }, (_, user) =>
    clients[user % 6].send('/orders', { user, json: { sku: '42' } }),
  );
  t.equal(tally((await Promise.all(orders)).map(({ status }) => status))[200], 5);
  t.equal(shop.seen.length, 5);

  const open = clients[0].send('/', { headers: HANG });
  const response = await until(() => shop.hanging[0]);
  const toldToGo = Promise.all(clients.map(({ session }) => once(session, 'goaway')));
  const exited = gateway.kill('SIGTERM');
  await toldToGo;
  response.end('finished');
  t.equal((await open).text, 'finished');
  t.equal(await exited, 0);
  t.same(gateway.logged(/drain_time/), []);
});

t.test('a connection that has had a protocol error does not hold up a drain, and its order stays sold', async (t) => {
  const shop = await startShop(t);
  const limits = { request_time: '10m', drain_time: '10s' };
  const gateway = await startGateway(t, saleConfig({ shop, http2: 'on', limits }));
  const connection = await rawHttp2(t, gateway.url);
  const order = head('POST', '/orders', ['cookie', 'sid=ann'], ['content-type', 'application/json'], ['x-hang', '1']);
  connection.write(frames.headers(1, order) + frames.data(1, '{"sku":"42"}', true));
  const response = await until(() => shop.hanging[0]);
  connection.write(frames.data(0, 'no stream has this id'));
  await connection.next(({ type }) => type === FRAME.goAway);
  response.end('ordered');
  await until(async () => (await units(gateway))[3] === 1);
  await gateway.stop();
  t.same(gateway.logged(/drain_time/), []);
});

t.test('over TLS, ALPN chooses the version, in a browser too', async (t) => {
  const shop = await startShop(t, (_seen, response) => response.setHeader('set-cookie', ['a=1', 'b=2']).end('shop'));
  const tls = makeCertificate(t);
  const page = await (await startBrowser(t)).open(t, { ignoreHTTPSErrors: true });
  const gateway = await startGateway(t, { shop, tls, http2: 'on', via: 'on' });
  const ca = readFileSync(tls.cert);
  await once(request(gateway.url, { ca, agent: false }).end(), 'response');
  await (await connectHttp2(t, gateway.url, { ca })).send('/');
  await page.goto(gateway.url);
  t.equal(
    await page.evaluate(() => fetch('/form', { method: 'POST', body: 'abc' }).then((answer) => answer.text())),
    'shop',
  );
  t.match(
    shop.seen.slice(0, 3).map(({ headers }) => `${headers.via} ${headers['x-forwarded-proto']}`),
    ['1.1 sluice https', '2 sluice https', '2 sluice https'],
  );
  t.match(shop.seen.find(({ url }) => url === '/form').headers, { cookie: 'a=1; b=2', via: '2 sluice' });
});
