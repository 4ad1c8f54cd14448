import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { cutOf } from '../../dist/src/config/changes.js';
import { apply, reload } from '../support/editable.js';
import { spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { startRedis } from '../support/redis.js';
import { buy, onBothLedgers, pay, saleConfig, units } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { inParallel, tally, until } from '../support/wait.js';

const saying = (body) => ({ chain: [{ deny: { reply: { status: 200, body } } }] });
const says = (gateway, text) => until(async () => (await gateway.send('/')).text === text);

t.test('30 reloads under load, good and broken, fail no request and reset no counter', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const configOf = (round) => {
    const config = saleConfig({
      shop,
      redis: redis.url,
      workers: 2,
      watch: 'off',
      limits: { loop_lag: 'off' },
      sale: { stock: 1e6 },
      timeout: `${30 + (round >> 2)}s`,
    });
    config.routes.unshift(
      {
        name: 'limited',
        match: { path: '/limited' },
        chain: [{ 'rate-limit': { limits: { by: 'user', rate: '50/1d' } } }],
      },
      { name: 'cached', match: { path: '/cached' }, chain: [{ cache: { ttl: '1h', force: true } }] },
      { name: `new-${round}`, match: { path: '/new' }, chain: ['hash-route', 'circuit-breaker'] },
    );
    return config;
  };
  const gateway = await spawnGateway(t, configOf(0));
  const results = [];
  let loading = true;
  const load = inParallel(4, 4, async (lane) => {
    for (let turn = 0; loading || turn < 60; turn++) {
      const sent = [
        gateway.send('/limited', { user: 'one' }),
        gateway.send('/cached'),
        gateway.send('/new'),
        buy(gateway, `${lane}-${turn}`),
      ];
      results.push((await Promise.all(sent)).map(({ result }) => result));
    }
  });
  const statuses = [];
  for (let round = 1; round <= 30; round++)
    statuses.push((await apply(gateway, { ...configOf(round), ...(round % 3 === 0 && { oops: 1 }) })).status);
  loading = false;
  await load;

  t.same(tally(statuses), { 200: 20, 400: 10 });
  t.same(tally(results.flat()), { 200: 3 * results.length + 50, rate_limited: results.length - 50 });
  t.equal(await gateway.metric('sluice_requests_total'), 4 * results.length);
  t.ok(
    shop.seen.filter(({ url }) => url === '/cached').length <= 2,
    'the page is fetched at most once for each worker',
  );
  t.equal((await units(gateway))[3], results.length);
  t.equal(await gateway.metric('sluice_config_reloads_total', { result: 'failed' }), 10);
  t.equal(await gateway.kill('SIGTERM'), 0);
});

t.test('a save, a rename, a swapped symlink and SIGHUP each apply the file', async (t) => {
  const folder = scratchFolder(t);
  const publish = (version, config) => {
    mkdirSync(join(folder, version));
    writeConfig(t, config, join(folder, version));
    symlinkSync(version, join(folder, 'next'));
    renameSync(join(folder, 'next'), join(folder, 'data'));
  };
  publish('v1', saying('first'));
  symlinkSync('data/gateway.yaml', join(folder, 'gateway.yaml'));
  const gateway = await spawnGateway(t, join(folder, 'gateway.yaml'));
  publish('v2', saying('swapped'));
  await says(gateway, 'swapped');
  writeConfig(t, saying('saved'), folder);
  await says(gateway, 'saved');
  renameSync(writeConfig(t, { watch: 'off', ...saying('renamed') }, join(folder, 'v1')), gateway.file);
  await says(gateway, 'renamed');
  writeConfig(t, { watch: 'off', ...saying('signalled') }, folder);
  gateway.child.kill('SIGHUP');
  await says(gateway, 'signalled');
  await until(() => gateway.logged(/^reloaded/).length === 4);
  t.same(
    gateway.logged(/^reloaded/).map(({ trigger }) => trigger),
    ['file', 'file', 'file', 'signal'],
  );
  t.same(gateway.logged(/^reloaded/)[0].changes, ['routes.all.chain[0].deny.reply.body: first -> swapped']);
});

t.test('a bad or half-written file leaves the old config serving, and says why', async (t) => {
  const gateway = await startGateway(t, saying('the old one'));
  const text = readFileSync(gateway.file, 'utf8');
  writeFileSync(gateway.file, text.replace('deny', 'dney'));
  await until(async () => (await gateway.metric('sluice_config_last_reload_successful')) === 0);
  const errors = [/gateway.yaml:\d+:\d+ .*did you mean "deny"/];
  t.match(gateway.logged(/reload failed/), [{ errors }]);
  t.match((await gateway.admin('/v1/config')).json.last_reload, { ok: false, trigger: 'file', errors });
  for (const cut of ['', text.slice(0, -5)]) {
    writeFileSync(gateway.file, cut);
    t.match(await reload(gateway), { status: 400, json: { errors: [cut ? /half written/ : /expected a map/] } });
  }
  t.equal((await gateway.send('/')).text, 'the old one');
  writeFileSync(gateway.file, text);
  await until(async () => (await gateway.metric('sluice_config_last_reload_successful')) === 1);
});

