import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { importSales, removeSale } from '../support/catalogue.js';
import { csvFile, saleCommands } from '../support/commands.js';
import { startGateway } from '../support/gateway.js';
import { addSales, notify, order, programmeConfig, reaches } from '../support/programme.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const shop = await startShop(t, ({ headers, user }, response) =>
  response
    .writeHead(Number(headers['x-status'] ?? 200), { 'content-type': 'application/json' })
    .end(`{"id":"${user}"}`),
);

onBothLedgers(t, "the shop's orders settle the doubts that they decide, and no others", async (t, ledger) => {
  const gate = { success: { status: 200, order: 'id' } };
  const gateway = await startGateway(t, saleConfig({ shop, ...ledger, gate, sales: undefined }));
  const { run, json } = saleCommands(gateway.file);
  await importSales(gateway, [{ name: 'morning', sku: '42', stock: 5 }]);
  await buy(gateway, '0099');
  await removeSale(gateway, 'morning');
  await importSales(gateway, [{ name: 'noon', sku: '42', stock: 5 }]);
  await buy(gateway, '100');
  for (const user of ['paid', 'failed', 'absent']) await buy(gateway, user, { status: 500 });
  await until(async () => (await units(gateway, 'noon'))[2] === 3);
  const claimOf = (user) => shop.seen.findLast((seen) => seen.user === user).headers['sluice-claim'];

  const rows = ['99,Completed,42,', '100,Completed,42,', `101,Processing,42,${claimOf('paid')}`];
  const file = csvFile(t, 'Order Number,Order Status,SKU,Sluice-Claim', ...rows, `102,Failed,42,${claimOf('failed')}`);
  const report = await run('reconcile', 'noon', file);
  t.match(report, { code: 1, stdout: /101 +4 +the order is "Processing": --apply will confirm it/ });
  t.match(report.stdout, /\nnoon: 3 claims found in the file's 4 orders; 3 differences; --apply settles 2\.\n$/);
  t.same(await units(gateway, 'noon'), [1, 0, 3, 1], 'without --apply nothing changes');

  const { differences } = await json('reconcile', 'noon', file, '--apply');
  t.same(Object.fromEntries(differences.map(({ claim, settled }) => [claim, settled])), {
    [claimOf('paid')]: true,
    [claimOf('failed')]: true,
    [claimOf('absent')]: false,
  });
  t.same(await units(gateway, 'noon'), [2, 0, 1, 2]);
  const { entries } = (await gateway.admin('/v1/audit')).json;
  const paid = claimOf('paid');
  t.has(
    entries.find(({ target }) => target === `claim ${paid}`),
    {
      action: 'sluice sale reconcile',
      before: { [paid]: { state: 'in_doubt' } },
      after: { [paid]: { state: 'sold' } },
    },
  );

  await gateway.stop();
  t.match(await run('reconcile', 'morning', file), { code: 0, stdout: /1 claim found .*; 0 differences/ });
  t.match((await run('export', 'morning')).stdout, ',0099,');
  t.match((await run('export', 'morning', '--spreadsheet')).stdout, ",'0099,");
});

onBothLedgers(t, 'an order that had failed before a payment in doubt frees nothing', async (t, ledger) => {
  const gateway = await startGateway(t, programmeConfig({ shop, ...ledger }));
  await addSales(gateway, { pen: {} });
  for (const user of ['a', 'b']) await order(gateway, user, 'pen');
  const file = csvFile(t, 'order,status,sku', 'a,failed,pen', 'b,failed,pen');
  // A file's time is trusted to a second.
  await sleep(1100);
  await pay(gateway, 'a', { status: 500 });
  await notify(gateway, 'b', 'paid', { headers: { 'x-status': 500 } });
  for (const id of ['a', 'b']) await reaches(gateway, 'pen', id, 'in_doubt');
  const { differences } = await saleCommands(gateway.file).json('reconcile', 'pen', file, '--apply');
  t.match(differences, Array(2).fill({ settled: false, detail: /older than the doubt/ }));
});
