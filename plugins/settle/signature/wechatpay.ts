import { createDecipheriv } from 'node:crypto';
import { type Host, jsonAt, oneOrMore, parsed, parseJson, refusal, reply, throttleLog, z } from 'sluice-gateway/sdk';
import { rsaChecker, rsaKeys } from './rsa-keys.js';
import { BAD_SIGNATURE, isRecent, type SignatureScheme, tolerance } from './scheme.js';

const TAG_BYTES = 16;

const apiKey = parsed('the APIv3 key, of 32 characters', (text) => (Buffer.byteLength(text) === 32 ? text : undefined));

export const wechatpayOptions = z.strictObject({
  scheme: z.literal('wechatpay'),
  key: rsaKeys(),
  secret: oneOrMore(apiKey),
  tolerance: tolerance(),
});

const ACCEPTED = reply({ status: 204 });
const NOT_DECRYPTED = refusal('blocked', { detail: 'The resource cannot be decrypted.' });

/** The notification's `resource`, or undefined if it was encrypted with another key. */
function decrypt(notification: unknown, key: string): unknown {
  const member = (name: string) => String(jsonAt(notification, `resource.${name}`)[0] ?? '');
  const sealed = Buffer.from(member('ciphertext'), 'base64');
  try {
    const cipher = createDecipheriv('aes-256-gcm', key, member('nonce'), { authTagLength: TAG_BYTES });
    cipher.setAAD(Buffer.from(member('associated_data'))).setAuthTag(sealed.subarray(-TAG_BYTES));
    return JSON.parse(Buffer.concat([cipher.update(sealed.subarray(0, -TAG_BYTES)), cipher.final()]).toString());
  } catch {
    return undefined;
  }
}

/**
 * WeChat Pay's APIv3 notification. The report has the decrypted `resource`. A partial refund has the same event type as
 * a whole one, and conditions cannot compare two amounts, so the report also gets `full_refund`.
 */
export function wechatpay(options: z.output<typeof wechatpayOptions>, host: Host): SignatureScheme {
  const verifies = rsaChecker(options.key, host);
  const reportOf = host.fields.enclosed();
  const logWrongKey = throttleLog((facts) =>
    host.log.error(facts, 'cannot decrypt a notification of WeChat Pay; "secret" must be the APIv3 key'),
  );
  return {
    accepted: ACCEPTED,
    open(request) {
      const { bytes = Buffer.alloc(0) } = request;
      const [sentAt, nonce, signature = ''] = ['timestamp', 'nonce', 'signature'].map((name) =>
        request.headers.get(`wechatpay-${name}`),
      );
      if (!isRecent(sentAt, options.tolerance, host)) return BAD_SIGNATURE;
      const content = Buffer.concat([Buffer.from(`${sentAt}\n${nonce}\n`), bytes, Buffer.from('\n')]);
      if (!verifies(content, signature)) return BAD_SIGNATURE;

      const notification = parseJson(bytes.toString()) as object | undefined;
      const resource = options.secret.map((key) => decrypt(notification, key)).find(Boolean);
      if (!resource) {
        logWrongKey({});
        return NOT_DECRYPTED;
      }
      const [[refund], [total]] = [jsonAt(resource, 'amount.refund'), jsonAt(resource, 'amount.total')];
      return [reportOf(request, { ...notification, resource, full_refund: refund !== undefined && refund === total })];
    },
  };
}
