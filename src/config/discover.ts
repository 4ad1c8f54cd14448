import { isIP } from 'node:net';
import { z } from 'zod';
import { duration, oneOrMore, parsed } from '../sdk/values.js';

const MAX_NAMES = 16;

/** A name may have hundreds of addresses, and each gets the weight. */
export const MAX_DISCOVERED_WEIGHT = 10;

const resolver = parsed('an address such as 10.0.0.2 or 10.0.0.2:8600', (written) => {
  const [, ipv6, ipv4, port = 53] = /^(?:\[([\da-f:.]+)\]|([\d.]+))(?::(\d{1,5}))?$/i.exec(written) ?? [];
  return isIP(ipv6 ?? ipv4 ?? written) && Number(port) >= 1 && Number(port) <= 65_535 ? written : undefined;
});

const domain = z.string().regex(/^[\w-]+(?:\.[\w-]+)*\.?$/, 'expected a domain such as default.svc.cluster.local');
const ttl = duration().refine((time) => time >= 100 && time <= 3_600_000, 'expected 100ms to 1h');

const options = z
  .strictObject(
    {
      resolvers: oneOrMore(resolver).optional(),
      search: z
        .preprocess((value) => [value].flat(), z.array(domain).max(32, 'expected at most 32 domains'))
        .optional(),
      min_ttl: ttl.prefault('1s'),
      max_ttl: ttl.prefault('30s'),
    },
    { error: ({ code }) => (code === 'invalid_type' ? 'expected dns, off or a map' : undefined) },
  )
  .refine(({ min_ttl, max_ttl }) => min_ttl <= max_ttl, { message: 'expected at most "max_ttl"', path: ['min_ttl'] });

export type DiscoverConfig = z.output<typeof options>;

/** `dns`, `off` or a map. */
export const discover = z
  .preprocess((value) => (value === 'dns' ? {} : value || undefined), options.optional())
  .optional();

/** For `refine` on an upstream. */
export const SUITS_DISCOVERY = [
  (upstream: { discover?: DiscoverConfig; servers: { weight: number }[] }) =>
    !upstream.discover ||
    (upstream.servers.length <= MAX_NAMES && upstream.servers.every(({ weight }) => weight <= MAX_DISCOVERED_WEIGHT)),
  `expected at most ${MAX_NAMES} servers with "discover", each with a weight of at most ${MAX_DISCOVERED_WEIGHT}`,
] as const;
