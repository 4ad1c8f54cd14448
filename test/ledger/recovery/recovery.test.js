import { appendFileSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { runCommand } from '../../support/commands.js';
import { startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, claimsIn, pay, saleConfig, settle, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { until } from '../../support/wait.js';

// Most of a recovery is waiting.
t.jobs = 3;

const stateDirOf = ({ file }) => join(dirname(file), '.sluice');
const command = ({ file }, ...args) => runCommand(['sale', ...args, '-c', file]);
const answers = (gateway, user, result) => until(async () => (await buy(gateway, user)).result === result);
const freezes = (gateway) => until(() => gateway.metric('sluice_sale_frozen'));

/** Two gateways with a state_dir each. Between them they have one sold unit, one hold and one doubt, of five. */
async function midSale(t) {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const config = saleConfig({ shop, redis: redis.url, on_success: 'hold', sale: { stock: 5 }, recovery: 'manual' });
  const [a, b] = [await startGateway(t, config), await startGateway(t, config)];
  await redis.call('SAVE');
  await buy(a, 'holder');
  await buy(a, 'doubter');
  await pay(a, 'doubter', { status: 500 });
  await buy(b, 'payer');
  await pay(b, 'payer');
  return { redis, shop, config, a, b };
}

const LOSSES = {
  FLUSHALL: (redis) => redis.call('FLUSHALL'),
  'a restart from an old snapshot': (redis) => redis.kill().then(() => redis.start()),
  'the loss of one key': (redis) => redis.call('DEL', 'sluice:{phone}:buyers'),
};

for (const [name, lose] of Object.entries(LOSSES)) {
  t.test(`after ${name}, the sale is frozen everywhere until it is rebuilt from the journals`, async (t) => {
    const { redis, a, b, shop } = await midSale(t);
    const orders = shop.seen.length;
    await lose(redis);
    for (const gateway of [a, b]) await answers(gateway, 'new', 'sale_frozen');
    t.equal((await pay(a, 'holder')).reason, 'sale_frozen');
    t.match(a.logged(/sluice sale recover phone/), [{ level: 'error' }]);
    await b.stop();
    const restarted = await startGateway(t, b.file);
    t.equal((await buy(restarted, 'new')).reason, 'sale_frozen', 'a restart refills nothing');
    t.equal(shop.seen.length, orders);
    t.match(await command(a, 'open', 'phone'), { code: 1, stderr: /not new/ });

    t.match(await command(a, 'recover', 'phone'), {
      code: 0,
      stdout: /recovered: 3 claims, from the journals of 2 gateways/,
    });
    t.same(await units(restarted), [2, 1, 1, 1]);
    await answers(a, 'payer', 'limit_reached');
    await answers(restarted, 'new', 200);
    t.equal((await pay(restarted, 'holder')).status, 200);
    t.match(await command(a, 'audit', 'phone'), { code: 0 });
  });
}

t.test('a rollback is noticed even when others have taken the sequence past the lost events', async (t) => {
  const { redis, a, b, config } = await midSale(t);
  await Promise.all([a.stop(), b.stop()]);
  await redis.kill();
  await redis.start();
  const stranger = await startGateway(t, config);
  for (let click = 0; click < 10; click++) await buy(stranger, 'x', { status: 409 });
  await buy(stranger, 'x');

  const back = await startGateway(t, a.file);
  t.equal((await buy(back, 'new')).reason, 'sale_frozen');
  await freezes(stranger);
  t.match(await command(a, 'recover', 'phone', '--journal', stateDirOf(b), '--complete'), { code: 0 });
  t.same(await units(back), [1, 2, 1, 1], 'both histories are kept');
});

t.test('a gateway that cannot be heard from is named, until its journal is supplied', async (t) => {
  const { redis, a, b } = await midSale(t);
  await b.stop();
  appendFileSync(join(stateDirOf(b), 'journal/phone/000001.jsonl'), '{"op":"cla');
  await redis.call('FLUSHALL');
  const refused = await command(a, 'recover', 'phone', '--wait', '1s');
  t.match(refused, { code: 1, stdout: readFileSync(join(stateDirOf(b), 'journal/gateway.id'), 'utf8').trim() });
  t.equal((await buy(a, 'new')).reason, 'sale_frozen');
  t.match(await command(a, 'recover', 'phone', '--journal', dirname(b.file)), {
    code: 1,
    stderr: /holds no journal of phone/,
  });
  t.match(await command(a, 'recover', 'phone', '--journal', stateDirOf(b)), { code: 0 });
  t.same(await units(a), [2, 1, 1, 1]);
});

t.test("--sold takes the shop's count for a lost journal, and keeps the known holds and doubts", async (t) => {
  const { redis, a, b } = await midSale(t);
  await b.stop();
  rmSync(stateDirOf(b), { recursive: true });
  await redis.call('FLUSHALL');
  const recovered = await command(a, 'recover', 'phone', '--sold', '1', '--wait', '1s', '--json');
  t.match(JSON.parse(recovered.stdout), { state: 'open', total: 5, available: 2, held: 1, in_doubt: 1, sold: 1 });
  await until(async () => (await pay(a, 'holder')).status === 200);
  t.match(
    await command(a, 'recover', 'phone', '--sold', '0'),
    { code: 0, stdout: /not frozen/ },
    'a repeat frees nothing',
  );
  t.same(await units(a), [2, 0, 1, 2]);

  await redis.call('FLUSHALL');
  t.match(await command(a, 'recover', 'phone', '--wait', '1s'), { code: 1 }, 'the lost journal is missed again');
});

t.test('an order that is under way at the loss is settled after the recovery, and terms survive it', async (t) => {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url, recovery: 'manual' }));
  const order = buy(gateway, 'a', { hang: true });
  await until(() => shop.hanging[0]);
  await command(gateway, 'restock', 'phone', '7');
  await command(gateway, 'pause', 'phone');
  await units(gateway);
  await redis.call('FLUSHALL');
  shop.hanging[0].end();
  t.equal((await settle(gateway, (await order).claim, 'release')).status, 503);
  await command(gateway, 'recover', 'phone');
  await until(async () => (await claimsIn(gateway, 'sold')).length);
  t.match((await gateway.admin('/v1/sales/phone')).json, { state: 'paused', total: 7, available: 6, sold: 1 });
});

