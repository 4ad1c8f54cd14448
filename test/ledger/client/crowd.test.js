import t from 'tap';
import { spawnGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally } from '../../support/wait.js';

const STOCK = 200;
const BUYERS = 4000;

/** Every fourth buyer clicks twice, at once. `pick` chooses the gateway for a click. */
async function sale(t, workers, pick) {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const config = saleConfig({ shop, redis: redis.url, workers, sale: { stock: STOCK } });
  // The shop shares a busy event loop with the crowd, and Node accepts one connection in each turn of it.
  config.upstreams.shop.connections = 4;
  const gateways = await Promise.all([spawnGateway(t, config), spawnGateway(t, config)]);
  const clicks = await inParallel(BUYERS, 256, (buyer) =>
    Promise.all((buyer % 4 === 0 ? [0, 1] : [0]).map((click) => buy(pick(gateways, buyer + click), `buyer-${buyer}`))),
  );
  const sum = async (name, labels) =>
    (await gateways[0].metric(name, labels)) + (await gateways[1].metric(name, labels));
  const results = tally(clicks.flat().map(({ result }) => result));
  const scripts = await sum('sluice_store_calls_total', { op: 'claim' });
  t.comment(JSON.stringify({ results, scripts }));

  t.equal(shop.seen.length, STOCK, 'the shop gets one order for each unit');
  t.equal(new Set(shop.seen.map(({ user }) => user)).size, STOCK, 'each from another buyer');
  t.equal(results[200], STOCK);
  t.same(await units(gateways[1]), [0, 0, 0, STOCK]);
  t.equal(await sum('sluice_requests_total'), clicks.flat().length, 'every request is counted once');
  t.ok(scripts <= STOCK + 100 * 2 * workers + (results.limit_reached ?? 0), `${scripts} claim scripts`);

  const stats = await redis.call('INFO', 'commandstats');
  const evals = [...stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)].reduce(
    (all, [, calls]) => all + Number(calls),
    0,
  );
  t.ok(evals <= (await sum('sluice_store_calls_total')), 'Redis ran no script that the metric does not know of');
}

t.test('two gateways on one Redis sell exactly the stock', (t) => sale(t, 1, (gateways, click) => gateways[click % 2]));

t.test('with all traffic on one gateway, on two workers, no unit is stranded', (t) =>
  sale(t, 2, (gateways) => gateways[0]),
);
