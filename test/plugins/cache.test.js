import { gzipSync } from 'node:zlib';
import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { rawConnection } from '../support/http.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, tally, until } from '../support/wait.js';

/** The shop answers with the headers in the query, and a page that names its visitor and the number of the fetch. */
async function start(t, cache, { after = [], ...config } = {}) {
  const clock = manualClock();
  let fetches = 0;
  const answer = (seen, response) => {
    const { status = 200, size = 0, ...headers } = Object.fromEntries(new URLSearchParams(seen.url.split('?')[1]));
    const page = `${seen.user ?? 'anonymous'} ${++fetches}`.padEnd(size);
    const gzip = seen.headers['accept-encoding']?.includes('gzip');
    response.writeHead(Number(status), { ...headers, ...(gzip && { 'content-encoding': 'gzip' }) });
    response.end(gzip ? gzipSync(page) : page);
  };
  const shop = await startShop(t, answer);
  const gateway = await startGateway(t, { shop, chain: [{ cache }, ...after], ...config }, { clock });
  const get = (query = '', options = {}) => gateway.send(`/page?${encodeURI(query)}`, options);
  async function isShared(query, options) {
    const first = await get(query, options);
    return (await get(query, options)).text === first.text;
  }

  /** Starts `count` requests while the first one's fetch hangs. `release` lets the shop answer that one. */
  async function stampede(count, query, optionsOf = () => ({})) {
    const first = get(query, { ...optionsOf(0), headers: { 'x-hang': 1 } });
    await until(() => shop.hanging[0]);
    const others = inParallel(count - 1, count, (index) => get(query, { ...optionsOf(index + 1), agent: false }));
    await until(async () => (await gateway.metric('sluice_connections')) >= count);
    return { all: async () => [await first, ...(await others)], release: () => answer(shop.seen[0], shop.hanging[0]) };
  }
  return { clock, shop, gateway, get, isShared, stampede };
}

t.test('a page is kept for its ttl, and says its age', async (t) => {
  const { get, clock, gateway } = await start(t, { ttl: '10s' });
  await get();
  clock.advance(9000);
  t.match(await get(), { text: 'anonymous 1', headers: { age: '9' } });
  clock.advance(1000);
  t.equal((await get()).text, 'anonymous 2');
  t.equal(await gateway.metric('sluice_requests_total', { plugin: 'cache', outcome: 'hit' }), 1);
  t.not((await get('', { headers: { host: 'other' } })).text, 'anonymous 2');
  t.not((await get('', { method: 'POST' })).text, 'anonymous 2');
});

t.test("the shop's Cache-Control decides", async (t) => {
  const { isShared, get, clock } = await start(t, { ttl: '10s' });
  const never = ['no-store', 'No-Cache', 'private, max-age=60', 'max-age=0', 'max-age=soon', 'max-age=60, s-maxage=0'];
  for (const value of never) t.notOk(await isShared(`cache-control=${value}`), value);
  for (const query of ['expires=0', 'vary=*', 'status=500', 'status=404', 'cache-control=max-age=60&age=60'])
    t.notOk(await isShared(query), query);
  t.ok(await isShared('status=404&cache-control=max-age=5'));
  const { text } = await get('cache-control=max-age=60');
  clock.advance(59_000);
  t.equal((await get('cache-control=max-age=60')).text, text);
  t.notOk(await (await start(t, {})).isShared(''), 'without a ttl, only what the shop gives a lifetime is kept');
});

t.test('an answer to a request with credentials is shared only if the shop marks it so', async (t) => {
  const { isShared } = await start(t, { ttl: '10s' }, { user: ['cookie.sid', 'header.X-User'] });
  for (const headers of [{ cookie: 'a=b' }, { authorization: 'Bearer a' }, { 'x-user': 'a' }]) {
    const [name] = Object.keys(headers);
    t.notOk(await isShared(`n=${name}`, { headers }));
    t.notOk(await isShared(`n=${name}&cache-control=max-age=60`, { headers }));
    t.ok(await isShared(`n=${name}&cache-control=public`, { headers }));
    t.ok(await isShared(`n=${name}&cache-control=s-maxage=60`, { headers }));
  }
});

t.test('many simultaneous misses cause one fetch', async (t) => {
  const { stampede, shop } = await start(t, { ttl: '10s' });
  const { all, release } = await stampede(100);
  release();
  t.same(tally((await all()).map(({ text }) => text)), { 'anonymous 1': 100 });
  t.equal(shop.seen.length, 1);
});

