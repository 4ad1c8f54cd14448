import { Command } from 'commander';
import type { DatabaseConfig } from '../config/config.js';
import { yamlOf } from '../config/presets/trees.js';
import { formatProblem } from '../config/problems.js';
import { readSource } from '../config/source.js';
import type { Tree } from '../config/tree.js';
import { tryRedis } from '../redis/preflight.js';
import { findWarnings } from '../server/warnings.js';
import { Worker } from '../server/worker.js';
import { type ConfigOption, configOption } from './options.js';
import { counted } from './words.js';

async function tryDatabase(config: DatabaseConfig): Promise<string> {
  const { inspect, loadDriver, warningsOf } = await import('../ledger/record/database/sql/setup.js');
  const connect = await loadDriver(config);
  const { server, schema } = await inspect(connect(), config);
  for (const warning of warningsOf(server)) console.error(`warning: ${warning}`);
  const tables = schema.version === 0 ? 'no tables yet' : `tables of version ${schema.version}`;
  const next = schema.pending.length > 0 ? '; the first gateway, or "sluice db migrate", will migrate it' : '';
  return `${server.version}, writable, with ${tables}${next}`;
}

/** Probes Redis, the database, the brokers and every upstream server in parallel. Returns whether all of them answered. */
async function tryConnecting(file: string, { config, live, log }: Worker): Promise<boolean> {
  // The verdicts say all that the log would.
  log.level = 'silent';
  const checks = await live.upstreamPools.upstreams.probe();
  const warn = (_facts: object, message: string) => console.error(`warning: ${message}`);
  if (config.database) checks.unshift(['database', tryDatabase(config.database)]);
  if (config.redis) checks.unshift(['redis', tryRedis(config.redis, { warn }).then(() => 'it answers')]);
  const brokers = live.brokers.inspect();
  const results = await Promise.allSettled(checks.map(([, check]) => check));
  for (const [index, result] of results.entries()) {
    const name = checks[index]?.[0];
    if (result.status === 'fulfilled') console.log(`ok      ${name}: ${result.value}`);
    else console.error(`failed  ${name}: ${result.reason.message || result.reason.code}`);
  }
  const findings = await brokers;
  for (const finding of findings) {
    if (finding.ok) console.log(`ok      ${formatProblem(file, finding)}`);
    else console.error(`failed  ${formatProblem(file, finding)}`);
  }
  return results.every(({ status }) => status === 'fulfilled') && findings.every(({ ok }) => ok);
}

export const check = new Command('check')
  .description('validate the config without serving, and warn of likely mistakes; exit 1 on errors')
  .addOption(configOption())
  .option('--connect', 'also try Redis, the database, the brokers and every upstream server')
  .option('--expand', 'print the config with its preset written out')
  .action(async ({ config: file, connect, expand }: ConfigOption & { connect?: true; expand?: true }) => {
    const worker = await Worker.build(readSource(file, process.env));
    const { config } = worker;
    for (const warning of findWarnings(file, worker.live)) console.error(`warning: ${warning}`);
    const parts = [
      counted(config.routes.length, 'route'),
      counted(config.sales.length, 'sale'),
      counted(config.upstreams.size, 'upstream'),
    ];
    const verdict = `${file} is valid: ${parts.join(', ')}`;
    console.log(expand ? `# ${verdict}\n${yamlOf(config.root.tree as Tree).trimEnd()}` : verdict);
    if (connect && !(await tryConnecting(file, worker))) process.exitCode = 1;
  });
