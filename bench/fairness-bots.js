// Who wins a sale that fast bots attend, each with one identity, with a waiting room and without.
import { spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { figures, roomConfig } from '../test/support/room.js';
import { saleConfig, units } from '../test/support/sale.js';
import { inScope } from '../test/support/script.js';
import { startShop } from '../test/support/shop.js';
import { BOT_SHARE, Crowd } from './fairness-crowd.js';
import { fairShare, percent } from './fairness-shares.js';

const ROOM = { rate: '100/s', pass: '10s', margin: '25%' };

/** Milliseconds for the gateway to start, and then for each buyer to join. */
const BOOT_TIME = 3000;
const JOIN_TIME = 0.5;

async function scriptCalls(redis) {
  const lines = (await redis.call('INFO', 'commandstats')).matchAll(/^cmdstat_eval(?:sha)?:calls=(\d+)/gm);
  return [...lines].reduce((sum, [, calls]) => sum + Number(calls), 0);
}

async function runSale(scope, withRoom, options) {
  const [redis, shop] = [await startRedis(scope), await startShop(scope)];
  const startsAt = Date.now() + BOOT_TIME + (withRoom ? options.buyers * JOIN_TIME : 0);
  const sale = { stock: options.units, starts_at: new Date(startsAt).toISOString() };
  const terms = { shop, sale, redis: redis.url, on_success: 'hold' };
  const gateway = await spawnGateway(scope, withRoom ? roomConfig({ ...terms, room: ROOM }) : saleConfig(terms));
  const crowd = new Crowd(gateway.url, { ...options, startsAt });
  scope.teardown(() => crowd.close());

  await (withRoom ? crowd.queue() : crowd.rush());
  const { people, bots } = crowd;
  const requests = people.requests + bots.requests;
  const { drawn, admitted } = withRoom ? await figures(gateway) : {};
  return {
    sold: (await units(gateway))[3],
    'bot wins': bots.wins,
    ...(withRoom && { drawn, admitted, 'no-shows': people.noShows + bots.noShows }),
    requests,
    'bot:person': Math.round(bots.requests / bots.members.length / (people.requests / people.members.length)),
    'Redis calls': await scriptCalls(redis),
    ...(withRoom && { "room's": await gateway.metric('sluice_room_store_calls_total') }),
    ...(withRoom && { 'slowest poll, ms': Math.max(people.poller.slowest, bots.poller.slowest) }),
    seconds: Math.round((Date.now() - startsAt) / 1000),
  };
}

export async function compareBots(options) {
  for (const withRoom of options.onlyRoom ? [true] : [false, true]) {
    const sales = [];
    for (let run = 0; run < options.runs; run++)
      sales.push(await inScope((scope) => runSale(scope, withRoom, options)));
    const total = (name) => sales.reduce((sum, sale) => sum + sale[name], 0);
    const share = total('bot wins') / total('sold');
    console.log(`\n${withRoom ? 'With' : 'Without'} the room`);
    console.table(sales);
    console.log(`Bots won ${percent(share)}. 19 fair draws in 20 give them ${fairShare(BOT_SHARE, total('sold'))}.`);
    if (sales.some(({ sold }) => sold !== options.units)) process.exitCode = 1;
  }
}
