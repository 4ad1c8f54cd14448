import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { program } from '../../scripts/programs.js';
import { startDatabase } from '../support/database.js';
import { startReceiver } from '../support/events.js';
import { ROOT, startGateway } from '../support/gateway.js';
import { send } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig } from '../support/sale.js';
import { freePort, scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const FOLDER = join(ROOT, 'deploy/prometheus');
const PROMTOOL = program('promtool');
const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const rules = parse(read('deploy/prometheus/rules.yml')).groups.flatMap(({ rules }) => rules);

function promtool(t, args, input) {
  const { status, stdout, stderr } = spawnSync(PROMTOOL, args, { cwd: FOLDER, input, timeout: 60_000 });
  t.equal(status, 0, `promtool ${args.join(' ')}`, { output: `${stdout}${stderr}` });
}

/** With the shipped config, but for its target and its pace. Returns a function that runs a query. */
async function startPrometheus(t, { adminUrl }) {
  const config = parse(read('deploy/prometheus/prometheus.yml'));
  config.global = { scrape_interval: '1s', evaluation_interval: '250ms' };
  config.rule_files = config.rule_files.map((file) => join(FOLDER, file));
  config.scrape_configs[0].static_configs = [{ targets: [new URL(adminUrl).host] }];
  const [cwd, address] = [scratchFolder(t), `127.0.0.1:${await freePort()}`];
  writeFileSync(join(cwd, 'prometheus.yml'), stringify(config));
  const args = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const child = spawn(program('prometheus'), args, { cwd, stdio: 'ignore' });
  const exited = once(child, 'exit');
  t.teardown(() => Promise.all([exited, child.kill('SIGKILL')]));
  const url = `http://${address}`;
  await until(async () => (await send(url, '/-/ready').catch(() => ({}))).status === 200);
  return async (query) => {
    const { json } = await send(url, `/api/v1/query?${new URLSearchParams({ query })}`);
    if (json.error) throw new Error(`${query}: ${json.error}`);
    return json.data.result.map(({ value }) => Number(value[1]));
  };
}

t.test('promtool accepts the config, and every alert passes a test', async (t) => {
  promtool(t, ['check', 'config', 'prometheus.yml']);
  promtool(t, ['test', 'rules', 'rules.test.yml']);
  const cases = parse(read('deploy/prometheus/rules.test.yml')).tests.flatMap((test) => test.alert_rule_test ?? []);
  t.same(
    cases.filter(({ exp_alerts }) => exp_alerts).map(({ alertname }) => alertname),
    rules.flatMap(({ alert }) => alert ?? []),
  );
});

t.test('every panel and rule finds its figures in a Prometheus that scrapes a sale', async (t) => {
  const [shop, redis] = [await startShop(t), await startRedis(t)];
  const { url: database } = await startDatabase(t, 'postgres');
  const events = { webhook: (await startReceiver(t)).webhook };
  const config = saleConfig({ shop, redis: redis.url, database, events, sale: { stock: 1000, per_user: 1000 } });
  config.routes[0].chain.unshift('circuit-breaker');
  config.routes.unshift(
    { name: 'queue', match: { path: '/queue' }, chain: [{ 'waiting-room': { sale: 'phone', rate: '7/s' } }] },
    { name: 'product', match: { path: '/product' }, chain: [{ cache: { ttl: '1m', force: true } }] },
  );
  const gateway = await startGateway(t, config);
  const query = await startPrometheus(t, gateway);
  await buy(gateway, 'ann', { status: 500 });

  const { panels } = JSON.parse(read('deploy/grafana/dashboard.json'));
  const queries = panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
  const named = rules.flatMap(({ expr }) => expr.match(/\bsluice_\w+(?![\w:])/g) ?? []);
  const empty = new Set([...queries, ...named, ...rules.flatMap(({ record }) => record ?? [])]);
  t.ok(queries.length > 25 && named.length > 10);
  await until(async () => {
    await Promise.all([buy(gateway, 'bob'), gateway.send('/product')]);
    for (const expr of empty) if ((await query(expr)).some(Number.isFinite)) empty.delete(expr);
    return empty.size === 0;
  }, 60_000).catch((error) => t.error(error));
  t.same([...empty], []);
  t.same(await query('min(sluice_stock_units{state="in_doubt"})'), [1]);
  await t.resolves(until(async () => (await query('ALERTS{alertname="SluiceClaimsInDoubt"}')).length === 1));

  const lines = (await gateway.admin('/metrics')).text.split('\n');
  promtool(t, ['check', 'metrics'], `${lines.filter((line) => /^(# \w+ )?sluice_/.test(line)).join('\n')}\n`);
});
