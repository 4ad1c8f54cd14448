import t from 'tap';
import { answers } from '../fuzz/answers.js';
import { fields } from '../fuzz/fields.js';
import { lanes } from '../fuzz/lanes.js';
import { seeded } from '../fuzz/mutation.js';
import { spawnGateway } from './support/gateway.js';
import { rawConnection } from './support/http.js';
import { buy, saleConfig } from './support/sale.js';
import { startShop } from './support/shop.js';
import { inParallel, tally } from './support/wait.js';

const INPUTS = 1500;

for (const [name, { make, check }] of Object.entries({ 'fast lane': lanes, answers, ...fields })) {
  t.test(`${name}: mutated inputs are read as an ordinary parser reads them, or refused`, async (t) => {
    const random = seeded(1);
    const { true: taken, false: refused } = tally(await inParallel(INPUTS, 1, () => check(make(random), random)));
    t.ok(taken > INPUTS / 10 && refused > 10, `${taken} taken, ${refused} not`);
  });
}

t.test('oversized, deeply nested and slow requests are refused within a small heap', async (t) => {
  const config = saleConfig({ shop: await startShop(t), limits: { request_time: '2s', loop_lag: 'off' } });
  const gateway = await spawnGateway(t, config, { env: { NODE_OPTIONS: '--max-old-space-size=96' } });
  const typed = (type, body) => ({ user: 'a', body, headers: { 'content-type': `application/${type}` } });
  const cases = [
    ['too_large', typed('json', ' '.repeat(2 ** 20))],
    ['too_large', { headers: { cookie: 'x'.repeat(40_000) } }],
    ['too_large', typed('x-www-form-urlencoded', 'a&'.repeat(100_000))],
    ['bad_request', typed('json', '['.repeat(100_000) + ']'.repeat(100_000))],
    ['bad_request', typed('x-www-form-urlencoded', `sku${'[a]'.repeat(80_000)}=1`)],
    ['too_large', typed('json', `[${'[],'.repeat(80_000)}[]]`)],
  ];
  const slow = await inParallel(200, 20, async () => {
    const { write, closed } = await rawConnection(t, gateway.url);
    write(`POST /orders HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\nCookie: ${'x'.repeat(8000)}\r\n\r\n{`);
    return { closed };
  });
  for (const [reason, options] of cases) {
    t.same(tally(await inParallel(20, 20, async () => (await gateway.send('/orders', options)).reason)), {
      [reason]: 20,
    });
  }
  await Promise.all(slow.map(({ closed }) => closed));
  t.equal((await buy(gateway, 'a')).status, 200);
});
