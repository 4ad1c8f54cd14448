import type { DatabaseConfig } from '../../../../config/config.js';
import { createTable, type TableDefinition } from './schema.js';
import { FIRST_SHARED_TABLES } from './shared/definitions.js';

// Every version of the tables. A migration that has been released is never edited: add another.

export interface Migration {
  version: number;
  /** Code that knows only this version, or a later one, can still use the tables afterwards. */
  compatibleFrom: number;
  /** MySQL commits each statement by itself, so after a crash they all run again, and must allow that. */
  statements(config: Pick<DatabaseConfig, 'dialect' | 'prefix'>): string[];
}

const FIRST_TABLES: TableDefinition[] = [
  {
    name: 'sales',
    columns: {
      name: 'key',
      stock: 'integer',
      held: 'integer',
      in_doubt: 'integer',
      sold: 'integer',
      unlisted: 'integer',
      archived: 'key?',
      generation: 'integer',
      seq: 'integer',
      nonce: 'key',
      recovery: 'text?',
      terms: 'text',
      gateways: 'text',
    },
    primaryKey: ['name'],
  },
  {
    name: 'claims',
    columns: {
      sale: 'key',
      id: 'key',
      state: 'key',
      quantity: 'integer',
      buyer: 'key',
      sku: 'text?',
      order_id: 'text?',
      claimed_at: 'time',
      expires_at: 'time',
      data: 'text',
    },
    primaryKey: ['sale', 'id'],
    indexes: { by_buyer: ['buyer'] },
  },
  {
    name: 'changes',
    columns: {
      sale: 'key',
      seq: 'integer',
      generation: 'integer',
      nonce: 'key',
      type: 'key',
      changed_at: 'time',
      claim_id: 'key?',
      state: 'key?',
      quantity: 'integer?',
      stock: 'integer?',
      data: 'text?',
    },
    primaryKey: ['sale', 'seq'],
  },
  { name: 'cursors', columns: { sale: 'key', sink: 'key', seq: 'integer' }, primaryKey: ['sale', 'sink'] },
  {
    name: 'requests',
    columns: { sale: 'key', id: 'key', part: 'integer', parts: 'integer', request: 'text' },
    primaryKey: ['sale', 'id', 'part'],
  },
  {
    name: 'news',
    columns: { sale: 'key', id: 'key', order_id: 'text', expires_at: 'time', data: 'text' },
    primaryKey: ['sale', 'id'],
    indexes: { by_expiry: ['sale', 'expires_at'] },
  },
  {
    name: 'adjustments',
    columns: { sale: 'key', id: 'key', adjustment_key: 'text', delta: 'integer', seq: 'integer', data: 'text' },
    primaryKey: ['sale', 'id'],
  },
  { name: 'probes', columns: { id: 'integer', probed_at: 'time' }, primaryKey: ['id'] },
  ...FIRST_SHARED_TABLES,
];

/** Those that gateways write to, as of the latest version. */
export const TABLES: readonly TableDefinition[] = FIRST_TABLES;

export const MIGRATIONS: readonly Migration[] = [
  {
    version: 1,
    compatibleFrom: 1,
    statements: (config) => FIRST_TABLES.flatMap((table) => createTable(table, config)),
  },
];
