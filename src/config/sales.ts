import { z } from 'zod';
import { foldSku } from '../sdk/ledger.js';
import { count, duration, instant, oneOrMore, parsed } from '../sdk/values.js';
import { name } from './schemas.js';

// A sale's keys, which are the same in the file, the admin API and a spreadsheet.

const MAX_SKUS = 10_000;
const MAX_SKU_LENGTH = 1024;

const skuId = parsed('a SKU such as "42"', (id) => (id !== '' && id.length <= MAX_SKU_LENGTH ? id : undefined));

const item = z.union(
  [skuId.transform((id) => ({ id, units: 1 })), z.strictObject({ id: skuId, units: count(1, 1_000_000).default(1) })],
  'expected a SKU such as "42"',
);

/** "13,14", as a variable would give it, is also the two ids. */
const withParts = (sku: string) =>
  /^\d+[,;][\d\s,;]*$|^\d+ [\d\s,;]+$/.test(sku) ? [...(sku.match(/\d+/g) ?? []), sku] : [sku];

export const sale = z
  .strictObject({
    sku: oneOrMore(item).refine((items) => items.length <= MAX_SKUS, `expected at most ${MAX_SKUS} SKUs`),
    stock: count(0),
    per_user: count(1).default(1),
    hold: duration().prefault('15m'),
    max_lapses: count(1, 1000).default(3),
    starts_at: instant().optional(),
    ends_at: instant().optional(),
    campaign: name.optional(),
    outside_window: z.enum(['refuse', 'pass']).default('refuse'),
  })
  .refine(({ starts_at = -Infinity, ends_at = Infinity }) => starts_at < ends_at, {
    message: 'expected a time after starts_at',
    path: ['ends_at'],
  })
  .refine(({ sku }) => new Set(sku.map(keyOfItem)).size === new Set(sku.map(({ id }) => foldSku(id))).size, {
    message: 'expected one figure of "units" for each SKU',
    path: ['sku'],
  });

const keyOfItem = ({ id, units }: { id: string; units: number }) => `${units} ${foldSku(id)}`;

export const campaign = z.strictObject({ per_user: count(1) });

/** A sale's keys, with their defaults. Times are in milliseconds. */
export type SaleDefinition = z.output<typeof sale>;
export type SaleConfig = SaleDefinition & { name: string };
export type CampaignConfig = z.output<typeof campaign>;

/** Each product that the sale counts, with the units of stock that one of it takes. */
export const productsOf = ({ sku }: Pick<SaleDefinition, 'sku'>): SaleDefinition['sku'] =>
  sku.flatMap(({ id, units }) => withParts(id).map((part) => ({ id: part, units })));

/** The ids of `productsOf`, as `foldSku` writes them. */
export const skusOf = (sale: Pick<SaleDefinition, 'sku'>): string[] => productsOf(sale).map(({ id }) => foldSku(id));

export const byStart = (a: SaleDefinition, b: SaleDefinition): number => (a.starts_at ?? 0) - (b.starts_at ?? 0);

export interface Overlap {
  /** Of the two sales, the one that comes later in the list. */
  sale: SaleConfig;
  other: SaleConfig;
  message: string;
}

/** The sales that sell a SKU at the same time as another. */
export function overlapsIn(sales: readonly SaleConfig[]): Overlap[] {
  const places = new Map(sales.map((sale, index) => [sale, index]));
  const endOf = ({ ends_at = Infinity }: SaleConfig) => ends_at;
  const startOf = ({ starts_at = -Number.MAX_VALUE }: SaleConfig) => starts_at;
  const lastToEnd = new Map<string, SaleConfig>();
  const overlaps: Overlap[] = [];
  for (const next of sales.toSorted((a, b) => startOf(a) - startOf(b))) {
    for (const sku of new Set(skusOf(next))) {
      const earlier = lastToEnd.get(sku);
      if (!earlier || endOf(next) > endOf(earlier)) lastToEnd.set(sku, next);
      if (!earlier || startOf(next) >= endOf(earlier)) continue;
      const [other, sale] =
        (places.get(earlier) as number) < (places.get(next) as number) ? [earlier, next] : [next, earlier];
      overlaps.push({ sale, other, message: overlapMessage(other.name, sku) });
    }
  }
  return overlaps;
}

const overlapMessage = (other: string, sku: string) =>
  `the sale "${other}" sells ${JSON.stringify(sku)} at the same time; give one an ends_at no later than the starts_at of the other`;
