import t from 'tap';
import { importSales, removeSale } from '../support/catalogue.js';
import { saleCommands } from '../support/commands.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

// Most of a recovery's time is its wait for the gateways.
t.jobs = 2;

const shop = await startShop(t);
const configOf = (t, redis) =>
  writeConfig(t, saleConfig({ shop, redis: redis.url, sales: undefined, recovery: 'manual' }));
const PROGRAMME = Array.from({ length: 30 }, (_, at) => ({ name: `s${at}`, sku: `p${at}`, stock: 2 }));
const sells = (gateway, user, sku) => until(async () => (await buy(gateway, user, { sku })).status === 200);

t.test('sales that no journal knows are reported together, and reopen only with --complete', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, configOf(t, redis));
  const { run } = saleCommands(gateway.file);
  await importSales(gateway, PROGRAMME);
  await sells(gateway, 'a', 'p0');
  await removeSale(gateway, 's0');
  await run('archive', 's0');
  await gateway.stop();
  await redis.call('FLUSHALL');
  const restarted = await startGateway(t, gateway.file);
  await until(async () => (await buy(restarted, 'a', { sku: 'p1' })).reason === 'sale_frozen');

  t.match(await run('list', '--csv'), { code: 1, stdout: /^$/, stderr: /some sales are frozen/ });
  t.match(await run('audit', '--all'), { code: 1, stdout: /Frozen, and not audited: s0, / });
  const { code, stdout } = await run('recover', '--all', '--wait', '30s');
  t.equal(code, 1);
  t.match(stdout, /\ns1, s10, .* and 19 more stay frozen.\n {2}No journal at hand.*\nRecovered 1 of 30 /);
  t.notMatch(stdout, /no known claim/, 'an archived sale has no claims to lose');
  t.match(await run('recover', '--all', '--complete', '--wait', '30s'), {
    code: 0,
    stdout: /^Reopened with the catalogue's stock.* and 19 more\nRecovered 29 of 29 frozen sales.\n$/,
  });
  for (const user of ['a', 'b']) await sells(restarted, user, 'p1');
  t.equal((await buy(restarted, 'c', { sku: 'p1' })).reason, 'sold_out');
});

t.test('--complete does not pass over a running gateway that has not answered', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, configOf(t, redis));
  await importSales(gateway, PROGRAMME);
  await sells(gateway, 'a', 'p0');
  const { run } = saleCommands(configOf(t, redis));
  await gateway.stop();
  await redis.call('DEL', ...(await redis.call('KEYS', '*{s0}*')));

  // A gateway that follows the catalogue, and is too busy to answer.
  const [workers] = await redis.call('KEYS', '*:v1:workers');
  const worker = () => JSON.stringify({ until: Date.now() + 7000, seq: 1, file: 'none' });
  const presence = setInterval(() => redis.call('HSET', workers, 'busy/0', worker()), 200);
  const result = await run('recover', '--all', '--complete', '--wait', '1ms').finally(() => clearInterval(presence));
  t.match(result, { code: 1, stdout: /^s0 stays frozen.\n {2}A running gateway has not handed over its journal/ });
});
