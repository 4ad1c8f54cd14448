import pLimit from 'p-limit';
import { accountUser, buyerOf } from '../../ledger/model/ids.js';
import { ClaimSearch, type SearchResult } from '../../ledger/search/claim-search.js';
import { claimSourceOf } from '../../ledger/search/sources.js';
import { type AdminCall, AdminProblem, type AdminRoute, longFormOf } from '../../sdk/index.js';
import type { SaleSources } from '../sales/editor.js';
import { describeFound, foundSchema } from './describe.js';
import { gapOf } from './gaps.js';
import { standingOf, standingSchema } from './standing.js';
import { Timelines, timelineSchema } from './timelines.js';

const AT_ONCE = 2;
const MAX_WAITING = 16;

const BUYER_HASH = /^[\da-f]{32}$/;

const BUSY = new AdminProblem(503, 'overloaded', `${MAX_WAITING} look-ups are waiting already.`, {
  headers: { 'Retry-After': '1' },
});

export interface LookUpSources extends SaleSources {
  /** The admin routes of the live config. */
  routes(): readonly AdminRoute[];
  /** Whether the live config has `account`. */
  hasAccounts(): boolean;
  /** The live config's `user`. */
  userFields(): readonly string[];
}

/** Finding nothing is a 404 only if everything was searched. No answer repeats the id. */
function answerFor(what: 'claim' | 'order', result: SearchResult) {
  const found = describeFound(result);
  const { claims, gaps } = found;
  if (claims.length > 0) return found;
  const members = { gaps };
  const unread = gaps.find(({ reason }) => reason !== 'archived');
  if (unread) {
    const reason = unread.reason === 'sale_frozen' ? unread.reason : 'store_unavailable';
    throw new AdminProblem(503, reason, `No such ${what} was found, but there may be one. ${unread.detail}`, {
      members,
    });
  }
  if (what === 'claim' && gaps[0]) throw new AdminProblem(410, 'ended', gaps[0].detail, { members });
  throw new AdminProblem(404, 'not_found', `There is no such ${what} in any sale that is not archived.`, { members });
}

/** `/v1/buyers/:id`, `/v1/claims/:id`, `/v1/orders/:id` and a sale's timeline. */
export function lookUpRoutes(gateway: LookUpSources): AdminRoute[] {
  const timelines = new Timelines(gateway);
  const limit = pLimit(AT_ONCE);
  const inTurn = <T>(work: () => Promise<T>) => (limit.pendingCount < MAX_WAITING ? limit(work) : Promise.reject(BUSY));

  async function search(ask: (search: ClaimSearch) => Promise<SearchResult>): Promise<SearchResult> {
    const { saleClients } = gateway.ledger;
    const { store } = saleClients;
    if (!store) return { hits: [], gaps: new Map() };
    return ask(new ClaimSearch(saleClients, store, await claimSourceOf(store, gateway.storeAddress.stateDir)));
  }

  /** The id may be a session's or an account's, or the hash that a claim shows. */
  async function findBuyer(id: string, call: AdminCall) {
    const foldsCase = gateway.userFields().some((field) => longFormOf(field).fold_case);
    const ids = [...new Set([id, foldsCase ? id.toLowerCase() : id])];
    const hashes = [...[...ids, accountUser(id)].map(buyerOf), ...(BUYER_HASH.test(id) ? [id] : [])];
    const [result, { gaps, ...standing }] = await Promise.all([
      search((search) => search.ofBuyer(hashes)),
      standingOf(gateway.routes(), ids, { call, isCutOff: gateway.ledger.saleClients.catalogue.isOutOfReach }),
    ]);
    const isUnknown = result.hits.length === 0 && standing.places.length === 0;
    if (isUnknown && gateway.hasAccounts()) gaps.push(gapOf('claims', 'maybe_session'));
    return { ...describeFound(result, gaps), ...standing };
  }

  return [
    {
      method: 'GET',
      path: '/v1/buyers/:id',
      summary: "Find a buyer's claims, places and bans",
      answer: foundSchema.extend(standingSchema.shape),
      handle: ({ id = '' }, _input, call) => inTurn(() => findBuyer(id, call)),
    },
    {
      method: 'GET',
      path: '/v1/claims/:id',
      summary: 'Find a claim, with its history',
      answer: foundSchema,
      handle: async ({ id = '' }) => answerFor('claim', await inTurn(() => search((search) => search.ofClaim(id)))),
    },
    {
      method: 'GET',
      path: '/v1/orders/:id',
      summary: "Find an order's claims, with their history",
      answer: foundSchema,
      handle: async ({ id = '' }) => answerFor('order', await inTurn(() => search((search) => search.ofOrder(id)))),
    },
    {
      method: 'GET',
      path: '/v1/sales/:name/timeline',
      summary: "A sale's changes, and its units over time",
      answer: timelineSchema,
      handle: ({ name = '' }) => inTurn(() => timelines.describe(name)),
    },
  ];
}
