import type { Host, Inbound } from 'sluice-gateway/sdk';
import { hmacOf, isAmong, isRecent, valuesAfter } from './scheme.js';

/** A header with a time and signatures in hex, such as `t=1700000000,v1=5257a8`. */
interface TimedHeader {
  name: string;
  separator: string;
  /** What stands before the time, and before each signature. */
  time: string;
  signature: string;
  /** What stands between the time and the body in the signed text. */
  joiner: string;
}

/** Checks an HMAC-SHA256 of the sender's time and the body, as Stripe and Paddle make it. */
export function timedHmacChecker(
  { name, separator, time, signature, joiner }: TimedHeader,
  options: { secret: readonly string[]; tolerance: number },
  host: Host,
): (request: Inbound) => boolean {
  return ({ headers, bytes = '' }) => {
    const header = headers.get(name);
    const [sentAt] = valuesAfter(time, header, separator);
    if (!isRecent(sentAt, options.tolerance, host)) return false;
    const signatures = valuesAfter(signature, header, separator).map((hex) => Buffer.from(hex, 'hex'));
    return options.secret.some((key) => isAmong(hmacOf('sha256', key, `${sentAt}${joiner}`, bytes), signatures));
  };
}
