import { z } from 'zod';
import { MAX_IMPORT_BYTES } from '../../ledger/catalogue/import/index.js';
import { EXPECTED_ZONE, TimeZone } from '../../ledger/catalogue/import/time-zone.js';
import { AdminProblem, readInput } from '../../sdk/index.js';
import { type BodyLimits, readBody } from '../body.js';
import { type AdminAnswer, type AdminRequest, type Endpoint, json } from '../endpoint.js';
import type { SaleEditor } from './editor.js';

export const IMPORT_BODY: BodyLimits = { bytes: MAX_IMPORT_BYTES, size: '64MB', ms: 120_000 };

const FORMATS = new Map<string, 'csv' | 'json'>([
  ['text/csv', 'csv'],
  ['text/tab-separated-values', 'csv'],
  ['application/json', 'json'],
]);

const importQuery = z.strictObject({
  // A bare `?dry_run` is on.
  dry_run: z.preprocess((value) => (value === '' ? 'true' : value), z.stringbool().default(false)),
  zone: z.string().refine(TimeZone.named, `expected ${EXPECTED_ZONE}`).optional(),
});

const UNKNOWN_FORMAT = new AdminProblem(
  415,
  'bad_request',
  'Send the header "Content-Type: text/csv" or "Content-Type: application/json".',
);

const BUSY = new AdminProblem(503, 'overloaded', 'This gateway is busy with another import.', {
  headers: { 'Retry-After': '5' },
});

/** `POST /v1/sales/import`. It takes one file at a time, which bounds its memory. */
export function importEndpoint(editor: SaleEditor): Endpoint {
  let isBusy = false;
  return {
    method: 'POST',
    path: '/v1/sales/import',
    async respond(request) {
      if (isBusy) throw BUSY;
      isBusy = true;
      try {
        return await importFile(editor, request);
      } finally {
        isBusy = false;
      }
    },
  };
}

async function importFile(editor: SaleEditor, { query, message }: AdminRequest): Promise<AdminAnswer> {
  const { dry_run, zone } = readInput(importQuery, query);
  const [type = ''] = (message.headers['content-type'] ?? '').split(';');
  const format = FORMATS.get(type.trim().toLowerCase());
  if (!format) throw UNKNOWN_FORMAT;
  const bytes = await readBody(message, IMPORT_BODY);
  const { problems, isMalformed, ...report } = await editor.import({ bytes, format, zone }, dry_run);
  const [first, second] = problems;
  if (!first) return json(200, { dry_run, ...report });
  const rest = second ? ` (and ${problems.length - 1} more, in "problems")` : '';
  const detail = `Nothing was imported. Line ${first.line}: ${first.message}${rest}`;
  const members = { problems, notes: report.notes };
  throw new AdminProblem(isMalformed ? 400 : 409, isMalformed ? 'bad_request' : 'conflict', detail, { members });
}
