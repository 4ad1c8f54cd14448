import { createPublicKey, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Webhook, WebhookAsymmetric, WebhookAsymmetricSigner } from 'standardwebhooks';
import t from 'tap';
import { parse } from 'yaml';
import { startGateway, writeConfig } from '../support/gateway.js';
import { PAGES } from '../support/manual.js';
import { FORGED, GENUINE, OTHER_KEYS, PROVIDER_KEYS, PROVIDERS } from '../support/payment-providers.js';
import { buy, saleConfig } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startOrderShop, stateOf } from '../support/settle.js';

/** The manual's example of each scheme. */
const EXAMPLES = Object.fromEntries(
  PAGES.find(({ file }) => file === 'docs/payments.md')
    .all('code')
    .flatMap(({ text }) => parse(text)[0]?.settle ?? [])
    .map((settle) => [settle.signature.scheme, settle]),
);

const changed = (scheme, signature) => ({
  ...EXAMPLES[scheme],
  signature: { ...EXAMPLES[scheme].signature, ...signature },
});

const shop = await startOrderShop(t);

/** Each entry of `settles` gets the route `/NAME`. */
function start(t, settles, files = {}) {
  const folder = scratchFolder(t);
  const keys = { 'alipay.pem': PROVIDER_KEYS.publicKey, 'wechatpay.pem': PROVIDER_KEYS.publicKey };
  for (const [name, text] of Object.entries({ ...keys, ...files })) writeFileSync(join(folder, name), text);
  const config = saleConfig({ shop, sale: { stock: 100 }, on_success: 'hold', gate: { success: { order: 'id' } } });
  for (const [name, settle] of Object.entries(settles))
    config.routes.unshift({ name, match: { path: `/${name}` }, chain: [{ settle }] });
  return startGateway(t, writeConfig(t, config, folder), { env: GENUINE });
}

const signer = new WebhookAsymmetricSigner(`whsk_${Buffer.alloc(32, 7).toString('base64')}`);
const bareKey = createPublicKey(PROVIDER_KEYS.publicKey).export({ type: 'spki', format: 'der' }).toString('base64');

const gateway = await start(
  t,
  {
    ...EXAMPLES,
    // The shop of these tests names an order `order-BUYER`, and Paddle's ids start with `txn_`.
    paddle: { ...EXAMPLES.paddle, order: { field: 'body.transaction_id', pattern: '^txn_(.*)' } },
    logged: EXAMPLES.stripe,
    cancels: { ...EXAMPLES['standard-webhooks'], cancel: 'always' },
    callback: { ...EXAMPLES.alipay, success: { body: '^success$' } },
    'public-key': changed('standard-webhooks', { secret: undefined, key: signer.publicKey(), endpoint: 'ep_1' }),
    rotating: changed('wechatpay', {
      key: [OTHER_KEYS.publicKey, 'wechatpay.pem'],
      secret: [FORGED.WECHATPAY_API_KEY, GENUINE.WECHATPAY_API_KEY],
    }),
    'bare-key': changed('alipay', { key: bareKey }),
    'saved-key': changed('alipay', { key: 'alipay.txt' }),
  },
  { 'alipay.txt': `\uFEFF${bareKey.replace(/.{64}/g, '$&\r\n')}\r\n` },
);

let buyers = 0;
async function newOrder() {
  const buyer = `buyer${++buyers}`;
  await buy(gateway, buyer);
  return { id: `order-${buyer}`, state: () => stateOf(gateway, buyer) };
}

async function tell(scheme, event, { route = scheme, keys = GENUINE, at = new Date(), signer } = {}) {
  return gateway.send(`/${route}`, await PROVIDERS[scheme].sign(event, keys, at, signer));
}

t.same(Object.keys(EXAMPLES).sort(), Object.keys(PROVIDERS).sort(), 'the manual has an example of each');

