// What it costs to refuse an order by a rate limit, in Sluice and in nginx + Lua, by version of HTTP. See docs/listener.md.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Command } from 'commander';
import { scratchFolder } from '../test/support/scratch.js';
import { inScope, whole } from '../test/support/script.js';
import { makeCertificate } from '../test/support/tls.js';
import { cpuTime, LOAD_CORE } from './process.js';
import { soldOut } from './scenarios.js';
import { nginx, sluice, startShop } from './servers.js';

const { seconds } = new Command('node bench/http2.js')
  .option('--seconds <count>', 'of each measurement, after a warm-up as long', whole, 2)
  .parse()
  .opts();

/** Each keeps 64 requests open. */
const VERSIONS = {
  'HTTP/1.1': ['--h1', '-c', '64'],
  'HTTP/2': ['-c', '64'],
  'HTTP/2, 8 × 8 streams': ['-c', '8', '-m', '8'],
};
const HEADERS = ['content-type: application/json', 'cookie: sid=buyer'].flatMap((line) => ['-H', line]);

/** Returns the number of answers, all of which must be refusals. */
async function h2load(url, options) {
  const args = ['-c', LOAD_CORE, 'h2load', '-D', `${seconds}`, ...HEADERS, ...options, url];
  const { stdout } = await promisify(execFile)('taskset', args);
  const [, refused] = /status codes: 0 2xx, 0 3xx, (\d+) 4xx, 0 5xx/.exec(stdout) ?? [];
  if (!(refused > 0) || !/ 0 errored/.test(stdout)) throw new Error(`unexpected answers:\n${stdout}`);
  return Number(refused);
}

await inScope(async (scope) => {
  const [shop, tls] = [await startShop(scope), makeCertificate(scope)];
  const order = join(scratchFolder(scope), 'order.json');
  writeFileSync(order, '{"sku":"42","quantity":1}');
  const servers = {
    sluice: await sluice(scope, { ...soldOut(shop), tls, http2: 'on', limits: { loop_lag: '10s' } }),
    'nginx + Lua': await nginx(scope, { shop, tls, http2: true }),
  };
  const rows = [];
  for (const [server, { port, pids }] of Object.entries(servers)) {
    for (const [version, options] of Object.entries(VERSIONS)) {
      const run = () => h2load(`https://127.0.0.1:${port}/orders`, [...options, '-d', order]);
      await run();
      const before = cpuTime(pids);
      const answers = await run();
      const cpu = (cpuTime(pids) - before) / answers;
      rows.push({ server, version, 'answers/s': Math.round(answers / seconds), 'CPU µs each': +cpu.toFixed(1) });
    }
  }
  console.table(rows);
});
