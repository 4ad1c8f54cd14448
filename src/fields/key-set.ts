import { createPublicKey, type JsonWebKey } from 'node:crypto';
import type { JSONWebKeySet } from 'jose';
import { createLocalJWKSet } from 'jose/jwks/local';
import { LRUCache } from 'lru-cache';
import { Coalescer } from '../lib/coalescer.js';
import { causeOf } from '../lib/errors.js';
import { throttleLog } from '../lib/throttle.js';
import type { Clock, Log } from '../sdk/index.js';

/** Keys are fetched again after this, since one may have been withdrawn. */
const MAX_AGE_MS = 600_000;
/** A token that no key fits causes a fetch at most this often. */
const UNKNOWN_KEY_PAUSE_MS = 30_000;
const RETRY_MS = 1000;
const FETCH_TIMEOUT_MS = 5000;
const MAX_KEY_SET_BYTES = 2 ** 20;
/** For each worker: the live config's, and those of recent reloads. */
const MAX_KEY_SETS = 8;

export type JwkResolver = ReturnType<typeof createLocalJWKSet>;

/** Keyed by the worker's log, which identifies the worker and outlives a reload. */
const keySets = new WeakMap<Log, LRUCache<string, KeySet>>();

/** The keys at a JWKS URL. While the URL fails, the last that it gave stay in use. */
export class KeySet {
  readonly #url: string;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #warn: (facts: object) => void;
  #keys: JwkResolver | undefined;
  #fetchedAt = Number.NEGATIVE_INFINITY;
  #failedAt: number | undefined;
  readonly #fetches = new Coalescer(() => this.#fetch());

  /** Reuses the worker's key set across reloads, since a new one would have no keys while the URL is down. */
  static at(url: string, clock: Clock, log: Log): KeySet {
    const known = keySets.get(log) ?? new LRUCache<string, KeySet>({ max: MAX_KEY_SETS });
    const keySet = known.get(url) ?? new KeySet(url, clock, log);
    keySets.set(log, known.set(url, keySet));
    return keySet;
  }

  private constructor(url: string, clock: Clock, log: Log) {
    this.#url = url;
    this.#clock = clock;
    this.#log = log;
    this.#warn = throttleLog((facts) =>
      log.warn(
        facts,
        this.#keys
          ? 'the JWKS URL failed; the last keys stay in use'
          : 'the JWKS URL failed; a token could not be checked, and counts as absent',
      ),
    );
  }

  /** Undefined if the URL has never given any. */
  async current(): Promise<JwkResolver | undefined> {
    const fetching = this.#fetchIfOlderThan(MAX_AGE_MS);
    // While the URL is failing, use the old keys rather than make buyers wait for the fetch.
    if (!this.#keys || this.#failedAt === undefined) await fetching;
    return this.#keys;
  }

  /** For a token that none of `tried` fits, since its key may be new. Undefined if there are no newer keys. */
  async newerThan(tried: JwkResolver): Promise<JwkResolver | undefined> {
    await this.#fetchIfOlderThan(UNKNOWN_KEY_PAUSE_MS);
    return this.#keys === tried ? undefined : this.#keys;
  }

  /** Never rejects. */
  #fetchIfOlderThan(maxAge: number): Promise<void> | undefined {
    const since = (time = Number.NEGATIVE_INFINITY) => Math.abs(this.#clock.now() - time);
    if (since(this.#fetchedAt) < maxAge || since(this.#failedAt) < RETRY_MS) return undefined;
    return this.#fetches.join();
  }

  async #fetch(): Promise<void> {
    try {
      this.#keys = await download(this.#url);
      if (this.#failedAt !== undefined) this.#log.info({}, 'the JWKS URL answers again');
      this.#fetchedAt = this.#clock.now();
      this.#failedAt = undefined;
    } catch (error) {
      this.#failedAt = this.#clock.now();
      this.#warn({ cause: causeOf(error) });
    }
  }
}

async function download(url: string): Promise<JwkResolver> {
  const response = await fetch(url, {
    headers: { accept: 'application/json, application/jwk-set+json' },
    redirect: 'manual',
    signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
  });
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_KEY_SET_BYTES) throw new Error(`the answer is larger than ${MAX_KEY_SET_BYTES} bytes`);
    chunks.push(chunk);
  }
  if (response.status !== 200) throw new Error(`the answer has the status ${response.status}`);
  const set: JSONWebKeySet = JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)));
  const keys = createLocalJWKSet(set);
  if (!set.keys.some(isPublicKey)) throw new Error('the answer has no usable key');
  return keys;
}

function isPublicKey(key: object): boolean {
  try {
    createPublicKey({ key: key as JsonWebKey, format: 'jwk' });
    return true;
  } catch {
    return false;
  }
}
