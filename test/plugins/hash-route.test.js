import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, tally } from '../support/wait.js';

const down = new Set();
const shops = await Promise.all(
  [0, 1, 2].map((index) =>
    startShop(t, (_seen, response) => response.writeHead(down.has(index) ? 503 : 200).end(`${index}`)),
  ),
);
const servers = shops.map(({ url }) => url);

const start = (t, servers, chain, options) => startGateway(t, { upstreams: { shop: { servers } }, chain }, options);
const homes = (gateway) => inParallel(300, 10, async (user) => (await gateway.send('/', { user })).text);
const moved = (before, after) => new Set(before.filter((home, user) => home !== after[user]));

t.test('a buyer stays on one server, on every gateway, and when a server leaves, only its buyers move', async (t) => {
  const before = await homes(await start(t, servers, ['hash-route']));
  t.equal(Object.values(tally(before)).filter((users) => users > 40).length, 3);
  t.same(await homes(await start(t, servers.toReversed(), [{ 'hash-route': { by: 'cookie.sid' } }])), before);
  t.same(moved(before, await homes(await start(t, servers.slice(0, 2), ['hash-route']))), new Set(['2']));
});

const breaker = { 'circuit-breaker': { min_requests: 3, window: '1s' } };

for (const chain of [
  ['hash-route', breaker],
  [breaker, 'hash-route'],
]) {
  t.test(
    `with the breaker at place ${chain.indexOf(breaker)}, a failing server's buyers move, and come back`,
    async (t) => {
      const clock = manualClock();
      const gateway = await start(t, servers, chain, { clock });
      const before = await homes(gateway);
      clock.advance(2000);
      down.add(1);
      await homes(gateway);
      const during = await homes(gateway);
      t.same(moved(before, during), new Set(['1']));
      t.same(new Set(during), new Set(['0', '2']));
      down.clear();
      clock.advance(5000);
      await homes(gateway);
      t.same(await homes(gateway), before);
    },
  );
}
