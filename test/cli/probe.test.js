import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { SignJWT } from 'jose';
import t from 'tap';
import { presetConfig } from '../shops/recipe.js';
import { startEverShop } from '../shops/stand-ins/evershop.js';
import { KEY, startLitemall } from '../shops/stand-ins/litemall.js';
import { startOpenCart } from '../shops/stand-ins/opencart.js';
import { startVendure } from '../shops/stand-ins/vendure.js';
import { startWooCommerce } from '../shops/stand-ins/woocommerce.js';
import { ME, startAccountShop } from '../support/accounts.js';
import { runCommand } from '../support/commands.js';
import { ROOT, writeConfig } from '../support/gateway.js';
import { saleConfig } from '../support/sale.js';
import { freePort, scratchFolder } from '../support/scratch.js';

t.jobs = 2;

const probe = (t, config, ...args) =>
  runCommand(['probe', '-c', writeConfig(t, { ...config, listen: '127.0.0.1:8080' }), ...args]);
const ordersOf = ({ orders }) => (typeof orders === 'function' ? orders() : orders);

function probeRecipe(t, name, shop, env) {
  const file = join(scratchFolder(t), 'gateway.yaml');
  writeFileSync(file, readFileSync(join(ROOT, `test/shops/recipes/${name}.yaml`)));
  return runCommand(['probe', '-c', file], {
    env: { SHOP_URL: shop.url, WEBHOOK_SECRET: 'a secret for tests only', ...env },
  });
}

const token = await new SignJWT({ userId: 7 }).setProtectedHeader({ alg: 'HS256' }).sign(KEY);

for (const [preset, start, sku, ...args] of [
  ['woocommerce', startWooCommerce, [42, 12]],
  ['opencart', (t) => startOpenCart(t, { seo: true }), 40],
  ['vendure', startVendure, 1],
  ['evershop', startEverShop, 'PHONE-1'],
  ['litemall', startLitemall, 1, '-H', `X-Litemall-Token: ${token}`, '--set', 'goodsId=9'],
]) {
  t.test(`the preset ${preset} passes, and the probe leaves no order and no state`, async (t) => {
    const shop = await start(t);
    const file = writeConfig(t, presetConfig(shop, preset, { sku }));
    const { code, stdout } = await runCommand(['probe', '-c', file, ...args]);
    t.match({ code, stdout }, { code: 0, stdout: /counted for the sale flash[\s\S]*the cart no longer has it/ });
    t.same([ordersOf(shop), readdirSync(dirname(file))], [[], ['gateway.yaml']]);
  });
}

t.test('it looks up the account of --cookie, and does not print or shop with that cookie', async (t) => {
  const shop = await startWooCommerce(t);
  const withCookie = (value) =>
    probe(
      t,
      presetConfig(shop, 'woocommerce', { sku: 42 }),
      '-b',
      `wordpress_logged_in_5d41402abc4b2a76b9719d911017c592=${value}`,
    );
  const { stdout } = await withCookie('7|signature');
  t.match(stdout, 'the account is "7"');
  t.notMatch(stdout, 'signature');
  t.equal(shop.seen.filter(({ headers }) => headers.cookie?.includes('logged_in')).length, 1);
  t.match(await withCookie('7|old'), { code: 1, stdout: 'this session has no account' });
});

t.test('it catches a SKU that the cart never shows', async (t) => {
  const shop = await startWooCommerce(t);
  t.match(await probe(t, presetConfig(shop, 'woocommerce', { sku: 999 })), { code: 1, stdout: 'never shows 999' });
  t.match(await probeRecipe(t, 'woocommerce', shop, { SALE_SKU: '12' }), {
    code: 1,
    stdout: /never shows 12[\s\S]*list "13"/,
  });
});

t.test('it catches a cart pattern that does not match', async (t) => {
  const answer = await probeRecipe(t, 'opencart', await startOpenCart(t, { seo: true }));
  t.match(answer, { code: 1, stdout: /"pattern" matches 0 times, and "each" 1 times[\s\S]*or fit "cart"/ });
});

t.test('it catches links that lead round the gateway', async (t) => {
  const shop = await startWooCommerce(t);
  shop.footer = `<a href="${shop.url.replace('127.0.0.1', 'localhost')}/checkout/">Checkout</a>`;
  t.match(await probe(t, presetConfig(shop, 'woocommerce', { sku: 42 })), {
    code: 1,
    stdout: '1 of its links bypass the gateway',
  });

  const config = presetConfig(await startOpenCart(t, { origin: 'https://shop.example' }), 'opencart', { sku: 40 });
  t.match(await probe(t, config), { code: 0, stdout: /warning[\s\S]*pass it as --url/ });
  t.match(await probe(t, config, '--url', 'https://sale.example'), {
    code: 1,
    stdout: 'its links lead to https://shop.example',
  });
  t.match(await probe(t, config, '--url', 'https://shop.example'), {
    code: 0,
    stdout: 'none leads to another address',
  });
});

t.test('it says so if the shop is down', async (t) => {
  const shop = { url: `http://127.0.0.1:${await freePort()}` };
  t.match(await probe(t, presetConfig(shop, 'opencart', { sku: 40 })), { code: 1, stdout: 'start the shop' });
});

t.test('without a preset it derives the add from the routes, and never uses one that orders', async (t) => {
  const shop = await startAccountShop(t);
  const cart = { path: '/cart', items: 'lines', sku: 'sku', quantity: 'quantity', changed_by: 'buy' };
  const config = (on_success) => saleConfig({ shop, on_success, account: ME, checkout: { cart } });
  t.match(await probe(t, config('sell')), { code: 0, stdout: 'describe that request under "probe"' });
  t.notOk(shop.seen.some(({ url }) => url === '/orders'));
  t.match(await probe(t, config('hold'), '-H', 'Cookie: sid=ann.1'), {
    code: 0,
    stdout: /the account is "ann"[\s\S]*1 of "42", counted/,
  });
});

t.test('it catches a look-up that fails, and a room on a page that does not exist, without a cookie', async (t) => {
  const shop = await startWooCommerce(t, { base: '/store' });
  const config = (options, more) =>
    presetConfig(shop, { name: 'woocommerce', base_path: '/store', ...options }, { sku: 42 }, more);
  t.match(await probe(t, config({}, { account: ME })), { code: 1, stdout: /failed +look up[\s\S]*status 404/ });
  t.match(await probe(t, config({ waiting_room: { page: '/phone' } })), {
    code: 1,
    stdout: /failed +open the waiting room/,
  });
});
