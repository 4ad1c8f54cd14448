import { createHmac, timingSafeEqual } from 'node:crypto';
import { duration, type Host, type Inbound, type Refusal, type Reply, refusal } from 'sluice-gateway/sdk';

/** One sender's way to sign a webhook, and to be told that it has arrived. */
export interface SignatureScheme {
  /**
   * The reports that a request carries, each as a request from which to read its fields. A reply ends the request: it
   * refuses a wrong signature, or answers a test of the address.
   */
  open(request: Inbound): Inbound[] | Reply;
  /** What stops the sender's retries. Left out, any 200 does. */
  readonly accepted?: Reply;
}

export const BAD_SIGNATURE: Refusal = refusal('blocked', { detail: 'The signature is missing, wrong or too old.' });

/** The most signatures that are tried from one header. Senders give two while a secret is being replaced. */
export const MAX_SIGNATURES = 16;

export const tolerance = () => duration().prefault('5m');

export const isRecent = (unixSeconds: string | undefined, tolerance: number, { clock }: Host): boolean =>
  Math.abs(Number(unixSeconds) * 1000 - clock.now()) <= tolerance;

export function hmacOf(algorithm: string, key: string | Buffer, ...content: (string | Buffer)[]): Buffer {
  const hmac = createHmac(algorithm, key);
  for (const part of content) hmac.update(part);
  return hmac.digest();
}

/** Compares in constant time. */
export const isAmong = (expected: Buffer, signatures: readonly Buffer[]): boolean =>
  signatures.some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));

/** The values after `name` in a header such as `t=1,v1=ab,v1=cd`, where `name` is `v1=` and `separator` is a comma. */
export const valuesAfter = (name: string, header: string | undefined, separator: string): string[] =>
  (header?.split(separator, MAX_SIGNATURES) ?? [])
    .map((part) => part.trim())
    .flatMap((part) => (part.startsWith(name) ? part.slice(name.length) : []));
