import { type Field, fieldName, type Host, oneOrMore, z } from 'sluice-gateway/sdk';
import { BAD_SIGNATURE, hmacOf, isAmong, isRecent, MAX_SIGNATURES, type SignatureScheme, tolerance } from './scheme.js';

export const hmacOptions = z.strictObject({
  scheme: z.literal('hmac').optional(),
  from: fieldName(),
  secret: oneOrMore(z.string().min(8, 'expected at least 8 characters')),
  algorithm: z.enum(['sha1', 'sha256', 'sha512']).default('sha256'),
  timestamp: fieldName().optional(),
  tolerance: tolerance(),
});

/** An HMAC of the body, or of `timestamp.body`. `idField` has the order or claim that a request is about. */
export function hmac(options: z.output<typeof hmacOptions>, host: Host, idField: Field): SignatureScheme {
  const field = host.field(options.from);
  const timeField = options.timestamp === undefined ? undefined : host.field(options.timestamp);
  host.fields.collectBody();

  return {
    open(request) {
      const written = field.read(request);
      // A shop tries a new webhook with a ping that is not signed.
      if (written === undefined) return idField.read(request) === undefined ? [] : BAD_SIGNATURE;
      const time = timeField?.read(request);
      if (timeField && !isRecent(time, options.tolerance, host)) return BAD_SIGNATURE;
      // Senders write hex or base64, alone or in a list such as "t=1,v1=...,v1=...".
      const words = written.split(/[\s,;=]+/, MAX_SIGNATURES);
      const signatures = words.flatMap((word) => [Buffer.from(word, 'hex'), Buffer.from(word, 'base64')]);
      const content = [timeField ? `${time}.` : '', request.bytes ?? ''];
      const isValid = options.secret.some((key) => isAmong(hmacOf(options.algorithm, key, ...content), signatures));
      return isValid ? [request] : BAD_SIGNATURE;
    },
  };
}
