import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { ADMIN_ROLES } from '../../sdk/admin.js';
import { isoTime } from '../schemas.js';

/** Each part of the log keeps this much, and drops its oldest entries. */
export const MAX_PART_BYTES = 8 * 2 ** 20;
const MAX_ENTRY_BYTES = 16 * 1024;
const MAX_TEXT_LENGTH = 500;

/** A long entry is tried with its lists and objects cut to each of these lengths in turn. */
const LIST_LENGTHS = [200, 50, 10];

/** A last defence, for a plugin that describes a change carelessly. */
const SECRET_MEMBER = /^(?:secret|token|password|authorization|cookie)$/i;

export const AUDIT_ID = /^[\da-z]{24}$/;

export const auditEntrySchema = z.object({
  id: z.string(),
  at: isoTime,
  who: z.string().describe("A token's name, the user who ran a command, or `system`"),
  role: z.enum(ADMIN_ROLES).nullable(),
  via: z.enum(['api', 'page', 'command', 'signal', 'file']),
  gateway: z.string().describe("The gateway's host and port, or the host of a command"),
  action: z.string(),
  target: z.string().nullable(),
  ok: z.boolean(),
  error: z.string().optional().describe('The reason, if the request failed'),
  routine: z.literal(true).optional(),
  before: z.unknown(),
  after: z.unknown(),
});

export type AuditEntry = z.output<typeof auditEntrySchema>;

export type NewAuditEntry = Pick<AuditEntry, 'who' | 'role' | 'via' | 'action' | 'ok' | 'error' | 'routine'> &
  Partial<Pick<AuditEntry, 'target' | 'before' | 'after'>>;

const WRITER = randomBytes(6).toString('hex');
let latest = { time: 0, count: 0 };

/** Ids sort by time, and those of one process in the order in which it made them. */
function nextId(now: number): string {
  const [time, count] = latest.count + 1 < 36 ** 3 ? [latest.time, latest.count + 1] : [latest.time + 1, 0];
  latest = now > time ? { time: now, count: 0 } : { time, count };
  return latest.time.toString(36).padStart(9, '0') + latest.count.toString(36).padStart(3, '0') + WRITER;
}

function abridged(value: unknown, length: number): unknown {
  const text = JSON.stringify(value ?? null, (key, member: unknown) => {
    if (SECRET_MEMBER.test(key)) return '...';
    if (typeof member === 'string' && member.length > MAX_TEXT_LENGTH) return `${member.slice(0, MAX_TEXT_LENGTH)}...`;
    if (typeof member !== 'object' || member === null) return member;
    const excess = (Array.isArray(member) ? member : Object.keys(member)).length - length;
    if (excess <= 0) return member;
    if (Array.isArray(member)) return [...member.slice(0, length), `and ${excess} more`];
    return Object.fromEntries([...Object.entries(member).slice(0, length), ['...', `and ${excess} more`]]);
  });
  return JSON.parse(text);
}

/** An entry as it is stored: JSON that begins with its id, so that lines sort as their entries do. */
export function lineOf({ target, before, after, ...facts }: NewAuditEntry, gateway: string): string {
  const now = Date.now();
  const head = { id: nextId(now), at: new Date(now).toISOString(), gateway, ...facts };
  const lineWith = (change: object) =>
    JSON.stringify({ ...head, target: target ? String(target).slice(0, MAX_TEXT_LENGTH) : null, ...change });
  try {
    for (const length of LIST_LENGTHS) {
      const line = lineWith({ before: abridged(before, length), after: abridged(after, length) });
      if (Buffer.byteLength(line) <= MAX_ENTRY_BYTES) return line;
    }
    return lineWith({ before: 'too large', after: 'too large' });
  } catch {
    // The change has been made, so it is recorded even if a plugin's account of it is circular.
    return lineWith({ before: 'not JSON', after: 'not JSON' });
  }
}

/** The lines of all older entries sort before this text. Without an id, all lines do. */
export const lineBound = (id = '~'): string => `{"id":"${id}`;

/** Whether a line is whole. A crash can leave part of one in a file. */
export function isEntry(line: string): boolean {
  try {
    return line.startsWith(lineBound('')) && AUDIT_ID.test(JSON.parse(line).id);
  } catch {
    return false;
  }
}
