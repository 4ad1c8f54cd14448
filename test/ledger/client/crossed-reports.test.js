// Payments and cancellations that overlap, or wait for Redis.
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { sluice, spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, onBothLedgers, pay, units } from '../../support/sale.js';
import { callback, hook, settleConfig, startOrderShop, stateOf } from '../../support/settle.js';
import { manualClock, until } from '../../support/wait.js';

const DURABLE = { args: ['--appendonly', 'yes', '--appendfsync', 'always'] };
const HANG = { 'x-hang': 1 };

const reaches = (gateway, state) => until(async () => (await stateOf(gateway, 'a')) === state);
const isUp = async (gateway, up) => (await gateway.metric('sluice_store_up')) === Number(up);

/** A sale of one unit, which the buyer `a` holds. */
async function oneHold(t, { sale, start = startGateway, clock, ...more }) {
  const shop = await startOrderShop(t);
  const config = settleConfig({ shop, sale: { stock: 1, ...sale }, ...more });
  const gateway = await start(t, config, { clock });
  await buy(gateway, 'a');
  return { shop, config, gateway };
}

/** Sends a callback, and returns what makes the shop answer it. */
async function slowCallback({ shop, gateway }, status, at) {
  const answered = callback(gateway, 'a', status, HANG, at);
  await until(() => shop.hanging.length > 0);
  const response = shop.hanging.pop();
  return (text) => response.end(text) && answered;
}

onBothLedgers(
  t,
  'an older cancellation does not end the doubt of a payment, and a later one does',
  async (t, ledger) => {
    const { gateway } = await oneHold(t, ledger);
    await callback(gateway, 'a', 'paid', { 'x-status': 500 }, 200);
    await hook(gateway, 'a', 'cancelled', 100);
    t.same(await units(gateway), [0, 0, 1, 0]);
    await hook(gateway, 'a', 'cancelled', 300);
    t.same(await units(gateway), [1, 0, 0, 0]);
  },
);

for (const [cancelledAt, answer, state] of [
  [100, 'success', 'sold'],
  [100, 'rejected', 'released'],
  [300, 'success', 'released'],
]) {
  onBothLedgers(
    t,
    `a cancellation at ${cancelledAt} waits for a payment at 200, and after ${answer} the claim is ${state}`,
    async (t, ledger) => {
      const sale = await oneHold(t, ledger);
      const finish = await slowCallback(sale, 'paid', 200);
      await hook(sale.gateway, 'a', 'cancelled', cancelledAt);
      t.equal((await buy(sale.gateway, 'rival')).result, 'all_held');
      await finish(answer);
      t.equal(await stateOf(sale.gateway, 'a'), state);
    },
  );
}

onBothLedgers(t, 'a cancellation that the shop is slow to answer does not undo a later payment', async (t, ledger) => {
  const sale = await oneHold(t, ledger);
  const finish = await slowCallback(sale, 'cancelled');
  await sleep(50);
  await callback(sale.gateway, 'a');
  await finish('success');
  t.equal(await stateOf(sale.gateway, 'a'), 'sold');
});

t.test('a checkout does not revive an order that was cancelled after its hold lapsed', async (t) => {
  const clock = manualClock();
  const { gateway } = await oneHold(t, { clock, checkout: { order: 'query.order' } });
  clock.advance(3_600_000);
  await hook(gateway, 'a', 'cancelled');
  t.equal((await gateway.send('/pay?order=order-a', { user: 'a', json: {} })).result, 'hold_expired');
});

t.test('a dated cancellation that waited does not undo a payment without a date that came later', async (t) => {
  const redis = await startRedis(t, DURABLE);
  const { gateway, config } = await oneHold(t, { redis: redis.url });
  await redis.kill();
  await callback(gateway, 'a', 'cancelled', {}, 100);
  await gateway.stop();
  await redis.start();
  const other = await startGateway(t, config);
  await callback(other, 'a');
  const again = await startGateway(t, gateway.file);
  await until(async () => (await again.metric('sluice_settlements_pending')) === 0);
  t.equal(await stateOf(other, 'a'), 'sold');
});

t.test('a callback that begins during an outage keeps its hold once Redis is back', async (t) => {
  const redis = await startRedis(t, DURABLE);
  const sale = await oneHold(t, { redis: redis.url, sale: { hold: '200ms' } });
  await redis.kill();
  await until(() => isUp(sale.gateway, false));
  const finish = await slowCallback(sale, 'paid');
  await sleep(200);
  await redis.start();
  await until(() => isUp(sale.gateway, true));
  t.equal((await buy(sale.gateway, 'rival')).result, 'all_held');
  await finish('success');
  t.ok(await reaches(sale.gateway, 'sold'));
});

