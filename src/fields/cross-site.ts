import type { CookieSettings } from '../sdk/cookies.js';
import type { Inbound } from '../sdk/index.js';

/** Such as `co.uk` and `com.cn`, under which each name is a site of its own. */
const COUNTRY_SUFFIX = /\.(?:ac|co|com|edu|go|gob|gov|ne|net|or|org)\.[a-z]{2}$/;

/** The registered domain, as far as that can be told without the Public Suffix List. */
function siteOf(hostname: string): string {
  if (/^[\d.]+$/.test(hostname)) return hostname;
  return hostname
    .split('.')
    .slice(COUNTRY_SUFFIX.test(hostname) ? -3 : -2)
    .join('.');
}

/**
 * Whether a browser may have kept its cookies back. From another site, it sends `Lax` ones only with a GET that opens a
 * page in the window itself: not with a POST, and not for a frame, an image or a script's request. It never sends
 * `Strict` ones from there.
 */
export function mayLackCookies({ method, host, headers }: Inbound, sameSite: CookieSettings['same_site']): boolean {
  if (sameSite === 'None') return false;
  const safe = sameSite === 'Lax' && (method === 'GET' || method === 'HEAD');
  const site = headers.get('sec-fetch-site');
  if (site !== undefined) {
    const navigates = (headers.get('sec-fetch-mode') ?? 'navigate') === 'navigate';
    const opensPage = navigates && (headers.get('sec-fetch-dest') ?? 'document') === 'document';
    return site === 'cross-site' && !(safe && opensPage);
  }
  // Old browsers send no Sec-Fetch-Site, and none does over plain HTTP. Following a link sends no Origin.
  const from = headers.get('origin') ?? (safe ? undefined : headers.get('referer'));
  if (from === undefined) return false;
  const hostnameIn = (url: string) => URL.parse(url)?.hostname ?? '';
  const forwarded = headers.get('x-forwarded-host')?.split(',')[0];
  return siteOf(hostnameIn(from)) !== siteOf(forwarded ? hostnameIn(`http://${forwarded}`) : host);
}
