import {
  definePlugin,
  fieldName,
  type Inbound,
  OptionError,
  Refusal,
  refusal,
  type Sale,
  STOCK_REFUSALS,
  takeTickets,
  z,
} from 'sluice-gateway/sdk';
import { Catalogue } from './catalogue.js';

const schema = z.strictObject({
  sku: fieldName(),
  quantity: fieldName().optional(),
  // No default: a hold that nothing confirms would be sold again.
  on_success: z.enum(['hold', 'sell']),
});

const NO_SKU = refusal('bad_request', { detail: 'The request names no product.' });
const ODD_SKU = refusal('ambiguous_request', { detail: 'The product is not named in its usual form.' });
const BAD_QUANTITY = refusal('bad_request', { detail: 'A quantity must be a whole number above zero.' });

const QUANTITY = /^[1-9]\d{0,8}$/;

interface Item {
  sale: Sale;
  quantity: number;
}

const starsIn = (field = '') => field.split(/\*|\[\]/).length - 1;

export default definePlugin({
  name: 'stock-gate',
  schema,
  create(options, host) {
    if (host.ledger.sales.length === 0) throw new OptionError('expected at least one sale under the top-level "sales"');
    const perItem = starsIn(options.quantity) > 0;
    if (perItem && starsIn(options.quantity) !== starsIn(options.sku)) {
      throw new OptionError('expected a quantity that steps through the same list as "sku"', 'quantity');
    }
    // Otherwise a client could break off its own request half way, and leave a unit in doubt.
    host.collectBody();
    const catalogue = new Catalogue(host.ledger.sales);
    const userField = host.field('user');
    const skuField = host.field(options.sku);
    const quantityField = options.quantity === undefined ? undefined : host.field(options.quantity);
    const sells = options.on_success === 'sell';

    /** What the request asks of each sale. Products that are not on sale are none of our business. */
    function read(request: Inbound): Item[] | Refusal {
      const skus = skuField.items(request);
      if (skus.size === 0) return NO_SKU;
      const items: Item[] = [];
      let quantities: ReadonlyMap<string, string> | undefined;
      for (const [place, sku] of skus) {
        if (sku === '') return NO_SKU;
        const sale = catalogue.find(sku);
        if (sale === 'ambiguous') return ODD_SKU;
        if (!sale) continue;
        quantities ??= quantityField?.items(request);
        const quantity = quantities?.get(perItem ? place : '') ?? '1';
        if (!QUANTITY.test(quantity)) return BAD_QUANTITY;
        const item = items.find((other) => other.sale === sale);
        if (item) item.quantity += Number(quantity);
        else items.push({ sale, quantity: Number(quantity) });
      }
      return items;
    }

    function claim(request: Inbound, user: string, items: Item[]) {
      // In one order everywhere, so that two buyers of the same pair cannot each get half and both fail.
      items.sort((a, b) => (a.sale.name < b.sale.name ? -1 : 1));
      const attempt = { user, timeout: host.upstream.timeout };
      return takeTickets(request, items, ({ sale, quantity }) => sale.claim(attempt, quantity, sells));
    }

    return {
      // Not async: once the stock is gone, a refusal must cost no promise.
      onRequest(request) {
        const items = read(request);
        if (items instanceof Refusal) return items;
        if (items.length === 0) return undefined;
        const user = userField.read(request);
        if (user === undefined) return STOCK_REFUSALS.no_user;
        for (const { sale, quantity } of items) {
          const refused = sale.refuses(quantity);
          if (refused) return refused;
        }
        return claim(request, user, items);
      },
    };
  },
});
