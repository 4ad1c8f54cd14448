import type { TableDefinition } from '../schema.js';

/** The tables behind `SharedTables`, as the first migration creates them. */
export const FIRST_SHARED_TABLES: TableDefinition[] = [
  {
    name: 'pending',
    columns: { id: 'key', kind: 'key', sale: 'key', owner: 'key', data: 'text' },
    primaryKey: ['id'],
    indexes: { by_owner: ['owner', 'id'], by_kind: ['kind', 'sale'] },
  },
  { name: 'pending_owners', columns: { id: 'key', beat: 'integer' }, primaryKey: ['id'] },
  {
    name: 'catalogue',
    columns: { name: 'key', revision: 'integer', changed_at: 'integer', data: 'text' },
    primaryKey: ['name'],
  },
  { name: 'opened', columns: { name: 'key' }, primaryKey: ['name'] },
  {
    name: 'index_marks',
    columns: { worker: 'key', seq: 'integer', nonce: 'key', written_at: 'integer' },
    primaryKey: ['worker'],
  },
];
