import { fieldName, jsonPath, oneOrMore, pattern, rules, signing, z } from 'sluice-gateway/sdk';

const cart = z
  .strictObject({
    path: z.string().regex(/^\/[!-~]*$/, 'expected a path and query, such as /cart?lang={query.lang}'),
    json: z.unknown().optional(),
    items: jsonPath().optional(),
    sku: jsonPath().optional(),
    quantity: jsonPath().optional(),
    pattern: pattern('gs')
      .refine(
        ({ source }) => source.includes('(?<sku>') && source.includes('(?<quantity>'),
        'expected the groups (?<sku>...) and (?<quantity>...)',
      )
      .optional(),
    each: pattern('gs').optional(),
    empty: pattern('s').optional(),
    on_empty: z.enum(['pass', 'refuse']).default('pass'),
    changed_by: oneOrMore(z.string()),
  })
  .refine(
    ({ items, sku, quantity, pattern, each }) =>
      pattern ? !items && !sku && !quantity : items && sku && quantity && !each,
    'expected either "items", "sku" and "quantity" for JSON, or "pattern" for a page',
  );

export const schema = z
  .strictObject({
    sales: oneOrMore(z.string()).optional(),
    unclaimed: z.enum(['refuse', 'pass']).optional(),
    order: oneOrMore(fieldName()).optional(),
    cart: cart.optional(),
    on_success: z.enum(['sell', 'hold']).default('sell'),
    success: rules().optional(),
    failure: rules().optional(),
    sign: signing(),
  })
  .refine(
    ({ order, cart, unclaimed }) => [order, cart, unclaimed].filter(Boolean).length <= 1,
    'expected only one of "order", "cart" and "unclaimed"',
  );

export type CartOptions = z.output<typeof cart>;