t.test('a sale that should be under way, and that Redis has never heard of, waits to be opened', async (t) => {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const gateway = await startGateway(
    t,
    saleConfig({ shop, redis: redis.url, sale: { starts_at: '2020-01-01T00:00:00Z' }, recovery: 'manual' }),
  );
  t.equal((await buy(gateway, 'a')).reason, 'sale_frozen');
  t.equal(gateway.logged(/sluice sale open phone/).length, 1);
  t.match(await command(gateway, 'recover', 'phone'), { code: 1, stderr: /no journal knows of it/ });
  t.match(await command(gateway, 'open', 'phone'), { code: 0, stdout: /phone +open +2 +2/ });
  await answers(gateway, 'a', 200);
  t.match(await command(gateway, 'open', 'phone'), { code: 0, stdout: /open already.*phone +open +2 +1/s });
  const { entries } = (await gateway.admin('/v1/audit')).json;
  t.has(
    entries.findLast(({ action }) => action === 'sluice sale open'),
    { target: 'sale phone', ok: true, before: { frozen: true }, after: { frozen: false, stock: 2 } },
  );
});

t.test('a sale moves from the embedded ledger to Redis by a recovery, and not back', async (t) => {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const first = await startGateway(t, saleConfig({ shop }));
  await buy(first, 'a');
  await first.stop();
  const second = await startGateway(
    t,
    writeConfig(t, saleConfig({ shop, redis: redis.url, recovery: 'manual' }), dirname(first.file)),
  );
  t.equal((await buy(second, 'b')).reason, 'sale_frozen');
  await command(second, 'recover', 'phone');
  t.same(await units(second), [1, 0, 0, 1]);
  await second.stop();
  await t.rejects(
    startGateway(t, writeConfig(t, saleConfig({ shop }), dirname(first.file))),
    /share of a sale on Redis/,
  );
});
