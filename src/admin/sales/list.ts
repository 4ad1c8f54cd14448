import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { skusOf } from '../../config/sales.js';
import type { CatalogueEntry } from '../../ledger/catalogue/entry.js';
import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { SaleStatus } from '../../ledger/model/records.js';
import { foldSku, readInput } from '../../sdk/index.js';
import { instant } from '../../sdk/values.js';
import { type AdminAnswer, json, jsonList } from '../endpoint.js';
import { UNAVAILABLE } from '../problems.js';
import { SALE_STATES } from '../schemas.js';
import { entryOf, saleNamed } from './access.js';
import { describeSale, shownState, summaryOf } from './describe.js';
import { statusesOf } from './statuses.js';

const text = z.string().max(1024);

export const listQuery = z.strictObject({
  state: z.enum(SALE_STATES).optional(),
  campaign: text.optional(),
  sku: text.transform(foldSku).optional(),
  source: z.enum(['file', 'api']).optional(),
  prefix: text.default(''),
  removed: z.preprocess(String, z.enum(['false', 'true', 'any'])).default('false'),
  from: instant().default(-Infinity),
  to: instant().default(Infinity),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  after: text.default(''),
});

type ListQuery = z.output<typeof listQuery>;

/** `GET /v1/sales`: a page if it has any of the parameters, or else all the sales as a plain list. */
export async function listSales(ledger: LiveLedger, input: object): Promise<AdminAnswer> {
  // A misspelt filter is refused. Any other parameter, such as one that defeats a cache, leaves the list plain.
  const resembles = (written: string) =>
    Object.keys(listQuery.shape).some((key) => distance(key, written) <= key.length / 3);
  const isPaged = Object.keys(input).some(resembles);
  const query = isPaged ? readInput(listQuery, input) : undefined;
  // This gateway's copy may lack sales, so even an empty list could be wrong.
  if (ledger.unready || ledger.saleClients.catalogue.isOutOfReach) throw UNAVAILABLE;
  return query ? json(200, await pageOf(ledger, query)) : jsonList(summariesOf(ledger));
}

/** The file's sales in its order, then the others by their start. */
async function* summariesOf(ledger: LiveLedger): AsyncIterable<object[]> {
  const inFile = ledger.inFile.filter(({ name }) => ledger.saleClients.catalogue.entry(name));
  for await (const sales of inTurns([...new Set([...inFile, ...ledger.sales])])) {
    const statuses = await statusesOf(ledger, sales);
    yield sales.map((sale, index) => summaryOf(sale, statuses[index] as SaleStatus, entryOf(ledger, sale)));
  }
}

/** In the order of the names, so that a change between two pages neither repeats a sale nor hides another. */
async function pageOf(ledger: LiveLedger, query: ListQuery) {
  const { state, limit } = query;
  const names = await namesMatching(ledger, query);
  const found: ReturnType<typeof describeSale>[] = [];
  // One more than the limit shows whether there is another page.
  for await (const batch of inTurns(state ? names : names.slice(0, limit + 1))) {
    const sales = batch.map((name) => saleNamed(ledger, name));
    const statuses = await statusesOf(ledger, sales);
    for (const [index, sale] of sales.entries()) {
      const [status, entry] = [statuses[index] as SaleStatus, entryOf(ledger, sale)];
      if (!state || shownState(sale, status, entry) === state) found.push(describeSale(sale, status, entry));
    }
    if (found.length > limit) break;
  }
  return { sales: found.slice(0, limit), next: found.length > limit ? found[limit - 1]?.name : null };
}

async function namesMatching(ledger: LiveLedger, query: ListQuery): Promise<string[]> {
  const names: string[] = [];
  for await (const entries of inTurns(ledger.saleClients.catalogue.entries())) {
    for (const entry of entries) if (matches(entry, query)) names.push(entry.name);
  }
  return names.sort();
}

/** All but `state`, which only the store knows. */
function matches({ name, source, removed, definition }: CatalogueEntry, query: ListQuery): boolean {
  const { campaign, starts_at = -Infinity, ends_at = Infinity } = definition;
  return (
    name > query.after &&
    name.startsWith(query.prefix) &&
    (query.removed === 'any' || query.removed === String(removed === true)) &&
    (query.source ?? source) === source &&
    (query.campaign ?? campaign) === campaign &&
    starts_at < query.to &&
    ends_at > query.from &&
    (query.sku === undefined || skusOf(definition).includes(query.sku))
  );
}
