import { hash } from 'node:crypto';
import type { SaleConfig } from '../../../config/sales.js';
import type { Store } from '../../stores/store.js';
import { blankEntry, type CatalogueEntry } from '../entry.js';
import type { CatalogueReplica } from '../replica.js';
import { peekLedgers } from './ledgers.js';
import { type ImportBasis, type ImportPlan, type ImportProblem, type ImportReport, planImport } from './plan.js';
import { byLine } from './problems.js';
import type { ImportedRow } from './read-sales.js';

export interface ImportOptions {
  campaigns: ImportBasis['campaigns'];
  dryRun?: boolean;
  /** The `digestOfChanges` of a dry run. Nothing is written if the rows would now make other changes. */
  previewed?: string;
  /** The sales of a config file, which no gateway may have put into the catalogue yet. */
  inFile?: readonly SaleConfig[];
}

export const digestOfChanges = ({ added, changed }: Pick<ImportReport, 'added' | 'changed'>): string =>
  hash('sha256', JSON.stringify([added, changed]));

/**
 * Writes all the rows to the catalogue, or none if there is any problem. To wait until the gateways have them, call
 * `replica.acknowledged`.
 */
export async function importSales(
  replica: CatalogueReplica,
  store: Pick<Store, 'peek'>,
  written: readonly ImportedRow[],
  { campaigns, dryRun = false, previewed, inFile = [] }: ImportOptions,
): Promise<ImportReport> {
  const rows = written.map((row) => withCampaignOf(row, campaigns));
  const records = await peekLedgers(
    store,
    rows.map(({ sale }) => sale.name),
  );
  let plan: ImportPlan | undefined;
  await replica.edit(() => {
    const entries = withFileSales(replica.entries, inFile);
    plan = planImport(rows, { entries, now: replica.now, records, campaigns });
    plan.problems = [...plan.problems, ...rows.flatMap((row) => lostZeros(row, entries.get(row.sale.name)))].sort(
      byLine,
    );
    const isAsPreviewed = previewed === undefined || previewed === digestOfChanges(plan);
    return dryRun || !isAsPreviewed || plan.problems.length > 0 ? [] : plan.entries;
  });
  const { added, added_with, changed, unchanged, problems, notes } = plan as ImportPlan;
  return { added, added_with, changed, unchanged, problems, notes };
}

/** A spreadsheet may have made "Spring" of "spring". */
function withCampaignOf(row: ImportedRow, campaigns: ImportOptions['campaigns'] = []): ImportedRow {
  const written = row.sale.campaign?.toLowerCase();
  const [campaign, other] = campaigns.filter((name) => name.toLowerCase() === written);
  return campaign === undefined || other !== undefined ? row : { ...row, sale: { ...row.sale, campaign } };
}

function withFileSales(entries: ImportBasis['entries'], inFile: readonly SaleConfig[]): ImportBasis['entries'] {
  const missing = inFile.filter(({ name }) => entries.get(name)?.removed ?? !entries.has(name));
  if (missing.length === 0) return entries;
  const all = new Map(entries);
  for (const sale of missing) all.set(sale.name, { ...blankEntry(sale, 'file'), removed: undefined });
  return all;
}

/** A spreadsheet makes 731 of 00731, and the sale would then stop guarding its product. */
function lostZeros({ line, sale }: ImportedRow, known: CatalogueEntry | undefined): ImportProblem[] {
  const padded = known?.removed ? [] : (known?.definition.sku.filter(({ id }) => /^0+[1-9]\d*$/.test(id)) ?? []);
  if (padded.length === 0) return [];
  const ids = new Set(sale.sku.map(({ id }) => id));
  const lost = padded.find(({ id }) => !ids.has(id) && ids.has(id.replace(/^0+/, '')));
  if (!lost) return [];
  const remedy = 'format the column as text and enter it again, or if that is meant, list both SKUs';
  return [{ line, kind: 'damaged', message: `sku: "${lost.id}" has lost its leading zeros; ${remedy}` }];
}
