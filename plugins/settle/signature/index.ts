import { type Field, type Host, z } from 'sluice-gateway/sdk';
import { adyen, adyenOptions } from './adyen.js';
import { alipay, alipayOptions } from './alipay.js';
import { hmac, hmacOptions } from './hmac.js';
import { paddle, paddleOptions } from './paddle.js';
import type { SignatureScheme } from './scheme.js';
import { standardWebhooks, standardWebhooksOptions } from './standard-webhooks.js';
import { stripe, stripeOptions } from './stripe.js';
import { wechatpay, wechatpayOptions } from './wechatpay.js';

export const signature = z.discriminatedUnion(
  'scheme',
  [hmacOptions, standardWebhooksOptions, stripeOptions, paddleOptions, adyenOptions, alipayOptions, wechatpayOptions],
  'expected a "scheme" of hmac, standard-webhooks, stripe, paddle, adyen, alipay or wechatpay',
);

/** `idField` has the order or claim that a request is about. */
export function schemeOf(options: z.output<typeof signature>, host: Host, idField: Field): SignatureScheme {
  switch (options.scheme) {
    case 'standard-webhooks':
      return standardWebhooks(options, host);
    case 'stripe':
      return stripe(options, host);
    case 'paddle':
      return paddle(options, host);
    case 'adyen':
      return adyen(options, host);
    case 'alipay':
      return alipay(options, host);
    case 'wechatpay':
      return wechatpay(options, host);
    default:
      return hmac(options, host, idField);
  }
}
