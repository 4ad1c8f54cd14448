import { Command } from 'commander';
import { openOperatorStore } from '../../ledger/stores/open.js';
import { TimeoutError } from '../../lib/deadline.js';
import { OperatorError } from '../../lib/errors.js';
import type { Log } from '../../sdk/index.js';
import { createLog } from '../../telemetry/log.js';
import { AuditTrail } from '../audit-trail.js';
import { type ConfigOption, configOption } from '../options.js';
import { refuseOnWindows } from '../platform.js';
import { type CommandReport, openContext, type SaleContext, type StreamedReport } from './context.js';
import { NO_STATE_DIR, readSettings, type StoreFlags } from './settings.js';

/** Commands that read or write the journals in the state directory, unless there is a database. */
const NEED_STATE_DIR = ['open', 'recover', 'archive'];

/** Most commands log nothing, and so need not load the logger. */
function lazyLog(): Log {
  let log: Log | undefined;
  const writer = (level: keyof Log) => (facts: object, message: string) => {
    log ??= createLog('warn', 2);
    log[level](facts, message);
  };
  return { debug: writer('debug'), info: writer('info'), warn: writer('warn'), error: writer('error') };
}

/** A reader such as `head` may close the pipe early. That ends the output, and is not a failure. */
function stream(report: StreamedReport, json: boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => (error.code === 'EPIPE' ? resolve() : reject(error)));
    report.write(process.stdout, json).then(resolve, reject);
  });
}

async function print(report: CommandReport | StreamedReport, json: boolean): Promise<void> {
  if ('write' in report) return stream(report, json);
  console.log(json ? JSON.stringify(report.json, null, 2) : report.text);
  if (report.failed) process.exitCode = 1;
}

/** A command that takes `-c`, the store's address and `--json`. `run` gets the command's arguments, and then its options. */
export function saleCommand<Args extends unknown[]>(
  name: string,
  description: string,
  run: (context: SaleContext, ...args: Args) => Promise<CommandReport | StreamedReport>,
): Command {
  const command = new Command(name)
    .description(description)
    .addOption(configOption())
    .option('--redis <url>', "the sales' Redis; no file is read unless -c names one")
    .option('--prefix <prefix>', 'the prefix of the keys in that Redis (default: sluice:)')
    .option('--database <url>', "the database that has the sales' record")
    .option('--database-prefix <prefix>', 'the prefix of the tables in that database (default: sluice_)')
    .option('--state-dir <dir>', "a gateway's state_dir; no file is read unless -c names one");
  return command.option('--json', 'print JSON').action(async (...args) => {
    const options = command.opts<ConfigOption & StoreFlags & { json?: true }>();
    // A gateway.yaml that happens to be in this directory may be that of another store.
    const hasAddress = options.redis !== undefined || options.stateDir !== undefined;
    const skipsFile = hasAddress && command.getOptionValueSource('config') === 'default';
    const config = readSettings(skipsFile ? undefined : options.config, options);
    if (config.stateDir === NO_STATE_DIR && !config.database && NEED_STATE_DIR.includes(name)) {
      throw new OperatorError(`${name} needs a gateway's journals; add --state-dir DIR`);
    }
    if (!config.redis) refuseOnWindows('the embedded ledger');
    const store = await openOperatorStore(config, lazyLog());
    const stateDir = config.stateDir === NO_STATE_DIR ? undefined : config.stateDir;
    const trail = new AuditTrail({ ...config, stateDir }, `sluice ${command.parent?.name()} ${name}`);
    try {
      await print(await run(await openContext(config, store, trail), ...(args as Args)), options.json === true);
    } catch (error) {
      if (!(error instanceof TimeoutError)) throw error;
      throw new OperatorError(
        `cannot ask ${config.redis ? 'Redis' : 'the process that has the ledger'}: ${error.message}`,
      );
    } finally {
      await Promise.all([store.close(), trail.close()]);
    }
  });
}
