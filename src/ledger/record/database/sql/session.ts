import {
  type DatabaseConnection,
  DummyDriver,
  Kysely,
  MysqlAdapter,
  MysqlIntrospector,
  MysqlQueryCompiler,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryCompiler,
  sql,
  TableNode,
} from 'kysely';
import type { DatabaseConfig } from '../../../../config/config.js';
import type { SqlConnection } from './connection.js';

/** Far below PostgreSQL's 65,535 parameters, where each item is one. */
const MAX_CHUNK_ROWS = 1000;
/** Characters. Escaped and in UTF-8, they stay below MariaDB's default packet of 16MB. */
const MAX_CHUNK_LENGTH = 2 ** 20;

const DIALECTS = {
  postgres: { Adapter: PostgresAdapter, Compiler: PostgresQueryCompiler, Introspector: PostgresIntrospector },
  mysql: { Adapter: MysqlAdapter, Compiler: MysqlQueryCompiler, Introspector: MysqlIntrospector },
};

type AnyRow = Record<string, unknown>;

/** Rows for one table, and the statement that writes a chunk of them. */
interface TableWrite {
  rows: readonly AnyRow[];
  statement(chunk: AnyRow[]): { execute(): Promise<unknown> };
}

/** Splits items into runs that fit one statement. An item that is too long by itself goes alone. */
export function chunksOf<Item>(items: readonly Item[], lengthOf: (item: Item) => number = () => 0): Item[][] {
  const chunks: Item[][] = [];
  let length = 0;
  for (const item of items) {
    const [last, own] = [chunks.at(-1), lengthOf(item)];
    const fits = last && last.length < MAX_CHUNK_ROWS && length + own <= MAX_CHUNK_LENGTH;
    if (fits) last.push(item);
    else chunks.push([item]);
    length = fits ? length + own : own;
  }
  return chunks;
}

const textLengthOf = (row: object): number =>
  Object.values(row).reduce((sum: number, value) => sum + (typeof value === 'string' ? value.length : 0), 0);

/** JSON has a lone surrogate as an escape, which PostgreSQL refuses. It becomes U+FFFD, as it would in a parameter. */
function wellFormedJson(rows: AnyRow[]): string {
  const json = JSON.stringify(rows);
  if (!json.includes('\\ud')) return json;
  return JSON.stringify(rows, (_key, value) => (typeof value === 'string' ? value.toWellFormed() : value));
}

/** Transactions share a compiler: one is costly to make, and V8 would optimise its code anew for each subclass. */
const compilers = new WeakMap<DatabaseConfig, QueryCompiler>();

function prefixingCompiler({ dialect, prefix }: DatabaseConfig): QueryCompiler {
  class PrefixingCompiler extends (DIALECTS[dialect].Compiler as typeof PostgresQueryCompiler) {
    protected override visitTable(node: TableNode): void {
      super.visitTable(TableNode.create(prefix + node.table.identifier.name));
    }
  }
  return new PrefixingCompiler();
}

/** Kysely on one connection. The pool opens and closes that, and begins and ends its transactions. */
function kyselyOn<Tables>(connection: SqlConnection, config: DatabaseConfig): Kysely<Tables> {
  const { Adapter, Introspector } = DIALECTS[config.dialect];
  const compiler = compilers.get(config) ?? prefixingCompiler(config);
  compilers.set(config, compiler);
  const only: DatabaseConnection = {
    executeQuery: (query) => connection.query(query.sql, query.parameters),
    async *streamQuery<Row>(query: { sql: string; parameters: readonly unknown[] }) {
      yield await connection.query<Row>(query.sql, query.parameters);
    },
  };
  return new Kysely({
    dialect: {
      createDriver: () => Object.assign(new DummyDriver(), { acquireConnection: async () => only }),
      createAdapter: () => new Adapter(),
      createQueryCompiler: () => compiler,
      createIntrospector: (db) => new Introspector(db),
    },
  });
}

/** The statements of one transaction. `Tables` gives the rows of each table, by its name without the prefix. */
export class Session<Tables> {
  /** It puts the prefix before every table's name, so a table cannot have an alias. */
  readonly db: Kysely<Tables>;
  readonly dialect: DatabaseConfig['dialect'];
  /** Starts the time limit again. Call it before each further page or chunk. */
  readonly renewTimeLimit: () => void;

