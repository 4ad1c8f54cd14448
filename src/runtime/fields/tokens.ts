import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import type { JwtConfig } from '../../config/config.js';
import type { Clock, Log } from '../../sdk/index.js';
import { sparingly } from '../log.js';

const VERIFIED_BYTES = 32 * 2 ** 20;
const REFUSED_BYTES = 2 ** 20;
const LONGEST_TOKEN = 8192;
/** A token is looked at anew after this, since its key may have been withdrawn or published. */
const VERIFIED_FOR = 600_000;
const REFUSED_FOR = 5000;

const sized = (maxSize: number, ttl: number) => ({
  maxSize,
  ttl,
  sizeCalculation: (_value: unknown, token: string) => 2 * token.length + 200,
});

/** Verifies JWTs, each once. Forged ones have a table of their own, so that a flood of them displaces no buyer. */
export class Tokens {
  readonly #config: JwtConfig;
  readonly #clock: Clock;
  readonly #key: JWTVerifyGetKey;
  readonly #verified = new LRUCache<string, JWTPayload>(sized(VERIFIED_BYTES, VERIFIED_FOR));
  readonly #refused = new LRUCache<string, true>(sized(REFUSED_BYTES, REFUSED_FOR));
  readonly #warn: (facts: object) => void;

  constructor(config: JwtConfig, clock: Clock, log: Log) {
    const { jwks, key } = config;
    this.#config = config;
    this.#clock = clock;
    this.#key = jwks ? createRemoteJWKSet(new URL(jwks)) : () => key as Uint8Array;
    this.#warn = sparingly((facts) => log.warn(facts, 'a token could not be checked, and counts as absent'));
  }

  /** A token's claims; `undefined` if it is not valid. There is a promise only the first time. */
  claimsOf(token: string): JWTPayload | undefined | Promise<JWTPayload | undefined> {
    if (token.length > LONGEST_TOKEN) return undefined;
    const claims = this.#verified.get(token);
    if (claims) return (claims.exp ?? Infinity) * 1000 > this.#clock.now() ? claims : undefined;
    return this.#refused.has(token) ? undefined : this.#verify(token);
  }

  async #verify(token: string): Promise<JWTPayload | undefined> {
    const { algorithms, issuer, audience } = this.#config;
    try {
      const currentDate = new Date(this.#clock.now());
      const { payload } = await jwtVerify(token, this.#key, { algorithms, issuer, audience, currentDate });
      this.#verified.set(token, payload);
      return payload;
    } catch (error) {
      const code = error instanceof errors.JOSEError ? error.code : '';
      if (this.#config.jwks && /^(?:|ERR_JOSE_GENERIC|ERR_JWKS_(?:TIMEOUT|INVALID))$/.test(code))
        this.#warn({ cause: (error as Error).message });
      this.#refused.set(token, true);
      return undefined;
    }
  }
}
