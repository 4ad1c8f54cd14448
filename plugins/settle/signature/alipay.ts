import { type Host, oneOrMore, percentDecodeBytes, reply, z } from 'sluice-gateway/sdk';
import { rsaChecker, rsaKeys } from './rsa-keys.js';
import { BAD_SIGNATURE, type SignatureScheme } from './scheme.js';

/** A notification has about thirty. */
const MAX_FIELDS = 200;
/** The zone of Alipay's times, which they do not name. */
const BEIJING_TIME = '+08:00';

export const alipayOptions = z.strictObject({
  scheme: z.literal('alipay'),
  key: rsaKeys(),
  app_id: oneOrMore(z.string()).optional(),
});

const ACCEPTED = reply({ body: 'success' });

/**
 * A form's fields, with one character for each byte, since the signature is of the bytes in the sender's charset.
 * Undefined if a name is repeated.
 */
function fieldsOf(body: Buffer | undefined): Map<string, string> | undefined {
  const pairs = body?.toString('latin1').split('&', MAX_FIELDS + 1) ?? [];
  const fields = new Map(
    pairs.map((pair) => {
      const [name = '', ...value] = pair.split('=');
      return [percentDecodeBytes(name), percentDecodeBytes(value.join('='))];
    }),
  );
  return fields.size === pairs.length && fields.size <= MAX_FIELDS ? fields : undefined;
}

/**
 * Alipay's asynchronous notification, with `sign_type` RSA2. It is a form that holds its own signature. The report also
 * gets `paid_at`, which can be compared with other senders' times.
 */
export function alipay(options: z.output<typeof alipayOptions>, host: Host): SignatureScheme {
  const verifies = rsaChecker(options.key, host);
  const reportOf = host.fields.enclosed();
  return {
    accepted: ACCEPTED,
    open(request) {
      const fields = fieldsOf(request.bytes);
      const signature = fields?.get('sign');
      if (!fields || !signature) return BAD_SIGNATURE;
      const names = [...fields.keys()].filter((name) => name !== 'sign' && name !== 'sign_type').sort();
      const content = names.map((name) => `${name}=${fields.get(name)}`).join('&');
      if (!verifies(Buffer.from(content, 'latin1'), signature)) return BAD_SIGNATURE;
      // One key can serve several of a merchant's apps, whose order numbers may be alike.
      if (options.app_id && !options.app_id.includes(fields.get('app_id') ?? '')) return BAD_SIGNATURE;
      const charset = new TextDecoder(/^gb/i.test(fields.get('charset') ?? '') ? 'gb18030' : 'utf-8');
      const textOf = (name: string) => charset.decode(Buffer.from(fields.get(name) ?? '', 'latin1'));
      const notification = Object.fromEntries(names.map((name) => [name, textOf(name)]));
      const paid_at = notification.gmt_payment && notification.gmt_payment + BEIJING_TIME;
      return [reportOf(request, { ...notification, paid_at })];
    },
  };
}
