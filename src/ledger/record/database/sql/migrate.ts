import type { DatabaseConfig } from '../../../../config/config.js';
import type { SqlConnection } from './connection.js';
import { DatabaseError } from './errors.js';
import { MIGRATIONS, type Migration } from './migrations.js';
import { createTable, type TableDefinition } from './schema.js';

const APPLIED: TableDefinition = {
  name: 'migrations',
  columns: { version: 'integer', compatible_from: 'integer', applied_at: 'time' },
  primaryKey: ['version'],
};

export interface SchemaState {
  /** 0 if there are no tables. */
  version: number;
  pending: Migration[];
}

/** It only reads. It rejects if the tables are too new for this code. */
export async function readSchemaState(connection: SqlConnection, { prefix }: DatabaseConfig): Promise<SchemaState> {
  const table = prefix + APPLIED.name;
  if (!(await connection.hasTable(table))) return { version: 0, pending: [...MIGRATIONS] };
  const { rows } = await connection.query<{ version: unknown; needed: unknown }>(
    `select max(version) as version, max(compatible_from) as needed from ${table}`,
  );
  const [version, needed] = [Number(rows[0]?.version), Number(rows[0]?.needed)];
  const known = MIGRATIONS.length;
  if (needed > known) {
    throw new DatabaseError(`has tables of version ${version}, and this Sluice knows ${known}; upgrade Sluice`, true);
  }
  return { version, pending: MIGRATIONS.filter((migration) => migration.version > version) };
}

/** For an error in creating a table. */
export function withMigrationAdvice(error: unknown): unknown {
  if (error instanceof DatabaseError && error.isMisconfigured)
    error.message += '; run "sluice db migrate" as a user who may create tables, and grant this one their use';
  return error;
}

/**
 * Applies the pending migrations, and returns the state that it found. Of several callers at once, one applies them
 * while the others wait. The caller has begun a transaction, and afterwards commits and closes the connection.
 */
export async function migrate(connection: SqlConnection, config: DatabaseConfig): Promise<SchemaState> {
  const table = config.prefix + APPLIED.name;
  await connection.lock(table);
  const state = await readSchemaState(connection, config);
  try {
    for (const { version, compatibleFrom, statements } of state.pending) {
      for (const statement of [...createTable(APPLIED, config), ...statements(config)])
        await connection.query(statement);
      await connection.query(`insert into ${table} values (${version}, ${compatibleFrom}, current_timestamp(3))`);
    }
  } catch (error) {
    throw withMigrationAdvice(error);
  }
  return state;
}
