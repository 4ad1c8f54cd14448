import type { Adjustment, Claim, OrderNews } from '../../../model/records.js';
import type { Change, SaleRow, SinkCursor } from '../tables.js';
import { keyOf, readable, timestamp } from './values.js';

// The ledger's records as rows. Sluice reads `data` back. The columns beside it are for searching, and for people.

const REQUEST_PART_LENGTH = 2 ** 19;

export const fromSale = ({ name, head, terms, units, gateways, recovery }: SaleRow) => ({
  name,
  stock: terms.stock,
  held: units.held,
  in_doubt: units.in_doubt,
  sold: units.sold,
  unlisted: terms.unlisted,
  archived: terms.archived ?? null,
  generation: head.generation,
  seq: head.seq,
  nonce: head.nonce,
  recovery: recovery ?? null,
  terms: JSON.stringify(terms),
  gateways: JSON.stringify(gateways),
});

/** pg gives a bigint as text. */
export const toSale = (row: SaleSchema['sales']): SaleRow => ({
  name: row.name,
  head: { generation: Number(row.generation), seq: Number(row.seq), nonce: row.nonce },
  terms: JSON.parse(row.terms),
  units: { held: Number(row.held), in_doubt: Number(row.in_doubt), sold: Number(row.sold) },
  gateways: JSON.parse(row.gateways),
  ...(row.recovery !== null && { recovery: row.recovery }),
});

export const fromClaim = (sale: string, claim: Claim) => ({
  sale,
  id: claim.id,
  state: claim.state,
  quantity: claim.quantity,
  buyer: claim.buyer,
  sku: readable(claim.sku),
  order_id: readable(claim.order),
  claimed_at: timestamp(claim.claimed_at),
  expires_at: timestamp(claim.expires_at),
  data: JSON.stringify(claim),
});

/** `data` is the claim, or whatever else the event has besides its columns. */
export const fromChange = (sale: string, { seq, generation, nonce, type, at, claim, stock, ...rest }: Change) => ({
  sale,
  seq,
  generation,
  nonce,
  type,
  changed_at: timestamp(at),
  claim_id: claim?.id ?? null,
  state: claim?.state ?? null,
  quantity: claim?.quantity ?? null,
  stock: stock ?? null,
  data: claim || rest.key || rest.automatic ? JSON.stringify(claim ?? rest) : null,
});

export function toChange(row: SaleSchema['changes']): Change {
  const data = JSON.parse(row.data ?? '{}');
  return {
    ...{ generation: Number(row.generation), seq: Number(row.seq), nonce: row.nonce },
    ...{ type: row.type, at: row.changed_at.getTime() },
    ...(row.stock !== null && { stock: Number(row.stock) }),
    ...(row.claim_id === null ? data : { claim: data }),
  };
}

/** A request may be larger than MySQL's largest statement, so it is stored in parts. */
export function fromRequest(sale: string, id: string, request: string) {
  const parts = Math.ceil(request.length / REQUEST_PART_LENGTH) || 1;
  return Array.from({ length: parts }, (_, part) => ({
    sale,
    id,
    part,
    parts,
    request: request.slice(part * REQUEST_PART_LENGTH, (part + 1) * REQUEST_PART_LENGTH),
  }));
}

/** `rows` are in order. Parts beyond the count in the first are of a later request, which did not replace it. */
export function toRequests(rows: readonly SaleSchema['requests'][]): Record<string, string> {
  const requests: Record<string, string> = {};
  let count = 0;
  for (const { id, part, parts, request } of rows) {
    if (Number(part) === 0) count = Number(parts);
    if (Number(part) < count) requests[id] = (requests[id] ?? '') + request;
  }
  return requests;
}

export const fromNews = (sale: string, news: OrderNews) => ({
  sale,
  id: keyOf(news.order),
  order_id: readable(news.order),
  expires_at: timestamp(news.expires_at),
  data: JSON.stringify(news),
});

export const fromAdjustment = (sale: string, adjustment: Adjustment) => ({
  sale,
  id: keyOf(adjustment.key),
  adjustment_key: readable(adjustment.key),
  delta: adjustment.delta,
  seq: adjustment.seq,
  data: JSON.stringify(adjustment),
});

export interface SaleSchema {
  sales: ReturnType<typeof fromSale>;
  claims: ReturnType<typeof fromClaim>;
  changes: ReturnType<typeof fromChange>;
  cursors: SinkCursor;
  requests: ReturnType<typeof fromRequest>[number];
  news: ReturnType<typeof fromNews>;
  adjustments: ReturnType<typeof fromAdjustment>;
}
