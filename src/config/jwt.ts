import { createPublicKey } from 'node:crypto';
import { z } from 'zod';
import { duration, fieldName, longFormOf, oneOrMore, parsed } from '../sdk/values.js';
import { fileIn, httpUrl, text } from './schemas.js';

const publicKeyIn = (folder: string) =>
  fileIn(folder).transform((pem, context) => {
    try {
      return createPublicKey(pem.trim());
    } catch {
      context.addIssue('expected a file with a public key or a certificate, in PEM');
      return z.NEVER;
    }
  });

/** RFC 7519 allows a leeway of "no more than a few minutes". */
const MAX_CLOCK_TOLERANCE_MS = 5 * 60_000;

const clockTolerance = parsed('a duration from 0s to 5m', (written) => {
  const ms = /^0 ?(?:ms|[smhd])?$/.test(written) ? 0 : duration().safeParse(written).data;
  return ms !== undefined && ms <= MAX_CLOCK_TOLERANCE_MS ? ms : undefined;
});

export const jwt = (folder: string) =>
  z
    .strictObject({
      from: fieldName()
        .refine(
          (name) => /^(?:header|cookie|query)\./.test(longFormOf(name).field),
          'expected a header, a cookie or a query parameter',
        )
        .default('header.authorization'),
      secret: text.optional(),
      base64: z.boolean().default(false),
      key: publicKeyIn(folder).optional(),
      jwks: httpUrl.optional(),
      algorithms: oneOrMore(
        z.string().regex(/^(?:[HRPE]S(?:256|384|512)|EdDSA|Ed25519)$/, 'expected an algorithm such as HS256 or RS256'),
      ).optional(),
      issuer: text.optional(),
      audience: text.optional(),
      clock_tolerance: clockTolerance.prefault('5s'),
    })
    .refine(
      ({ secret, key, jwks }) => [secret, key, jwks].filter(Boolean).length === 1,
      'expected exactly one of "secret", "key" and "jwks"',
    )
    .transform(({ secret, base64, key, ...rest }) => ({
      ...rest,
      key: secret ? Buffer.from(secret, base64 ? 'base64' : 'utf8') : key,
    }));
