import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';
import { manualClock, until } from '../support/wait.js';

async function start(t, { after = [], url } = {}) {
  const clock = manualClock();
  const shop = await startShop(t);
  const chain = [{ 'circuit-breaker': { min_requests: 4, window: '10s', open_for: '5s' } }, ...after];
  const gateway = await startGateway(t, { shop: { url: url ?? shop.url }, chain }, { clock });
  /** Has the shop answer with each status in turn, and returns what the client got. */
  async function results(...statuses) {
    const got = [];
    for (const status of statuses) got.push((await gateway.send('/', { headers: { 'x-status': status } })).result);
    return got;
  }
  return { clock, shop, gateway, results };
}

t.test('it opens at the ratio, probes after a while, and closes on success', async (t) => {
  const { clock, results, gateway } = await start(t);
  t.same(await results(200, 503, 200, 502, 200), [200, 503, 200, 502, 'circuit_open']);
  t.equal((await gateway.send('/')).headers['retry-after'], '5');
  clock.advance(5000);
  t.same(await results(504, 200), [504, 'circuit_open'], 'a failed probe opens it again');
  clock.advance(5000);
  t.same(await results(200, 503, 200), [200, 503, 200], 'the old failures are forgotten');
});

t.test('failures slide out of the window', async (t) => {
  const { clock, results } = await start(t);
  await results(503, 503, 503);
  clock.advance(10_000);
  t.same(await results(503, 200, 200, 200, 200), [503, 200, 200, 200, 200]);
});

t.test('a 500 does not count, and a refused connection does', async (t) => {
  t.same(await (await start(t)).results(500, 500, 500, 500, 500), [500, 500, 500, 500, 500]);
  t.equal((await (await start(t, { url: 'http://127.0.0.1:1' })).results(1, 1, 1, 1, 1)).at(-1), 'circuit_open');
});

t.test('one probe is out at a time, and one that is never answered is replaced', async (t) => {
  const { clock, results, gateway, shop } = await start(t);
  await results(503, 503, 503, 503);
  clock.advance(5000);
  const probe = gateway.send('/', { headers: { 'x-hang': 1 } });
  await until(() => shop.hanging[0]);
  t.same(await results(200), ['circuit_open']);
  clock.advance(30_000);
  t.same(await results(200, 200), [200, 200]);
  shop.hanging[0].writeHead(503).end();
  await probe;
  t.same(await results(200), [200], 'its late result changes nothing');
});

t.test('a probe that a later step refuses leaves the next request to probe', async (t) => {
  const { clock, results, gateway } = await start(t, {
    after: [{ 'rate-limit': { limits: { by: 'user', rate: '4/h' } } }],
  });
  await results(503, 503, 503, 503);
  clock.advance(5000);
  t.same(await results(200), ['rate_limited']);
  t.equal((await gateway.send('/', { user: 'other' })).status, 200);
});
