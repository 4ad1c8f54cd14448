import type { SaleConfig } from '../../config/config.js';
import type { SaleState } from '../../sdk/index.js';
import { availableIn, type Blocked, type Claim, type SaleStatus, saleOf, unsoldIn } from './records.js';

// Sales and claims as operators see them.

type SaleWindow = Pick<SaleConfig, 'starts_at' | 'ends_at'>;

export function stateOf(status: SaleStatus | undefined, window: SaleWindow, now: number): SaleState {
  if (status?.frozen) return 'frozen';
  if (status?.archived || now >= (window.ends_at ?? Infinity)) return 'ended';
  if (now < (window.starts_at ?? -Infinity)) return 'not_started';
  if (!status?.seq) return 'unknown';
  if (status.paused) return 'paused';
  if (status.shop_sold_out) return 'sold_out';
  if (availableIn(status) > 0) return 'open';
  return unsoldIn(status) > 0 ? 'all_held' : 'sold_out';
}

export type SaleSummary = ReturnType<typeof summarise>;

/** A sale as the admin API and the commands show it. */
export function summarise(name: string, status: SaleStatus, window: SaleWindow) {
  const { held, in_doubt, stock } = status;
  const available = availableIn(status);
  const sold = status.sold + status.unlisted;
  return {
    ...{ name, state: stateOf(status, window, status.now) },
    ...{ total: available + held + in_doubt + sold, available, held, in_doubt, sold, stock, queued: status.queued },
    starts_at: isoTime(window.starts_at),
    ends_at: isoTime(window.ends_at),
    frozen: status.frozen !== undefined,
    paused: status.paused === true,
    shop_sold_out: status.shop_sold_out === true,
    archived: status.archived !== undefined,
    ...(status.frozen && status.blocked && { recovery: describeObstacle(name, status.blocked) }),
  };
}

/** Why a sale cannot be recovered without an operator, and what the operator can do. */
export function describeObstacle(name: string, blocked: Blocked) {
  const { missing = {}, heard = {}, watched = null, error = null, at } = blocked;
  return {
    message: error ?? lackOfJournals(name, blocked),
    missing: Object.keys(missing)
      .sort()
      .map((gateway) => ({ gateway, listen: missing[gateway] })),
    ...{ heard: Object.keys(heard).sort(), watched, error, tried_at: isoTime(at) },
  };
}

function lackOfJournals(name: string, { missing = {}, heard = {}, watched, is_known }: Blocked): string {
  const listed = (gateways: Record<string, string>) =>
    Object.entries(gateways)
      .map(([gateway, listen]) => (listen ? `${gateway} (listened on ${listen})` : gateway))
      .sort()
      .join(', ');
  const recover = `sluice sale recover ${name}`;
  if (!is_known && !listed(missing))
    return `no journal knows of it; if it is new, run: sluice sale open ${name}; if it has sold anything, start the gateways that sold it, or run: ${recover} --sold N`;
  return [
    listed(missing) && `these gateways took part, and have not been heard from: ${listed(missing)}`,
    !watched &&
      `no gateway watched the sale up to the loss, so there may be more journals than those of: ${listed(heard) || 'no gateway'}`,
    `start the other gateways, or run: ${recover} with --journal DIR, --sold N or --complete`,
  ]
    .filter(Boolean)
    .join('; ');
}

const isoTime = (time: number | undefined): string | null => (time === undefined ? null : new Date(time).toISOString());

export function describeClaim(claim: Claim) {
  const { id, buyer, quantity, state, claimed_at, expires_at, order, tries, failure, sku, refunded_units } = claim;
  return {
    id,
    sale: saleOf(id),
    buyer,
    quantity,
    state,
    claimed_at: isoTime(claimed_at),
    expires_at: isoTime(expires_at),
    order: order ?? null,
    tries: tries ?? null,
    failure: failure ?? null,
    sku: sku ?? null,
    refunded_units: refunded_units ?? 0,
  };
}
