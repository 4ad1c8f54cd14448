import type { Config, StepConfig } from '../../config/config.js';
import type { Problem } from '../../config/problems.js';
import { longFormOf } from '../../sdk/index.js';

const isClaim = (field: string | undefined) => field !== undefined && longFormOf(field).field.startsWith('jwt.');

/** Whether the holder of one token can be any number of buyers, by inventing sessions. */
function namesBuyersBySession({ account, user }: Config): boolean {
  if (account && (!account.guests || isClaim(account.from?.[0]))) return false;
  return !isClaim(user?.[0]);
}

function* lanesByClaim({ options }: StepConfig): Iterable<Problem> {
  const lanes = options.at('lanes');
  for (const lane of lanes.kind === 'list' ? lanes.items() : []) {
    const where = lane.at('where');
    if (where.kind !== 'map' || !where.entries().some(([field]) => isClaim(field))) continue;
    // These limit the places, whoever has the token.
    if (
      lane.at('accounts').kind !== 'empty' ||
      !(lane.at('invitation').kind === 'empty' || lane.at('invitation').isOff)
    )
      continue;
    yield where.problem(
      'one token gets a place in this lane for each session that its holder invents; name buyers by the token, as with "user: jwt.sub"',
    );
  }
}

/** The mistakes that let one person take many places in a waiting room. */
export function* roomProblems(config: Config): Iterable<Problem> {
  for (const { chain } of config.routes) {
    const room = chain.find(({ plugin }) => plugin === 'waiting-room');
    if (!room) continue;
    const challenge = chain.find(({ plugin }) => plugin === 'challenge');
    if (challenge && chain.indexOf(challenge) > chain.indexOf(room))
      yield challenge.entry.problem(
        'a bot takes its place in line before this challenge; put it before "waiting-room"',
      );
    if (namesBuyersBySession(config)) yield* lanesByClaim(room);
  }
}
