import { z } from 'zod';
import { duration, oneOrMore, parsed } from '../sdk/values.js';

// The `cors` key of gateway.yaml, and of a route.

const MAX_ENTRIES = 256;

/** An origin as browsers write it. It may have an app's own scheme, such as `capacitor://localhost`. */
const origin = parsed('an origin such as https://shop.example or https://*.shop.example, or "*"', (written) => {
  if (written === '*') return written;
  const [, scheme, wildcard = '', authority] =
    /^([a-z][a-z\d+.-]*):\/\/(\*\.)?([^\s/\\?#@*]+)\/?$/i.exec(written) ?? [];
  const url = authority ? URL.parse(`${scheme}://${authority}`) : undefined;
  // `https://*.com` would be as wide as "*".
  if (!url || (wildcard && !/\.[a-z]/.test(url.hostname))) return undefined;
  return `${url.protocol}//${wildcard}${url.host.toLowerCase()}`;
});

const headerName = parsed('the name of a header, such as X-Cart-Token', (written) =>
  /^[\w!#$%&'+.^`|~-]+$/.test(written) ? written : undefined,
);

const listOf = <Item extends z.ZodType>(item: Item) =>
  oneOrMore(item).refine((items) => items.length <= MAX_ENTRIES, `expected up to ${MAX_ENTRIES} entries`);

export const cors = z
  .strictObject({
    origins: listOf(origin),
    credentials: z.boolean().default(false),
    expose: listOf(headerName).optional(),
    max_age: duration().prefault('10m'),
  })
  .refine(({ origins, credentials }) => !(credentials && origins.includes('*')), {
    message: 'expected named origins with "credentials: on", since "*" would let any site act as the buyer',
    path: ['origins'],
  });

export type CorsConfig = z.output<typeof cors>;
