export { MAX_IMPORT_BYTES, MAX_IMPORT_ROWS } from './drafts.js';
export { importSales } from './import-sales.js';
export { peekLedgers, presentStock } from './ledgers.js';
export { type ImportProblem, type ImportReport, planImport } from './plan.js';
export { type ImportedRow, readSales } from './read-sales.js';
export { readSale } from './sale-keys.js';
