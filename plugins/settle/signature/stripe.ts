import { type Host, oneOrMore, parsed, z } from 'sluice-gateway/sdk';
import { BAD_SIGNATURE, type SignatureScheme, tolerance } from './scheme.js';
import { timedHmacChecker } from './timed-hmac.js';

const secret = parsed('the endpoint\'s signing secret, which starts with "whsec_"', (text) =>
  /^whsec_\S{8,}$/.test(text) ? text : undefined,
);

export const stripeOptions = z.strictObject({
  scheme: z.literal('stripe'),
  secret: oneOrMore(secret),
  tolerance: tolerance(),
});

const HEADER = { name: 'stripe-signature', separator: ',', time: 't=', signature: 'v1=', joiner: '.' };

export function stripe(options: z.output<typeof stripeOptions>, host: Host): SignatureScheme {
  const isSigned = timedHmacChecker(HEADER, options, host);
  const reportOf = host.fields.enclosed();
  return { open: (request) => (isSigned(request) ? [reportOf(request)] : BAD_SIGNATURE) };
}
