// A burst of winners through two gateways, and the pace at which the shop gets them. docs/queue.md has the figures.
import { Command } from 'commander';
import { spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { buy, claimsIn, saleConfig } from '../test/support/sale.js';
import { inScope, whole } from '../test/support/script.js';
import { startShop } from '../test/support/shop.js';
import { inParallel, tally, until } from '../test/support/wait.js';

const { winners, rate } = new Command('node bench/queue.js')
  .option('--winners <count>', 'orders that arrive at once', whole, 2000)
  .option('--rate <count>', 'deliveries a second', whole, 100)
  .parse()
  .opts();

async function drain(scope, kills) {
  const times = [];
  const shop = await startShop(scope, (_seen, response) => {
    times.push(performance.now());
    setTimeout(() => response.end(), 40);
  });
  const { url: redis } = await startRedis(scope);
  const config = saleConfig({
    shop,
    redis,
    timeout: '5s',
    sale: { stock: winners },
    gate: { queue: { rate: `${rate}/s` } },
  });
  const [first, second] = await Promise.all([spawnGateway(scope, config), spawnGateway(scope, config)]);
  const answers = await inParallel(winners, 500, (user) => buy(user % 2 ? first : second, user));
  const patience = 60_000 + (2000 * winners) / rate;
  await until(() => shop.seen.length >= winners / 2, patience);
  if (kills) await first.kill();
  const sale = async () => (await second.admin('/v1/sales/phone')).json;
  await until(async () => (await sale()).queued === 0, patience);
  const got = new Set(shop.seen.map(({ headers }) => headers['sluice-claim']));
  const doubts = new Set((await claimsIn(second, 'in_doubt')).map(({ id }) => id));
  return {
    accepted: tally(answers.map(({ result }) => result))[202],
    'orders/s': Number(((1000 * (times.length - 1)) / (times.at(-1) - times[0])).toFixed(1)),
    sold: (await sale()).sold,
    in_doubt: doubts.size,
    twice: shop.seen.length - got.size,
    missing: answers.filter(({ claim }) => !got.has(claim) && !doubts.has(claim)).length,
  };
}

console.table({
  'both gateways live': await inScope((scope) => drain(scope, false)),
  'one is killed half way': await inScope((scope) => drain(scope, true)),
});
process.exit();
