import { type Host, jsonAt, oneOrMore, parsed, parseJson, z } from 'sluice-gateway/sdk';
import { BAD_SIGNATURE, type SignatureScheme, tolerance } from './scheme.js';
import { timedHmacChecker } from './timed-hmac.js';

/** Paddle's dashboard also shows an API key and the destination's id, neither of which signs anything. */
const secret = parsed('the destination\'s secret key, which starts with "pdl_ntfset_"', (text) =>
  /^(?!pdl_\w+_apikey_|ntfset_)\S{8,}$/.test(text) ? text : undefined,
);

export const paddleOptions = z.strictObject({
  scheme: z.literal('paddle'),
  secret: oneOrMore(secret),
  tolerance: tolerance(),
});

const HEADER = { name: 'paddle-signature', separator: ';', time: 'ts=', signature: 'h1=', joiner: ':' };

/** Paddle Billing. A refund names its transaction in another place than a payment does, so both get `transaction_id`. */
export function paddle(options: z.output<typeof paddleOptions>, host: Host): SignatureScheme {
  const isSigned = timedHmacChecker(HEADER, options, host);
  const reportOf = host.fields.enclosed();
  return {
    open(request) {
      if (!isSigned(request)) return BAD_SIGNATURE;
      const event = parseJson(String(request.bytes)) as object | undefined;
      const ids = [...jsonAt(event, 'data.transaction_id'), ...jsonAt(event, 'data.id')];
      return [reportOf(request, { ...event, transaction_id: ids.find((id) => String(id).startsWith('txn_')) })];
    },
  };
}
