import type { Inbound } from 'sluice-gateway/sdk';

/** All that the shop learns of an anonymous visitor. A list of what to drop would miss some shop's own token header. */
const ANONYMOUS = new Set([
  ...['host', 'accept', 'accept-encoding', 'accept-language', 'user-agent'],
  ...['x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto'],
]);

const CONDITIONS = ['if-none-match', 'if-modified-since'];

const GZIP = /(?:^|,)\s*gzip\s*(?:,|$|;\s*q=(?!0(?:\.0*)?\s*(?:,|$)))/i;

/** Clients are sorted into two kinds, so that a page is fetched twice at most, and each gets what it can read. */
const codingOf = (request: Inbound) => (GZIP.test(request.headers.get('accept-encoding') ?? '') ? 'gzip' : 'identity');

/** Which page is asked for. It has the bytes as sent, and no header can hold a line break. */
export function pageKey(request: Inbound): string {
  const { headers } = request;
  const forwarded = `${headers.get('x-forwarded-proto') ?? ''}\n${headers.get('x-forwarded-host') ?? ''}`;
  return `${codingOf(request)}\n${forwarded}\n${headers.get('host')}\n${request.target}`;
}

/** Which of a page's variants is asked for, by the headers that the shop's Vary names. */
export function variantKey(page: string, vary: readonly string[], request: Inbound): string {
  return `${page}\n${vary.map((name) => `${name}:${request.headers.all(name)}`).join('\n')}`;
}

/** The names in a Vary that can tell two fetches apart. */
export const effectiveVary = (names: string[], force: boolean): string[] =>
  names.filter((name) => name !== 'accept-encoding' && (!force || ANONYMOUS.has(name)));

export function makeAnonymous(request: Inbound): void {
  request.outgoing.retain((name) => ANONYMOUS.has(name));
}

/** Asks for the coding that the key stands for. */
export function askInKeyedCoding(request: Inbound): void {
  request.outgoing.set('Accept-Encoding', codingOf(request));
}

/** Asks for a whole answer, even if this client has a copy. */
export function askUnconditionally(request: Inbound): void {
  for (const name of CONDITIONS) request.outgoing.delete(name);
}
