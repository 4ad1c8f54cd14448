import { z } from 'zod';
import { digestOfChanges } from '../../ledger/catalogue/import/import-sales.js';
import { MAX_IMPORT_BYTES } from '../../ledger/catalogue/import/index.js';
import { EXPECTED_ZONE, TimeZone } from '../../ledger/catalogue/import/time-zone.js';
import { AdminProblem, readInput } from '../../sdk/index.js';
import { importChange } from '../audit/changes.js';
import { type BodyLimits, readBody } from '../body.js';
import { type AdminAnswer, type AdminRequest, type Endpoint, json } from '../endpoint.js';
import { saleBody } from '../schemas.js';
import type { SaleEditor } from './editor.js';
import { tagIn } from './preconditions.js';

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

const importAnswer = z.object({
  dry_run: z.boolean(),
  added: z.array(z.string()),
  added_with: z.array(z.object({ name: z.string(), keys: z.array(z.string()) })),
  changed: z.array(z.object({ name: z.string(), changes: z.array(z.string()) })),
  unchanged: z.int(),
  notes: z.array(z.string()),
});

const UNKNOWN_FORMAT = new AdminProblem(
  415,
  'bad_request',
  'Send the header "Content-Type: text/csv" or "Content-Type: application/json".',
);

const BUSY = new AdminProblem(503, 'overloaded', 'This gateway is busy with another import.', {
  headers: { 'Retry-After': '5' },
});

const NOT_AS_PREVIEWED = new AdminProblem(
  412,
  'precondition_failed',
  'Nothing was imported. The sales have changed since the dry run, so the file would now make other changes.',
);

/** `POST /v1/sales/import`. It takes one file at a time, which bounds its memory. */
export function importEndpoint(editor: SaleEditor): Endpoint {
  let isBusy = false;
  return {
    method: 'POST',
    path: '/v1/sales/import',
    role: 'admin',
    summary: 'Add and change many sales, all or none',
    query: importQuery,
    headers: ['If-Match'],
    body: z.array(saleBody.extend({ name: z.string() })),
    textTypes: [...FORMATS].flatMap(([type, format]) => (format === 'csv' ? type : [])),
    answer: importAnswer,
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

async function importFile(editor: SaleEditor, { query, message, call }: AdminRequest): Promise<AdminAnswer> {
  const { dry_run, zone } = readInput(importQuery, query);
  if (dry_run) call.unchanged();
  const [type = ''] = (message.headers['content-type'] ?? '').split(';');
  const format = FORMATS.get(type.trim().toLowerCase());
  if (!format) throw UNKNOWN_FORMAT;
  const bytes = await readBody(message, IMPORT_BODY);
  const wanted = message.headers['if-match'];
  const previewed = wanted === undefined || wanted === '*' ? undefined : (tagIn(wanted) ?? '');
  const { problems, isMalformed, ...report } = await editor.import({ bytes, format, zone }, dry_run, previewed);
  const [first, second] = problems;
  const digest = digestOfChanges(report);
  if (!first && (previewed ?? digest) !== digest) throw NOT_AS_PREVIEWED;
  if (!first && !dry_run) call.changed(importChange(report));
  if (!first) return json(200, { dry_run, ...report }, { ETag: `"${digest}"` });
  const rest = second ? ` (and ${problems.length - 1} more, in "problems")` : '';
  const detail = `Nothing was imported. Line ${first.line}: ${first.message}${rest}`;
  const members = { problems, notes: report.notes };
  throw new AdminProblem(isMalformed ? 400 : 409, isMalformed ? 'bad_request' : 'conflict', detail, { members });
}