t.test("a checkout's payment that waited does not outdate a cancellation that came after it", async (t) => {
  const redis = await startRedis(t, DURABLE);
  const { gateway, shop } = await oneHold(t, { redis: redis.url });
  const paying = pay(gateway, 'a', { hang: true });
  await until(() => shop.hanging.length > 0);
  await redis.kill();
  shop.hanging[0].end();
  await paying;
  await callback(gateway, 'a', 'cancelled');
  await redis.start();
  t.ok(await reaches(gateway, 'released'));
});

t.test('a cancelled order is not forgotten among 100,000 released claims', async (t) => {
  const redis = await startRedis(t);
  const { gateway } = await oneHold(t, { redis: redis.url });
  // In small parts, since the gateway takes a Redis that one long command blocks for a Redis that is down.
  for (let part = 0; part < 100; part++) {
    const members = Array.from({ length: 1000 }, (_, index) => [0, `released:phone.z${part}-${index}`]);
    await redis.call('ZADD', 'sluice:{phone}:index', ...members.flat());
  }
  await hook(gateway, 'a', 'cancelled', 100);
  await buy(gateway, 'rival');
  t.match((await hook(gateway, 'a', 'paid', 200)).json.claims, [{ state: 'refund_due' }]);
});

t.test("a recovery applies the payments that are pending in an absent gateway's folder", async (t) => {
  const redis = await startRedis(t);
  const { gateway, config } = await oneHold(t, {
    redis: redis.url,
    sale: { hold: '200ms' },
    start: spawnGateway,
    recovery: 'manual',
  });
  const other = await startGateway(t, config);
  await redis.kill();
  await callback(gateway, 'a');
  await gateway.kill();
  await redis.start();
  const journal = ['--journal', join(dirname(gateway.file), '.sluice')];
  await sluice(['sale', 'recover', 'phone', '-c', other.file, '--complete', ...journal]);
  t.same(await units(other), [0, 0, 0, 1]);
});

t.test("the shop's count includes a pending payment once, and --paused keeps buyers out", async (t) => {
  const redis = await startRedis(t);
  const { gateway } = await oneHold(t, { redis: redis.url, sale: { stock: 3 }, recovery: 'manual' });
  await redis.kill();
  await callback(gateway, 'a');
  await redis.start();
  await sluice(['sale', 'recover', 'phone', '-c', gateway.file, '--sold', '1', '--paused']);
  await until(async () => (await gateway.metric('sluice_settlements_pending')) === 0);
  t.same(await units(gateway), [2, 0, 0, 1]);
  t.equal((await buy(gateway, 'rival')).result, 'switched_off');
});

onBothLedgers(
  t,
  'a cancellation waits for a callback that is retried while its claim is in doubt',
  async (t, ledger) => {
    const sale = await oneHold(t, ledger);
    await callback(sale.gateway, 'a', 'paid', { 'x-status': 500 });
    const finish = await slowCallback(sale, 'paid');
    await hook(sale.gateway, 'a', 'cancelled');
    t.equal((await buy(sale.gateway, 'rival')).result, 'all_held');
    await finish('success');
    t.equal(await stateOf(sale.gateway, 'a'), 'sold');
  },
);

onBothLedgers(t, 'the date of a rejected callback does not outdate a cancellation', async (t, ledger) => {
  const { gateway } = await oneHold(t, ledger);
  await callback(gateway, 'a', 'paid', { 'x-status': 500 }, 200);
  await callback(gateway, 'a', 'paid', { 'x-say': 'no' }, 999);
  await hook(gateway, 'a', 'cancelled', 300);
  t.same(await units(gateway), [1, 0, 0, 0]);
});

t.test('a later cancellation that waited for a callback takes effect after a crash', async (t) => {
  const { gateway, shop } = await oneHold(t, { start: spawnGateway });
  callback(gateway, 'a', 'paid', HANG, 200).catch(() => {});
  await until(() => shop.hanging.length > 0);
  await hook(gateway, 'a', 'cancelled', 300);
  await gateway.kill();
  t.ok(await reaches(await startGateway(t, gateway.file), 'released'));
});

for (const [answer, isCancelled, state] of [
  ['success', true, 'sold'],
  ['rejected', true, 'released'],
  ['rejected', false, 'held'],
]) {
  t.test(
    `a callback spans a recovery${isCancelled ? ' and a cancellation' : ''}, and ${answer} leaves it ${state}`,
    async (t) => {
      const redis = await startRedis(t);
      const sale = await oneHold(t, { redis: redis.url });
      const { gateway } = sale;
      await redis.kill();
      await until(() => isUp(gateway, false));
      const finish = await slowCallback(sale, 'paid');
      if (isCancelled) await hook(gateway, 'a', 'cancelled');
      await redis.start();
      await sluice(['sale', 'recover', 'phone', '-c', gateway.file, '--complete']);
      await until(async () => (await buy(gateway, 'rival')).result === 'all_held');
      await finish(answer);
      t.ok(await reaches(gateway, state));
    },
  );
}
