import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { CookieWriter } from '../sdk/cookies.js';
import type { Headers, Keyring, ReadonlyHeaders } from '../sdk/index.js';
import { cookieReader } from './cookie.js';
import { mayLackCookies } from './cross-site.js';
import type { Request } from './request.js';

const COOKIE = 'sluice_visitor';
const MAX_AGE_S = 30 * 86_400;
const MAX_CACHED_COOKIES = 100_000;
/** Visitor cookies read per request. Each costs a signature check. */
const MAX_COOKIES = 4;

/** Gives each browser an id in a signed cookie. */
export class Visitors {
  readonly #keyring: Keyring;
  readonly #cookie = cookieReader(COOKIE);
  readonly #verified = new LRUCache<string, true>({ max: MAX_CACHED_COOKIES });

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
  }

  /** The ids that the request brings, or else a new one, which its answer will set. */
  idsOf(request: Request): string[] {
    if (request.newVisitor) return [idIn(request.newVisitor)];
    const cookies = this.#cookie(request);
    const ids: string[] = [];
    for (let index = 0; index < cookies.length && index < MAX_COOKIES; index++) {
      const written = cookies[index] as string;
      if (this.#verify(written)) ids.push(idIn(written));
    }
    if (ids.length > 0) return ids;
    const fresh = randomBytes(15).toString('base64url');
    request.newVisitor = `${fresh}.${this.#keyring.sign(fresh)}`;
    return [fresh];
  }

  #verify(written: string): boolean {
    if (this.#verified.has(written)) return true;
    const [id = '', signature = ''] = written.split('.');
    if (written.length !== id.length + 23 || !this.#keyring.verify(id, signature)) return false;
    // A copy, since a slice would keep the whole request's text alive.
    this.#verified.set(Buffer.from(written).toString(), true);
    return true;
  }
}

const idIn = (cookie: string) => cookie.slice(0, cookie.indexOf('.'));

export const isNewVisitor = ({ newVisitor }: Request, id: string | undefined) =>
  newVisitor !== undefined && idIn(newVisitor) === id;

/** No cookie is set if the browser may have withheld its own: replacing that one would lose the visitor's holds. */
export const getsCookie = (request: Request, { sameSite }: CookieWriter) =>
  request.newVisitor !== undefined && !mayLackCookies(request, sameSite);

export function withCookie(headers: ReadonlyHeaders, request: Request, cookies: CookieWriter): Headers {
  const copy = headers.filter((name) => !/^(?:cdn-)?cache-control$/.test(name));
  copy.append(
    'Set-Cookie',
    cookies.write(request, { name: COOKIE, value: request.newVisitor ?? '', maxAge: MAX_AGE_S }),
  );
  // A CDN must not hand this id to everyone.
  copy.append('Cache-Control', 'no-store');
  return copy;
}
