import { appendFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import t from 'tap';
import { AuditLog } from '../../dist/src/admin/audit/log.js';
import { adminWithRoles, callAs } from '../support/admin-access.js';
import { csvFile, saleCommands } from '../support/commands.js';
import { sluice, spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const shop = await startShop(t);
const redis = await startRedis(t);
const USER = process.env.SUDO_USER || userInfo().username;

let prefixes = 0;
const ownRedis = () => ({ url: redis.url, prefix: `test${prefixes++}:` });
const configOf = (more) => saleConfig({ shop, admin: adminWithRoles(), on_success: 'hold', watch: 'off', ...more });
const pageOf = async (gateway, query = '') => (await callAs(gateway, 'read', `GET /v1/audit?${query}`)).json;
const entriesOf = async (gateway, query) => (await pageOf(gateway, query)).entries;
const untilEntries = (gateway, count) =>
  until(async () => {
    const { entries, complete } = await pageOf(gateway);
    return complete && entries.length >= count && entries;
  });

for (const ledger of ['embedded', 'redis']) {
  t.test(`changes by the API and by commands have who, what, before and after, and last (${ledger})`, async (t) => {
    const gateway = await startGateway(t, configOf(ledger === 'redis' && { redis: ownRedis() }));
    const { claim } = await buy(gateway, 'ann');
    await callAs(gateway, 'operate', `POST /v1/claims/${claim}/confirm`);
    await callAs(gateway, 'operate', `POST /v1/claims/${claim}/release`);
    await callAs(gateway, 'operate', 'POST /v1/sales/phone/pause', { headers: { 'sluice-via': 'page' } });
    await callAs(gateway, 'read', 'POST /v1/sales/phone/resume');
    await callAs(gateway, 'admin', 'PUT /v1/sales/lamp', { json: { sku: '7', stock: 5 } });
    await callAs(gateway, 'admin', 'DELETE /v1/sales/lamp');
    const { run } = saleCommands(gateway.file);
    await run('restock', 'phone', '9');
    await gateway.stop();
    await run('import', csvFile(t, 'name,sku,stock', 'desk,8,3'));

    const restarted = await startGateway(t, gateway.file);
    const entries = await entriesOf(restarted);
    t.equal(entries.length, 6, 'what was refused has no entry');
    t.has(entries.toReversed(), [
      {
        ...{ who: 'otto', role: 'operate', via: 'api', action: 'POST /v1/claims/:id/confirm', routine: true },
        ...{ target: `claim ${claim}`, before: { [claim]: { state: 'held' } }, after: { [claim]: { state: 'sold' } } },
      },
      { who: 'otto', via: 'page', target: 'sale phone', ok: true, before: { paused: false }, after: { paused: true } },
      { who: 'ada', action: 'PUT /v1/sales/:name', target: 'sale lamp', before: null, after: { sku: ['7'], stock: 5 } },
      { who: 'ada', action: 'DELETE /v1/sales/:name', before: { stock: 5 }, after: null },
      { who: USER, via: 'command', action: 'sluice sale restock', before: { stock: 2 }, after: { stock: 9 } },
      { who: USER, action: 'sluice sale import', after: { added: ['desk'] } },
    ]);
    t.equal(entries.at(-1).gateway.split(':')[1], new URL(gateway.url).port);

    const first = await pageOf(restarted, 'limit=4');
    t.strictSame(first.entries, entries.slice(0, 4));
    t.strictSame(await pageOf(restarted, `limit=2&after=${first.next}`), {
      ...{ entries: entries.slice(4), next: null, complete: true },
    });
    t.strictSame(await entriesOf(restarted, 'routine=false'), entries.slice(0, 5));
    t.equal((await callAs(restarted, 'read', 'GET /v1/audit?after=nonsense')).status, 400);

    t.match(await sluice(['audit', '--limit', '2', '-c', gateway.file]), {
      code: 0,
      stdout: /sluice sale restock +sale phone +stock: 2 -> 9\nFor older entries, add: --after \w{24}\n$/,
    });
  });
}

t.test('reloads are recorded by their trigger, refused ones too, and never with a secret or a buyer', async (t) => {
  const configWith = (stock, secret, more) => configOf({ sale: { stock }, gate: { sku: `body.${secret}` }, ...more });
  const gateway = await spawnGateway(t, configWith(2, 'sku', { admin: adminWithRoles() }));
  const write = (config) => writeConfig(t, config, dirname(gateway.file));

  const [rita, , ada] = adminWithRoles().tokens;
  write(configWith(3, 'hunter2', { admin: adminWithRoles({ tokens: [rita, ada] }), watch: 'on' }));
  gateway.child.kill('SIGHUP');
  const [bySignal] = await untilEntries(gateway, 1);
  t.has(bySignal, {
    ...{ who: 'system', via: 'signal', action: 'reload', target: 'config', ok: true },
    before: {
      'sales.phone.stock': '2',
      watch: 'off',
      'admin.tokens': ['rita (read)', 'otto (operate)', 'ada (admin)'],
    },
    after: { 'sales.phone.stock': '3', watch: 'on', 'admin.tokens': ['rita (read)', 'ada (admin)'] },
  });
  t.not(bySignal.before.hash, bySignal.after.hash);

  writeFileSync(gateway.file, '# a mistake\nhunter2: on\n');
  const [byFile] = await untilEntries(gateway, 2);
  t.has(byFile, { via: 'file', ok: false, error: 'refused', after: { hash: bySignal.after.hash } });
  t.ok(byFile.after.refused_at_lines.includes(2));
  await callAs(gateway, 'admin', 'POST /v1/reload');
  const entries = await entriesOf(gateway);
  t.has(entries[0], { who: 'ada', via: 'api', action: 'POST /v1/reload', ok: false });
  t.equal(entries.length, 3);
  t.notMatch(JSON.stringify(entries), /hunter2|token-of-the-tests/);
});

t.test('a start with an edited file is recorded, and one with the file last in use is not', async (t) => {
  const hashOf = async (gateway) => (await callAs(gateway, 'read', 'GET /v1/config')).json.hash;
  const first = await startGateway(t, configOf());
  const write = (stock) => writeConfig(t, configOf({ sale: { stock } }), dirname(first.file));
  write(3);
  await callAs(first, 'admin', 'POST /v1/reload');
  const hash = await hashOf(first);
  await first.stop();
  await (await startGateway(t, first.file)).stop();
  write(4);
  const last = await startGateway(t, first.file);
  const entries = await entriesOf(last);
  t.equal(entries.length, 2);
  t.has(entries[0], { who: 'system', action: 'start', before: { hash }, after: { hash: await hashOf(last) } });
});

t.test("a ban hides a buyer's id that is also a SKU, and a purge says how far it reached", async (t) => {
  const chain = [
    ...['user', 'cookie.sid', 'query.sku'].map((by) => ({ 'rate-limit': { limits: { by, rate: '5/s' } } })),
    'cache',
  ];
  const gateway = await startGateway(t, configOf({ routes: [{ name: 'all', match: { path: '/*' }, chain }] }));
  for (const by of ['user', 'cookie.sid', 'query.sku'])
    await callAs(gateway, 'operate', 'POST /v1/bans', { json: { by, value: '42', for: '1m' } });
  await callAs(gateway, 'operate', 'POST /v1/cache/purge', { json: { path: '/page' } });
  const [purge, ...bans] = await entriesOf(gateway);
  t.strictSame(
    bans.map(({ after }) => after.value),
    ['42', null, null],
  );
  t.strictSame(purge.after, { everywhere: true });
});

t.test("the log is the fleet's, waits out an outage, and comes back after Redis has lost it", async (t) => {
  const redis = await startRedis(t);
  const config = configOf({ redis: redis.url, switches: { reviews: 'on' } });
  const [one, two] = [await startGateway(t, config), await startGateway(t, config)];
  const setSwitch = (gateway, on) => callAs(gateway, 'operate', 'PUT /v1/switches/reviews', { json: { on } });
  await setSwitch(one, false);
  await setSwitch(two, true);
  const before = await untilEntries(one, 2);
  t.strictSame(await untilEntries(two, 2), before);

  await redis.kill();
  t.has((await setSwitch(one, false)).json, { on: false, shared: false });
  t.equal((await callAs(one, 'operate', 'POST /v1/sales/phone/pause')).status, 503);
  const during = await pageOf(one);
  t.has(during, { complete: false, entries: [{ target: 'sale phone', ok: false, error: 'store_unavailable' }] });
  await one.stop();

  await redis.start();
  await startGateway(t, one.file);
  const third = await startGateway(t, config);
  t.strictSame(await untilEntries(third, 4), [...during.entries.slice(0, 2), ...before]);
});

t.test('a pause does not wait for a log that cannot be written, and its entry does', async (t) => {
  const gateway = await startGateway(t, configOf());
  const folder = join(dirname(gateway.file), '.sluice/audit');
  writeFileSync(folder, 'in the way');
  t.has((await callAs(gateway, 'operate', 'POST /v1/sales/phone/pause')).json, { paused: true });
  await until(() => gateway.logged(/audit log cannot write/).length > 0);
  t.equal((await entriesOf(gateway)).length, 1);
  rmSync(folder);
  await gateway.stop();
  t.has(await entriesOf(await startGateway(t, gateway.file)), [{ after: { paused: true } }]);
});

const silent = { debug() {}, info() {}, warn() {}, error() {} };
const ENTRY = { who: 'test', role: null, via: 'api', action: 'test', ok: true };
const everything = async (log) => (await log.page({ limit: 100_000, routine: true })).entries;

t.test('the log is bounded on the disk and in Redis, and routine entries push out no others', async (t) => {
  const stateDir = scratchFolder(t);
  const shared = { url: new URL(redis.url), prefix: 'bounded:', min_replicas: 0 };
  const open = (place) => new AuditLog(place, () => 'test', silent);
  const filler = Array(30).fill('x'.repeat(500));
  for (let round = 0; round < 24; round++) {
    const log = open({ redis: shared, stateDir });
    if (round === 0) log.record({ ...ENTRY, target: 'the first' });
    for (let index = 0; index < 35; index++) log.record({ ...ENTRY, routine: true, target: `${round}`, after: filler });
    await log.close();
  }
  const folder = join(stateDir, 'audit');
  t.ok(readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) < 10 * 2 ** 20);
  for (const place of [{ stateDir }, { redis: shared }]) {
    const log = open(place);
    const entries = await everything(log).finally(() => log.close());
    t.ok(entries.length > 500 && entries.length < 560, `${entries.length} of 841 are kept`);
    t.strictSame([entries[0].target, entries.at(-1).target], ['23', 'the first']);
  }
});

t.test('a torn line, and a change that is huge, circular or careless, spoil no entry', async (t) => {
  const place = { stateDir: scratchFolder(t) };
  const circular = {};
  circular.self = circular;
  for (const after of [Array(100_000).fill('name'), circular, { url: 'x', token: 'hunter2' }]) {
    const log = new AuditLog(place, () => 'test', silent);
    log.record({ ...ENTRY, after });
    await log.close();
    appendFileSync(join(place.stateDir, 'audit/changes-1.jsonl'), '{"id":"0myeb2k5c');
  }
  const [careless, looped, huge, none] = await everything(new AuditLog(place, () => 'test', silent));
  t.strictSame([careless.after, looped.after, none], [{ url: 'x', token: '...' }, 'not JSON', undefined]);
  t.strictSame(huge.after.slice(199), ['name', 'and 99800 more']);
});
