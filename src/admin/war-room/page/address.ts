import { withQuery } from './api.js';

// The page's place is in the fragment, such as `#/sales/phone?state=sold`, so that reloading and Back work.
// Nothing that is typed goes there, since it may be a buyer's id.

export interface ViewAddress {
  /** Empty for the overview. */
  view: string;
  sale?: string;
  query: Record<string, string>;
}

export function address(): ViewAddress {
  const [path = '', search] = location.hash.split('?');
  // A sale's name has no character that needs an escape.
  const [, view = '', sale] = path.split('/');
  return { view, sale: sale || undefined, query: Object.fromEntries(new URLSearchParams(search)) };
}

export const linkTo = (view: string, query: ViewAddress['query'] = {}): string => withQuery(`#/${view}`, query);

export const saleLink = (name: string, query?: ViewAddress['query']): string => linkTo(`sales/${name}`, query);

/** Changes parameters of the present address. An empty one is removed. */
export function refine(patch: ViewAddress['query']): void {
  const { view, sale, query } = address();
  const changed = { ...query, ...patch };
  location.replace(sale ? saleLink(sale, changed) : linkTo(view, changed));
}