  constructor(connection: SqlConnection, config: DatabaseConfig, renewTimeLimit: () => void) {
    this.db = kyselyOn(connection, config);
    this.dialect = config.dialect;
    this.renewTimeLimit = renewTimeLimit;
  }

  /** Calls `send` for each chunk of `items`, if there are any, and gives each its own time. */
  async inChunks<Item>(
    items: readonly Item[],
    send: (chunk: Item[]) => Promise<unknown>,
    lengthOf?: (item: Item) => number,
  ): Promise<void> {
    for (const [index, chunk] of chunksOf(items, lengthOf).entries()) {
      if (index > 0) this.renewTimeLimit();
      await send(chunk);
    }
  }

  /** For `write`, which rejects if a row's key is taken. */
  inserts<Name extends keyof Tables & string>(table: Name, rows: readonly Tables[Name][]): TableWrite {
    return { rows: rows as readonly AnyRow[], statement: (chunk) => this.#inserting(table, chunk) };
  }

  /**
   * For `write`: inserts rows that all have the same columns. One whose primary `key` is taken replaces the stored row,
   * or with `keep` leaves it as it is. No key may come twice.
   */
  upserts<Name extends keyof Tables & string>(
    table: Name,
    key: readonly (keyof Tables[Name] & string)[],
    rows: readonly Tables[Name][],
    ifTaken: 'replace' | 'keep' = 'replace',
  ): TableWrite {
    const keys: readonly string[] = key;
    const replaced = ifTaken === 'keep' ? [] : Object.keys(rows[0] ?? {}).filter((name) => !keys.includes(name));
    const assign = (names: readonly string[], value: (name: string) => unknown) =>
      Object.fromEntries(names.map((name) => [name, value(name)]));
    const statement = (chunk: AnyRow[]) => {
      const insert = this.#inserting(table, chunk);
      if (this.dialect === 'mysql') {
        // Setting the key to itself changes nothing. INSERT IGNORE would hide other errors too.
        const names = replaced.length > 0 ? replaced : keys;
        return insert.onDuplicateKeyUpdate(assign(names, (name) => sql`values(${sql.id(name)})`));
      }
      const changes = assign(replaced, (name) => sql.id('excluded', name));
      return insert.onConflict((on) => (replaced.length > 0 ? on.columns(keys).doUpdateSet(changes) : on.doNothing()));
    };
    return { rows: rows as readonly AnyRow[], statement };
  }

  /** Writes one table's `upserts`. */
  upsert<Name extends keyof Tables & string>(
    table: Name,
    key: readonly (keyof Tables[Name] & string)[],
    rows: readonly Tables[Name][],
    ifTaken?: 'replace' | 'keep',
  ): Promise<void> {
    return this.write(this.upserts(table, key, rows, ifTaken));
  }

  /** Writes to different tables, in no fixed order. PostgreSQL takes them in one round trip, if they fit one chunk. */
  async write(...tables: TableWrite[]): Promise<void> {
    const writes = tables.filter(({ rows }) => rows.length > 0);
    const fitOneChunk = () =>
      chunksOf(
        writes.flatMap(({ rows }) => rows),
        textLengthOf,
      ).length === 1;
    if (this.dialect === 'postgres' && writes.length > 1 && fitOneChunk()) {
      const parts = writes.map(
        ({ rows, statement }, index) => sql`${sql.id(`w${index}`)} as (${statement([...rows])})`,
      );
      await sql`with ${sql.join(parts)} select`.execute(this.db);
      return;
    }
    for (const { rows, statement } of writes)
      await this.inChunks(rows, (chunk) => statement(chunk).execute(), textLengthOf);
  }

  #inserting(table: string, rows: AnyRow[]) {
    const insert = (this.db as unknown as Kysely<Record<string, AnyRow>>).insertInto(table);
    if (this.dialect === 'mysql') return insert.values(rows);
    // One parameter for all the rows costs much less than one for each value.
    const columns = Object.keys(rows[0] ?? {});
    const source = sql`json_populate_recordset(null::${sql.table(table)}, ${wellFormedJson(rows)})`;
    return insert
      .columns(columns)
      .expression(sql`select ${sql.join(columns.map((name) => sql.id(name)))} from ${source}`);
  }
}
