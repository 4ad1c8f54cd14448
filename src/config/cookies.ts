import { domainToASCII } from 'node:url';
import { z } from 'zod';
import { parsed } from '../sdk/values.js';

// The `cookies` key of gateway.yaml.

const domain = parsed('a domain such as shop.example', (written) => {
  const ascii = /^[^\s/\\:?#]+$/.test(written) ? domainToASCII(written.replace(/^\./, '')) : '';
  return /^(?:[a-z\d-]+\.)+[a-z][a-z\d-]*$/.test(ascii) ? ascii : undefined;
});

const SAME_SITE = ['Lax', 'Strict', 'None'] as const;

const sameSite = parsed('lax, strict or none', (written) =>
  SAME_SITE.find((known) => known.toLowerCase() === written.toLowerCase()),
);

export const cookies = z
  .strictObject({
    domain: domain.optional(),
    same_site: sameSite.prefault('lax'),
    secure: z.boolean().optional(),
    partitioned: z.boolean().default(false),
  })
  .refine(({ same_site, secure }) => same_site !== 'None' || secure !== false, {
    message: 'expected on, since browsers drop a cookie with "same_site: none" unless it is secure',
    path: ['secure'],
  })
  .refine(({ same_site, partitioned }) => same_site === 'None' || !partitioned, {
    message: 'expected "same_site: none" too, since only such a cookie is sent from another site',
    path: ['partitioned'],
  });

export type CookiesConfig = z.output<typeof cookies>;
