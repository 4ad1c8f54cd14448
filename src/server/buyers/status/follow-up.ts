import { LRUCache } from 'lru-cache';
import { Request } from '../../../fields/request.js';
import { orUnreadable } from '../../../fields/unreadable.js';
import type { Pipeline } from '../../../pipeline/pipeline.js';
import {
  Html,
  html,
  type Inbound,
  type Reason,
  Refusal,
  readInline,
  type Sale,
  Unreadable,
  wantsPage,
} from '../../../sdk/index.js';
import type { BuyerSummary } from './summary.js';

// A browser shows only the answer to the last of two clicks, and the first may have worked. A refusal cannot know
// that without a call to the store, so its page asks.

export const STATUS_PATH = '/.sluice/buyer';

/** The shop may have had the very request that got one of these. */
export const SHOP_FAILURES: readonly string[] = ['upstream_failed', 'upstream_timeout'] satisfies Reason[];

/** These are about the buyer's own claims, so a hold of any age explains them. */
const OWN_REASONS: readonly string[] = ['limit_reached', 'no_claim'] satisfies Reason[];

const FOLLOWED_REASONS = new Set([
  ...SHOP_FAILURES,
  ...OWN_REASONS,
  ...(['sold_out', 'all_held', 'ended', 'shed', 'rate_limited', 'circuit_open', 'switched_off'] satisfies Reason[]),
]);

/** A request that an earlier step has refused is not read for its sale if its body is larger. */
const MAX_READ_BYTES = 16_384;
const MAX_CACHED_SALES = 1000;

const SCRIPT = new Html(readInline(new URL('./follow-up.browser.js', import.meta.url)));

/** Whether the buyer's status tells more than a refusal for this reason does. */
function explains({ state, isRecent }: BuyerSummary, reason: string): boolean {
  if (state === 'pending' || state === 'checking') return true;
  if (SHOP_FAILURES.includes(reason)) return false;
  return state === 'held' ? isRecent || OWN_REASONS.includes(reason) : state === 'bought' && isRecent === true;
}

/** Of a buyer's summaries in the sales that a refused request may have been for, the one that explains its refusal. */
export function explanationIn(summaries: readonly BuyerSummary[], reason: string): BuyerSummary | undefined {
  // A payment that was stopped may have been for units that are still unpaid, whatever was bought in another sale.
  const mayBeUnpaid =
    reason !== 'no_claim' &&
    summaries.some(({ state }) => state === 'held' || state === 'expired' || state === 'unknown');
  const explaining = summaries.filter((one) => explains(one, reason) && !(mayBeUnpaid && one.state === 'bought'));
  // An old hold in another sale must not stand in for the payment that has just been made.
  return explaining.find(({ state, isRecent }) => state !== 'held' || isRecent) ?? explaining[0];
}

function askingAt(path: string, refusal: Refusal): Refusal {
  const address = `${path}?after=${refusal.reason}`;
  return refusal.withPage({
    head: html`<script data-address="${address}">${SCRIPT}</script>
      <noscript><meta http-equiv="refresh" content="0;url=${address}"></noscript>`,
  });
}

/**
 * Makes a route's refusals of forms ask for the buyer's status. `saleOf` is left out for a route that cannot tell the
 * sale from the request, as for a payment.
 */
export function withFollowUp(
  renderer: Pipeline['renderer'],
  saleOf: ((request: Inbound) => Sale | undefined) | undefined,
): Pipeline['renderer'] {
  /** By the sale's name. The renderer keeps a page for as long as it is given the same refusal. */
  const copies = new LRUCache<string, WeakMap<Refusal, Refusal>>({ max: MAX_CACHED_SALES });

  function nameIn(request: Inbound): string | undefined {
    if (!saleOf) return '';
    const sale = (request.bytes?.length ?? 0) <= MAX_READ_BYTES ? orUnreadable(() => saleOf(request)) : undefined;
    return sale instanceof Unreadable ? undefined : sale?.name;
  }

  function amend(refusal: Refusal, request: Inbound): Refusal {
    const isForm = request.method === 'POST' && FOLLOWED_REASONS.has(refusal.reason) && wantsPage(request);
    const name = isForm ? nameIn(request) : undefined;
    if (name === undefined) return refusal;
    if (!copies.has(name)) copies.set(name, new WeakMap());
    const known = copies.get(name) as WeakMap<Refusal, Refusal>;
    if (!known.has(refusal)) known.set(refusal, askingAt(name ? `${STATUS_PATH}/${name}` : STATUS_PATH, refusal));
    return known.get(refusal) as Refusal;
  }

  return {
    render(reply, request) {
      const isAmendable = reply instanceof Refusal && request instanceof Request;
      return renderer.render(isAmendable ? amend(reply, request) : reply, request);
    },
  };
}
