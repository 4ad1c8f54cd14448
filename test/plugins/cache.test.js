import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { SignJWT } from 'jose';
import t from 'tap';
import { startCache as start } from '../support/cache.js';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

t.test('a page is kept for its ttl, and says its age and where it came from', async (t) => {
  const { get, text, clock, gateway } = await start(t, { ttl: '10s', jitter: 0 });
  t.equal((await get()).headers['cache-status'], 'Sluice; fwd=uri-miss; fwd-status=200');
  clock.advance(9000);
  t.match(await get(), { text: 'anonymous 1', headers: { age: '9', 'cache-status': 'Sluice; hit; ttl=1' } });
  clock.advance(1000);
  t.match(await get(), { text: 'anonymous 2', headers: { 'cache-status': 'Sluice; fwd=stale; fwd-status=200' } });
  t.equal(await gateway.metric('sluice_requests_total', { plugin: 'cache', outcome: 'hit' }), 1);
  t.equal(await text('', { headers: { host: 'other' } }), 'anonymous 3');
});

t.test("the shop's headers decide what is stored", async (t) => {
  const { isShared } = await start(t, { ttl: '10s' });
  const directives = [
    'no-store',
    'No-Cache',
    'private, max-age=60',
    'max-age=0',
    'max-age=soon',
    'max-age=60, s-maxage=0',
    'a="b, max-age=60", max-age=0',
  ];
  const never = [
    ...directives.map((value) => `cache-control=${value}`),
    ...[
      'expires=0',
      'expires=Thu, 18 Aug 2050 02:01:18 UTC',
      'vary=a, *',
      'status=500',
      'status=302',
      'set-cookie=a=b',
    ],
    ...['cache-control=max-age=60&age=60', 'content-type=text/event-stream', 'status=429&cache-control=max-age=60'],
    ...['cdn-cache-control=no-store&cache-control=max-age=60', 'cdn-cache-control=max-age="60"&cache-control=no-store'],
    'status=299&cache-control=max-age=60, must-understand',
  ];
  for (const query of never) t.notOk(await isShared(query), query);
  const stored = [
    ...['status=302&cache-control=max-age=5', 'cdn-cache-control=max-age=60&cache-control=no-store'],
    ...['Thu, 18 Aug 2050 02:01:18 GMT', 'Thursday, 18-Aug-50 02:01:18 GMT', 'Thu Aug  8 02:01:18 2050'].map(
      (date) => `expires=${date}`,
    ),
  ];
  for (const query of stored) t.ok(await isShared(query), query);
  t.notOk(await (await start(t, {})).isShared(''), 'without a ttl, only what the shop gives a lifetime is kept');
});

t.test("the shop's lifetime, less its Age, comes before the ttl", async (t) => {
  const { text, clock } = await start(t, { ttl: '10s', jitter: 0 });
  const query = 'cache-control=max-age=60&age=20';
  await text(query);
  clock.advance(39_000);
  t.equal(await text(query), 'anonymous 1');
  clock.advance(1000);
  t.equal(await text(query), 'anonymous 2');
});

t.test('pages that were fetched together fall due apart', async (t) => {
  const { get, clock, shop } = await start(t, { ttl: '100s' });
  const fetchesForAll = async () => {
    const before = shop.seen.length;
    for (let page = 0; page < 60; page++) await get(`n=${page}`);
    return shop.seen.length - before;
  };
  await fetchesForAll();
  clock.advance(90_000);
  t.equal(await fetchesForAll(), 0);
  clock.advance(5000);
  const early = await fetchesForAll();
  t.ok(early > 0 && early < 60, `${early} of 60`);
  clock.advance(5000);
  t.equal(await fetchesForAll(), 60 - early);
});

