import fc from 'fast-check';
import t from 'tap';
import { Counters } from '../../dist/plugins/rate-limit/counters.js';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, tally } from '../support/wait.js';

async function start(t, limits, config) {
  const clock = manualClock();
  const gateway = await startGateway(
    t,
    { shop: await startShop(t), chain: [{ 'rate-limit': { limits } }], ...config },
    { clock },
  );
  const passed = async (count, options = {}) => {
    const answers = await inParallel(count, count, (index) =>
      gateway.send('/', typeof options === 'function' ? options(index) : options),
    );
    return tally(answers.map(({ status }) => status))[200] ?? 0;
  };
  return { gateway, clock, passed };
}

t.test('of 100 requests at once, exactly 5 pass, for each buyer', async (t) => {
  const { passed, clock } = await start(t, [{ by: 'user', rate: '5/s' }]);
  t.equal(await passed(100, { user: 'a' }), 5);
  t.equal(await passed(100, { user: 'b' }), 5);
  clock.advance(2000);
  t.equal(await passed(100, { user: 'a' }), 5);
});

t.test('the window slides: a burst at its end and one at the start of the next do not both pass', async (t) => {
  const { passed, clock } = await start(t, [{ by: 'user', rate: '60/m' }]);
  t.equal(await passed(1), 1);
  clock.advance(59_000);
  t.equal(await passed(60), 59);
  clock.advance(1000);
  t.equal(await passed(60), 1, 'only the first request has left the window');
  clock.advance(30_000);
  t.equal(await passed(60), 30);
});

t.test('a request that the second limit refuses has used none of the first', async (t) => {
  const { passed } = await start(t, [
    { by: 'user', rate: '3/m' },
    { by: 'header.x-item', rate: '1/m' },
  ]);
  t.equal(await passed(10, { user: 'a', headers: { 'x-item': 'hot' } }), 1);
  t.equal(await passed(10, (index) => ({ user: 'a', headers: { 'x-item': index } })), 2);
});

t.test('a request without the field is counted under its address, which no value can pose as', async (t) => {
  const { passed } = await start(t, [{ by: 'user', rate: '2/m' }]);
  t.equal(await passed(5, { user: '127.0.0.1' }), 2);
  t.equal(await passed(5), 2);
});

t.test('X-Forwarded-For makes new buckets only from a trusted proxy, and an IPv6 /64 is one', async (t) => {
  const from = (prefix) => (index) => ({ headers: { 'x-forwarded-for': `${prefix}${index}` } });
  const limits = [{ by: 'ip', rate: '1/m' }];
  t.equal(await (await start(t, limits)).passed(5, from('192.0.2.')), 1);
  const { passed } = await start(t, limits, { trusted_proxies: '127.0.0.1' });
  t.equal(await passed(5, from('192.0.2.')), 5);
  t.equal(await passed(5, from('2001:db8::')), 1);
});

t.test('Retry-After is long enough', async (t) => {
  const { gateway, passed, clock } = await start(t, [{ by: ['user', 'path'], rate: '10/30s' }]);
  await passed(10, { user: 'a' });
  clock.advance(10_000);
  t.match(await gateway.send('/', { user: 'a' }), {
    status: 429,
    reason: 'rate_limited',
    headers: { 'retry-after': /^21$/ },
  });
  clock.advance(21_000);
  t.equal(await passed(1, { user: 'a' }), 1);
});

const newCounters = (slots) => new Counters(new SharedArrayBuffer(Counters.bytesFor(slots)));

t.test('for any arrivals, the long-run rate holds and each stated wait is enough', async (t) => {
  const gaps = fc.array(fc.oneof(fc.constant(0), fc.nat(100), fc.nat(2500)), { maxLength: 200, size: 'max' });
  const holds = fc.property(fc.integer({ min: 1, max: 20 }), gaps, (count, gaps) => {
    const counters = newCounters(8);
    const window = { space: 1, count, period: 1000 };
    let now = 1e12;
    let passed = 0;
    let promised = Infinity;
    for (const gap of gaps) {
      now += gap;
      const wait = counters.take(window, 'a', now);
      if (wait > 0 && now >= promised) return false;
      promised = wait > 0 ? now + wait : Infinity;
      if (wait === 0) passed++;
    }
    return passed <= count * (Math.floor((now - 1e12) / 1000) + 1);
  });
  t.doesNotThrow(() => fc.assert(holds, { seed: 4, numRuns: 500 }));
});

t.test('a client that keeps exactly to the rate is never refused', async (t) => {
  for (const count of [1, 5, 50]) {
    const counters = newCounters(8);
    const waits = Array.from({ length: 200 }, (_, index) =>
      counters.take({ space: 1, count, period: 1000 }, 'a', 1e12 + (index * 1000) / count),
    );
    t.same(waits.filter(Boolean), [], `${count}/s`);
  }
});

t.test('a flood of one-off keys in a full table passes, and leaves a refused key refused', async (t) => {
  const counters = newCounters(1024);
  const window = { space: 1, count: 3, period: 60_000 };
  for (let count = 0; count < 3; count++) counters.take(window, 'bot', 0);
  let refused = 0;
  for (let key = 0; key < 100_000; key++) if (counters.take(window, `key-${key}`, 1)) refused++;
  t.equal(refused, 0);
  t.ok(counters.take(window, 'bot', 2) > 0);
});
