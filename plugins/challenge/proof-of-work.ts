import { hash, randomInt } from 'node:crypto';

/** A challenge in the form of ALTCHA v2, which altcha-lib and its ports solve. */
export interface WorkParameters {
  algorithm: 'SHA-256';
  cost: 1;
  keyLength: 32;
  salt: string;
  nonce: string;
  keyPrefix: string;
}

/** The salt, the nonce and the counter. */
const input = Buffer.alloc(20);

/**
 * Hides a random counter below `work` in a hash, so that finding it takes at most `work` tries. `random` is 32 hex digits.
 * altcha-lib's `createChallenge` and `verifySolution` go through WebCrypto's promises, which no refusal can afford.
 */
export function hideCounter(random: string, work: number): { counter: number; parameters: WorkParameters } {
  const counter = randomInt(work);
  input.write(random, 'hex');
  input.writeUInt32BE(counter, 16);
  const keyPrefix = hash('sha256', input).slice(0, 32);
  const [salt, nonce] = [random.slice(0, 16), random.slice(16)];
  return { counter, parameters: { algorithm: 'SHA-256', cost: 1, keyLength: 32, salt, nonce, keyPrefix } };
}
