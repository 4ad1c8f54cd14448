// Who wins a sale that one scalper attends with many identities, under each defence.
import { ME, startAccountShop } from '../test/support/accounts.js';
import { spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { figures, roomConfig } from '../test/support/room.js';
import { units } from '../test/support/sale.js';
import { inScope } from '../test/support/script.js';
import { fairShare, percent } from './fairness-shares.js';
import { Side } from './fairness-side.js';

/** Without a margin, a pass is as good as a unit, so only identities count and not speed. */
const ROOM = { rate: '100/s', pass: '30s', margin: 0 };

/** A hundredth of the default work, so that one core can solve for the whole crowd, which does not count as load. */
const CHALLENGE = { work: { min: 2000, max: 40_000 }, busy: '10000/s' };

/** `joinTime` is the milliseconds that are allowed for each buyer to join. */
export const DEFENCES = {
  nothing: { joinTime: 1 },
  challenge: { joinTime: 4, before: { challenge: CHALLENGE } },
  per_address: { joinTime: 1, room: { per_address: 20 } },
  accounts: { joinTime: 2, top: { account: { ...ME, rate: '5000/s' } } },
};

const BOOT_TIME = 10_000;

const addressOf = (network, number) => `${network}.${number >> 16}.${(number >> 8) & 255}.${number & 255}`;

const listOf = (length, make) => Array.from({ length }, (_, number) => make(number));

async function runSale(scope, { joinTime, before, room, top }, options) {
  const [redis, shop] = [await startRedis(scope), await startAccountShop(scope)];
  const startsAt = Date.now() + BOOT_TIME + (options.buyers + options.identities) * joinTime;
  const sale = { stock: options.units, starts_at: new Date(startsAt).toISOString() };
  const behindProxy = { trusted_proxies: ['127.0.0.1'] };
  const config = roomConfig({ shop, sale, redis: redis.url, room: { ...ROOM, ...room }, ...behindProxy, ...top });
  if (before) config.routes[0].chain.unshift(before);
  const gateway = await spawnGateway(scope, config);

  // The shop takes the session `ann.2` for one of ann's. So all of the scalper's are logged in, to a few accounts.
  const people = new Side(
    gateway.url,
    listOf(options.buyers, (number) => ({ session: `person${number}.1`, address: addressOf(10, number) })),
    { hesitation: 3000, hashes: Infinity },
  );
  const scalper = new Side(
    gateway.url,
    listOf(options.identities, (number) => ({
      session: `scalper${number % options.accounts}.${number}`,
      address: addressOf(172, number % options.addresses),
    })),
    { hesitation: 0, hashes: options.hashes },
  );
  scope.teardown(() => Promise.all([people.close(), scalper.close()]));

  await scalper.join();
  const { joined: places } = await figures(gateway);
  await people.join();
  const { joined } = await figures(gateway);
  if (Date.now() > startsAt) throw new Error('the sale began before all had joined; try a quieter machine');
  if (joined - places !== options.buyers) throw new Error(`only ${joined - places} people got a place`);
  await Promise.all([people.buy(), scalper.buy()]);

  const sold = (await units(gateway))[3];
  if (sold !== options.units || sold !== people.wins + scalper.wins) process.exitCode = 1;
  if (top?.account && Math.max(places, scalper.wins) > options.accounts) process.exitCode = 1;
  return {
    sold,
    "scalper's places": places,
    "scalper's units": scalper.wins,
    share: percent(scalper.wins / sold),
    'a fair draw of the places': fairShare(places / joined, sold),
    "scalper's hashes": scalper.hashes,
    "a person's hashes": Math.round(people.hashes / options.buyers),
  };
}

export async function compareDefences(options) {
  const sales = {};
  for (const name of options.defence ? [options.defence] : Object.keys(DEFENCES))
    sales[name] = await inScope((scope) => runSale(scope, DEFENCES[name], options));
  console.table(sales);
}