t.test('a 404 is kept briefly, and a flood of them pushes no page out', async (t) => {
  const { text, get, clock } = await start(t, { ttl: '1h', max_size: '100KB' });
  await text();
  t.match([await get('status=404'), await get('status=404')], [{}, { status: 404, text: 'anonymous 2' }]);
  clock.advance(5001);
  t.equal(await text('status=404'), 'anonymous 3');
  for (let page = 0; page < 100; page++) await get(`status=404&n=${page}`);
  t.equal(await text(), 'anonymous 1');
  t.notOk(await (await start(t, { ttl: '1h', not_found_ttl: 'off' })).isShared('status=404'));
});

t.test('an old page is revalidated, and takes the headers of the 304', async (t) => {
  const { get, shop, clock } = await start(t, {});
  shop.says = { etag: '"a"', 'cache-control': 'max-age=10', 'x-note': 'old' };
  await get();
  clock.advance(10_000);
  shop.says['x-note'] = 'new';
  const confirmed = { status: 200, text: 'anonymous 1', headers: { 'x-note': 'new', age: '0' } };
  t.match([await get('', { headers: { 'if-none-match': '"other"' } }), await get()], [confirmed, confirmed]);
  t.same(
    shop.seen.map(({ headers }) => headers['if-none-match']),
    [undefined, '"a"'],
  );

  clock.advance(10_000);
  shop.says['set-cookie'] = 'sid=mine';
  t.match(await get(), { text: 'anonymous 1', headers: { 'set-cookie': ['sid=mine'] } });
  delete shop.says['set-cookie'];
  t.equal((await get()).headers['set-cookie'], undefined, 'a cookie on a 304 is not stored');
});

t.test('no-cache is revalidated for every request', async (t) => {
  const { isShared, shop, get } = await start(t, {});
  t.ok(await isShared('cache-control=no-cache&etag="a"'));
  t.equal(shop.seen.length, 2);
  shop.says = { status: 'cut' };
  t.equal((await get('cache-control=no-cache&etag="a"')).reason, 'upstream_failed');
});

t.test('conditions and ranges are answered from the stored whole', async (t) => {
  const { get, shop } = await start(t, { ttl: '10s' });
  const modified = 'Fri, 01 Jan 2021 00:00:00 GMT';
  shop.says = { etag: '"a"', 'last-modified': modified };
  t.equal((await get('', { headers: { 'if-none-match': '"a"' } })).status, 304, 'even on the miss');
  const cases = [
    [{ 'if-none-match': '"b", W/"a"' }, 304, ''],
    [{ 'if-none-match': '"b"', 'if-modified-since': modified }, 200, 'anonymous 1'],
    [{ 'if-modified-since': modified }, 304, ''],
    [{ 'if-modified-since': 'Thu, 31 Dec 2020 00:00:00 GMT' }, 200, 'anonymous 1'],
    [{ range: 'bytes=2-4' }, 206, 'ony', 'bytes 2-4/11'],
    [{ range: 'bytes=-3', 'if-range': '"a"' }, 206, 's 1', 'bytes 8-10/11'],
    [{ range: 'bytes=-99' }, 206, 'anonymous 1', 'bytes 0-10/11'],
    [{ range: 'bytes=11-' }, 416, '', 'bytes */11'],
    [{ range: 'bytes=2-4', 'if-range': '"b"' }, 200, 'anonymous 1'],
    [{ range: 'bytes=0-1,3-4' }, 200, 'anonymous 1'],
  ];
  for (const [headers, status, body, range] of cases) {
    const answer = await get('', { headers });
    t.same(
      [answer.status, answer.text, answer.headers['content-range']],
      [status, body, range],
      JSON.stringify(headers),
    );
  }
  t.equal(shop.seen.length, 1);
});

