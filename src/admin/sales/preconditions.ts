import type { IncomingHttpHeaders } from 'node:http';
import type { CatalogueEntry } from '../../ledger/catalogue/entry.js';
import { AdminProblem } from '../../sdk/index.js';
import { etagOf } from './describe.js';

/** A proxy may have made the tag weak, and a shell may have taken its quotes. */
const TAG = /^(?:W\/)?"?([^"]+)"?$/;

export const tagIn = (text: string): string | undefined => TAG.exec(text.trim())?.[1];

/** Whether the header names the sale as it is. A removed sale still has a revision, but `*` does not match it. */
function matches(header: string, entry: CatalogueEntry | undefined): boolean {
  if (!entry) return false;
  if (header === '*') return !entry.removed;
  return header.split(',').some((tag) => tagIn(tag) === String(entry.revision));
}

/** Throws an `AdminProblem` of 412 unless the sale satisfies `If-Match` and `If-None-Match`. */
export function checkPreconditions(headers: IncomingHttpHeaders, entry: CatalogueEntry | undefined): void {
  const { 'if-match': wanted, 'if-none-match': unwanted } = headers;
  const isStale = wanted !== undefined && !matches(wanted, entry);
  if (!isStale && (unwanted === undefined || !matches(unwanted, entry))) return;
  if (!entry) throw new AdminProblem(412, 'precondition_failed', 'There is no such sale. To add it, omit If-Match.');
  const change = entry.removed ? 'has been removed' : isStale ? 'has changed' : 'exists already';
  const { revision } = entry;
  throw new AdminProblem(412, 'precondition_failed', `The sale ${change}, and is at revision ${revision}.`, {
    headers: { ETag: etagOf(entry) },
    members: { revision },
  });
}
