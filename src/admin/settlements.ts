import { z } from 'zod';
import type { LiveLedger } from '../ledger/client/ledger.js';
import { MAX_REFUND_QUANTITY, partOf } from '../ledger/client/partial-refunds.js';
import type { FoundSales } from '../ledger/client/sale-finder.js';
import { report, type SaleAnswers, selectorOf } from '../ledger/client/settling.js';
import type { CommandResult } from '../ledger/model/commands.js';
import { uniqueId } from '../ledger/model/ids.js';
import { MAX_REFUNDS } from '../ledger/model/records.js';
import { describeClaim } from '../ledger/model/summary.js';
import type { AdminCall } from '../sdk/admin.js';
import {
  AdminProblem,
  type AdminRoute,
  count,
  readInput,
  type SettlementAction,
  type SettlementTarget,
} from '../sdk/index.js';
import { statesOf } from './audit/changes.js';
import { NOT_SETTLED, UNAVAILABLE } from './problems.js';
import { claimSchema } from './schemas.js';

const fromQuery = (value: unknown) => (typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value);

/** JSON may have an id as a number. */
const idText = z.union(
  [z.string().min(1).max(1024), z.int().transform(String)],
  'expected text of 1 to 1024 characters',
);

const version = z.string().min(1).max(100).optional().describe("The claim's `version`, from a look-up");

/** Other members are ignored, since a caller may pass on a whole notification. */
const settleOptions = z.object({ if_version: version });

const releaseOptions = z
  .strictObject({
    refund: z.union([z.boolean(), z.stringbool()]).default(false),
    quantity: z.preprocess(fromQuery, count(1, MAX_REFUND_QUANTITY)).optional(),
    key: idText.optional(),
    sku: idText.optional(),
    if_version: version,
  })
  .refine(
    ({ quantity, if_version }) => !(quantity && if_version),
    'expected "key", not "if_version", beside "quantity"',
  )
  .refine(({ refund, quantity }) => refund || quantity === undefined, 'expected "refund": true beside "quantity"')
  .refine(({ quantity, key, sku }) => quantity ?? !(key ?? sku), 'expected "quantity" beside "key" or "sku"');

const NOT_REFUNDED: typeof NOT_SETTLED = {
  key_reused: [409, 'This key has been used for a refund of another quantity.'],
  refund_too_large: [409, 'The claim has fewer units left than the refund is for.'],
  several_claims: [409, 'The order has several claims. Give "sku", or refund one claim by its id.'],
  still_queued: [409, 'The order is still queued, and can only be refunded as a whole.'],
  too_many_refunds: [
    409,
    `The claim has had ${MAX_REFUNDS} partial refunds. The rest can only be refunded as a whole.`,
  ],
};

const MAY_BE_REFUNDED = new AdminProblem(
  503,
  'store_unavailable',
  'The store did not answer, and the refund may have counted. Only a request with a "key" is safe to repeat.',
);

const NOT_FOR_ORDERS = new AdminProblem(
  400,
  'bad_request',
  'if_version: only a claim has a version, so settle it by its id',
);

const NO_CLAIM = new AdminProblem(404, 'not_found', 'There is no such claim in any sale of this gateway.');

/**
 * Runs a settlement, and tells the audit log of it. The claims are asked for just ahead of it, in the same turn, so
 * that it does not wait for them.
 */
async function audited(
  target: SettlementTarget,
  { clients }: FoundSales,
  call: AdminCall,
  settle: () => Promise<SaleAnswers>,
): Promise<SaleAnswers> {
  const finding = Promise.all(clients.map(({ sync }) => sync.call({ op: 'find', ...selectorOf(target) })));
  const [found, answers] = await Promise.all([finding, settle()]);
  const before = found.flatMap((result) => result?.found ?? []);
  const after = answers.results.flatMap((result) => result?.claims ?? []);
  call.changed({ target: 'order' in target ? `order ${target.order}` : `claim ${target.claim}` });
  if (before.length > 0) call.changed({ before: statesOf(before) });
  const isRefused = answers.results.every((result) => result?.code !== 'ok');
  // A refusal can change a claim too, as when a late payment makes it `refund_due`.
  const hasChanged = after.some(({ id, rev }) => !before.some((was) => was.id === id && was.rev === rev));
  if (!isRefused || hasChanged) call.changed({ after: statesOf(after) });
  return answers;
}

/** `/v1/claims` and `/v1/orders`. */
export function settlementRoutes(ledger: LiveLedger): AdminRoute[] {
  const { finder, refunds } = ledger.saleClients;

  async function settle(target: SettlementTarget, how: SettlementAction, input: unknown, call: AdminCall) {
    const { if_version } = readInput(settleOptions, input);
    if (if_version && 'order' in target) throw NOT_FOR_ORDERS;
    const found = await finder.ofTarget(target);
    const what = { how, if_version };
    const run = async () => ({ ...found, results: await report(found.clients, target, what, { durable: false }) });
    return answer(target, await audited(target, found, call, run));
  }

  async function release(target: SettlementTarget, input: unknown, call: AdminCall) {
    const { refund, quantity, key, sku } = readInput(releaseOptions, input);
    const part = quantity && partOf('refund', { quantity, key: key ?? uniqueId(), sku });
    if (!part) return settle(target, refund ? 'refund' : 'release', input, call);
    const answers = await audited(target, await finder.ofTarget(target), call, () => refunds.tryNow(target, part));
    return answer(target, answers, key ? UNAVAILABLE : MAY_BE_REFUNDED);
  }

  function answer(target: SettlementTarget, { doubt, results: answers }: SaleAnswers, unavailable = UNAVAILABLE) {
    const isAnswered = (one: CommandResult | undefined): one is CommandResult =>
      Boolean(one && one.code !== 'try_again');
    if (doubt || !answers.every(isAnswered)) throw unavailable;
    const results = answers.filter(({ code }) => code !== 'not_found');
    if (results.length === 0) throw NO_CLAIM;
    const claims = results.flatMap((result) => result.claims.map(describeClaim));
    const members = 'order' in target ? { claims } : { claim: claims[0] };
    const code = results.find(({ code }) => code !== 'ok')?.code;
    if (!code) return members.claim ?? members;
    const refusal = NOT_SETTLED[code] ?? NOT_REFUNDED[code];
    throw refusal ? new AdminProblem(refusal[0], code, refusal[1], { members }) : NO_CLAIM;
  }

  function routesFor(kind: 'claim' | 'order'): AdminRoute[] {
    const target = (id = ''): SettlementTarget => (kind === 'claim' ? { claim: id } : { order: id });
    const what = kind === 'claim' ? 'a claim' : "an order's claims";
    const spec = (action: string, summary: string) => ({
      ...{ method: 'POST', path: `/v1/${kind}s/:id/${action}`, routine: true, summary },
      body: kind === 'claim' ? settleOptions : undefined,
      answer: kind === 'claim' ? claimSchema : z.object({ claims: z.array(claimSchema) }),
    });
    return [
      {
        ...spec('confirm', `Sell ${what}`),
        handle: ({ id }, input, call) => settle(target(id), 'confirm', input, call),
      },
      {
        ...spec('cancel', `Give back the units of ${what}, even if sold`),
        handle: ({ id }, input, call) => settle(target(id), 'cancel', input, call),
      },
      {
        ...spec('release', `Give back the unsold units of ${what}, or record a refund`),
        body: releaseOptions,
        handle: ({ id }, input, call) => release(target(id), input, call),
      },
    ];
  }

  return [...routesFor('claim'), ...routesFor('order')];
}
