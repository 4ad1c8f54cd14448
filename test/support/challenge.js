import { hash } from 'node:crypto';

export const CHALLENGE = '/.sluice/challenge/default';

/** The counter that solves a proof of work, found as docs/plugins/challenge.md describes. It takes counter + 1 tries. */
export function solve({ work, parameters: { salt, nonce, keyPrefix } }) {
  const input = Buffer.from(`${salt}${nonce}00000000`, 'hex');
  for (let counter = 0; counter < work; counter++) {
    input.writeUInt32BE(counter, input.length - 4);
    if (hash('sha256', input).startsWith(keyPrefix)) return counter;
  }
  throw new Error('no counter solves the challenge');
}

/** The request that hands in a solution. */
export const solutionOf = (challenge, solution = solve(challenge)) => ({
  method: 'POST',
  headers: { 'challenge-id': challenge.id, 'challenge-solution': String(solution) },
});

/** Gets a buyer's clearance. `send(path, { method, headers })` makes a request as that buyer, and gives its `json`. */
export async function clear(send, path = CHALLENGE) {
  const challenge = (await send(path, { method: 'POST' })).json;
  const { json } = await send(path, solutionOf(challenge));
  if (!json.clearance) throw new Error(`no clearance: ${JSON.stringify(json)}`);
  return json.clearance;
}