for (const [scheme, provider] of Object.entries(PROVIDERS)) {
  const idOf = (order) => (scheme === 'paddle' ? `txn_${order.id}` : order.id);

  t.test(`${scheme}: paid, failed and refunded are settled, and answered as the sender expects`, async (t) => {
    const [kept, dropped] = [await newOrder(), await newOrder()];
    const stateAfter = async (event, order) => {
      const { status, text } = await tell(scheme, event(idOf(order)));
      t.same([status, text].slice(0, provider.accepted.length), provider.accepted);
      return order.state();
    };
    for (const event of [provider.paid, provider.paid, ...provider.harmless])
      t.equal(await stateAfter(event, kept), 'sold');
    t.equal(await stateAfter(provider.failed, dropped), 'released');
    for (const event of [provider.refunded, provider.paid]) t.equal(await stateAfter(event, kept), 'refunded');
    await stateAfter(provider.paid, { id: 'an-ordinary-order', state() {} });
  });

  t.test(`${scheme}: a payment that is sent again does not undo its cancellation`, async (t) => {
    const order = await newOrder();
    const event = provider.paid(idOf(order));
    await tell(scheme, event);
    t.equal(await order.state(), 'sold');
    await gateway.admin(`/v1/orders/${order.id}/cancel`, { method: 'POST' });
    await tell(scheme, event);
    t.equal(await order.state(), 'released');
  });

  t.test(`${scheme}: what is not signed by the provider settles nothing`, async (t) => {
    const [order, other] = [await newOrder(), await newOrder()];
    const event = provider.paid(idOf(order));
    const genuine = await provider.sign(event, GENUINE, new Date());
    const answers = [
      await tell(scheme, event, { keys: FORGED }),
      await gateway.send(`/${scheme}`, { ...genuine, body: genuine.body.replace(/buyer\d+|支付/, `buyer${buyers}`) }),
      await gateway.send(`/${scheme}`, { headers: genuine.headers, method: 'POST' }),
      await gateway.send(`/${scheme}`, { json: event }),
    ];
    for (const minutes of provider.isTimed ? [-6, 6] : [])
      answers.push(await tell(scheme, event, { at: new Date(Date.now() + minutes * 60_000) }));
    t.same([...new Set(answers.map(({ reason }) => reason))], ['blocked']);
    t.same([await order.state(), await other.state()], ['held', 'held']);
  });
}

t.test('a wrong secret and a missing order are logged, once for many webhooks', async (t) => {
  const [route, { paid }] = ['logged', PROVIDERS.stripe];
  const lines = (pattern) => gateway.logged(pattern).filter((line) => line.route === route);
  await tell('stripe', paid('order-nobody'), { route });
  t.same(lines(/webhook/), []);
  for (const keys of [FORGED, FORGED, GENUINE, GENUINE]) await tell('stripe', paid(undefined), { route, keys });
  t.same([lines(/refused for its signature/).length, lines(/names no order/).length], [1, 1]);
});

t.test('a query cannot add an order to a signed event that names none', async (t) => {
  const order = await newOrder();
  const event = PROVIDERS['standard-webhooks'].paid(undefined);
  const { json } = await tell('standard-webhooks', event, { route: `standard-webhooks?data[order_id]=${order.id}` });
  t.same([json, await order.state()], [{ claims: [] }, 'held']);
});

t.test("each of Adyen's items counts, and none if one is forged", async (t) => {
  const { paid, failed, sign } = PROVIDERS.adyen;
  const [first, second] = [await newOrder(), await newOrder()];
  const batch = sign([paid(first.id), failed(second.id)], GENUINE);
  const forged = await gateway.send('/adyen', {
    ...batch,
    body: batch.body.replace('OFFER_CLOSED', 'AUTHORISATION'),
  });
  t.same([forged.reason, await first.state()], ['blocked', 'held']);
  await gateway.send('/adyen', batch);
  t.same([await first.state(), await second.state()], ['sold', 'released']);
});

t.test("Alipay's notification is read in GBK, and refused for another app or with a repeated field", async (t) => {
  const order = await newOrder();
  const { paid } = PROVIDERS.alipay;
  const genuine = PROVIDERS.alipay.sign(paid(order.id), GENUINE);
  t.equal((await tell('alipay', { ...paid(order.id), app_id: '2021000000000002' })).reason, 'blocked');
  t.equal((await gateway.send('/alipay', { ...genuine, body: `out_trade_no=1&${genuine.body}` })).reason, 'blocked');

  const content = (subject) =>
    `app_id=2021000000000001&charset=GBK&out_trade_no=${order.id}&subject=${subject}&trade_status=TRADE_SUCCESS`;
  const signature = sign('sha256', Buffer.from(content('\xca\xd6\xbb\xfa'), 'latin1'), GENUINE.privateKey);
  const body = `${content('%CA%D6%BB%FA')}&sign_type=RSA2&sign=${encodeURIComponent(signature.toString('base64'))}`;
  const headers = { 'content-type': 'application/x-www-form-urlencoded; charset=GBK' };
  t.same([(await gateway.send('/alipay', { body, headers })).text, await order.state()], ['success', 'sold']);
});

t.test("Alipay's time of payment is Beijing's, so another sender's later cancellation counts", async (t) => {
  const order = await newOrder();
  const paid = PROVIDERS.alipay.paid(order.id);
  const stateAfterCancelling = async (timestamp) => {
    await tell('standard-webhooks', { timestamp, data: { order_id: order.id } }, { route: 'cancels' });
    return order.state();
  };
  await tell('alipay', paid);
  t.equal(await stateAfterCancelling('2027-01-01T01:59:59Z'), 'sold');
  t.equal(await stateAfterCancelling('2027-01-01T02:00:01Z'), 'released');
  await tell('alipay', { ...paid, trade_status: 'TRADE_FINISHED' });
  t.equal(await order.state(), 'released', 'the end of the time for refunds is no new payment');
});

