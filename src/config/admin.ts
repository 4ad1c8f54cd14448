import { z } from 'zod';
import { ADMIN_ROLES } from '../sdk/admin.js';
import { parsed } from '../sdk/values.js';
import { address, listenerTls, text } from './schemas.js';

const MAX_TOKENS = 1000;

/** The name of `admin.token`, in the audit log. */
const SINGLE_TOKEN_NAME = 'admin';

const namedToken = z.strictObject({
  name: parsed('a name of up to 64 characters, on one line', (name) =>
    /^[^\p{C}]{1,64}$/u.test(name) ? name : undefined,
  ),
  token: parsed('a token of up to 1024 ASCII characters', (token) =>
    /^[ -~]{1,1024}$/.test(token) ? token : undefined,
  ),
  role: z.enum(ADMIN_ROLES),
});

export type NamedToken = z.output<typeof namedToken>;

/** All the tokens, with `admin.token` first. */
export const tokensOf = ({ token, tokens = [] }: { token?: string; tokens?: NamedToken[] }): NamedToken[] =>
  token === undefined ? tokens : [{ name: SINGLE_TOKEN_NAME, token, role: 'admin' }, ...tokens];

export const admin = (folder: string) =>
  z
    .strictObject({
      listen: address.prefault('127.0.0.1:9090'),
      token: text.optional(),
      tokens: z.array(namedToken).max(MAX_TOKENS, `expected at most ${MAX_TOKENS} tokens`).optional(),
      tls: listenerTls(folder).optional(),
    })
    .superRefine((config, context) => {
      const all = tokensOf(config);
      const offset = all.length - (config.tokens?.length ?? 0);
      for (const key of ['name', 'token'] as const) {
        for (const [index, entry] of all.entries()) {
          const first = all.findIndex((other) => other[key] === entry[key]);
          const owner = first < offset ? 'admin.token' : 'another entry';
          const message = `expected a ${key} that differs from that of ${owner}`;
          if (first < index) context.addIssue({ code: 'custom', message, path: ['tokens', index - offset, key] });
        }
      }
    });