t.test('HEAD or Range first, then GET, gives the whole body', async (t) => {
  for (const first of [{ method: 'HEAD' }, { headers: { range: 'bytes=0-1' } }]) {
    const { get, shop } = await start(t, { ttl: '10s' });
    t.equal((await get('', first)).text, first.method ? '' : 'an');
    await until(() => shop.seen.length === 2);
    t.match(await get(), { status: 200, text: 'anonymous 2' });
    t.match(await get('', { method: 'HEAD' }), { text: /^$/, headers: { 'content-length': '11' } });
    t.equal(shop.seen.length, 2);
  }
});

t.test('a compressing client, then a plain one: each gets what it can read, from one fetch', async (t) => {
  for (const coding of ['', '&content-encoding=gzip']) {
    const { get, shop } = await start(t, { ttl: '10s' });
    const ask = (accepted) =>
      get(`size=2000&content-type=text/html&etag="a"${coding}`, { headers: { 'accept-encoding': accepted } });
    await ask('gzip');
    const decoders = { br: brotliDecompressSync, gzip: gunzipSync, undefined: (bytes) => bytes };
    const expected = {
      identity: undefined,
      'gzip, br': 'br',
      'br;q=0.1, GZIP': 'gzip',
      'gzip;q=0': undefined,
      '*': 'br',
    };
    for (const [accepted, wanted] of Object.entries(expected)) {
      const { headers, bytes } = await ask(accepted);
      t.same([headers['content-encoding'], headers.vary], [wanted, 'Accept-Encoding'], accepted);
      t.equal(decoders[wanted](bytes).toString(), 'anonymous 1'.padEnd(2000));
      if (wanted) t.equal(headers.etag, 'W/"a"');
    }
    t.equal(shop.seen.length, 1);
  }
});

t.test("each variant of the shop's Vary is stored apart", async (t) => {
  const { text } = await start(t, { ttl: '10s' });
  const answers = [];
  for (const name of ['en', 'zh', 'EN', undefined, 'zh']) {
    answers.push(await text('vary=Accept-Language', { headers: name ? { 'accept-language': name } : {} }));
  }
  t.same(
    answers,
    [1, 2, 1, 3, 2].map((fetch) => `anonymous ${fetch}`),
  );
});

t.test("a client's no-cache reaches the shop only if the route says so", async (t) => {
  for (const headers of [{ 'cache-control': 'no-cache' }, { 'cache-control': 'max-age=0' }, { pragma: 'no-cache' }]) {
    const deaf = await start(t, { ttl: '10s' });
    t.ok(await deaf.isShared('', { headers }));
    t.notMatch(deaf.shop.seen[0].rawHeaders.join(), /cache-control|pragma/);
    const willing = await start(t, { ttl: '10s', client_refresh: true });
    t.notOk(await willing.isShared('', { headers }));
    t.equal(await willing.text(), 'anonymous 2');
  }
});

