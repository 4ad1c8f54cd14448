import { type Headers, html } from 'sluice-gateway/sdk';

// A buyer reads the shop's answer at the order's own address. Its relative links are meant for the request's target.

const HAS_SCHEME_OR_ROOT = /^(?:[a-z][a-z\d+.-]*:|[/\\])/i;
const RELATIVE_LINK = /\b(?:href|src|action|url)=["']?(?![a-z][a-z\d+.-]{0,30}:|[/#"'\s>])/i;
/** A byte order mark and the tags that must come before a `<base>`, as far as the page has them. */
const PAGE_START = /^(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->|<!doctype[^>]*>|<html\b[^>]*>|<head\b[^>]*>)*/is;

function resolve(link: string, target: string): string {
  const url = HAS_SCHEME_OR_ROOT.test(link) ? null : URL.parse(asciiOf(link), `http://shop${asciiOf(target)}`);
  if (url?.host !== 'shop') return link;
  // A browser would take the start of `//path` for a host.
  return url.href.slice(url.origin.length).replace(/^\/\//, '/.//');
}

/** A header has one character for each byte, which `URL` would encode as if it were text. */
const asciiOf = (bytes: string) => bytes.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);

export function resolveRedirects(headers: Headers, target: string): void {
  const location = headers.get('location');
  if (location !== undefined) headers.set('Location', resolve(location, target));
  const [, delay, link] = /^([\d.]+\s*[;,]\s*url\s*=\s*)['"]?([^'"]+)/i.exec(headers.get('refresh') ?? '') ?? [];
  if (link) headers.set('Refresh', delay + resolve(link, target));
}

/** Adds a `<base>` to a page that has relative links and no base of its own. Any other body stays as it is. */
export function withBase(body: Buffer, headers: Headers, target: string): Buffer {
  if (!/^text\/html/i.test(headers.get('content-type') ?? '') || headers.get('content-encoding')) return body;
  const page = body.toString('latin1');
  if (!RELATIVE_LINK.test(page) || /<base\s/i.test(page)) return body;
  const base = html`<base href="${resolve('', target)}">`.markup;
  return Buffer.from(
    page.replace(PAGE_START, (start) => start + base),
    'latin1',
  );
}
