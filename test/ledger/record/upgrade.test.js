import { dirname } from 'node:path';
import t from 'tap';
import { runCommand } from '../../support/commands.js';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { buy, onBothLedgers, pay, saleConfig, settle, units } from '../../support/sale.js';
import { hook, settleConfig, startOrderShop, stateOf } from '../../support/settle.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

const cli = await releasedCli();

const claimsOf = async (gateway) => (await gateway.admin('/v1/sales/phone/claims?limit=1000')).json.claims;

/** Has the last release leave a claim in each state that needs no waiting, and kills it. */
async function leftByRelease(t, ledger) {
  const shop = await startShop(t);
  const config = saleConfig({ shop, ...ledger, on_success: 'hold', sale: { stock: 5, hold: '1h' } });
  const old = await spawnGateway(t, config, { cli });
  for (const buyer of ['held', 'sold', 'in_doubt', 'refunded']) await buy(old, buyer);
  await buy(old, 'released', { status: 400 });
  await pay(old, 'refunded');
  const [{ id }] = (await claimsOf(old)).filter(({ state }) => state === 'sold');
  await settle(old, id, 'release', { refund: true });
  await pay(old, 'sold');
  await pay(old, 'in_doubt', { status: 500 });
  const claims = await claimsOf(old);
  t.same(tally(claims.map(({ state }) => state)), { held: 1, in_doubt: 1, refunded: 1, released: 1, sold: 1 });
  const exported = (await runCommand(['sale', 'export', 'phone', '-c', old.file], { cli })).stdout;
  await old.kill();
  return { file: old.file, claims, exported };
}

onBothLedgers(t, 'a sale that the last release left opens whole, and goes on', async (t, ledger) => {
  const { file, claims, exported } = await leftByRelease(t, ledger);
  const { stdout } = await runCommand(['sale', 'export', 'phone', '-c', file]);
  t.equal(stdout.replace(/,(sku)?$/gm, ''), exported, 'the export has gained a last column');
  const gateway = await startGateway(t, file);
  t.same(
    await claimsOf(gateway),
    claims.map((claim) => ({ ...claim, sku: null, refunded_units: 0 })),
  );
  t.equal((await pay(gateway, 'held')).status, 200);
  t.same(tally(await inParallel(3, 1, async (user) => (await buy(gateway, `${user}`)).result)), {
    200: 2,
    all_held: 1,
  });
  t.equal((await runCommand(['sale', 'audit', 'phone', '-c', file])).code, 0);
});

onBothLedgers(
  t,
  'a sale that the last release left joins the catalogue, even if no file lists it',
  async (t, ledger) => {
    const { file, claims } = await leftByRelease(t, ledger);
    const config = saleConfig({ shop: await startShop(t), ...ledger, on_success: 'hold', sales: undefined });
    const gateway = await startGateway(t, writeConfig(t, config, dirname(file)));
    t.match(await buy(gateway, 'passer-by'), { status: 200, claim: undefined });
    t.match(await pay(gateway, 'held'), { status: 200, claim: claims.find(({ state }) => state === 'held').id });
    t.same(await units(gateway), [2, 0, 1, 2]);
  },
);

t.test('the journal of the last release rebuilds a lost Redis', async (t) => {
  const redis = await startRedis(t);
  const { file } = await leftByRelease(t, { redis: redis.url });
  await redis.call('FLUSHALL');
  const gateway = await startGateway(t, file);
  t.equal((await runCommand(['sale', 'recover', 'phone', '-c', file, '--complete'])).code, 0);
  t.same(await units(gateway), [2, 1, 1, 1]);
});

t.test('a gateway of the last release sells exactly the stock beside a new one', async (t) => {
  const [shop, redis] = await Promise.all([startShop(t), startRedis(t)]);
  const config = saleConfig({ shop, redis: redis.url, on_success: 'hold', sale: { stock: 60, hold: '1h' } });
  const gateways = await Promise.all([spawnGateway(t, config, { cli }), startGateway(t, config)]);
  const results = await inParallel(200, 10, async (user) => {
    const held = await buy(gateways[user % 2], `${user}`, user % 7 === 0 ? { status: 400 } : {});
    return held.status === 200 && (await pay(gateways[Math.floor(user / 2) % 2], `${user}`)).status;
  });
  t.equal(tally(results)[200], 60);
  for (const gateway of gateways) t.same(await units(gateway), [0, 0, 0, 60]);
  t.equal((await runCommand(['sale', 'audit', 'phone', '-c', gateways[0].file], { cli })).code, 0);
});

t.test('early news counts even if a gateway of the last release names the order', async (t) => {
  const [shop, redis] = await Promise.all([startOrderShop(t), startRedis(t)]);
  const config = settleConfig({ shop, redis: redis.url });
  const withoutSettle = { ...config, routes: config.routes.slice(2) };
  const [old, gateway] = await Promise.all([spawnGateway(t, withoutSettle, { cli }), startGateway(t, config)]);
  await hook(gateway, 'a', 'paid');
  await buy(old, 'a');
  t.ok(await until(async () => (await stateOf(old, 'a')) === 'sold'));
  await hook(gateway, 'a', 'cancelled');
  t.same(await units(old), [2, 0, 0, 0]);
});
