import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { program } from '../../scripts/programs.js';
import { startDatabase } from '../support/database.js';
import { apply } from '../support/editable.js';
import { startReceiver } from '../support/events.js';
import { ROOT, sluice, startGateway } from '../support/gateway.js';
import { send } from '../support/http.js';
import { writePlugin } from '../support/plugin.js';
import { buyPatiently } from '../support/recorded.js';
import { startRedis } from '../support/redis.js';
import { buy, saleConfig } from '../support/sale.js';
import { freePort, scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { inParallel, manualClock, until } from '../support/wait.js';

const FOLDER = join(ROOT, 'deploy/prometheus');
const PROMTOOL = program('promtool');
const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const rules = parse(read('deploy/prometheus/rules.yml')).groups.flatMap(({ rules }) => rules);
const dashboard = JSON.parse(read('deploy/grafana/dashboard.json'));
const variables = new Map(dashboard.templating.list.map((variable) => [variable.name, variable]));

const JOB = 'kubernetes-pods';
const manifests = parseAllDocuments(read('deploy/kubernetes.yaml')).map((document) => document.toJS());
const POD = manifests.find(({ kind }) => kind === 'Deployment').spec.template.metadata;

function promtool(t, args, input) {
  const { status, stdout, stderr } = spawnSync(PROMTOOL, args, { cwd: FOLDER, input, timeout: 60_000 });
  t.equal(status, 0, `promtool ${args.join(' ')}`, { output: `${stdout}${stderr}` });
}

/** The labels that the usual job for annotated pods gives a pod of deploy/kubernetes.yaml. */
function podAt(url, namespace, labels = POD.labels) {
  const { host, port } = new URL(url);
  const mapped = Object.entries(labels).map(([name, value]) => [name.replace(/\W/g, '_'), value]);
  return { targets: [host], labels: { namespace, pod: `pod-${port}`, node: 'node-1', ...Object.fromEntries(mapped) } };
}

/** With the shipped rules, and a quicker pace. */
async function startPrometheus(t, pods) {
  const [cwd, address] = [scratchFolder(t), `127.0.0.1:${await freePort()}`];
  const discover = (pods) => writeFileSync(join(cwd, 'pods.json'), JSON.stringify(pods));
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '500ms' },
    rule_files: [join(FOLDER, 'rules.yml')],
    scrape_configs: [
      { job_name: JOB, honor_labels: true, file_sd_configs: [{ files: ['pods.json'], refresh_interval: '1s' }] },
    ],
  };
  discover(pods);
  writeFileSync(join(cwd, 'prometheus.yml'), stringify(config));
  const args = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const child = spawn(program('prometheus'), args, { cwd, stdio: 'ignore' });
  const exited = once(child, 'exit');
  t.teardown(() => Promise.all([exited, child.kill('SIGKILL')]));
  const url = `http://${address}`;
  await until(async () => (await send(url, '/-/ready').catch(() => ({}))).status === 200);
  async function api(path, parameters) {
    const { json } = await send(url, `/api/v1/${path}?${new URLSearchParams(parameters)}`);
    if (json.error) throw new Error(`${Object.values(parameters)}: ${json.error}`);
    return json.data;
  }
  const series = async (query) => (await api('query', { query })).result;
  const values = async (query) => (await series(query)).map(({ value }) => Number(value[1]));
  return { url, discover, api, series, values };
}

/** As Grafana fills in variables that may have several values. One that is not `chosen` is at All. */
const filledIn = (query, chosen = {}) =>
  query.replace(/\$([a-z]+)/g, (_, name) => chosen[name]?.replaceAll('.', '\\\\.') ?? variables.get(name).allValue);

