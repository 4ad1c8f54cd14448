import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { buy, claimsIn, onBothLedgers, pay, saleConfig, settle, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const shop = await startShop(t);

onBothLedgers(t, 'a change that names what its sender saw is not made over a newer one', async (t, ledger) => {
  const gateway = await startGateway(t, saleConfig({ shop, on_success: 'hold', ...ledger }));
  const versionOf = (id) => until(async () => (await gateway.admin(`/v1/claims/${id}`)).json.claims?.[0].version);
  const { claim } = await buy(gateway, 'ann');
  const seen = await versionOf(claim);
  await pay(gateway, 'ann', { status: 500 });
  await until(async () => (await claimsIn(gateway, 'in_doubt')).length === 1);
  for (const [how, refund] of [['release'], ['release', true], ['cancel'], ['confirm']]) {
    const { json } = await settle(gateway, claim, how, { if_version: seen, refund });
    t.has(json, { status: 409, reason: 'changed', claim: { state: 'in_doubt' } }, how);
  }
  t.same(await units(gateway), [1, 0, 1, 0]);
  t.equal((await gateway.admin('/v1/orders/7/confirm', { json: { if_version: seen } })).status, 400);
  t.has((await settle(gateway, claim, 'release', { if_version: await versionOf(claim) })).json, { state: 'released' });

  const restock = async (json) => (await gateway.admin('/v1/sales/phone/restock', { json })).json;
  await gateway.admin('/v1/sales/phone/adjust', { json: { delta: -2, key: 'till' } });
  t.has(await restock({ stock: 5, if_stock: 2 }), { status: 409, reason: 'changed' });
  t.has(await restock({ stock: 3, if_stock: 0 }), { stock: 3 });
  t.equal((await gateway.admin('/v1/audit')).json.entries.length, 3, 'the refusals have no entry');
});
