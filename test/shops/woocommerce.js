import { createHmac } from 'node:crypto';
import { units } from '../support/sale.js';
import { Browser, crowd, startRecipe, together, unitsIn, WEBHOOK_SECRET } from './recipe.js';
import { startWooCommerce } from './stand-ins/woocommerce.js';

const STORE = '/wp-json/wc/store/v1';

const ADDS = [
  (buyer) => buyer.send('/?add-to-cart=42', { headers: { accept: 'text/html' } }),
  (buyer) => buyer.send('/product/phone/', { form: { 'add-to-cart': 42, quantity: 1 } }),
  (buyer) => buyer.send('/?wc-ajax=add_to_cart', { form: { product_id: 42, quantity: 1 } }),
  (buyer) => buyer.send(`${STORE}/cart/add-item`, { json: { id: 42, quantity: 1 } }),
  (buyer) => buyer.send('/?rest_route=/WC/store/cart/add-item&_method=POST&id=42'),
];
const [addByLink, , addByAjax, add] = ADDS;

const ORDERS = [
  (buyer, payment_method = 'cod') => buyer.send('/?wc-ajax=checkout', { form: { payment_method } }),
  (buyer, payment_method = 'cod') => buyer.send(`${STORE}/checkout`, { json: { payment_method } }),
  (buyer, method = 'cod') => buyer.send(`/?rest_route=/wc/store/checkout&_method=POST&payment_method=${method}`),
];
const [order, orderByBlock] = ORDERS;

