import { send } from './http.js';
import { startShop } from './shop.js';

export const ME = { path: '/me', json: 'id' };

/**
 * A shop with accounts. The session `ann.2` is one of ann's, and any other has none until it posts to `/login?as=ann`,
 * which with `&sid=` also gives it a new id. `lookups` has the session of each request for `/me`, and `me` may answer them.
 */
export async function startAccountShop(t) {
  const logins = new Map();
  const carts = new Map();
  const accountOf = (sid = '') => (logins.has(sid) ? logins.get(sid) : /^(\w+)\.\d+$/.exec(sid)?.[1]);
  const shop = await startShop(t, (seen, response) => {
    const { pathname, searchParams } = new URL(seen.url, 'http://shop');
    const { user: sid } = seen;
    const owner = accountOf(sid) ?? sid;
    if (pathname === '/me') {
      shop.lookups.push(sid);
      if (shop.me) return shop.me(seen, response);
      return response.writeHead(accountOf(sid) ? 200 : 401).end(JSON.stringify({ id: accountOf(sid) }));
    }
    if (pathname === '/login') {
      const next = searchParams.get('sid');
      logins.set(next ?? sid, searchParams.get('as') || undefined);
      carts.set(searchParams.get('as'), carts.get(owner) ?? []);
      if (next) response.setHeader('set-cookie', `sid=${next}`);
    }
    if (pathname === '/pay' && shop.holdPayments) return shop.payments.push(response);
    if (pathname === '/logout') logins.set(sid, undefined);
    if (pathname === '/orders' || pathname === '/cart/set')
      carts.set(owner, [{ quantity: 1, ...JSON.parse(seen.body) }]);
    return response.end(JSON.stringify({ lines: carts.get(owner) ?? [] }));
  });
  return Object.assign(shop, {
    lookups: [],
    /** With `holdPayments`, the answers to `/pay` wait here. */
    payments: [],
    /** Past the gateway. */
    send: (path, user, json = {}) => send(shop.url, path, { user, json }),
  });
}

export const logIn = (gateway, user, account, next) =>
  gateway.send(`/login?as=${account}${next ? `&sid=${next}` : ''}`, { user, json: {} });
