import { z } from 'zod';
import { type AdminRoute, readInput } from '../../sdk/admin.js';
import { AUDIT_ID, auditEntrySchema } from './entry.js';
import type { AuditLog } from './log.js';

export const auditQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  after: z.string().regex(AUDIT_ID, 'expected the "next" of the previous page').optional(),
  routine: z.union([z.boolean(), z.stringbool()], 'expected true or false').default(true),
});

export const auditRoute = (audit: AuditLog): AdminRoute => ({
  method: 'GET',
  path: '/v1/audit',
  summary: 'A page of the audit log, newest first',
  query: auditQuery,
  answer: z.object({ entries: z.array(auditEntrySchema), next: z.string().nullable(), complete: z.boolean() }),
  handle: (_params, input) => audit.page(readInput(auditQuery, input)),
});
