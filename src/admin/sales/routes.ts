import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { SaleConfig } from '../../config/sales.js';
import { describeEntry } from '../../ledger/catalogue/describe.js';
import type { CatalogueEntry } from '../../ledger/catalogue/entry.js';
import { readSale } from '../../ledger/catalogue/import/index.js';
import type { Command } from '../../ledger/model/commands.js';
import { CLAIM_STATES } from '../../ledger/model/records.js';
import { describeClaim } from '../../ledger/model/summary.js';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { within } from '../../lib/deadline.js';
import type { AdminCall } from '../../sdk/admin.js';
import { AdminProblem, type AdminRoute, readInput } from '../../sdk/index.js';
import { count } from '../../sdk/values.js';
import { controlsOf, saleTarget } from '../audit/changes.js';
import { readJson } from '../body.js';
import { type AdminAnswer, type AdminRequest, type Endpoint, endpointOf, inputOf, json } from '../endpoint.js';
import { NOT_SETTLED, UNAVAILABLE } from '../problems.js';
import { requireRole } from '../roles.js';
import { claimSchema, saleBody, saleSchema, saleSummarySchema } from '../schemas.js';
import { entryOf, saleNamed, storeOf } from './access.js';
import { describeSale, etagOf } from './describe.js';
import { SaleEditor, type SaleSources } from './editor.js';
import { importEndpoint } from './import.js';
import { listQuery, listSales } from './list.js';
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

const restockInput = z.strictObject({ stock: whole(0), if_stock: whole(0).optional() });

const adjustInput = z.strictObject({
  delta: whole(-MAX_DELTA),
  key: z.string(EXPECTED_KEY).regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, EXPECTED_KEY),
});

const REMOVED = new AdminProblem(404, 'not_found', 'The sale has been removed. To see it, add ?removed=true.');

const NOT_CHANGED: typeof NOT_SETTLED = {
  ...NOT_SETTLED,
  changed: [409, 'The stock has changed meanwhile, so it was left alone. Look at the sale again.'],
  key_reused: [409, 'This key has been used with another delta. Give each adjustment a key of its own.'],
};

const PRECONDITIONS = ['If-Match', 'If-None-Match'];
const next = z.string().nullable();

/** A sale's keys for the audit log, or null if there is no such sale. */
const keysOf = (entry: CatalogueEntry | undefined) => (entry && !entry.removed ? describeEntry(entry).keys : null);

function changesOnlyStock({ name: _name, ...keys }: SaleConfig, entry: CatalogueEntry | undefined): boolean {
  const withoutStock = (definition: object) => JSON.parse(JSON.stringify({ ...definition, stock: undefined }));
  return entry !== undefined && !entry.removed && isDeepStrictEqual(withoutStock(keys), withoutStock(entry.definition));
}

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

  async function put({ params: { name = '' }, message, call }: AdminRequest): Promise<AdminAnswer> {
    const sale = readSale(name, await readJson(message, '{"sku": "42", "stock": 100}'));
    call.changed({ target: saleTarget(name) });
    // The role is checked against the entry that the write replaces, so an edit in between cannot be undone by it.
    const isNew = await editor.put(sale, (entry) => {
      if (!changesOnlyStock(sale, entry)) requireRole(call.caller, 'admin', "Changing more than a sale's stock");
      checkPreconditions(message.headers, entry);
      call.changed({ before: keysOf(entry) });
    });
    call.changed({ after: keysOf(gateway.ledger.saleClients.catalogue.entry(name)) });
    return show(name, isNew ? 201 : 200);
  }

  async function remove({ params: { name = '' }, message, call }: AdminRequest): Promise<AdminAnswer> {
    call.changed({ target: saleTarget(name) });
    await editor.remove(name, (entry) => {
      checkPreconditions(message.headers, entry);
      call.changed({ before: keysOf(entry) });
    });
    return show(name);
  }

  async function run(name: string, command: Command, call: AdminCall) {
    const { ledger } = gateway;
    call.changed({ target: saleTarget(name) });
    const sale = saleNamed(ledger, name);
    const result = await runStep(ledger, sale, command);
    if (result.code === 'no_sale') throw UNAVAILABLE;
    const refusal = NOT_CHANGED[result.code];
    if (refusal) throw new AdminProblem(refusal[0], result.code, refusal[1]);
    if (result.applied === false) call.unchanged();
    else call.changed({ before: controlsOf(result.before), after: controlsOf(result.status) });
    return { ...describeSale(sale, result.status, entryOf(ledger, sale)), applied: result.applied };
  }

  async function listClaims(name: string, query: unknown) {
    const options = readInput(claimsQuery, query);
    saleNamed(gateway.ledger, name);
    const page = await within(CALL_TIMEOUT_MS, storeOf(gateway.ledger).page(name, options)).catch(() => undefined);
    if (!page) throw UNAVAILABLE;
    return { claims: page.claims.map(describeClaim), next: page.next ?? null };
  }

  const step = (action: string, summary: string, commandOf: (input: unknown) => Command): AdminRoute => ({
    ...{ method: 'POST', path: `/v1/sales/:name/${action}`, summary, answer: saleSchema },
    handle: ({ name = '' }, input, call) => run(name, commandOf(input), call),
  });

  const routes: AdminRoute[] = [
    {
      ...{ method: 'GET', path: '/v1/sales/:name/claims', summary: "A page of a sale's claims", query: claimsQuery },
      answer: z.object({ claims: z.array(claimSchema), next }),
      handle: ({ name = '' }, query) => listClaims(name, query),
    },
    step('pause', 'Refuse new claims on every gateway', () => ({ op: 'pause', paused: true })),
    step('resume', 'Take claims again', () => ({ op: 'pause', paused: false })),
    {
      ...step('restock', 'Set the total stock', (input) => ({ op: 'restock', ...readInput(restockInput, input) })),
      body: restockInput,
    },
    {
      ...step('adjust', 'Add to the total stock', (input) => ({ op: 'adjust', ...readInput(adjustInput, input) })),
      ...{ routine: true, body: adjustInput, answer: saleSchema.extend({ applied: z.boolean() }) },
    },
  ];
  const one = { path: '/v1/sales/:name', answer: saleSchema };
  return [
    {
      ...{ method: 'GET', path: '/v1/sales', query: listQuery },
      summary: 'All the sales, or with any parameter, a page of them',
      answer: z.union([z.array(saleSummarySchema), z.object({ sales: z.array(saleSchema), next })]),
      respond: async (request) => listSales(gateway.ledger, await inputOf(request)),
    },
    { ...one, method: 'GET', summary: 'One sale', query: listQuery.pick({ removed: true }), respond: get },
    {
      ...{ ...one, method: 'PUT', headers: PRECONDITIONS, body: saleBody, statuses: [200, 201] },
      summary: 'Add or change a sale. Changing more than its stock needs the role admin',
      respond: put,
    },
    { ...one, method: 'DELETE', role: 'admin', summary: 'Remove a sale', headers: PRECONDITIONS, respond: remove },
    importEndpoint(editor),
    ...routes.map(endpointOf),
  ];
}
