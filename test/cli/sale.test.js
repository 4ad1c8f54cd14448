import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { runCommand } from '../support/commands.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, pay, saleConfig, settle, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { inParallel, until } from '../support/wait.js';

const shop = await startShop(t);
const answers = (gateway, user, result) => until(async () => (await buy(gateway, user)).result === result);

async function start(t, ledger, sale) {
  const redis = ledger === 'redis' ? await startRedis(t) : undefined;
  const config = saleConfig({ shop, redis: redis?.url, on_success: 'hold', sale });
  const gateway = await startGateway(t, config);
  const run = (...args) => runCommand(['sale', ...args, '-c', gateway.file]);
  return { redis, config, gateway, run, json: async (...args) => JSON.parse((await run(...args, '--json')).stdout) };
}

for (const ledger of ['embedded', 'redis']) {
  t.test(`a running sale is inspected and steered (${ledger})`, async (t) => {
    const { gateway, run, json } = await start(t, ledger);
    const { claim } = await buy(gateway, 'a');
    t.same(await run('list'), {
      code: 0,
      stdout:
        'NAME   STATE  TOTAL  AVAILABLE  HELD  IN_DOUBT  SOLD\nphone  open       2          1     1         0     0\n',
      stderr: '',
    });

    await run('pause', 'phone');
    await answers(gateway, 'a', 'switched_off');
    t.equal((await pay(gateway, 'a')).status, 200, 'a hold can be paid during a pause');
    await run('resume', 'phone');
    await answers(gateway, 'b', 200);

    t.match(await json('restock', 'phone', '1'), { stock: 1, total: 2, available: 0 }, 'what is taken stays taken');
    await run('restock', 'phone', '3');
    await answers(gateway, 'c', 200);
    const [head, first, ...rest] = (await run('export', 'phone')).stdout.trimEnd().split('\n');
    t.equal(head, 'id,sale,buyer,quantity,state,claimed_at,expires_at,order,sku');
    t.match(first, new RegExp(`^${claim},phone,[0-9a-f]{32},1,sold,20[\\dT:.-]+Z,20`));
    t.equal(rest.length, 2);
    t.match(await run('status', 'phoen'), { code: 1, stderr: /unknown sale "phoen"; did you mean "phone"/ });

    await gateway.stop();
    t.match(await json('status', 'phone'), { held: 2, sold: 1 }, 'no gateway need be running');
    t.match(await json('audit', 'phone'), { ok: true, claims: 3 });
  });

  t.test(
    `a finished sale is archived and removed, never with open claims, and never reopens (${ledger})`,
    async (t) => {
      const { gateway, run, redis } = await start(t, ledger);
      const stateDir = join(dirname(gateway.file), '.sluice');
      const { claim } = await buy(gateway, 'a');
      t.match(await run('archive', 'phone'), { code: 1, stderr: /open claims \(1 units held/ });
      await settle(gateway, claim, 'confirm');
      t.match(await run('archive', 'phone'), { code: 1, stderr: /not finished/ });
      await run('pause', 'phone');
      for (const _ of ['once', 'again']) t.match(await run('archive', 'phone'), { code: 0 });

      t.match(JSON.parse(readFileSync(join(stateDir, 'archive/phone.json'))), {
        sale: { sold: 1 },
        claims: [{ id: claim, state: 'sold' }],
      });
      await answers(gateway, 'b', 'ended');
      await gateway.stop();
      const folder = join(stateDir, 'journal/phone');
      t.notMatch(
        readdirSync(folder)
          .map((name) => readFileSync(join(folder, name), 'utf8'))
          .join(),
        claim,
      );
      if (redis) t.same(await redis.call('KEYS', '*{phone}*'), ['sluice:{phone}:sale']);

      const restarted = await startGateway(t, gateway.file);
      t.same([(await buy(restarted, 'b')).reason, (await pay(restarted, 'a')).reason], ['ended', 'no_claim']);
      t.same(await units(restarted), [1, 0, 0, 1]);
      t.has((await restarted.admin('/v1/audit?routine=false')).json.entries.reverse(), [
        { action: 'sluice sale pause', target: 'sale phone', before: { paused: false }, after: { paused: true } },
        { action: 'sluice sale archive', before: { archived: false }, after: { archived: true } },
      ]);
    },
  );
}

t.test('audit is exact on a busy sale, and exits 1 on a difference, which a forced recovery mends', async (t) => {
  const { gateway, run, redis } = await start(t, 'redis', { stock: 100_000 });
  let busy = true;
  let buyers = 0;
  const crowd = inParallel(8, 8, async () => {
    while (busy && buyers < 20_000) await buy(gateway, ++buyers, { status: buyers % 3 ? 200 : 409 });
  });
  await until(() => buyers > 1500);
  t.match(await run('audit', 'phone'), { code: 0 });
  busy = false;
  await crowd;

  const before = await units(gateway);
  const record = JSON.parse(await redis.call('GET', 'sluice:{phone}:sale'));
  await redis.call('SET', 'sluice:{phone}:sale', JSON.stringify({ ...record, sold: 9 }));
  t.match(await run('audit', 'phone'), { code: 1, stdout: /sold +9 +0\n.*differ/ });
  await run('recover', 'phone', '--force');
  t.same(await units(gateway), before);
  t.has((await gateway.admin('/v1/audit')).json.entries, [
    { action: 'sluice sale recover', ok: true, before: { sold: 9 }, after: { sold: 0 } },
  ]);
});

t.test('a command says so when Redis is not there', async (t) => {
  const file = writeConfig(t, saleConfig({ shop, redis: 'redis://127.0.0.1:1' }));
  t.match(await runCommand(['sale', 'list', '-c', file]), {
    code: 1,
    stderr: /^sluice: cannot reach Redis: connect ECONNREFUSED[^\n]*\n$/,
  });
});