t.test('an unsafe request that succeeds outdates its URL and its Location', async (t) => {
  const { get, text, shop } = await start(t, { ttl: '10s' });
  const pages = async () => [await text('n=1'), await text('n=2'), await text('n=3')];
  const before = await pages();
  await get('n=1', { method: 'POST', headers: { 'x-status': 403 } });
  shop.says = { location: 'http://elsewhere.test/page?n=2' };
  await get('n=4', { method: 'PUT' });
  t.same(await pages(), before);
  shop.says = { location: '/page?n=2' };
  await get('n=1', { method: 'POST' });
  t.same(await pages(), ['anonymous 7', 'anonymous 8', 'anonymous 3']);

  const steady = await start(t, { ttl: '10s', invalidate: false });
  await steady.get();
  await steady.get('', { method: 'POST' });
  t.equal(await steady.text(), 'anonymous 1');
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

t.test('force fetches as an anonymous visitor, and stores whatever the shop says', async (t) => {
  const { get, shop } = await start(t, { ttl: '10s', force: true, cache_control: 'public, max-age=5' });
  const query = 'cache-control=no-store, private&set-cookie=sid=new&vary=Cookie&pragma=no-cache';
  const headers = { authorization: 'Bearer a', 'x-token': 'a', 'if-none-match': '"a"' };
  for (const user of ['a', 'b']) {
    const answer = await get(query, { user, headers });
    t.match(answer, { text: 'anonymous 1', headers: { 'cache-control': 'public, max-age=5' } });
    t.notMatch(answer.rawHeaders.join(), /set-cookie|pragma/i);
  }
  t.notMatch(shop.seen[0].rawHeaders.join(), /cookie|authorization|x-token|if-none/i);
  t.equal((await get('set-cookie=a=b', { method: 'HEAD' })).headers['set-cookie'], undefined);
  t.equal((await get('status=500&cache-control=no-store')).headers['cache-control'], 'no-store');
});

t.test('a session that the shop hands out in a header of its own is a cookie too', async (t) => {
  const user = { field: 'header.authorization', set_by: 'x-token' };
  t.notOk(await (await start(t, { ttl: '10s' }, { user })).isShared('x-token=a'));
  const { get } = await start(t, { ttl: '10s', force: true }, { user });
  const stripped = { text: 'anonymous 1', headers: { 'x-token': undefined, 'x-other': 'b' } };
  t.match([await get('x-token=a&x-other=b'), await get('x-token=a&x-other=b')], [stripped, stripped]);
});

t.test('a token that names the buyer is a credential, in whatever header', async (t) => {
  const secret = 'a secret of no fewer than 32 characters';
  const { isShared } = await start(t, { ttl: '10s' }, { user: 'jwt.sub', jwt: { secret, from: 'header.x-token' } });
  const token = await new SignJWT({ sub: 'ann' }).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(secret));
  t.notOk(await isShared('', { headers: { 'x-token': token } }));
  t.ok(await isShared(''));
});

t.test('a WebSocket handshake passes as it is', async (t) => {
  const { isShared, shop } = await start(t, { ttl: '10s', force: true });
  t.notOk(
    await isShared('', {
      user: 'ann',
      headers: { upgrade: 'websocket', connection: 'upgrade', 'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==' },
    }),
  );
  t.equal(shop.seen[0].user, 'ann');
});

t.test('bypass, vary and ignore_query', async (t) => {
  const options = {
    bypass: 'cookie.member_*',
    vary: [{ field: 'cookie.currency', fold_case: true }, 'header.X-Country'],
    ignore_query: ['utm_*', 'gclid'],
  };
  const { get, text, shop } = await start(t, { ttl: '10s', force: true, ...options });
  const as = (cookie, country = 'DE') => ({ headers: { cookie, 'x-country': country } });
  t.equal(await text('utm_source=mail&n=1&gclid=7', as('sid=a; currency=EUR')), 'anonymous 1');
  t.same(
    [shop.seen[0].url, shop.seen[0].headers.cookie, shop.seen[0].headers['x-country']],
    ['/page?n=1', 'currency=EUR', 'DE'],
  );
  t.match(await get('n=1&utm_term=b', as('currency=EUR; sid=b')), {
    text: 'anonymous 1',
    headers: { vary: 'x-country, cookie' },
  });
  t.equal(await text('n=1', as('currency=USD')), 'anonymous 2');
  t.equal(await text('n=1', as('currency=EUR', 'FR')), 'anonymous 3');
  t.equal(await text('n=1&gclid2=7', as('currency=EUR')), 'anonymous 4');
  t.match(await get('n=1', as('currency=EUR; sid=c; member_1=x; member_2=y')), {
    text: 'c 5',
    headers: { 'cache-status': 'Sluice; fwd=bypass' },
  });
  t.equal(await text('n=1', as('currency=EUR')), 'anonymous 1');
});

t.test("no mix of requests gets one visitor's cookie or private page to another", async (t) => {
  let plan;
  const shop = await startShop(t, ({ user = 'nobody', headers }, response) => {
    // A page that the shop calls public, and does not vary by cookie, is the same for all.
    const common = /public|s-maxage/.test(plan.control) && !plan.varies && !plan.sets;
    if (plan.sets) response.setHeader('set-cookie', `sid=[${user}]`);
    if (plan.varies) response.setHeader('vary', 'Cookie');
    response.setHeader('cache-control', plan.control).setHeader('etag', `"${common ? '' : user}"`);
    response.statusCode = headers['if-none-match'] === response.getHeader('etag') ? 304 : plan.status;
    response.end(common ? '[nobody]' : `[${user}]`);
  });
  let time = Date.now();
  const routes = [{ force: false }, { force: true }, { stale_while_revalidate: '1m' }].map((options, index) => ({
    name: `r${index}`,
    match: { path: `/${index}/*` },
    chain: [{ cache: { ttl: '10s', ...options } }],
  }));
  const gateway = await startGateway(t, { shop, routes }, { clock: { now: () => time } });
  const visit = fc.record({
    user: fc.constantFrom('ann', 'bob', undefined),
    method: fc.constantFrom('GET', 'GET', 'HEAD'),
  });
  const round = fc.record({
    control: fc.constantFrom('', 'private', 'no-cache', 'max-age=10', 'public, max-age=10', 's-maxage=10'),
    status: fc.constantFrom(200, 200, 404, 503),
    sets: fc.boolean(),
    varies: fc.boolean(),
    pause: fc.constantFrom(0, 11_000),
    visits: fc.array(visit, { minLength: 2, maxLength: 5 }),
  });
  let pages = 0;
  const property = fc.asyncProperty(
    fc.nat(2),
    fc.array(round, { minLength: 2, maxLength: 4 }),
    async (route, rounds) => {
      const path = `/${route}/${pages++}`;
      for (plan of rounds) {
        time += plan.pause;
        const answers = await Promise.all(plan.visits.map((options) => gateway.send(path, options)));
        for (const [index, { text, headers }] of answers.entries()) {
          const { user = 'nobody' } = plan.visits[index];
          const cookie = headers['set-cookie']?.[0];
          if (/ann|bob/.test(text.replace(`[${user}]`, '')) || (cookie && cookie !== `sid=[${user}]`)) return false;
        }
      }
      return true;
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 120 });
  t.ok((await gateway.metric('sluice_requests_total', { plugin: 'cache', outcome: 'hit' })) > 100);
});

t.test('memory is bounded by bytes, and each entry has its own series', async (t) => {
  const { get, isShared, gateway } = await start(
    t,
    { ttl: '10s', max_size: '120KB', max_entry_size: '30KB' },
    { after: ['cache'] },
  );
  t.notOk(await isShared('size=40000'));
  t.equal((await get('size=40000')).bytes.length, 40_000);
  const first = await get('size=20000');
  for (let page = 0; page < 10; page++) t.ok(await isShared(`size=20000&n=${page}`));
  t.not((await get('size=20000')).text, first.text);
  const bytes = await gateway.metric('sluice_cache_bytes', { entry: 0 });
  t.ok(bytes > 80_000 && bytes <= 120 * 1024, `${bytes} bytes`);
  t.ok((await gateway.metric('sluice_cache_bytes', { entry: 1 })) < 20_000);
  t.equal(await gateway.metric('sluice_cache_evictions_total'), 8);
});

t.test('mistakes in the options are named', async (t) => {
  const mistakes = [
    [{ warm: ['/sale'] }, /warm\[0\]: expected a whole URL as visitors use it/],
    [{ shared: true }, /shared: expected a top-level "redis"/],
    [{ stale_if_error: 'long' }, /stale_if_error: expected a duration such as 30s or 15m, or off/],
    [{ cache_control: 'a\r\nb' }, /cache_control: expected a header value/],
    [{ vary: 'param.id' }, /path parameter/],
  ];
  for (const [cache, message] of mistakes) await t.rejects(startGateway(t, { chain: [{ cache }] }), message);
});
