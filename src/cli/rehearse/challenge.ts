import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DeriveKeyFunction } from 'altcha-lib/types';
import { parseJson, z } from '../../sdk/index.js';
import type { CrowdAnswer } from './client.js';
import { RehearsalError } from './error.js';

/** Challenges run out, so a buyer fetches one only when it is their turn to solve it. */
export const MAX_SOLVERS = 4;

/** About a millisecond's worth. Answers are read in between, or solving would count as the gateway's latency. */
const TRIES_PER_TURN = 500;

const issued = z.object({ state: z.string(), provider: z.string().optional(), id: z.string().default('') });

const proofOfWork = z.object({
  parameters: z.object({
    algorithm: z.literal('SHA-256'),
    cost: z.literal(1),
    keyLength: z.literal(32),
    salt: z.hex(),
    nonce: z.hex(),
    keyPrefix: z.hex(),
  }),
});

/** Solves a proof of work, and says whether the buyer now has a clearance. `post` asks at the challenge's path. */
export async function passChallenge(
  post: (headers: Record<string, string>) => Promise<CrowdAnswer>,
  crowd: { readonly stopped: boolean },
): Promise<boolean> {
  const body = parseJson((await post({})).text);
  const { data } = issued.safeParse(body);
  if (data?.state !== 'challenge') return data?.state === 'cleared';
  const { data: challenge } = proofOfWork.safeParse(body);
  if (!challenge) {
    throw new RehearsalError(
      `a route asks for a challenge by ${data.provider}, which no script can solve; rehearse with "enforce: off" on it, or with a proof of work`,
    );
  }

  const [{ solveChallenge }, sha] = await Promise.all([import('altcha-lib'), import('altcha-lib/algorithms/sha')]);
  const controller = new AbortController();
  let tries = 0;
  const deriveKey: DeriveKeyFunction = async (...input) => {
    if (++tries % TRIES_PER_TURN === 0) await nextTurn();
    if (crowd.stopped) controller.abort();
    return sha.deriveKey(...input);
  };
  const solution = await solveChallenge({ challenge, deriveKey, controller });
  if (!solution) return false;
  const { status, reason } = await post({ 'challenge-id': data.id, 'challenge-solution': String(solution.counter) });
  return status === 200 && !reason;
}
