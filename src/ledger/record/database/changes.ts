import { OperatorError } from '../../../lib/errors.js';
import {
  type Claim,
  type EventMark,
  markOf,
  type SaleStatus,
  type SaleTerms,
  sameMark,
  termsOf,
} from '../../model/records.js';
import type { Change, LockedSale, SaleRow, SaleWrite } from './tables.js';

// The database follows each sale's events. It takes only those that go on from its last one, so it always has the
// beginning of one history, in which Redis has checked every grant. A Redis that was rolled back lacks that last
// event, and of two masters only one can supply the next.

/** Some of a sale's events, and the records that they stand for, all as of one instant. */
export interface ChangeBatch extends Pick<SaleWrite, 'requests' | 'news' | 'adjustments'> {
  after: EventMark;
  /** False if the source lacks `after`, or the events that followed it. */
  continues: boolean;
  changes: Change[];
  /** It is ahead of `changes` if there are more to read. */
  status: SaleStatus;
  gateways: SaleRow['gateways'];
}

/** The source did not answer, which says nothing of the database. */
export class SourceError extends OperatorError {}

/** Its calls reject with a `SourceError`. */
export interface ChangeSource {
  read(sale: string, after: EventMark): Promise<ChangeBatch>;
  /** Freezes the sale, unless it has been recovered since it had this generation. */
  freeze(sale: string, seen: Pick<EventMark, 'generation'>): Promise<void>;
}

export function rowOf(name: string, status: SaleStatus, gateways: SaleRow['gateways']): SaleRow {
  const { held, in_doubt, sold } = status;
  return { name, head: markOf(status), terms: termsOf(status), units: { held, in_doubt, sold }, gateways };
}

/** The terms as far as the events tell them. A source's later terms are left out, since they may never be committed. */
function termsAfter(before: SaleTerms, changes: readonly Change[]): SaleTerms {
  const terms = { ...before };
  for (const { type, seq, claim, stock } of changes) {
    const isSupply = type === 'resumed' || type === 'restocked' || (type === 'adjusted' && (stock ?? 0) > terms.stock);
    if (isSupply) Object.assign(terms, { shop_sold_out: undefined, supplied_seq: seq });
    if (type === 'shop_sold_out') terms.shop_sold_out = true;
    if (type === 'paused' || type === 'resumed') terms.paused = type === 'paused' || undefined;
    if (claim || type === 'adjusted') terms.pinned = true;
    terms.stock = stock ?? terms.stock;
  }
  return terms;
}

function rowAfter(row: SaleRow, changes: readonly Change[], { status, gateways }: ChangeBatch): SaleRow {
  const head = markOf(changes.at(-1) as Change);
  if (sameMark(head, status)) return rowOf(row.name, status, gateways);
  if (status.terms_seq <= head.seq) return { ...row, head, terms: termsOf(status), gateways };
  return { ...row, head, terms: termsAfter(row.terms, changes), gateways: { ...row.gateways, ...gateways } };
}

/** The part of the batch that follows the database's last event. Another worker may have added the rest. */
function changesAfter(head: EventMark, { after, changes }: ChangeBatch): Change[] {
  const known = head.seq - after.seq;
  const previous = known === 0 ? after : changes[known - 1];
  return previous && sameMark(previous, head) ? changes.slice(known) : [];
}

/** Adds what is new in the batch, if it goes on from the database's last event. Returns the row as it then stands. */
export async function append({ row, save }: LockedSale, batch: ChangeBatch): Promise<SaleRow> {
  const changes = changesAfter(row.head, batch);
  if (row.recovery !== undefined || changes.length === 0) return row;

  const claims = new Map<string, Claim>();
  for (const { claim } of changes) if (claim) claims.set(claim.id, claim);
  const requests = Object.entries(batch.requests ?? {}).filter(([id]) => claims.get(id)?.state === 'queued');
  const next = rowAfter(row, changes, batch);
  await save({
    ...{ row: next, changes, claims: [...claims.values()], requests: Object.fromEntries(requests) },
    ...{ adjustments: batch.adjustments, news: batch.news, forgetNewsTo: batch.news && batch.status.now },
  });
  return next;
}

/** Archiving removes a sale's events from Redis, so its last step cannot go on from any. The claims stay here. */
export async function notePurge({ row, save }: LockedSale, status: SaleStatus): Promise<SaleRow> {
  if (row.recovery !== undefined || row.terms.archived !== 'sealed' || status.seq <= row.head.seq) return row;
  const next = rowOf(row.name, status, {});
  const change = { ...next.head, type: 'purged', at: status.now, stock: status.stock };
  await save({ row: next, changes: [change], forgetNewsTo: Number.MAX_SAFE_INTEGER });
  return next;
}
