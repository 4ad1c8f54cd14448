import { randomBytes } from 'node:crypto';
import { startShop } from '../../support/shop.js';
import { readAsPhp, toInt } from './php.js';

const COOKIE = 'wp_woocommerce_session_5d41402abc4b2a76b9719d911017c592';

/** Answers as WooCommerce does when it keeps no count of stock. */
export async function startWooCommerce(t) {
  const carts = new Map();
  const orders = [];
  let expiry = 1_800_000_000;

  const add = (cart, id, quantity = 1) => cart.set(toInt(id), (cart.get(toInt(id)) ?? 0) + toInt(quantity));

  /** The cart stays until the order is paid for. */
  function place(cart, { payment_method }) {
    if (cart.size === 0 || payment_method === 'declined') return undefined;
    return 100 + orders.push({ lines: [...cart].map(([sku, quantity]) => ({ sku, quantity })) });
  }

  function storeApi(cart, method, route, input) {
    if (route === 'checkout' && method === 'PUT') return [200, { order_id: 100, status: 'checkout-draft' }];
    if (route === 'checkout' && method === 'POST') {
      const order_id = place(cart, input);
      if (!order_id) return [400, { code: 'woocommerce_rest_checkout_process_payment_error' }];
      return [200, { order_id, status: 'processing', payment_result: { payment_status: 'success' } }];
    }
    if (route === 'cart/add-item') add(cart, input.id, input.quantity);
    if (route === 'cart/update-item') cart.set(toInt(input.key.slice(1)), input.quantity);
    if (route === 'cart/remove-item') cart.delete(toInt(input.key.slice(1)));
    return [200, { items: [...cart].map(([id, quantity]) => ({ key: `k${id}`, id, quantity })) }];
  }

  function answer(cart, { method, headers, body }, { path, get, post }) {
    const fields = { ...get, ...post };
    if (fields['add-to-cart']) add(cart, fields['add-to-cart'], fields.quantity);
    const [, route] = /\/wc\/store\/(?:v1\/)?(.*)/.exec((fields.rest_route ?? path).toLowerCase()) ?? [];
    if (route) {
      const input = /json/.test(headers['content-type']) ? { ...get, ...JSON.parse(body) } : fields;
      return storeApi(cart, get._method ?? headers['x-http-method-override'] ?? method, route, input);
    }
    if (get['wc-ajax'] === 'add_to_cart') {
      if (post.variation_id === '0') return [200, { error: true, product_url: '/product/phone/' }];
      add(cart, post.product_id, post.quantity);
      return [200, { fragments: {}, cart_hash: 'abc' }];
    }
    if (get['wc-ajax'] !== 'checkout') return [200, '<h1>Shop</h1>'];
    const order_id = place(cart, post);
    return [200, order_id ? { result: 'success', order_id } : { result: 'failure', messages: 'Declined' }];
  }

  const shop = await startShop(t, async (request, response) => {
    const php = await readAsPhp(request);
    const guest = php.cookie[COOKIE]?.split('|')[0] ?? `t_${randomBytes(15).toString('hex')}`;
    const cart = carts.get(guest) ?? new Map();
    const customer = php.post.login ? php.post.username : guest;
    carts.delete(guest);
    carts.set(customer, cart);
    const [status, body] = answer(cart, request, php);
    response.writeHead(status, { 'set-cookie': `${COOKIE}=${encodeURIComponent(`${customer}|${++expiry}|hash`)}` });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return { ...shop, orders };
}
