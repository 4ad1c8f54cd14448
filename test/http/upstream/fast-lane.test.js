import { createServer } from 'node:net';
import t from 'tap';
import { startGateway } from '../../support/gateway.js';
import { writePlugin } from '../../support/plugin.js';
import { listen, startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const OK = 'HTTP/1.1 200 OK\r\n';
const PLAIN = `${OK}Content-Length: 5\r\n\r\nhello`;
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;
const STRAY = `${OK}Content-Length: 5\r\n\r\nstray`;

/** A shop that answers `/plain` plainly, and any other path by `answer(socket)`. It notes each request's socket. */
async function start(t, answer, upstream, config) {
  const sockets = [];
  const server = createServer((socket) =>
    socket.setNoDelay().on('data', (head) => {
      sockets.push(socket);
      if (String(head).includes(' /plain ')) socket.write(PLAIN);
      else answer(socket);
    }),
  );
  const shop = { servers: [`http://127.0.0.1:${await listen(t, server)}`], ...upstream };
  return { sockets, gateway: await startGateway(t, { upstreams: { shop }, ...config }) };
}

t.test('an answer that is not plain arrives whole, and its order is sent once', async (t) => {
  const big = 'x'.repeat(300_000);
  const answers = {
    'HTTP/1.0': 'HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello',
    'early hints': `HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n${PLAIN}`,
    'padded header': `${OK}Content-Length:  5 \r\n\r\nhello`,
    'a chunk with an extension': `${CHUNKED}2\r\nhe\r\n3;a=b\r\nllo\r\n0\r\n\r\n`,
    'a trailer': `${CHUNKED}5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n`,
    'no length': `${OK}\r\nhello`,
    'no length, and large': `${OK}\r\nhello${big}`,
  };
  for (const [name, answer] of Object.entries(answers)) {
    const { gateway, sockets } = await start(t, (socket) => socket.end(answer));
    const { status, text } = await gateway.send('/orders', { json: {} });
    t.same(
      [status, text.replace(big, ''), text.includes(big), sockets.length],
      [200, 'hello', answer.includes(big), 1],
      name,
    );
    await gateway.stop();
  }
});

t.test('a connection is used again after a plain answer, and never after one that leaves a doubt', async (t) => {
  const answers = [
    [PLAIN, true],
    [`${CHUNKED}5\r\nhello\r\n0\r\n\r\n`, true],
    [`${OK}Connection: Upgrade, Keep-Alive\r\nUpgrade: h2\r\nContent-Length: 0\r\n\r\n`, true],
    [`${PLAIN}${STRAY}`, false],
    [`${OK}Connection: TE, Close\r\nContent-Length: 0\r\n\r\n`, false],
    [`${OK}Keep-Alive: timeout=0\r\nContent-Length: 0\r\n\r\n`, false],
    ['HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n', false],
    [`${CHUNKED}2\r\nhello\r\n0\r\n\r\n`, false],
    [`${CHUNKED}0\r\nX-Sum: 1\r\n\r\n`, false],
  ];
  let answer;
  const { gateway, sockets } = await start(t, (socket) => socket.write(answer));
  for (const [bytes, isReused] of answers) {
    answer = bytes;
    await gateway.send('/').catch(() => {});
    t.same([(await gateway.send('/plain')).text, sockets.at(-1) === sockets.at(-2)], ['hello', isReused], bytes);
  }
});

t.test('bytes that come while a connection is idle close it, and reach no client', async (t) => {
  const { gateway, sockets } = await start(t, () => {});
  await gateway.send('/plain');
  sockets[0].write(STRAY);
  await until(() => sockets[0].destroyed);
  t.equal((await gateway.send('/plain')).text, 'hello');
});

for (const fast_lane of ['on', 'off']) {
  t.test(
    `no order is written behind an answer after which the shop has closed (fast_lane: ${fast_lane})`,
    async (t) => {
      const answerAndClose = (socket) => socket.write(PLAIN, () => socket.destroy());
      const { gateway } = await start(t, answerAndClose, { connections: 1 }, { fast_lane });
      const results = await inParallel(8, 8, async () => (await gateway.send('/orders', { json: {} })).result);
      t.same(tally(results), { 200: 8 });
    },
  );
}

t.test('an idle connection closes after keep_alive, and an answer that stalls is cut off', async (t) => {
  const stall = (socket) => socket.write(`${OK}Content-Length: 5\r\n\r\nhe`);
  const { gateway, sockets } = await start(t, stall, { keep_alive: '50ms', timeout: '2s' });
  await gateway.send('/plain');
  await until(() => sockets[0].destroyed);
  await t.rejects(gateway.send('/'), /aborted/);
  t.equal(gateway.logged(/upstream failed/)[0].cause, 'the answer has stalled');
});

t.test('a shop whose answers are never plain keeps its connections, as it does with the lane off', async (t) => {
  const hints = (socket) => socket.write(`HTTP/1.1 103 Early Hints\r\n\r\n${PLAIN}`);
  for (const [fast_lane, connections] of [
    ['on', 2],
    ['off', 1],
  ]) {
    const { gateway, sockets } = await start(t, hints, {}, { fast_lane });
    t.same(tally(await inParallel(20, 1, async () => (await gateway.send('/')).text)), { hello: 20 });
    t.equal(new Set(sockets).size, connections, `with fast_lane ${fast_lane}`);
  }
});

t.test('both lanes together keep to "connections", and give the shop the same request', async (t) => {
  const shop = await startShop(t);
  const upstreams = { shop: { servers: [shop.url], connections: 2 } };
  const gateways = await Promise.all(
    ['on', 'off'].map((fast_lane) => startGateway(t, { upstreams, fast_lane, trusted_proxies: ['127.0.0.1'] })),
  );
  const headers = { host: 'shop.example', 'X-Name': 'caf\xe9', 'X-Request-Id': 'one' };
  const bodies = ['small', 'x'.repeat(20_000), undefined];
  const order = (gateway, body) => gateway.send('/orders?a=b', { method: 'POST', body, headers });

  const statuses = await inParallel(60, 12, async (index) => (await order(gateways[0], bodies[index % 3])).status);
  t.same(tally(statuses), { 200: 60 });
  await until(() => new Promise((resolve) => shop.server.getConnections((_, count) => resolve(count <= 2))));

  for (const body of bodies) {
    for (const gateway of gateways) await order(gateway, body);
    const [fast, general] = shop.seen.slice(-2).map(({ rawHeaders: _, ...request }) => request);
    t.same(fast, general);
  }
});

t.test("a plugin's own request with a line break in a header is never written", async (t) => {
  const sender = writePlugin(t, 'sender', (_options, host, sdk) => ({
    async onRequest() {
      const headers = sdk.Headers.parsed(['X-Note', 'a\r\n\r\nGET /plain HTTP/1.1']);
      return sdk.reply({ body: await host.send({ target: '/plain', headers }).then(String, ({ code }) => code) });
    },
  }));
  const { gateway, sockets } = await start(t, () => {}, {}, { plugins: [sender], chain: ['sender'] });
  t.same([(await gateway.send('/')).text, sockets.length], ['ERR_INVALID_CHAR', 0]);
});
