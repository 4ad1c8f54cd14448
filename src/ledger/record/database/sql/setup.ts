import type { DatabaseConfig } from '../../../../config/config.js';
import { unlessAborted } from '../../../../lib/deadline.js';
import type { Connect, ServerFacts, SqlConnection } from './connection.js';
import { DatabaseError } from './errors.js';
import { migrate, readSchemaState, type SchemaState, withMigrationAdvice } from './migrate.js';
import { TABLES } from './migrations.js';
import { timeLimit } from './pool.js';

// What comes before the first call: checking the server, and bringing the tables up to date.

/** For connecting and the first questions, so that a gateway whose database is frozen still starts soon. */
const GREETING_TIMEOUT_MS = 5000;
const MIGRATION_TIMEOUT_MS = 60_000;

export interface SetupReport {
  server: ServerFacts;
  /** As it was found. */
  schema: SchemaState;
}

/** Loads only the one driver. */
export async function loadDriver(config: DatabaseConfig): Promise<Connect> {
  if (config.dialect === 'postgres') {
    const { PostgresConnection } = await import('./postgres.js');
    return () => new PostgresConnection(config);
  }
  const { MysqlConnection } = await import('./mysql.js');
  return () => new MysqlConnection(config);
}

function limited<T>(milliseconds: number, work: Promise<T>): Promise<T> {
  const { signal, clear } = timeLimit(milliseconds);
  return unlessAborted(work, signal).finally(clear);
}

async function greet(connection: SqlConnection, config: DatabaseConfig): Promise<SetupReport> {
  await connection.open();
  const server = await connection.describeServer();
  if (server.unfit) throw new DatabaseError(server.unfit, true);
  await connection.begin(MIGRATION_TIMEOUT_MS);
  return { server, schema: await readSchemaState(connection, config) };
}

/** Statements that need each grant, and match no row. */
async function tryGrants(connection: SqlConnection, { prefix }: DatabaseConfig): Promise<void> {
  for (const { name, primaryKey } of TABLES) {
    const [table, column] = [prefix + name, primaryKey[0]];
    await connection.query(`insert into ${table} select * from ${table} where false`);
    await connection.query(`update ${table} set ${column} = ${column} where false`);
    await connection.query(`delete from ${table} where false`);
  }
}

/** Rejects unless the server is fit, and the user may write. It changes nothing, and closes the connection. */
export async function inspect(connection: SqlConnection, config: DatabaseConfig): Promise<SetupReport> {
  try {
    const report = await limited(GREETING_TIMEOUT_MS, greet(connection, config));
    const isCurrent = report.schema.pending.length === 0;
    const trying = isCurrent ? tryGrants(connection, config) : connection.tryCreating(`${config.prefix}trial`);
    await limited(GREETING_TIMEOUT_MS, trying).catch((error) => {
      throw isCurrent ? error : withMigrationAdvice(error);
    });
    await limited(GREETING_TIMEOUT_MS, connection.query('rollback'));
    return report;
  } finally {
    connection.close();
  }
}

/** As `inspect`, but it applies the pending migrations. */
export async function setUp(connection: SqlConnection, config: DatabaseConfig): Promise<SetupReport> {
  try {
    const found = await limited(GREETING_TIMEOUT_MS, greet(connection, config));
    const isCurrent = found.schema.pending.length === 0;
    const schema = isCurrent ? found.schema : await limited(MIGRATION_TIMEOUT_MS, migrate(connection, config));
    await limited(GREETING_TIMEOUT_MS, connection.query('commit'));
    return { ...found, schema };
  } finally {
    connection.close();
  }
}

export const warningsOf = ({ risks }: ServerFacts): string[] =>
  risks.map((risk) => `the database can lose commits in a crash, and a sale could then oversell: ${risk}`);
