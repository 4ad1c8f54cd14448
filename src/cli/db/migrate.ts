import { Command } from 'commander';
import { readConfig } from '../../config/config.js';
import { ConfigError, type Problem } from '../../config/problems.js';
import { readSource } from '../../config/source.js';
import { OperatorError } from '../../lib/errors.js';
import { AuditTrail } from '../audit-trail.js';
import { type ConfigOption, configOption } from '../options.js';

export const migrate = new Command('migrate')
  .description("create the database's tables, or bring them up to date")
  .addOption(configOption())
  .action(async ({ config: file }: ConfigOption) => {
    const problems: Problem[] = [];
    const config = readConfig(readSource(file, process.env), problems);
    if (!config || problems.length > 0) throw new ConfigError(file, problems);
    const { database } = config;
    if (!database) throw new OperatorError(`${file} has no "database"`);

    const { loadDriver, setUp, warningsOf } = await import('../../ledger/record/database/sql/setup.js');
    const connect = await loadDriver(database);
    const { server, schema } = await setUp(connect(), database);
    for (const warning of warningsOf(server)) console.error(`warning: ${warning}`);
    const latest = schema.pending.at(-1);
    if (latest) {
      const trail = new AuditTrail(config, 'sluice db migrate');
      trail.record({ target: 'database', before: { version: schema.version }, after: { version: latest.version } });
      await trail.close();
    }
    console.log(
      latest
        ? `migrated the tables from version ${schema.version} to ${latest.version}`
        : `the tables are up to date, at version ${schema.version}`,
    );
  });
