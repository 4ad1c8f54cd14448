const DUMMY_ORIGIN = 'http://sluice.invalid';

/** A target's `next` parameter if it is a path on this site, or else `/`. A link to a page must not lead anywhere else. */
export function nextPath(target: string): string {
  const next = new URLSearchParams(target.slice(target.indexOf('?') + 1)).get('next') ?? '/';
  const url = URL.parse(next, DUMMY_ORIGIN);
  return url?.origin === DUMMY_ORIGIN && /^\/(?!\/)/.test(url.pathname) ? url.pathname + url.search + url.hash : '/';
}
