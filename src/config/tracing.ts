import { z } from 'zod';
import { headerValue, parsed, ratio } from '../sdk/values.js';
import { text } from './schemas.js';

// The `tracing` key of gateway.yaml.

/** A collector's address without a path gets the one that OTLP gives to traces. */
const collector = parsed('a URL such as http://127.0.0.1:4318, with any password under "headers"', (written) => {
  const url = URL.parse(written);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) return undefined;
  if (url.pathname === '/') url.pathname = '/v1/traces';
  return url.href;
});

export const tracing = z.strictObject({
  otlp: collector,
  sample: ratio().prefault('1%'),
  service: text.default('sluice'),
  headers: z.record(z.string().regex(/^[\w-]+$/), headerValue()).default({}),
});

export type TracingConfig = z.output<typeof tracing>;
