import { z } from 'zod';
import { readSale } from '../../ledger/catalogue/import/index.js';
import type { Command } from '../../ledger/model/commands.js';
import { CLAIM_STATES } from '../../ledger/model/records.js';
import { describeClaim } from '../../ledger/model/summary.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import { AdminProblem, type AdminRoute, readInput } from '../../sdk/index.js';
import { count } from '../../sdk/values.js';
import { readJson } from '../body.js';
import { type AdminAnswer, type AdminRequest, type Endpoint, endpointOf, inputOf, json } from '../endpoint.js';
import { NOT_SETTLED, UNAVAILABLE } from '../problems.js';
import { entryOf, saleNamed, storeOf } from './access.js';
import { describeSale, etagOf } from './describe.js';
import { SaleEditor, type SaleSources } from './editor.js';
import { importEndpoint } from './import.js';
import { listSales } from './list.js';
import { checkPreconditions } from './preconditions.js';
import { runStep, statusOf } from './statuses.js';

const EXPECTED_KEY = 'expected 1 to 200 characters of text that name this change, such as "pos-1042"';
const MAX_DELTA = 1_000_000_000;

const claimsQuery = z.strictObject({
  state: z.enum(CLAIM_STATES).optional(),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  after: z.string().max(200).optional(),
});

/** A whole number, which a query gives as text. */
const whole = (min: number) =>
  z.preprocess((value) => (typeof value === 'string' && /^-?\d+$/.test(value) ? Number(value) : value), count(min));

const restockInput = z.strictObject({ stock: whole(0) });

const adjustInput = z.strictObject({
  delta: whole(-MAX_DELTA),
  key: z.string(EXPECTED_KEY).regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, EXPECTED_KEY),
});

const REMOVED = new AdminProblem(404, 'not_found', 'The sale has been removed. To see it, add ?removed=true.');

const NOT_CHANGED: typeof NOT_SETTLED = {
  ...NOT_SETTLED,
  key_reused: [409, 'This key has been used with another delta. Give each adjustment a key of its own.'],
};

/** `/v1/sales`. They ask the store, not the worker's view. */
export function saleEndpoints(gateway: SaleSources, stopping: AbortSignal): Endpoint[] {
  const editor = new SaleEditor(gateway, stopping);

  async function show(name: string, code = 200): Promise<AdminAnswer> {
    const { ledger } = gateway;
    const sale = saleNamed(ledger, name);
    const status = await statusOf(ledger, sale);
    const entry = entryOf(ledger, sale);
    return json(code, describeSale(sale, status, entry), { ETag: etagOf(entry) });
  }

  async function get({ params: { name = '' }, query }: AdminRequest): Promise<AdminAnswer> {
    const isRemoved = gateway.ledger.saleClients.catalogue.entry(name)?.removed;
    if (isRemoved && query.removed !== 'true' && query.removed !== 'any') throw REMOVED;
    return show(name);
  }

  async function put({ params: { name = '' }, message }: AdminRequest): Promise<AdminAnswer> {
    const sale = readSale(name, await readJson(message, '{"sku": "42", "stock": 100}'));
    const isNew = await editor.put(sale, (entry) => checkPreconditions(message.headers, entry));
    return show(name, isNew ? 201 : 200);
  }

  async function remove({ params: { name = '' }, message }: AdminRequest): Promise<AdminAnswer> {
    await editor.remove(name, (entry) => checkPreconditions(message.headers, entry));
    return show(name);
  }

  async function run(name: string, command: Command) {
    const { ledger } = gateway;
    const sale = saleNamed(ledger, name);
    const result = await runStep(ledger, sale, command);
    if (result.code === 'no_sale') throw UNAVAILABLE;
    const refusal = NOT_CHANGED[result.code];
    if (refusal) throw new AdminProblem(refusal[0], result.code, refusal[1]);
    return { ...describeSale(sale, result.status, entryOf(ledger, sale)), applied: result.applied };
  }

  async function listClaims(name: string, query: unknown) {
    const options = readInput(claimsQuery, query);
    saleNamed(gateway.ledger, name);
    const page = await within(CALL_TIMEOUT_MS, storeOf(gateway.ledger).page(name, options)).catch(() => undefined);
    if (!page) throw UNAVAILABLE;
    return { claims: page.claims.map(describeClaim), next: page.next ?? null };
  }

  const step = (action: string, commandOf: (input: unknown) => Command): AdminRoute => ({
    method: 'POST',
    path: `/v1/sales/:name/${action}`,
    handle: ({ name = '' }, input) => run(name, commandOf(input)),
  });

  const routes: AdminRoute[] = [
    { method: 'GET', path: '/v1/sales/:name/claims', handle: ({ name = '' }, query) => listClaims(name, query) },
    step('pause', () => ({ op: 'pause', paused: true })),
    step('resume', () => ({ op: 'pause', paused: false })),
    step('restock', (input) => ({ op: 'restock', ...readInput(restockInput, input) })),
    step('adjust', (input) => ({ op: 'adjust', ...readInput(adjustInput, input) })),
  ];
  return [
    { method: 'GET', path: '/v1/sales', respond: async (request) => listSales(gateway.ledger, await inputOf(request)) },
    { method: 'GET', path: '/v1/sales/:name', respond: get },
    { method: 'PUT', path: '/v1/sales/:name', respond: put },
    { method: 'DELETE', path: '/v1/sales/:name', respond: remove },
    importEndpoint(editor),
    ...routes.map(endpointOf),
  ];
}
