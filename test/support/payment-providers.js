// Each provider's events for an order, signed as it signs them. Where it has a package, that signs or verifies.
import assert from 'node:assert';
import { createCipheriv, createHmac, generateKeyPairSync, sign } from 'node:crypto';
import adyenValidator from '@adyen/api-library/lib/src/utils/hmacValidator.js';
import { Paddle } from '@paddle/paddle-node-sdk';
import { AlipaySdk } from 'alipay-sdk';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';

const rsaPair = () =>
  generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });

export const [PROVIDER_KEYS, OTHER_KEYS] = [rsaPair(), rsaPair()];

const secretsOf = (character) => ({
  STRIPE_WEBHOOK_SECRET: `whsec_${character.repeat(32)}`,
  PADDLE_WEBHOOK_SECRET: `pdl_ntfset_${character.repeat(40)}`,
  ADYEN_HMAC_KEY: character.repeat(64),
  WECHATPAY_API_KEY: character.repeat(32),
  PAYMENTS_WEBHOOK_SECRET: `whsec_${character.repeat(32)}`,
});

export const GENUINE = { ...secretsOf('A'), ...PROVIDER_KEYS };
export const FORGED = { ...secretsOf('B'), ...OTHER_KEYS };

const seconds = (date) => Math.floor(date.getTime() / 1000);
const asJson = (body, headers) => ({ body, headers: { 'content-type': 'application/json', ...headers } });

const stripeEvent = (type, more) => (order) => ({
  type,
  created: seconds(new Date()),
  data: { object: { metadata: { order_id: order }, ...more } },
});

const paddleEvent = (event_type, data) => ({ event_type, occurred_at: '2027-01-01T10:00:00.123456Z', data });
const paddleRefund = (type, status) => (transaction_id) =>
  paddleEvent('adjustment.updated', { id: 'adj_1', transaction_id, action: 'refund', status, type });

const adyenItem =
  (eventCode, success, value = 49_900) =>
  (merchantReference) => ({
    ...{ eventCode, success, merchantReference, merchantAccountCode: 'Shop:Ü', pspReference: '7914073381342284' },
    ...{ amount: { value, currency: 'EUR' }, eventDate: '2027-01-01T10:00:00+01:00' },
    ...(eventCode !== 'AUTHORISATION' && { originalReference: '7914073381342283' }),
  });

const alipayTrade = (trade_status, more) => (out_trade_no) => ({
  ...{ app_id: '2021000000000001', charset: 'utf-8', out_trade_no, trade_status, subject: '手机 100% + 壳&膜=1' },
  ...{ fund_bill_list: '[{"amount":"499.00","fundChannel":"ALIPAYACCOUNT"}]', body: '', ...more },
});

const wechatEvent = (event_type, resource) => (out_trade_no) => ({
  event_type,
  resource: { out_trade_no, ...resource },
});
const wechatRefund = (refund) => wechatEvent('REFUND.SUCCESS', { amount: { total: 49_900, refund } });

const standardEvent = (type) => (order_id) => ({ type, timestamp: new Date().toISOString(), data: { order_id } });

