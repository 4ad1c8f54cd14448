import type { ReadonlyHeaders } from 'sluice-gateway/sdk';

export interface PolicyOptions {
  ttl?: number | undefined;
  force: boolean;
}

/** These may be kept for `ttl`. The others in `STORABLE` need the shop to give them a lifetime. */
const PLAIN = new Set([200, 203, 204, 300, 301, 308]);
const STORABLE = new Set([...PLAIN, 302, 307, 404, 410]);

/** The lower-case members of a header that is a list. */
export const membersOf = (headers: ReadonlyHeaders, name: string): string[] =>
  headers
    .all(name)
    .flatMap((line) => line.toLowerCase().split(','))
    .map((member) => member.trim())
    .filter((member) => member !== '');

export const ageOf = (headers: ReadonlyHeaders): number =>
  Math.max(0, Number.parseInt(headers.get('age') ?? '', 10) || 0);

/** For how many milliseconds an answer may be given to everyone. `personal` says that it was fetched with credentials. */
export function lifetime(status: number, headers: ReadonlyHeaders, personal: boolean, options: PolicyOptions): number {
  const { ttl = 0, force } = options;
  if (force) return PLAIN.has(status) ? ttl : 0;
  if (!STORABLE.has(status) || headers.get('set-cookie') !== undefined) return 0;
  if (membersOf(headers, 'vary').includes('*')) return 0;

  const directives = new Map<string, string>();
  for (const member of membersOf(headers, 'cache-control')) {
    const [name = '', value = ''] = member.split('=');
    if (!directives.has(name.trim())) directives.set(name.trim(), value.replaceAll('"', ''));
  }
  if (['no-store', 'no-cache', 'private'].some((name) => directives.has(name))) return 0;
  if (personal && !directives.has('public') && !directives.has('s-maxage')) return 0;

  const seconds = directives.get('s-maxage') ?? directives.get('max-age');
  const expires = headers.get('expires');
  let stated: number;
  if (seconds !== undefined) stated = /^\d+$/.test(seconds) ? Number(seconds) * 1000 : 0;
  else if (expires !== undefined) stated = Date.parse(expires) - (Date.parse(headers.get('date') ?? '') || Date.now());
  else return PLAIN.has(status) ? ttl : 0;
  return stated - ageOf(headers) * 1000 || 0;
}
