import type { Config, DatabaseConfig } from '../../config/config.js';
import { byStart, type SaleConfig, sale } from '../../config/sales.js';
import { CatalogueContents } from '../../ledger/catalogue/contents.js';
import { type CatalogueBatch, configOf } from '../../ledger/catalogue/entry.js';
import { CatalogueFiles } from '../../ledger/catalogue/files.js';
import { OperatorError } from '../../lib/errors.js';

/**
 * The file's sales, and then the API's, from the catalogue in the database, or that a gateway has left in `state_dir`.
 * Without any, `sku` is probed as if it were on sale.
 */
export async function salesToProbe(config: Config, sku: string | undefined): Promise<SaleConfig[]> {
  const { sales, stateDir, database } = config;
  const catalogue = new CatalogueContents();
  if (database) catalogue.add(await readFrom(database));
  await new CatalogueFiles(stateDir).readInto(catalogue);
  const inFile = new Set(sales.map(({ name }) => name));
  const added = [...catalogue.entries.values()]
    .filter(({ name, source, removed }) => source === 'api' && !removed && !inFile.has(name))
    .map(configOf);
  if (sales.length + added.length > 0 || sku === undefined) return [...sales, ...added.sort(byStart)];
  const { data } = sale.safeParse({ sku, stock: 0 });
  if (!data) throw new OperatorError('--sku: expected a SKU such as 42');
  return [{ name: 'to-be-added', ...data }];
}

async function readFrom(config: DatabaseConfig): Promise<CatalogueBatch> {
  const { openDatabaseOnDemand } = await import('../../ledger/record/database/sql/database.js');
  const database = await openDatabaseOnDemand(config);
  return database.catalogue.read().finally(() => database.close());
}
