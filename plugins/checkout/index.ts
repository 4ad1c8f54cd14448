import { definePlugin, OptionError, oneOrMore, Refusal, STOCK_REFUSALS, takeTickets, z } from 'sluice-gateway/sdk';

const schema = z.strictObject({
  sales: oneOrMore(z.string()).optional(),
  unclaimed: z.enum(['refuse', 'pass']).default('refuse'),
});

const { no_claim, no_user, ended } = STOCK_REFUSALS;

export default definePlugin({
  name: 'checkout',
  schema,
  create(options, host) {
    const { ledger } = host;
    if (ledger.sales.length === 0) throw new OptionError('expected at least one sale under the top-level "sales"');
    const chosen = options.sales?.map((name) => ledger.sale(name)) ?? ledger.sales;
    // Otherwise a client could break off its own payment half way, and leave a unit in doubt.
    host.collectBody();
    const latestFirst = ledger.sales.filter((sale) => chosen.includes(sale)).reverse();
    const userField = host.field('user');
    const passes = options.unclaimed === 'pass';

    return {
      pays: true,
      onRequest(request) {
        const user = userField.read(request);
        if (user === undefined) return passes ? undefined : no_user;
        const paidFor = new Set<string>();
        const taking = takeTickets(request, latestFirst, async (sale) => {
          // A claim in a later sale of the same product supersedes what is left of an earlier one.
          if (sale.skus.some((sku) => paidFor.has(sku))) return undefined;
          const ticket = await sale.pay({ user, timeout: host.upstream.timeout });
          // Only an archived sale says "ended" to a payment, and it has no holds.
          if (ticket === no_claim || ticket === ended) return undefined;
          if (!(ticket instanceof Refusal)) for (const sku of sale.skus) paidFor.add(sku);
          return ticket;
        });
        return taking.then((verdict) => verdict ?? (passes ? undefined : no_claim));
      },
    };
  },
});
