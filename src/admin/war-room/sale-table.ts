import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import { availableIn, type SaleStatus } from '../../ledger/model/records.js';
import { summarise } from '../../ledger/model/summary.js';
import type { SaleTrouble } from './page/figures.js';
import type { SaleSort, SaleTablePage, SaleTableRow } from './page/sales/answers.js';
import type { Census, CountedSale, SaleCensus } from './sale-census.js';
import { shownStateOf } from './sale-figures.js';
import type { SaleTroubles } from './sale-troubles.js';

const PAGE_SIZE = 25;
/** The searches whose results are kept for as long as their census. */
const MAX_SEARCHES = 16;

/** The worst first. */
const TROUBLES = [
  'frozen',
  'refund_due',
  'failed',
  'in_doubt',
  'backlog',
  'store_down',
  'paused',
  'file_stock',
] as const satisfies SaleTrouble['kind'][];

/** Running sales come before those that wait, or are over. */
const STATES = ['frozen', 'unknown', 'paused', 'all_held', 'open', 'sold_out', 'not_started', 'ended', 'removed'];

const worstOf = ({ troubles }: CountedSale) =>
  Math.min(TROUBLES.length, ...troubles.map(({ kind }) => TROUBLES.indexOf(kind)));

/** A sale whose units are unknown sorts below those that have none. */
const byUnits =
  (units: (status: SaleStatus) => number) =>
  ({ status }: CountedSale) =>
    status && !status.frozen ? units(status) : -1;

const SORT_KEYS: Record<SaleSort, (sale: CountedSale) => number | string> = {
  trouble: (sale) => worstOf(sale) * STATES.length + STATES.indexOf(sale.state),
  name: ({ sale }) => sale.name.toLowerCase(),
  state: ({ state }) => STATES.indexOf(state),
  available: byUnits(availableIn),
  sold: byUnits(({ sold, unlisted }) => sold + unlisted),
  in_doubt: byUnits(({ in_doubt }) => in_doubt),
  starts_at: ({ sale }) => sale.config.starts_at ?? -Infinity,
};

export const tableQuery = z.strictObject({
  text: z.string().max(200).trim().toLowerCase().default('').describe('Part of a name or of a SKU'),
  state: z.enum(STATES).optional(),
  campaign: z.string().max(200).optional(),
  trouble: z.enum(['any', ...TROUBLES]).optional(),
  sort: z.enum(Object.keys(SORT_KEYS) as SaleSort[]).default('trouble'),
  order: z.enum(['ascending', 'descending']).default('ascending'),
  page: z.coerce.number().int().min(1).default(1),
});

type TableQuery = z.output<typeof tableQuery>;
type TableSearch = Omit<TableQuery, 'page'>;

function matches({ sale, state, troubles }: CountedSale, search: TableSearch): boolean {
  const { campaign, sku } = sale.config;
  const hasText = (text: string) => text.toLowerCase().includes(search.text);
  return (
    (search.state ?? state) === state &&
    (search.campaign ?? campaign) === campaign &&
    (!search.trouble || troubles.some(({ kind }) => search.trouble === 'any' || search.trouble === kind)) &&
    (hasText(sale.name) || sku.some(({ id }) => hasText(id)))
  );
}

/** Sales with equal keys stay in the census's order, which is by start and then by name. */
async function find({ sales }: Census, search: TableSearch): Promise<LiveSale[]> {
  const found: { sale: LiveSale; key: number | string }[] = [];
  for await (const batch of inTurns([...sales.values()])) {
    for (const one of batch) if (matches(one, search)) found.push({ sale: one.sale, key: SORT_KEYS[search.sort](one) });
  }
  const sign = search.order === 'ascending' ? 1 : -1;
  return found.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key ? -sign : sign)).map(({ sale }) => sale);
}

/** Pages of the table of sales. The census decides which sales are on a page, and their figures are read afresh. */
export class SaleTable {
  readonly #census: SaleCensus;
  readonly #troubles: SaleTroubles;
  readonly #searches = new WeakMap<Census, LRUCache<string, Promise<LiveSale[]>>>();

  constructor(census: SaleCensus, troubles: SaleTroubles) {
    this.#census = census;
    this.#troubles = troubles;
  }

  /** A page beyond the last gives the last. */
  async page({ page: wanted, ...search }: TableQuery): Promise<SaleTablePage> {
    const census = await this.#census.read();
    const found = await this.#find(census, search);
    const page = Math.max(1, Math.min(wanted, Math.ceil(found.length / PAGE_SIZE)));
    const offset = (page - 1) * PAGE_SIZE;
    return {
      rows: found.slice(offset, offset + PAGE_SIZE).map((sale) => this.#rowOf(sale)),
      ...{ page, offset, matching: found.length, total: census.sales.size },
      ...{ states: Object.fromEntries(census.states), campaigns: Object.fromEntries(census.campaigns) },
    };
  }

  #find(census: Census, search: TableSearch): Promise<LiveSale[]> {
    const searches = this.#searches.get(census) ?? new LRUCache({ max: MAX_SEARCHES });
    const key = JSON.stringify(search);
    const found = searches.get(key) ?? find(census, search);
    this.#searches.set(census, searches.set(key, found));
    return found;
  }

  #rowOf(sale: LiveSale): SaleTableRow {
    const { name, config } = sale;
    const status = sale.view.figures;
    const unitsOf = (status: SaleStatus) => {
      const { total, available, held, in_doubt, sold } = summarise(name, status, config);
      return { total, available, held, in_doubt, sold };
    };
    return {
      ...{ name, state: shownStateOf(sale), campaign: config.campaign ?? null, starts_at: config.starts_at ?? null },
      troubles: this.#troubles.of(sale),
      units: status && !status.frozen ? unitsOf(status) : null,
    };
  }
}
