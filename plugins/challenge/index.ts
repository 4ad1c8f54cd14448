import { definePlugin, type Host, type Inbound, isRouteField, OptionError } from 'sluice-gateway/sdk';
import { Challenge } from './challenge.js';
import { type ChallengeOptions, checkAgreement, schema, termsOf } from './options.js';
import { TEXTS } from './texts.js';

/** What the chain entries with one `name` share. */
interface ChallengeSetup {
  readonly challenge: Challenge;
  /** The options and the route of the first entry. */
  readonly options: ChallengeOptions;
  readonly route: string;
  /** The hosts of the entries that enforce it. */
  readonly enforcers: Host[];
}

function setUp(options: ChallengeOptions, host: Host): ChallengeSetup {
  const { userFields } = host.fields;
  if (userFields.length > 0 && userFields.every(isRouteField))
    throw new OptionError('expected a top-level "user" that every request can carry, such as a cookie or a header');
  const challenge = new Challenge(termsOf(options), host);
  host.gateway.endpoint('challenge', (request) => challenge.serve(request));
  return { challenge, options, route: host.route, enforcers: [] };
}

export default definePlugin({
  name: 'challenge',
  schema,
  texts: TEXTS,
  create(options, host) {
    const setup = host.state.perConfig(options.name, () => setUp(options, host));
    const { challenge, enforcers } = setup;
    checkAgreement(options, setup.options, setup.route);
    if (options.enforce) enforcers.push(host);

    // A ticket from a room behind this challenge proves it solved, however long the buyer has had to wait.
    const isInLine = (request: Inbound) => enforcers.some(({ gateway }) => gateway.hasJoined(request));
    return {
      // A ticket keeps a place, and cannot take another, so joining always takes a clearance.
      chain: { dryRun: !options.enforce, screens: options.enforce ? 'always' : true },
      onRequest: (request) => (isInLine(request) ? undefined : challenge.check(request)),
      screener: () => (request) => challenge.check(request),
      explain(request) {
        if (isInLine(request)) return "passes: it has the waiting room's ticket";
        if (challenge.seemsCleared(request)) return 'passes: it has a clearance';
        if (!options.enforce) return 'passes without a clearance, since enforce is off';
        return `refused with 403 challenge_required: it has no clearance from ${challenge.path}`;
      },
      ...(setup.options === options && { prepare: () => challenge.prepare(), close: () => challenge.close() }),
    };
  },
});
