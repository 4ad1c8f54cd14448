import type { JWTPayload, JWTVerifyOptions } from 'jose';
import * as errors from 'jose/errors';
import { jwtVerify } from 'jose/jwt/verify';
import { LRUCache } from 'lru-cache';
import type { JwtConfig } from '../config/config.js';
import type { Clock, Log } from '../sdk/index.js';
import { type JwkResolver, KeySet } from './key-set.js';

const MAX_VERIFIED_BYTES = 32 * 2 ** 20;
const MAX_REFUSED_BYTES = 2 ** 20;
const MAX_TOKEN_LENGTH = 8192;
/** A cached token is checked again after this, since its key may have been withdrawn or published. */
const VERIFIED_TTL_MS = 600_000;
const REFUSAL_TTL_MS = 5000;
/** For a token that names no key, or a name that several keys have. */
const MAX_KEYS_TRIED = 16;

const cacheOptions = (maxSize: number, ttl: number) => ({
  maxSize,
  ttl,
  sizeCalculation: (_value: unknown, token: string) => 2 * token.length + 200,
});

/** The claims of each token of a request that has several. An invalid token's claims are empty. */
export class SeveralTokens {
  readonly claims: readonly object[];

  constructor(claims: readonly object[]) {
    this.claims = claims;
  }
}

/** Verifies JWTs and caches the results. Invalid ones are cached apart, so that a flood of them evicts no buyer. */
export class Tokens {
  readonly #config: JwtConfig;
  readonly #clock: Clock;
  readonly #keySet: KeySet | undefined;
  readonly #verified = new LRUCache<string, JWTPayload>(cacheOptions(MAX_VERIFIED_BYTES, VERIFIED_TTL_MS));
  readonly #refused = new LRUCache<string, true>(cacheOptions(MAX_REFUSED_BYTES, REFUSAL_TTL_MS));

  constructor(config: JwtConfig, clock: Clock, log: Log) {
    this.#config = config;
    this.#clock = clock;
    this.#keySet = config.jwks ? KeySet.at(config.jwks, clock, log) : undefined;
  }

  /** A token's claims, or `undefined` if it is invalid. Returns a promise only on a cache miss. */
  claimsOf(token: string): JWTPayload | undefined | Promise<JWTPayload | undefined> {
    if (token.length > MAX_TOKEN_LENGTH) return undefined;
    const claims = this.#verified.get(token);
    if (claims) return this.#unlessExpired(claims);
    return this.#refused.has(token) ? undefined : this.#verify(token);
  }

  /** `clock_tolerance` does not extend `exp`: a buyer whose token expires early just gets another. */
  #unlessExpired(claims: JWTPayload): JWTPayload | undefined {
    return (claims.exp ?? Infinity) * 1000 > this.#clock.now() ? claims : undefined;
  }

  async #verify(token: string): Promise<JWTPayload | undefined> {
    const claims = await this.#check(token).catch(() => undefined);
    if (claims) this.#verified.set(token, claims);
    else this.#refused.set(token, true);
    return claims && this.#unlessExpired(claims);
  }

  async #check(token: string): Promise<JWTPayload | undefined> {
    const { key, algorithms, issuer, audience, clock_tolerance } = this.#config;
    const currentDate = new Date(this.#clock.now());
    const options = { algorithms, issuer, audience, currentDate, clockTolerance: clock_tolerance / 1000 };
    if (!this.#keySet) return (await jwtVerify(token, key as Uint8Array, options)).payload;
    const keys = await this.#keySet.current();
    if (!keys) return undefined;
    const claims = await verifyByAny(token, keys, options);
    if (claims) return claims;
    const newer = await this.#keySet.newerThan(keys);
    return newer && verifyByAny(token, newer, options);
  }
}

/** Undefined if no key fits the token. Any other fault rejects. */
async function verifyByAny(
  token: string,
  keys: JwkResolver,
  options: JWTVerifyOptions,
): Promise<JWTPayload | undefined> {
  try {
    return (await jwtVerify(token, keys, options)).payload;
  } catch (error) {
    if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed) return;
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    let tried = 0;
    for await (const key of error) {
      const verified = await jwtVerify(token, key, options).catch(() => undefined);
      if (verified || ++tried >= MAX_KEYS_TRIED) return verified?.payload;
    }
    return undefined;
  }
}
