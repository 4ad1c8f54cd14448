// Scores the cache with the http-tests/cache-tests suite. docs/plugins/cache.md has the method and the figures.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { Command } from 'commander';
import { spawnGateway } from '../test/support/gateway.js';
import { freePort, scratchFolder } from '../test/support/scratch.js';
import { inScope } from '../test/support/script.js';

const RELEASE = 'http-cache-tests@0.4.5';
const PEERS = ['trafficserver', 'squid', 'apache', 'varnish', 'nginx'];

/** The suite's server would listen on every address. */
const ON_LOOPBACK = `data:text/javascript,import { Server } from 'node:http';
  const { listen } = Server.prototype;
  Server.prototype.listen = function (port) { return listen.call(this, port, '127.0.0.1'); };`;

const options = new Command('node bench/cache-tests.js')
  .option('--suite <folder>', `a copy of ${RELEASE} with its dependencies (default: fetch one for this run)`)
  .option('--failures', 'say why each required test failed')
  .parse()
  .opts();

const run = promisify(execFile);

async function install(scope) {
  const folder = scratchFolder(scope);
  writeFileSync(join(folder, 'package.json'), '{}');
  await run('npm', ['install', '--ignore-scripts', '--silent', RELEASE], { cwd: folder });
  return join(folder, 'node_modules/http-cache-tests');
}

async function measure(scope, suite) {
  const port = await freePort();
  const settings = {
    npm_config_protocol: 'http',
    npm_config_port: port,
    npm_config_pidfile: join(scratchFolder(scope), 'pid'),
  };
  const server = spawn(process.execPath, ['--import', ON_LOOPBACK, 'server/server.mjs'], { cwd: suite, env: settings });
  scope.teardown(() => server.kill());
  await once(server.stdout, 'data');
  const gateway = await spawnGateway(scope, { shop: { url: `http://127.0.0.1:${port}` }, chain: ['cache'] });
  const env = { npm_config_base: gateway.url, npm_package_config_id: '' };
  const { stdout } = await run(process.execPath, ['--no-warnings', 'cli.mjs'], { cwd: suite, env, timeout: 300_000 });
  return JSON.parse(stdout);
}

await inScope(async (scope) => {
  const suite = options.suite ? resolve(options.suite) : await install(scope);
  const { default: groups } = await import(pathToFileURL(join(suite, 'tests/index.mjs')));
  const tests = groups.flatMap((group) => group.tests).filter((test) => !test.browser_only);
  const ofKind = (kind) => tests.filter((test) => (test.kind ?? 'required') === kind);
  // As on the suite's own pages, a test counts only if those that it depends on have passed too.
  const passes = (results, id) =>
    results[id] === true &&
    (tests.find((test) => test.id === id)?.depends_on ?? []).every((other) => passes(results, other));
  const score = (results, kind) =>
    `${ofKind(kind).filter(({ id }) => passes(results, id)).length} of ${ofKind(kind).length}`;

  const own = await measure(scope, suite);
  const recorded = PEERS.map((name) => [
    `${name} (recorded in the suite)`,
    JSON.parse(readFileSync(join(suite, `results/${name}.json`))),
  ]);
  const rows = [['sluice', own], ...recorded].map(([name, results]) => [
    name,
    { required: score(results, 'required'), optimal: score(results, 'optimal') },
  ]);
  console.table(Object.fromEntries(rows));
  for (const { id } of options.failures ? ofKind('required') : []) {
    if (!passes(own, id)) console.log(`${id}: ${own[id] === true ? 'a test that it depends on failed' : own[id]?.[1]}`);
  }
});
