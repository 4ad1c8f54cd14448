import { startRedis } from './redis.js';
import { buy, saleConfig } from './sale.js';
import { until } from './wait.js';

/** A Redis and an empty database on `server`, and `saleConfig` for them. */
export async function recordedSale(t, server, options) {
  const [redis, database] = await Promise.all([startRedis(t), server.createDatabase()]);
  return { redis, database, config: saleConfig({ redis: redis.url, database: database.url, ...options }) };
}

const PASSING = ['store_unavailable', 'sale_frozen'];

/** The first answer to an order that is no passing refusal. */
export const buyPatiently = (gateway, user, options) =>
  until(async () => {
    const answer = await buy(gateway, user, options);
    return !PASSING.includes(answer.reason) && answer;
  }, 40_000);

/**
 * Orders as new buyers, each through the next gateway, until `isSold` says that the shop has had enough orders and every
 * gateway says that no unit is left. A unit whose commit was slow is held for a moment, so a refusal alone proves nothing.
 */
export async function sellOut(gateways, isSold) {
  let [buyer, refusals] = [0, 0];
  await until(async () => {
    for (refusals = 0; refusals < gateways.length; buyer++) {
      const { status } = await buyPatiently(gateways[buyer % gateways.length], `late${buyer}`);
      refusals = status === 200 ? 0 : refusals + 1;
    }
    return isSold();
  }, 40_000);
}

/** The states of a sale's claims in the database, and the units of each. */
export async function recordedUnits(database) {
  const rows = await database.query('select state, sum(quantity) as units from sluice_claims group by state');
  return Object.fromEntries(rows.map(({ state, units }) => [state, Number(units)]));
}
