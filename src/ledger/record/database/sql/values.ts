import { hash } from 'node:crypto';

// How values become columns.

/** MySQL's last. */
const LATEST_TIME = Date.parse('9999-12-31T23:59:59.999Z');

export const timestamp = (milliseconds: number): Date =>
  new Date(Math.min(Math.max(milliseconds || 0, 0), LATEST_TIME));

/** For a column that only people read. PostgreSQL refuses NUL in text. What Sluice reads back is JSON, which has none. */
export const readable = (text: string | undefined): string | null => text?.replaceAll('\0', '\ufffd') ?? null;

/** A key for text of any length and content. JSON keeps lone surrogates apart, which UTF-8 would not. */
export const keyOf = (text: string): string => hash('sha256', JSON.stringify(text));
