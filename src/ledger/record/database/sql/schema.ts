import type { DatabaseConfig } from '../../../../config/config.js';

// Tables, described once for both dialects.

/** A `key` is short text that can be indexed, and is compared byte by byte. `text` has any length. */
const COLUMN_TYPES = {
  key: { postgres: 'varchar(255) collate "C"', mysql: 'varchar(255)' },
  text: { postgres: 'text', mysql: 'longtext' },
  integer: { postgres: 'bigint', mysql: 'bigint' },
  time: { postgres: 'timestamptz(3)', mysql: 'datetime(3)' },
};

type ColumnType = keyof typeof COLUMN_TYPES;

export interface TableDefinition {
  name: string;
  /** A type that ends in `?` allows null. pg reads an `integer` as text, so pass it through `Number`. */
  columns: Record<string, ColumnType | `${ColumnType}?`>;
  /** MySQL has room for three `key` columns in this, and in each index. */
  primaryKey: string[];
  indexes?: Record<string, string[]>;
}

/** The statements that create a table. Each can be run again. */
export function createTable(
  { name, columns, primaryKey, indexes = {} }: TableDefinition,
  { dialect, prefix }: Pick<DatabaseConfig, 'dialect' | 'prefix'>,
): string[] {
  const quote = (word: string) => (dialect === 'mysql' ? `\`${word}\`` : `"${word}"`);
  const list = (words: string[]) => `(${words.map(quote).join(', ')})`;
  const table = quote(prefix + name);
  const parts = Object.entries(columns).map(([column, type]) => {
    const sqlType = COLUMN_TYPES[type.replace('?', '') as ColumnType][dialect];
    return `${quote(column)} ${sqlType}${type.endsWith('?') ? '' : ' not null'}`;
  });
  parts.push(`primary key ${list(primaryKey)}`);
  const named = Object.entries(indexes).map(([index, on]) => [quote(`${prefix}${name}_${index}`), list(on)]);
  if (dialect === 'postgres') {
    return [
      `create table if not exists ${table} (${parts.join(', ')})`,
      ...named.map(([index, on]) => `create index if not exists ${index} on ${table} ${on}`),
    ];
  }
  parts.push(...named.map(([index, on]) => `index ${index} ${on}`));
  const options = 'engine InnoDB row_format dynamic character set utf8mb4 collate utf8mb4_bin';
  return [`create table if not exists ${table} (${parts.join(', ')}) ${options}`];
}
