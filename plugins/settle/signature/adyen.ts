import { type Host, jsonAt, oneOrMore, parsed, parseJson, reply, z } from 'sluice-gateway/sdk';
import { BAD_SIGNATURE, hmacOf, isAmong, type SignatureScheme } from './scheme.js';

/** Adyen sends one item in a JSON webhook, and has sent up to six in other formats. */
const MAX_ITEMS = 100;

/** What an item's signature covers, in this order. */
const SIGNED_FIELDS = [
  'pspReference',
  'originalReference',
  'merchantAccountCode',
  'merchantReference',
  'amount.value',
  'amount.currency',
  'eventCode',
  'success',
];

const hmacKey = parsed("the webhook's HMAC key, in hex", (text) =>
  /^(?:[\da-f]{2}){16,}$/i.test(text) ? Buffer.from(text, 'hex') : undefined,
);

export const adyenOptions = z.strictObject({ scheme: z.literal('adyen'), secret: oneOrMore(hmacKey) });

const ACCEPTED = reply({ body: '[accepted]' });

/** Adyen's standard webhook. It is a list of items, each with a signature of its own, and each is one report. */
export function adyen({ secret }: z.output<typeof adyenOptions>, host: Host): SignatureScheme {
  const reportOf = host.fields.enclosed();

  function isSigned(item: unknown): item is object {
    const paths = ['additionalData.hmacSignature', ...SIGNED_FIELDS];
    const [signature, ...values] = paths.map((path) => jsonAt(item, path)[0] ?? '');
    if (typeof signature !== 'string' || values.some((value) => typeof value === 'object')) return false;
    return secret.some((key) => isAmong(hmacOf('sha256', key, values.join(':')), [Buffer.from(signature, 'base64')]));
  }

  return {
    accepted: ACCEPTED,
    open(request) {
      const items = jsonAt(parseJson(String(request.bytes)), 'notificationItems.*.NotificationRequestItem');
      if (items.length === 0 || items.length > MAX_ITEMS || !items.every(isSigned)) return BAD_SIGNATURE;
      return items.map((item) => reportOf(request, item));
    },
  };
}