export default async function (t, startConfig) {
  async function start(t, env) {
    const shop = await startWooCommerce(t);
    const gateway = await startConfig(t, 'woocommerce', shop, { WEBHOOK_SECRET, ...env });
    const ledger = () => units(gateway, 'flash');
    return { shop, gateway, buyer: new Browser(gateway), ledger, sold: () => unitsIn(shop.orders, 42) };
  }

  t.test('twenty buyers get twenty units from the shop alone, and five through the gateway', async (t) => {
    for (const [site, expected] of Object.entries({ shop: 20, gateway: 5 })) {
      const scene = await start(t);
      const buyers = crowd(() => new Browser(scene[site]));
      const answers = await together(buyers, (buyer, index) => ADDS[index % ADDS.length](buyer));
      await together(buyers, (buyer, index) => ORDERS[index % ORDERS.length](buyer));
      t.same([answers.filter(({ reason }) => !reason).length, scene.sold()], [expected, expected]);
    }
  });

  t.test('carts that were filled before the sale get five units, and each script gets its own refusal', async (t) => {
    const { shop, gateway, buyer, sold, ledger } = await start(t);
    const buyers = crowd(() => new Browser(shop));
    await together(buyers, add);
    for (const one of buyers) one.site = gateway;
    await together(buyers.slice(1), (one, index) => ORDERS[index % ORDERS.length](one));
    t.same([sold(), await ledger()], [5, [0, 0, 0, 5]]);
    if (startConfig !== startRecipe) return;
    t.match(await order(buyers[0]), { status: 200, json: { result: 'failure', messages: /woocommerce-error/ } });
    t.match(await orderByBlock(buyers[0]), { status: 409, json: { code: 'sold_out', message: 'Sold out.' } });
    t.match(await addByAjax(buyer), { status: 200, json: { error: true, product_url: '/?p=42' } });
    t.match(await addByLink(buyer), { status: 409, text: '<h1>Sold out</h1>' });
  });

  t.test('a raised quantity is refused by every checkout, and a removed line frees its unit', async (t) => {
    const { buyer, sold, ledger } = await start(t);
    await add(buyer);
    await buyer.send(`${STORE}/cart/update-item`, { json: { key: 'k42', quantity: 3 } });
    for (const way of ORDERS) t.equal((await way(buyer)).reason, 'limit_reached');
    await buyer.send(`${STORE}/cart/remove-item`, { json: { key: 'k42' } });
    t.same([sold(), await ledger()], [0, [5, 0, 0, 0]]);
  });

  t.test('a hold outlives failed checkouts, and a repeat sells nothing', async (t) => {
    const { buyer, sold, ledger } = await start(t, { SALE_PER_USER: '2' });
    await buyer.send('/?wc-ajax=add_to_cart', { form: { product_id: 42, variation_id: 0 } });
    await add(buyer);

    for (const way of ORDERS) await way(buyer, 'declined');
    await buyer.send(`${STORE}/checkout`, { json: {}, headers: { 'x-http-method-override': 'PUT' } });
    t.same(await ledger(), [4, 1, 0, 0]);
    t.equal((await order(buyer)).json.result, 'success');
    t.equal((await orderByBlock(buyer)).reason, 'limit_reached');
    t.same([sold(), await ledger()], [1, [4, 0, 0, 1]]);
  });

  t.test('one request cannot both change the cart and order it', async (t) => {
    const { shop, buyer } = await start(t);
    const both = [
      ['/?wc-ajax=checkout&add-to-cart=42', { form: {} }],
      ['/?wc-ajax=checkout', { form: { 'add-to-cart': 42 } }],
      ['/?wc-ajax=checkout', { form: { 'cart[k42][qty]': 9, update_cart: 1 } }],
      [`${STORE}/checkout?undo_item=k42`, { json: {} }],
    ];
    for (const [path, options] of both) t.equal((await buyer.send(path, options)).reason, 'ambiguous_request', path);
    t.same(
      shop.seen.filter(({ method }) => method === 'POST'),
      [],
    );
  });

  t.test('a session cookie under a name that PHP tidies is the same buyer', async (t) => {
    const { buyer } = await start(t);
    await add(buyer);
    buyer.cookies = new Map([...buyer.cookies].map(([name, value]) => [name.replace('_', '.'), value]));
    t.equal((await add(buyer)).reason, 'limit_reached');
  });

  t.test('bodies that are not forms pass unread', async (t) => {
    const { buyer } = await start(t);
    const upload = { body: Buffer.alloc(2 ** 21), headers: { 'content-type': 'image/png' } };
    t.equal((await buyer.send('/wp-json/wp/v2/media', upload)).result, 200);
  });

  t.test('only a signed webhook of a cancelled order puts its unit back on sale', async (t) => {
    const { gateway, buyer, ledger } = await start(t);
    const tell = (json, secret = WEBHOOK_SECRET) => {
      const signature = createHmac('sha256', secret).update(JSON.stringify(json)).digest('base64');
      return gateway.send('/sluice-webhook', { json, headers: { 'x-wc-webhook-signature': signature } });
    };
    t.equal((await buyer.send('/sluice-webhook', { form: { webhook_id: 1 } })).result, 200);
    await add(buyer);
    const id = (await orderByBlock(buyer)).json.order_id;
    await tell({ id, status: 'processing' });
    t.equal((await tell({ id, status: 'cancelled' }, 'a guess')).reason, 'blocked');
    t.same(await ledger(), [4, 0, 0, 1]);
    await tell({ id, status: 'cancelled' });
    t.same(await ledger(), [5, 0, 0, 0]);

    await tell({ id, status: 'processing', date_modified_gmt: '2027-01-01T10:05:00' });
    await tell({ id, status: 'cancelled', date_modified_gmt: '2027-01-01T10:00:00' });
    t.same(await ledger(), [4, 0, 0, 1], 'a late payment takes one again');
    await tell({ id, status: 'refunded', date_modified_gmt: '2027-01-01T10:06:00' });
    t.same(await ledger(), [5, 0, 0, 0]);
  });

  if (startConfig !== startRecipe) return;

  t.test('ways round the check of the cart are closed', async (t) => {
    const { shop, buyer } = await start(t);
    const closed = [
      [`${STORE}/batch`, { json: {} }],
      ['/', { form: { rest_route: '/wc/store/v1/checkout' } }],
      [`${STORE}/checkout/101`, { json: {} }],
      ['/checkout/order-pay/101/', { form: { woocommerce_pay: 1 } }],
      ['/wp-admin/admin-ajax.php', { form: { action: 'woocommerce_checkout' } }],
      ['/?wc-ajax=checkout', { form: {}, headers: { 'cart-token': 'of an empty cart' } }],
    ];
    for (const [path, options] of closed) t.equal((await buyer.send(path, options)).reason, 'blocked', path);
    t.equal(shop.seen.length, 0);
  });
}
