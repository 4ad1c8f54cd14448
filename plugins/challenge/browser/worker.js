// Solves a proof of work, off the page's thread.
import { solveChallenge } from './altcha/pow.js';
import { deriveKey } from './sha256.js';

/** A little less than a challenge's lifetime. */
const TIME_LIMIT = 110_000;

self.onmessage = async ({ data: challenge }) => {
  const solution = await solveChallenge({ challenge, deriveKey, timeout: TIME_LIMIT });
  self.postMessage(solution?.counter);
};