/** `harmless` are events that must free no unit. `sign` takes an event, the keys and the time. */
export const PROVIDERS = {
  stripe: {
    accepted: [200],
    isTimed: true,
    paid: stripeEvent('payment_intent.succeeded'),
    failed: stripeEvent('payment_intent.canceled'),
    refunded: stripeEvent('charge.refunded', { refunded: true }),
    harmless: [stripeEvent('charge.refunded', { refunded: false }), stripeEvent('payment_intent.payment_failed')],
    sign(event, { STRIPE_WEBHOOK_SECRET: secret }, at) {
      const payload = JSON.stringify(event, null, 2);
      const header = Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp: seconds(at) });
      return asJson(payload, { 'content-type': 'application/json; charset=utf-8', 'stripe-signature': header });
    },
  },
  paddle: {
    accepted: [200],
    isTimed: true,
    paid: (id) => paddleEvent('transaction.completed', { id }),
    failed: (id) => paddleEvent('transaction.canceled', { id }),
    refunded: paddleRefund('full', 'approved'),
    harmless: [paddleRefund('partial', 'approved'), paddleRefund('full', 'pending_approval')],
    async sign(event, { PADDLE_WEBHOOK_SECRET: secret }, at) {
      const body = JSON.stringify(event);
      const headerAt = (time) =>
        `ts=${time};h1=${createHmac('sha256', secret).update(`${time}:${body}`).digest('hex')}`;
      // Paddle's package refuses a signature after five seconds, which a busy machine could take.
      assert(await new Paddle('unused').webhooks.isSignatureValid(body, secret, headerAt(seconds(new Date()) + 60)));
      return asJson(body, { 'paddle-signature': headerAt(seconds(at)) });
    },
  },
  adyen: {
    accepted: [200, '[accepted]'],
    paid: adyenItem('AUTHORISATION', 'true'),
    failed: adyenItem('OFFER_CLOSED', 'true'),
    refunded: adyenItem('REFUND', 'true'),
    harmless: [adyenItem('REFUND', 'true', 500), adyenItem('REFUND', 'false'), adyenItem('AUTHORISATION', 'false')],
    sign(items, { ADYEN_HMAC_KEY: key }) {
      const notificationItems = [items].flat().map((item) => ({
        NotificationRequestItem: {
          additionalData: { hmacSignature: new adyenValidator.default().calculateHmac(item, key) },
          ...item,
        },
      }));
      return asJson(JSON.stringify({ live: 'false', notificationItems }));
    },
  },
  alipay: {
    accepted: [200, 'success'],
    paid: alipayTrade('TRADE_SUCCESS', { gmt_payment: '2027-01-01 10:00:00' }),
    failed: alipayTrade('TRADE_CLOSED'),
    refunded: alipayTrade('TRADE_CLOSED', { gmt_refund: '2027-01-01 10:00:00.123', refund_fee: '499.00' }),
    harmless: [alipayTrade('TRADE_SUCCESS', { gmt_refund: '2027-01-01 10:00:00.123', refund_fee: '5.00' })],
    sign(fields, { privateKey, publicKey }) {
      const pairs = Object.keys(fields)
        .sort()
        .map((name) => `${name}=${fields[name]}`);
      const signature = sign('sha256', Buffer.from(pairs.join('&')), privateKey).toString('base64');
      const form = { sign_type: 'RSA2', sign: signature, ...fields };
      const sdk = new AlipaySdk({ appId: fields.app_id, keyType: 'PKCS8', privateKey, alipayPublicKey: publicKey });
      assert(sdk.checkNotifySignV2(form));
      const headers = { 'content-type': 'application/x-www-form-urlencoded; text/html; charset=utf-8' };
      return { body: String(new URLSearchParams(form)), headers };
    },
  },
  wechatpay: {
    accepted: [204, ''],
    isTimed: true,
    paid: wechatEvent('TRANSACTION.SUCCESS', { trade_state: 'SUCCESS', amount: { total: 49_900 } }),
    failed: wechatEvent('TRANSACTION.FAIL', { trade_state: 'CLOSED' }),
    refunded: wechatRefund(49_900),
    harmless: [wechatRefund(500), wechatEvent('REFUND.SUCCESS', {})],
    sign({ event_type, resource }, { privateKey, WECHATPAY_API_KEY: key }, at) {
      const [nonce, associated_data] = ['fdasflkja484', 'transaction'];
      const cipher = createCipheriv('aes-256-gcm', key, nonce).setAAD(Buffer.from(associated_data));
      const sealed = Buffer.concat([cipher.update(JSON.stringify(resource)), cipher.final(), cipher.getAuthTag()]);
      const body = JSON.stringify({
        ...{ event_type, create_time: '2027-01-01T10:00:00+08:00', summary: '支付成功' },
        resource: { algorithm: 'AEAD_AES_256_GCM', ciphertext: sealed.toString('base64'), nonce, associated_data },
      });
      const signature = sign('sha256', Buffer.from(`${seconds(at)}\nn0nce\n${body}\n`), privateKey).toString('base64');
      const headers = { 'wechatpay-timestamp': seconds(at), 'wechatpay-nonce': 'n0nce' };
      return asJson(body, { ...headers, 'wechatpay-signature': signature });
    },
  },
  'standard-webhooks': {
    accepted: [200],
    isTimed: true,
    paid: standardEvent('payment.succeeded'),
    failed: standardEvent('payment.cancelled'),
    refunded: standardEvent('payment.refunded'),
    harmless: [standardEvent('payment.created')],
    sign(event, keys, at, signer = new Webhook(keys.PAYMENTS_WEBHOOK_SECRET)) {
      const body = JSON.stringify(event);
      const signatures = `v1,${Buffer.alloc(32).toString('base64')} ${signer.sign('msg_1', at, body)}`;
      return asJson(body, { 'webhook-id': 'msg_1', 'webhook-timestamp': seconds(at), 'webhook-signature': signatures });
    },
  },
};
