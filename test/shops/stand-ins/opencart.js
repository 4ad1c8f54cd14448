import { randomBytes } from 'node:crypto';
import { startShop } from '../../support/shop.js';
import { readAsPhp, toInt } from './php.js';

const link = (route) => `http://shop.example/index.php?route=${route}&language=en-gb`;

/** Product 43 has no picture, and so only one link. */
function row({ key, sku, quantity }, seo) {
  const href = seo ? `/en-gb/product/p${sku}` : `${link('product/product')}&product_id=${sku}`.replaceAll('&', '&amp;');
  return `<tr>
    <td>${sku === 43 ? '' : `<a href="${href}"><img src="p.jpg"/></a>`}</td>
    <td><a href="${href}">Product ${sku}</a></td>
    <td><input type="text" name="quantity" value="${quantity}" size="1"/>
      <input type="hidden" name="key" value="${key}"/></td>
  </tr>`;
}

/** Answers as OpenCart 4.1 does: stock is checked when an order is drafted, and not when it is confirmed. */
export async function startOpenCart(t, { seo = false } = {}) {
  const sessions = new Map();
  const savedCarts = new Map();
  const orders = new Set();
  let lastKey = 0;

  function change(session, lines) {
    Object.assign(session, { lines: lines.filter(({ quantity }) => quantity > 0), draft: undefined });
    return { success: 'You have modified your shopping cart!' };
  }

  function confirm({ draft }) {
    if (!draft) return { error: 'No order ID in the session!' };
    orders.add(draft);
    return { redirect: link('checkout/success') };
  }

  const routes = {
    'checkout/cart.add'(session, { product_id, quantity = '1' }) {
      return change(session, [...session.lines, { key: ++lastKey, sku: toInt(product_id), quantity: toInt(quantity) }]);
    },
    'checkout/cart.edit': (session, { key, quantity }) =>
      change(
        session,
        session.lines.map((line) => (line.key === toInt(key) ? { ...line, quantity: toInt(quantity) } : line)),
      ),
    'checkout/cart.remove': (session, _post, { key }) =>
      change(
        session,
        session.lines.filter((line) => line.key !== toInt(key)),
      ),
    'checkout/cart.list': ({ lines }) =>
      lines.length > 0
        ? `<table>${lines.map((line) => row(line, seo)).join('')}</table>`
        : `<p>Your shopping cart is empty!</p><a href="${link('common/home')}">Continue</a>`,
    'account/login.login': (session, { email }) => change(session, [...session.lines, ...savedCarts.get(email)]),
    'checkout/confirm.confirm'(session) {
      session.draft ??= { lines: session.lines };
      return '<button id="button-confirm">Confirm Order</button>';
    },
    'extension/opencart/payment/cod.confirm': confirm,
    'extension/opencart/payment/banktransfer.confirm': confirm,
  };

  const shop = await startShop(t, async (request, response) => {
    const { get, post, cookie } = await readAsPhp(request);
    const id = cookie.OCSESSID?.trim() || randomBytes(13).toString('hex');
    if (id.length < 22) return response.writeHead(500).end('Error: Invalid session ID!');
    const session = sessions.get(id.toLowerCase()) ?? { lines: [] };
    sessions.set(id.toLowerCase(), session);
    const route = routes[(get.route ?? '').toLowerCase().replace(/[^a-z/.]/g, '')];
    const answer = route?.(session, post, get) ?? '<h1>Your Store</h1>';
    const isPage = typeof answer === 'string';
    response.writeHead(200, {
      'content-type': isPage ? 'text/html; charset=utf-8' : 'application/json',
      'set-cookie': `OCSESSID=${id}; path=/`,
    });
    response.end(isPage ? answer : JSON.stringify(answer).replaceAll('/', '\\/'));
  });
  function expireCarts() {
    for (const session of sessions.values()) session.lines = [];
  }

  return { ...shop, savedCarts, expireCarts, orders: () => [...orders] };
}
