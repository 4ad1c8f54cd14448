import { existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { SortedMap } from '../../../dist/src/ledger/stores/embedded/checkpoint/sorted-map.js';
import { runCommand } from '../../support/commands.js';
import { spawnGateway, startGateway, writeConfig } from '../../support/gateway.js';
import { soldClaim, writeLongSale } from '../../support/long-sale.js';
import { releasedCli } from '../../support/released.js';
import { buy, saleConfig, settle, units } from '../../support/sale.js';
import { scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';

/** Enough for a journal of more than one checkpoint's worth. */
const SOLD = 4000;
const UNUSABLE = /cannot use the checkpoint/;

/** A sale with a long journal and a checkpoint of it, in which `ada` has bought the last unit but two. */
async function longSale(t) {
  const file = writeConfig(t, saleConfig({ shop: await startShop(t), sale: { stock: SOLD + 3 } }));
  const journal = writeLongSale(join(dirname(file), '.sluice'), { sold: SOLD, stock: SOLD + 3 });
  const gateway = await startGateway(t, file);
  await buy(gateway, 'ada');
  await gateway.stop();
  const checkpoint = join(dirname(journal), 'checkpoint');
  // Without the SKU's column, which the release lacks.
  const exported = async (cli) =>
    (await runCommand(['sale', 'export', 'phone', '-c', file], { cli })).stdout.replace(cli ? /^$/ : /,[^,\n]*$/gm, '');
  return { file, journal, checkpoint, exported };
}

const overwrite = (path, at) => writeFileSync(path, readFileSync(path).fill('x', at, at + 20));
const tableIn = (folder) =>
  join(
    folder,
    readdirSync(folder).find((name) => name !== 'manifest'),
  );

t.test('claims in a checkpoint are listed, settled and counted like any others', async (t) => {
  const { file, checkpoint } = await longSale(t);
  t.ok(existsSync(join(checkpoint, 'manifest')));
  const gateway = await startGateway(t, file);
  t.same(await units(gateway), [2, 0, 0, SOLD + 1]);
  t.equal((await buy(gateway, 'ada')).result, 'limit_reached');

  t.match(await settle(gateway, soldClaim(1).id, 'release', { refund: true }), { json: { state: 'refunded' } });
  t.equal((await gateway.admin(`/v1/orders/${soldClaim(2).order}/cancel`, { method: 'POST' })).status, 200);
  const page = async (after = '') => (await gateway.admin(`/v1/sales/phone/claims?state=sold&limit=2${after}`)).json;
  const first = await page();
  const second = await page(`&after=${encodeURIComponent(first.next)}`);
  t.same(
    [...first.claims, ...second.claims].map(({ id }) => id),
    [0, 3, 4, 5].map((index) => soldClaim(index).id),
  );
  await gateway.stop();

  const again = await startGateway(t, file);
  t.same(await units(again), [4, 0, 0, SOLD - 1]);
  t.same([...gateway.logged(UNUSABLE), ...again.logged(UNUSABLE)], []);
});

const HARMS = {
  'is deleted': (folder) => rmSync(folder, { recursive: true }),
  'has a damaged manifest': (folder) => overwrite(join(folder, 'manifest'), 50),
  'lacks a table': (folder) => rmSync(tableIn(folder)),
  'has a table that was cut short': (folder) => truncateSync(tableIn(folder), 1000),
  'has a damaged block': (folder) => overwrite(tableIn(folder), 300_000),
};

t.test('a checkpoint is only a cache of the journal', async (t) => {
  const { file, checkpoint, exported } = await longSale(t);
  const whole = await exported(await releasedCli());
  t.equal(whole.trim().split('\n').length, SOLD + 2);
  t.ok((await exported()) === whole, 'the export is that of the release, which reads only the journal');
  for (const [name, harm] of Object.entries(HARMS)) {
    harm(checkpoint);
    t.ok((await exported()) === whole, `the export is the same when the checkpoint ${name}`);
    t.match(await runCommand(['sale', 'audit', 'phone', '-c', file]), { code: 0 });
  }
});

t.test('a checkpoint of a journal that has been changed since is not believed', async (t) => {
  const { file, journal } = await longSale(t);
  const lines = readFileSync(journal, 'utf8').split('\n');
  writeFileSync(journal, `${lines.slice(0, 22).join('\n')}\n`);
  rmSync(join(dirname(journal), '000002.jsonl'));
  const gateway = await startGateway(t, file);
  t.same(await units(gateway), [SOLD - 7, 0, 0, 10]);
  t.equal(gateway.logged(UNUSABLE).length, 1);
});

t.test('what the release sells after a checkpoint counts in the next start', async (t) => {
  const { file } = await longSale(t);
  const released = await spawnGateway(t, file, { cli: await releasedCli() });
  t.equal((await buy(released, 'bob')).status, 200);
  await released.kill('SIGTERM');
  const gateway = await startGateway(t, file);
  t.same(await units(gateway), [1, 0, 0, SOLD + 2]);
  t.equal((await buy(gateway, 'bob')).result, 'limit_reached');
});

t.test('the sorted map agrees with a Map, wherever flushes, merges and reopenings fall', async (t) => {
  const key = fc.integer({ min: 0, max: 30 }).map((number) => `k:${number}`);
  const change = fc.tuple(key, fc.option(fc.string({ unit: 'binary' }), { nil: undefined }));
  const steps = fc.array(fc.oneof({ arbitrary: change, weight: 4 }, fc.constantFrom('flush', 'reopen')), {
    size: 'large',
  });
  const agrees = async (steps) => {
    const [folder, model] = [scratchFolder(t), new Map()];
    let map = new SortedMap(folder);
    for (const step of steps) {
      if (Array.isArray(step)) {
        map.set(...step);
        model.set(...step);
        continue;
      }
      map.seal();
      await map.flush(() => {});
      await map.compact(new AbortController().signal);
      if (step !== 'reopen') continue;
      const { tables } = map;
      map.close();
      map = new SortedMap(folder);
      map.open(tables);
    }
    const expected = [...model].filter(([, value]) => value !== undefined).sort(([a], [b]) => (a < b ? -1 : 1));
    const isSame = JSON.stringify(map.range('k:', 'k;', 100)) === JSON.stringify(expected);
    const findsEach = [...model].every(([key, value]) => map.get(key) === value);
    map.close();
    return isSame && findsEach;
  };
  await t.resolves(fc.assert(fc.asyncProperty(steps, agrees), { seed: 1, numRuns: 20 }));
});