t.test('a cut is told from an edit of the last line', async (t) => {
  const old = 'a: 1\nb: 2 # two\nc: 100\n';
  t.same(
    ['a: 1\nb: 2\nc: 10', 'a: 1\nb: 2', 'a: 1\nb: 2\n', 'a: 1\nb: 2\nc: 10\n', 'a: 9\nb: 2\nc: 100', `${old}d: 4`].map(
      (next) => cutOf(old, next),
    ),
    ['within a line', 'within a line', 'after a line', undefined, undefined, undefined],
  );
});

t.test('a step that cannot start on one worker leaves all on the old config', async (t) => {
  const fussy = (_options, host) => ({
    onRequest() {},
    start() {
      if (!host.fleet.lead) throw new Error('not here');
    },
  });
  const gateway = await spawnGateway(t, { workers: 2, ...saying('old') });
  const { chain } = saying('new');
  t.match(
    (await apply(gateway, { workers: 2, plugins: [writePlugin(t, 'fussy', fussy)], chain: ['fussy', ...chain] })).json
      .errors,
    ['not here'],
  );
  t.same(tally(await inParallel(20, 20, async () => (await gateway.send('/')).text)), { old: 20 });
});

onBothLedgers(
  t,
  'holds and requests in flight carry over, an edit of stock restocks, and a sale can be added',
  async (t, ledger) => {
    const shop = await startShop(t);
    const config = (sale, timeout) => saleConfig({ shop, sale, timeout, on_success: 'hold', ...ledger });
    const gateway = await startGateway(t, config({}));
    await buy(gateway, 'a');
    const slow = buy(gateway, 'b', { hang: true });
    await until(() => shop.hanging.length === 1);

    const next = config({ stock: 3, per_user: 2 }, '20s');
    next.sales.watch = { sku: '7', stock: 1 };
    t.match((await apply(gateway, next)).json.changes.join('\n'), /sales.phone.stock: 2 -> 3\n.*per_user: added 2/);
    shop.hanging[0].end();
    t.equal((await slow).status, 200);
    await until(async () => (await buy(gateway, 'a')).status === 200);
    t.same([(await pay(gateway, 'a')).status, await units(gateway)], [200, [0, 1, 0, 2]]);
    t.same(
      [(await buy(gateway, 'a', { sku: 7 })).result, (await buy(gateway, 'b', { sku: 7 })).result],
      [200, 'all_held'],
    );

    await apply(gateway, config({ stock: 3 }));
    t.equal((await gateway.admin('/v1/sales/watch')).status, 404);
    await apply(gateway, next);
    t.same(await units(gateway, 'watch'), [0, 1, 0, 0], 'a sale that comes back is not refilled');
  },
);

t.test("a new limit and a queue's new rate hold at once", async (t) => {
  const shop = await startShop(t);
  const config = (limit, rate) => {
    const config = saleConfig({ shop, sale: { stock: 9 }, gate: { queue: { rate } } });
    config.routes[2].chain = [{ 'rate-limit': { limits: { by: 'user', rate: limit } } }];
    return config;
  };
  const gateway = await startGateway(t, config('100/h', '1/h'));
  await inParallel(3, 1, (user) => Promise.all([buy(gateway, user), gateway.send('/', { user: 'a' })]));
  await until(async () => (await units(gateway))[3] === 1);
  await apply(gateway, config('2/h', '100/s'));
  t.equal((await gateway.send('/', { user: 'a' })).reason, 'rate_limited');
  await until(async () => (await units(gateway))[3] === 3);
});

t.test('what needs a restart is named, the rest is applied, and no secret is shown', async (t) => {
  const gateway = await startGateway(t, { secret: 'the first secret, long', ...saying('old') });
  const { json } = await apply(gateway, { secret: 'the second secret, long', listen: '127.0.0.1:1', ...saying('new') });
  t.same([json.needs_restart, (await gateway.send('/')).text], [['listen', 'secret'], 'new']);
  t.match(gateway.logged(/until a restart/), [{ keys: ['listen', 'secret'] }]);
  t.notMatch(JSON.stringify([json, gateway.logs]), /secret, long/);
});

t.test('a reload says when a new name refills a sale, and when it fails for want of a restart', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const base = { shop, redis: redis.url, watch: 'off' };
  const config = saleConfig({ ...base, secret: undefined });
  const gateway = await startGateway(t, config);
  const { json } = await apply(gateway, { ...config, sales: { phon: config.sales.phone } });
  t.match(json.changes[0], 'the sale "phon" replaces "phone"');
  t.match(gateway.logged(/replaces/), [{ level: 'warn' }]);

  const failed = await apply(gateway, saleConfig({ ...base, gate: { queue: { rate: '1/s' } } }));
  t.match(failed.json.errors, [/expected a top-level "secret"/, 'only a restart applies the edit of secret']);
});