t.test('with "success", only a signed notification reaches the shop, and counts if the shop accepts it', async (t) => {
  const order = await newOrder();
  const event = PROVIDERS.alipay.paid(order.id);
  const { body, headers } = PROVIDERS.alipay.sign(event, GENUINE);
  const before = shop.seen.length;
  t.equal((await tell('alipay', event, { route: 'callback', keys: FORGED })).reason, 'blocked');
  const rejected = await gateway.send('/callback', { body, headers: { ...headers, 'x-say': 'fail' } });
  t.same([rejected.text, await order.state(), shop.seen.length - before], ['fail', 'held', 1]);
  t.same([(await gateway.send('/callback', { body, headers })).text, await order.state()], ['success', 'sold']);
});

t.test('a key may be one of several, bare, or saved by an editor on Windows', async (t) => {
  for (const [route, scheme] of Object.entries({
    rotating: 'wechatpay',
    'bare-key': 'alipay',
    'saved-key': 'alipay',
  })) {
    const order = await newOrder();
    await tell(scheme, PROVIDERS[scheme].paid(order.id), { route });
    t.equal(await order.state(), 'sold', route);
  }
});

t.test("a wrong APIv3 key is named in the log, since WeChat Pay's signature is right", async (t) => {
  const keys = { ...GENUINE, WECHATPAY_API_KEY: FORGED.WECHATPAY_API_KEY };
  t.equal((await tell('wechatpay', PROVIDERS.wechatpay.paid('order-1'), { keys })).reason, 'blocked');
  t.equal(gateway.logged(/"secret" must be the APIv3 key/).length, 1);
});

t.test("a Standard Webhook that is signed with a key pair counts only at its own endpoint's address", async (t) => {
  const order = await newOrder();
  const tellFor = (endpoint) =>
    tell('standard-webhooks', PROVIDERS['standard-webhooks'].paid(order.id), {
      route: 'public-key',
      signer: { sign: (...message) => signer.sign(endpoint, ...message) },
    });
  t.same([(await tellFor('ep_2')).reason, await order.state()], ['blocked', 'held']);
  t.same([(await tellFor('ep_1')).status, await order.state()], [200, 'sold']);
});

t.test("a Standard Webhooks sender's test of the address is answered", async (t) => {
  const senders = {
    'standard-webhooks': new Webhook(GENUINE.PAYMENTS_WEBHOOK_SECRET),
    'public-key': new WebhookAsymmetric('ep_1', [signer.publicKey()]),
  };
  for (const [route, sender] of Object.entries(senders)) {
    const { headers } = await gateway.send(`/${route}`, { method: 'POST', headers: { 'webhook-challenge': 'abc' } });
    t.equal(headers['webhook-challenge-response'], sender.endpointVerificationResponse('abc'));
  }
});

t.test('a mistake in "signature" is named, without the secret', async (t) => {
  const mistakes = [
    [changed('stripe', { scheme: 'paypal' }), /"scheme" of hmac, standard-webhooks, stripe/],
    [changed('stripe', { secret: 'sk_live_hidden' }), /starts with "whsec_"/],
    [changed('stripe', { secret: ['whsec_12345678', 'sk_live_hidden'] }), /starts with "whsec_"/],
    [{ ...EXAMPLES.stripe, signature: 'whsec_hidden' }, /expected a "scheme"/],
    [changed('standard-webhooks', { secret: undefined, key: 'whsec_hidden', endpoint: 'ep_1' }), /"whpk_"/],
    [changed('paddle', { secret: 'pdl_live_apikey_hidden' }), /starts with "pdl_ntfset_"/],
    [changed('adyen', { secret: 'hidden, and not hex' }), /HMAC key, in hex/],
    [changed('wechatpay', { secret: 'hidden' }), /APIv3 key, of 32 characters/],
    [changed('alipay', { key: 'missing.pem' }), /a file that has one \(ENOENT\)/],
    [changed('alipay', { key: '-----BEGIN PRIVATE KEY-----hidden' }), /not a private key/],
    [changed('alipay', { key: 'gateway.yaml' }), /RSA public key or certificate/],
    [changed('standard-webhooks', { secret: undefined, key: signer.publicKey() }), /"key" and "endpoint" together/],
  ];
  for (const [settle, message] of mistakes) {
    const error = await start(t, { hook: settle }).catch((error) => error);
    t.match(error.message, message);
    t.notMatch(error.message, /hidden/);
  }
});
