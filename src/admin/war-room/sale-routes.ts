import { z } from 'zod';
import { SALE_KEYS } from '../../ledger/catalogue/import/columns.js';
import { formatKey } from '../../ledger/catalogue/import/format.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import { CLAIM_STATES } from '../../ledger/model/records.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import { type AdminRoute, readInput } from '../../sdk/index.js';
import { UNAVAILABLE } from '../problems.js';
import { saleNamed, storeOf } from '../sales/access.js';
import { pageAnswer } from './gather.js';
import type { ClaimListing, SaleDetail } from './page/sales/answers.js';
import type { SaleCensus } from './sale-census.js';
import { describeDoubt, describeListed, saleFigures } from './sale-figures.js';
import { SaleTable, tableQuery } from './sale-table.js';
import type { SaleTroubles } from './sale-troubles.js';

/** The name is the heading, and the stock in force is among the figures. */
const SETTINGS = SALE_KEYS.filter((key) => key !== 'name' && key !== 'stock');

const claimsQuery = z.strictObject({
  state: z.enum(CLAIM_STATES).optional(),
  limit: z.coerce.number().int().min(1).max(500).default(25),
  after: z.string().max(200).optional(),
});

/** What the page asks for its table of sales, and for a sale that is open. None of them makes a sale active. */
export function saleRoutes(
  gateway: { readonly ledger: LiveLedger },
  census: SaleCensus,
  troubles: SaleTroubles,
): AdminRoute[] {
  const table = new SaleTable(census, troubles);

  async function detailOf(name: string): Promise<SaleDetail> {
    const { ledger } = gateway;
    const sale = saleNamed(ledger, name);
    await troubles.unserved.refresh([sale], storeOf(ledger));
    const { generation, seq, frozen } = sale.view.status ?? {};
    return {
      ...(await saleFigures(ledger, sale, troubles)),
      version: [generation, seq, frozen].join(),
      settings: SETTINGS.map((key) => [key, formatKey(sale.config, key)]),
    };
  }

  async function claimsOf(name: string, input: unknown): Promise<ClaimListing> {
    const { ledger } = gateway;
    const options = readInput(claimsQuery, input);
    const [{ view }, store] = [saleNamed(ledger, name), storeOf(ledger)];
    const page = await within(CALL_TIMEOUT_MS, store.page(name, options)).catch(() => Promise.reject(UNAVAILABLE));
    // The read may have opened the files of an idle sale.
    if (view.answers === undefined) await store.rest(name);
    const claims = page.claims.map((claim) => (claim.state === 'in_doubt' ? describeDoubt : describeListed)(claim));
    return { claims, next: page.next ?? null };
  }

  const forPage = { method: 'GET', answer: pageAnswer };
  return [
    {
      ...{ ...forPage, path: '/war-room/sales', summary: "A page of the war room's table", query: tableQuery },
      handle: (_params, input) => table.page(readInput(tableQuery, input)),
    },
    {
      ...{ ...forPage, path: '/war-room/sales/:name', summary: 'What the war room shows of one sale' },
      handle: ({ name = '' }) => detailOf(name),
    },
    {
      ...{ ...forPage, path: '/war-room/sales/:name/claims', query: claimsQuery },
      summary: "A page of a sale's claims, with what each doubt is about",
      handle: ({ name = '' }, input) => claimsOf(name, input),
    },
  ];
}
