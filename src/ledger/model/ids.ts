import { hash, randomUUID } from 'node:crypto';

/** A buyer's id is often a session cookie, so only its hash is stored. */
export const buyerOf = (user: string): string => hash('sha256', `sluice buyer ${user}`).slice(0, 32);

/** Sets an account's id apart from every session's. It is a part of the ledger's format: see docs/storage.md. */
export const ACCOUNT_PREFIX = 'account\n';

/** The id under which the ledger counts one of the shop's accounts. */
export const accountUser = (account: string): string => ACCOUNT_PREFIX + account;

/** Writing a number in base 36 is slow, and many ids are made in one millisecond. */
let time = { now: 0, text: '' };

/** Sorts by time, and cannot be guessed: a UUID's first and last groups are wholly random. */
export function uniqueId(): string {
  const random = randomUUID();
  const now = Date.now();
  if (now !== time.now) time = { now, text: now.toString(36).padStart(9, '0') };
  return time.text + random.slice(0, 8) + random.slice(24);
}