t.test('neither a Set-Cookie nor a personal page reaches those who waited', async (t) => {
  for (const query of ['cache-control=public, max-age=60&set-cookie=sid=first', '']) {
    const { stampede, get } = await start(t, { ttl: '10s' });
    const { all, release } = await stampede(20, query, (user) => ({ user }));
    release();
    t.same(
      (await all()).map(({ text }) => Number.parseInt(text, 10)),
      [...Array(20).keys()],
      'each has a page of their own',
    );
    t.match((await get(query)).text, /^anonymous/);
  }
});

t.test('a leader that fails or leaves does not block the others', async (t) => {
  const failing = await start(t, { ttl: '10s' });
  const { all } = await failing.stampede(5);
  failing.shop.hanging[0].destroy();
  t.same(
    (await all()).map(({ status }) => status),
    [502, 200, 200, 200, 200],
  );

  const { gateway, shop, get } = await start(t, { ttl: '10s' });
  const leader = await rawConnection(t, gateway.url);
  leader.write(`GET /page? HTTP/1.1\r\nHost: ${new URL(gateway.url).host}\r\nX-Hang: 1\r\n\r\n`);
  await until(() => shop.hanging[0]);
  leader.socket.end();
  await leader.closed;
  shop.hanging[0].end('for everyone');
  t.equal((await get()).text, 'for everyone');
});

t.test('when a later step refuses the leader, the next in line fetches', async (t) => {
  const { get, shop } = await start(t, { ttl: '10s' }, { after: [{ 'random-fail': { ratio: 0.5 } }] });
  const answers = await inParallel(60, 60, () => get());
  t.same(new Set(answers.filter(({ reason }) => !reason).map(({ text }) => text)), new Set(['anonymous 1']));
  t.equal(shop.seen.length, 1);
});

t.test('force fetches as an anonymous visitor, and stores whatever the shop says', async (t) => {
  const { get, shop } = await start(t, { ttl: '10s', force: true });
  const query = 'cache-control=no-store, private&set-cookie=sid=new&vary=Cookie';
  const headers = { authorization: 'Bearer a', 'x-token': 'a', 'if-none-match': '"a"' };
  for (const user of ['a', 'b'])
    t.match(await get(query, { user, headers }), { text: 'anonymous 1', headers: { 'set-cookie': undefined } });
  t.notMatch(shop.seen[0].rawHeaders.join(), /cookie|authorization|x-token|if-none/i);
  t.equal((await get('set-cookie=a=b', { method: 'HEAD' })).headers['set-cookie'], undefined);
});

t.test('each client gets a variant that it can read', async (t) => {
  const { get } = await start(t, { ttl: '10s' });
  const coding = async (accepted) =>
    (await get('', { headers: { 'accept-encoding': accepted } })).headers['content-encoding'];
  t.same(
    [await coding('br, gzip'), await coding('identity'), await coding('gzip;q=0'), await coding('gzip;q=0.5')],
    ['gzip', undefined, undefined, 'gzip'],
  );
  const language = async (name) => (await get('vary=Accept-Language', { headers: { 'accept-language': name } })).text;
  t.same(
    [await language('en'), await language('zh'), await language('en')],
    ['anonymous 3', 'anonymous 4', 'anonymous 3'],
  );
});

t.test('HEAD or Range first, then GET, gives the whole body', async (t) => {
  const { get } = await start(t, { ttl: '10s' });
  await get('', { method: 'HEAD' });
  await get('', { headers: { range: 'bytes=0-1' } });
  t.equal((await get()).text, 'anonymous 3');
  t.match(await get('', { method: 'HEAD' }), { text: /^$/, headers: { 'content-length': '11' } });
});

t.test('memory is bounded by bytes', async (t) => {
  const { get, isShared, gateway } = await start(t, { ttl: '10s', max_size: '100KB', max_entry_size: '30KB' });
  t.notOk(await isShared('size=40000'));
  t.equal((await get('size=40000')).bytes.length, 40_000);
  const first = await get('size=20000');
  for (let page = 0; page < 10; page++) t.ok(await isShared(`size=20000&n=${page}`));
  t.not((await get('size=20000')).text, first.text);
  const bytes = await gateway.metric('sluice_cache_bytes');
  t.ok(bytes > 80_000 && bytes <= 102_400, `${bytes} bytes`);
});
