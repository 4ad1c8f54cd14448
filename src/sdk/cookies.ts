import type { Inbound } from './request.js';

export interface OwnCookie {
  readonly name: string;
  /** It is written as it is, so it must have only characters that a cookie may have. */
  readonly value: string;
  /** Seconds. */
  readonly maxAge: number;
  /** `/` by default. */
  readonly path?: string;
}

/** The top-level `cookies:`. */
export interface CookieSettings {
  readonly domain?: string;
  readonly same_site: 'Lax' | 'Strict' | 'None';
  /** Left out, a cookie is secure if its request came over HTTPS. */
  readonly secure?: boolean;
  readonly partitioned?: boolean;
}

type CookieRequest = Pick<Inbound, 'host' | 'headers'>;

/** Gives the gateway's own cookies the attributes that the config asks for. */
export class CookieWriter {
  readonly sameSite: CookieSettings['same_site'];
  /** The attributes that decide on which sites a cookie works, for one that a page's script sets. */
  readonly siteAttributes: string;
  readonly #domain: string | undefined;
  readonly #addsSecure: boolean | undefined;

  constructor({ domain, same_site, secure, partitioned }: CookieSettings = { same_site: 'Lax' }) {
    this.sameSite = same_site;
    this.#domain = domain;
    // Browsers drop a cookie that has SameSite=None and is not secure.
    const crossSite = `; Secure${partitioned ? '; Partitioned' : ''}`;
    this.siteAttributes = `SameSite=${same_site}${same_site === 'None' ? crossSite : ''}`;
    this.#addsSecure = same_site === 'None' ? false : secure;
  }

  /** A value for Set-Cookie, in the answer to this request. */
  write(request: CookieRequest, { name, value, maxAge, path = '/' }: OwnCookie): string {
    const domain = this.#domain && isWithin(request, this.#domain) ? `; Domain=${this.#domain}` : '';
    const secure = (this.#addsSecure ?? request.headers.get('x-forwarded-proto') === 'https') ? '; Secure' : '';
    return `${name}=${value}${domain}; Path=${path}; Max-Age=${maxAge}; HttpOnly; ${this.siteAttributes}${secure}`;
  }
}

/** Browsers drop a cookie for a domain that its host is not in, so a shop's other domains get cookies of their own. */
function isWithin({ host, headers }: CookieRequest, domain: string): boolean {
  const forwarded = headers.get('x-forwarded-host')?.split(',')[0];
  const publicHost = forwarded ? URL.parse(`http://${forwarded}`)?.hostname : host;
  return `.${publicHost}`.endsWith(`.${domain}`);
}
