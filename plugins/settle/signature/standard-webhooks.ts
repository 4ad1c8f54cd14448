import { createHash, createPublicKey, verify } from 'node:crypto';
import { type Host, oneOrMore, parsed, reply, z } from 'sluice-gateway/sdk';
import { BAD_SIGNATURE, hmacOf, isAmong, isRecent, type SignatureScheme, tolerance, valuesAfter } from './scheme.js';

const ED25519_KEY_BYTES = 32;
/** Checking one costs about as much as ten refusals, so fewer are tried than of an HMAC. */
const MAX_PUBLIC_KEY_SIGNATURES = 4;

const bytesAfter = (prefix: string, text: string) =>
  Buffer.from(new RegExp(`^(?:${prefix})?([A-Za-z0-9+/]+={0,2})$`).exec(text)?.[1] ?? '', 'base64');

const secret = parsed('"whsec_" and at least 16 bytes in base64', (text) => {
  const bytes = bytesAfter('whsec_', text);
  return bytes.length >= 16 ? bytes : undefined;
});

const publicKey = parsed(`"whpk_" and ${ED25519_KEY_BYTES} bytes in base64`, (text) => {
  const bytes = bytesAfter('whpk_', text);
  return bytes.length === ED25519_KEY_BYTES ? bytes : undefined;
});

export const standardWebhooksOptions = z
  .strictObject({
    scheme: z.literal('standard-webhooks'),
    secret: oneOrMore(secret).optional(),
    key: oneOrMore(publicKey).optional(),
    endpoint: z.string().optional(),
    tolerance: tolerance(),
  })
  .refine(({ secret, key }) => !secret !== !key, 'expected either "secret" or "key"')
  .refine(({ key, endpoint }) => !key === !endpoint, 'expected "key" and "endpoint" together');

type StandardWebhooksOptions = z.output<typeof standardWebhooksOptions>;

/** One of the specification's two kinds of signature. */
interface SignatureVersion {
  name: 'v1' | 'v2a';
  /** `head` is the message's id and time. */
  verifies(head: string, body: Buffer | string, signatures: Buffer[]): boolean;
  /** What an endpoint proves that it has, when the sender tests its address. */
  endpointKey: Buffer;
}

const withSecrets = (keys: Buffer[]): SignatureVersion => ({
  name: 'v1',
  verifies: (head, body, signatures) => keys.some((key) => isAmong(hmacOf('sha256', key, head, body), signatures)),
  endpointKey: keys[0] as Buffer,
});

/** A sender has one key pair for all its customers, so what it signs begins with the id of the endpoint. */
function withPublicKeys(written: Buffer[], endpoint: string): SignatureVersion {
  const keys = written.map((bytes) =>
    createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url') } }),
  );
  return {
    name: 'v2a',
    verifies(head, body, signatures) {
      const digest = createHash('sha256').update(`${endpoint}.${head}`).update(body).digest();
      return signatures
        .slice(0, MAX_PUBLIC_KEY_SIGNATURES)
        .some((signature) => keys.some((key) => verify(null, digest, key, signature)));
    },
    endpointKey: Buffer.concat([written[0] as Buffer, Buffer.from(`.${endpoint}`)]),
  };
}

export function standardWebhooks(options: StandardWebhooksOptions, host: Host): SignatureScheme {
  const { secret = [], key, endpoint = '' } = options;
  const version = key ? withPublicKeys(key, endpoint) : withSecrets(secret);
  // The answer to a test is made with a derived key, so that it can never serve as a webhook's signature.
  const testKey = hmacOf('sha256', version.endpointKey, 'wev-v1');
  const reportOf = host.fields.enclosed();
  return {
    open(request) {
      const { headers, bytes = '' } = request;
      const challenge = headers.get('webhook-challenge');
      if (challenge) {
        const proof = `${version.name},${hmacOf('sha256', testKey, challenge).toString('base64')}`;
        return reply({ status: 204, headers: { 'Webhook-Challenge-Response': proof } });
      }
      const [id, sentAt] = [headers.get('webhook-id'), headers.get('webhook-timestamp')];
      if (!id || !isRecent(sentAt, options.tolerance, host)) return BAD_SIGNATURE;
      const written = valuesAfter(`${version.name},`, headers.get('webhook-signature'), ' ');
      const signatures = written.map((text) => Buffer.from(text, 'base64'));
      return version.verifies(`${id}.${sentAt}.`, bytes, signatures) ? [reportOf(request)] : BAD_SIGNATURE;
    },
  };
}
