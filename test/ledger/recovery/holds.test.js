import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { apply } from '../../support/editable.js';
import { sluice, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, pay, saleConfig, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

/** Several times what one step of the store expires. */
const STOCK = 1000;

t.test('holds that lapsed, and whose units others hold, cannot be paid after a recovery', async (t) => {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const config = (hold) =>
    saleConfig({
      shop,
      redis: redis.url,
      watch: 'off',
      recovery: 'manual',
      on_success: 'hold',
      sale: { stock: STOCK, hold },
    });
  const gateway = await startGateway(t, config('1s'));
  const everyoneBuys = (group) =>
    inParallel(STOCK, 32, (index) => until(async () => (await buy(gateway, `${group}-${index}`)).status === 200));
  await everyoneBuys('first');
  await until(async () => (await units(gateway))[0] === STOCK, 60_000);
  await apply(gateway, config('1h'));
  await everyoneBuys('second');
  await redis.call('FLUSHALL');
  await until(() => gateway.metric('sluice_sale_frozen'));

  // The holds that lapsed last are the last that a sweep would reach.
  const payments = inParallel(32, 32, async (index) => {
    for (;;) {
      const { result } = await pay(gateway, `first-${STOCK - 1 - index}`);
      if (result !== 'sale_frozen' && result !== 'store_unavailable') return result;
      await sleep(5);
    }
  });
  const { stdout } = await sluice(['sale', 'recover', 'phone', '--json', '-c', gateway.file]);
  t.match(JSON.parse(stdout), { total: STOCK, available: 0, held: STOCK, sold: 0 });
  t.same(new Set(await payments), new Set(['hold_expired']));
  t.equal((await pay(gateway, 'second-0')).status, 200);
  t.match(await sluice(['sale', 'audit', 'phone', '-c', gateway.file]), { code: 0 });
});