/** Calls `provoke` until every query has had a figure, and returns those that never did. */
async function unanswered(prometheus, queries, provoke) {
  const empty = new Set(queries);
  const attempt = async () => {
    await provoke?.();
    for (const query of empty) if ((await prometheus.values(query)).some(Number.isFinite)) empty.delete(query);
    return empty.size === 0 || sleep(250, false);
  };
  await until(attempt, 40_000).catch((error) => empty.add(error.message));
  return [...empty];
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

t.test('in a Prometheus that scrapes two fleets in trouble, among other pods', async (t) => {
  const [shop, stuckShop, receiver] = await Promise.all([startShop(t), startShop(t), startReceiver(t)]);
  const [redis, database] = await Promise.all([startRedis(t), startDatabase(t, 'postgres')]);
  const events = { webhook: receiver.webhook };
  const sale = { stock: 1000, per_user: 1000 };
  const config = saleConfig({ shop, redis: redis.url, database: database.url, events, sale, recovery: 'manual' });
  const breaker = { 'circuit-breaker': { min_requests: 1, open_for: '1m' } };
  config.routes.unshift(
    { name: 'queue', match: { path: '/queue' }, chain: [{ 'waiting-room': { sale: 'drop', rate: '7/s' } }] },
    { name: 'product', match: { path: '/product' }, chain: [{ cache: { ttl: '1s', force: true } }] },
    { name: 'search', match: { path: '/search' }, chain: [breaker] },
  );
  config.sales.drop = { sku: '7', stock: 1 };
  const gateway = await startGateway(t, config);
  const slow = writePlugin(t, 'slow', (_options, _host, { reply }) => ({
    onRequest() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      return reply({});
    },
  }));
  const routes = [{ name: 'slow', match: { path: '/slow' }, chain: ['slow'] }, ...config.routes];
  const touchy = await startGateway(t, { ...config, routes, plugins: [slow], limits: { loop_lag: '20ms' } });

  // The second fleet is one gateway, whose clock can be put forward.
  const clock = manualClock();
  const gate = { queue: { rate: '100/s', concurrency: 1 } };
  const stuck = saleConfig({ shop: stuckShop, timeout: '10m', events, sale, gate, watch: 'off' });
  const lone = await startGateway(t, stuck, { clock });

  const other = await startShop(t, (_, response) =>
    response
      .setHeader('content-type', 'text/plain')
      .end('process_cpu_seconds_total 1\nprocess_resident_memory_bytes 1\n'),
  );
  const others = [other.url, `http://127.0.0.1:${await freePort()}`].map((url) => podAt(url, 'shop', { app: 'other' }));
  const pods = [podAt(gateway.adminUrl, 'shop'), podAt(touchy.adminUrl, 'shop'), ...others];
  const prometheus = await startPrometheus(t, [...pods, podAt(lone.adminUrl, 'test')]);
  const [instance, touchyInstance] = pods.map(({ targets }) => targets[0]);
  await until(async () => (await prometheus.values('sluice_build_info')).length === 3, 60_000);

  await t.test('every panel and rule finds its figures, also for one gateway and one sale', async (t) => {
    await buyPatiently(gateway, 'ann', { status: 500 });
    const queries = dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
    const named = rules.flatMap(({ expr }) => expr.match(/(?<![\w:])sluice_\w+(?![\w:])/g) ?? []);
    t.ok(queries.length > 25 && named.length > 10);
    const chosen = { job: JOB, namespace: 'shop', gateway: instance };
    const narrowed = queries.map((query) =>
      filledIn(query, { ...chosen, sale: /_room_/.test(query) ? 'drop' : 'phone' }),
    );
    const all = [
      ...queries.map((query) => filledIn(query)),
      ...narrowed,
      ...named,
      ...rules.flatMap(({ record }) => record ?? []),
    ];
    const traffic = () =>
      Promise.all([
        buy(gateway, 'bob'),
        gateway.send('/product'),
        gateway.send('/.sluice/room/drop', { user: 'cy', json: {} }),
      ]);
    t.same(await unanswered(prometheus, all, traffic), []);

    for (const name of ['job', 'namespace', 'gateway', 'sale']) {
      const using = name === 'sale' ? queries.filter((query) => /by \([^)]*sale/.test(query)) : queries;
      const answers = await Promise.all(using.map((query) => prometheus.series(filledIn(query, { [name]: 'none' }))));
      // Settlements whose sale is not known yet, and alerts about a whole fleet, are always shown.
      const unfiltered = using.filter((query, index) => answers[index].length > 0 && !query.includes(`$${name}|`));
      t.same(unfiltered, [], `${name} narrows every panel`);
    }
    const memory = queries.find((query) => query.startsWith('process_resident'));
    t.equal((await prometheus.values(filledIn(memory))).length, 3, 'other pods are no gateways');
  });

  await t.test('each variable offers what the ones before it leave', async (t) => {
    const optionsOf = (name, chosen) => {
      const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(variables.get(name).query);
      return prometheus.api(`label/${label}/values`, { 'match[]': filledIn(selector, chosen) });
    };
    t.same(await optionsOf('job'), [JOB]);
    t.same(await optionsOf('namespace', { job: JOB }), ['shop', 'test']);
    t.same(await optionsOf('gateway', { namespace: 'shop' }), [instance, touchyInstance].sort());
    t.same(await optionsOf('sale', { gateway: instance }), ['drop', 'phone']);
    t.same(await optionsOf('sale', { namespace: 'test' }), ['phone']);
  });

  await t.test("a report counts every request since the first claim, and the shop's errors", async (t) => {
    const [all, polls] = await Promise.all(
      ['', 'endpoint_'].map((kind) => gateway.metric(`sluice_${kind}requests_total`)),
    );
    await until(async () => (await prometheus.values('sum(sluice_requests_total{namespace="shop"})'))[0] === all);
    const out = join(scratchFolder(t), 'report.html');
    const source = ['--prometheus', prometheus.url, '--labels', 'namespace="shop"'];
    t.equal((await sluice(['sale', 'report', 'phone', '-c', gateway.file, '--out', out, ...source])).stderr, '');
    const text = readFileSync(out, 'utf8').replace(/(<[^>]*>|\s)+/g, ' ');
    t.match(text, `All ${(all - polls).toLocaleString('en-US')} 100.0%`);
    t.match(text, `Calls to ${shop.url} that got a status of 500 or above: 1.`);

    const lines = (await gateway.admin('/metrics')).text.split('\n');
    promtool(t, ['check', 'metrics'], `${lines.filter((line) => /^(# \w+ )?sluice_/.test(line)).join('\n')}\n`);
  });

  // rules.test.yml has each alert's wait. Here it is enough that the trouble makes it pending.
  await t.test('every alert is raised by its trouble, in the fleet that has it', async (t) => {
    const expected = [];
    function raises(namespace, names, provoke) {
      expected.push(...names.map((name) => `Sluice${name}`));
      const queries = names.map(
        (name) => `last_over_time(ALERTS{alertname="Sluice${name}", namespace="${namespace}"}[1h])`,
      );
      return unanswered(prometheus, queries, provoke).then((missing) => t.same(missing, [], names.join()));
    }

    receiver.isDown = true;
    await buy(lone, 'ann', { hang: true });
    await inParallel(1001, 10, (index) =>
      lone.admin('/v1/sales/phone/adjust', { json: { delta: 1, key: `${index}` } }),
    );
    clock.advance(61_000);
    await apply(lone, { ...stuck, workers: 'many' });
    await raises('test', ['QueueBacklog', 'EventsBacklog', 'EventSinkLagging', 'ReloadFailed', 'ShopSilent']);
    prometheus.discover(pods);

    shop.server.prependListener('request', (request) => {
      request.headers['x-status'] = '503';
    });
    const troubles = ['ClaimsInDoubt', 'ConfigsDiffer', 'ShopFailing', 'CircuitOpen', 'CacheNotRefreshing'];
    await raises('shop', troubles, () =>
      Promise.all(['/search', '/product', '/a', '/b'].map((path) => gateway.send(path))),
    );
    let isCrowded = true;
    const crowd = inParallel(20, 20, async () => {
      while (isCrowded) await touchy.send('/slow');
    });
    await raises('shop', ['Overloaded']);
    isCrowded = false;
    await crowd;

    await touchy.stop();
    await redis.call('FLUSHALL');
    await raises('shop', ['Down', 'SaleFrozen']);
    await Promise.all([redis.kill(), database.kill()]);
    await raises('shop', ['StoreDown', 'CatalogueDown', 'DatabaseDown']);
    // A fleet has too few samples in its first seconds, too.
    await raises('test', ['Gone', 'ScrapedTooSeldom']);

    t.same(expected.sort(), rules.flatMap(({ alert }) => alert ?? []).sort());
    t.same(await prometheus.values('last_over_time(ALERTS{app="other"}[1h])'), [], "another pod's outage is not ours");
    t.same(
      await prometheus.values('last_over_time(ALERTS{alertname="SluiceConfigsDiffer", namespace="test"}[1h])'),
      [],
    );
    for (const response of stuckShop.hanging) response.end();
  });
});
