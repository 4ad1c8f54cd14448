import { z } from 'zod';
import { AdminProblem, type AdminRoute, readInput } from '../sdk/index.js';
import { within } from '../stock/deadline.js';
import type { LiveLedger } from '../stock/ledger.js';
import { CALL_TIME } from '../stock/link.js';
import { CLAIM_STATES, type Code, type Command, type Result, saleOf } from '../stock/model.js';
import type { LiveSale } from '../stock/sale.js';
import { describeClaim, summarise } from '../stock/summary.js';

const pageQuery = z.strictObject({
  state: z.enum(CLAIM_STATES).optional(),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  after: z.string().max(200).optional(),
});

const releaseOptions = z.strictObject({ refund: z.union([z.boolean(), z.stringbool()]).default(false) });

const UNAVAILABLE = new AdminProblem(
  503,
  'store_unavailable',
  'The store did not answer. It is safe to repeat the request.',
);
const NO_CLAIM = new AdminProblem(404, 'not_found', 'There is no such claim in any sale of this gateway.');

const NOT_SETTLED: Partial<Record<Code, [status: number, detail: string]>> = {
  sale_frozen: [503, 'The sale is frozen. Repeat the request when it has been recovered.'],
  ended: [410, 'The sale has been archived.'],
  already_sold: [409, 'The claim is sold. To put its units back on sale, release it with {"refund": true}.'],
  refund_due: [409, 'The claim had lost its units, and they cannot be taken again. Refund the buyer.'],
  refunded: [409, 'The claim has been refunded.'],
};

async function call(sale: LiveSale, command: Command): Promise<Result> {
  const result = await sale.link.call(command);
  if (!result) throw UNAVAILABLE;
  return result;
}

/** `/v1/sales` and `/v1/claims`. They ask the store, not the worker's view. */
export function saleRoutes(ledger: LiveLedger): AdminRoute[] {
  const find = (name: string) => ledger.sales.find((sale) => sale.name === name);

  function named(name: string): LiveSale {
    const sale = find(name);
    if (!sale) throw new AdminProblem(404, 'not_found', 'This gateway has no such sale.');
    return sale;
  }

  const show = async (sale: LiveSale) => summarise(sale.name, (await call(sale, { op: 'status' })).status, sale.config);

  async function list(name: string, query: unknown) {
    const asked = readInput(pageQuery, query);
    const page = await within(CALL_TIME, named(name).link.store.page(name, asked)).catch(() => undefined);
    if (!page) throw UNAVAILABLE;
    return { claims: page.claims.map(describeClaim), next: page.next ?? null };
  }

  async function settle(id: string, commandFor: (sale: LiveSale) => Command) {
    const sale = find(saleOf(id));
    if (!sale) throw NO_CLAIM;
    const { code, claims } = await call(sale, commandFor(sale));
    const claim = claims[0] && describeClaim(claims[0]);
    if (code === 'ok') return claim;
    const refusal = NOT_SETTLED[code];
    throw refusal ? new AdminProblem(refusal[0], code, refusal[1], { members: { claim } }) : NO_CLAIM;
  }

  return [
    { method: 'GET', path: '/v1/sales', handle: () => Promise.all(ledger.sales.map(show)) },
    { method: 'GET', path: '/v1/sales/:name', handle: ({ name = '' }) => show(named(name)) },
    { method: 'GET', path: '/v1/sales/:name/claims', handle: ({ name = '' }, query) => list(name, query) },
    {
      method: 'POST',
      path: '/v1/claims/:id/confirm',
      handle: ({ id = '' }) => settle(id, ({ config }) => ({ op: 'confirm', id, per_user: config.per_user })),
    },
    {
      method: 'POST',
      path: '/v1/claims/:id/release',
      handle: ({ id = '' }, input) => settle(id, () => ({ op: 'release', id, ...readInput(releaseOptions, input) })),
    },
  ];
}
