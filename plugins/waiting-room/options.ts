import { isDeepStrictEqual } from 'node:util';
import {
  conditions,
  count,
  duration,
  type Host,
  instant,
  OptionError,
  parsed,
  rate,
  ratio,
  type Sale,
  z,
} from 'sluice-gateway/sdk';
import { accountFiles } from './account-list.js';
import { GENERAL } from './store/model.js';

const MAX_RATE = 10_000;
const MAX_LANES = 16;

const LINE_DEFAULTS = { rate: undefined, pass: 300_000, margin: 0.25 };

/** Winners are told by mail or the like, and each is promised a unit. */
const BALLOT_DEFAULTS = { rate: 100, pass: 3_600_000, margin: 0 };

/** Anyone can get another `visitor` cookie, so such places are capped even if the config sets no limit. */
const VISITORS_PER_ADDRESS = 20;

const perSecond = rate()
  .transform(({ count, period }) => (1000 * count) / period)
  .refine((value) => value <= MAX_RATE, `expected a rate of at most ${MAX_RATE}/s`);

/** Unlike a ratio it may pass 100%, for a shop where few of those who come in buy. */
const margin = parsed('a margin from 0% to 10000%, such as 25%', (text) => {
  const [, amount, percent] = /^(\d+\.?\d*|\.\d+) ?(%?)$/.exec(text) ?? [];
  const value = Number(amount) / (percent ? 100 : 1);
  return value <= 100 ? value : undefined;
});

const lane = z
  .strictObject({
    name: z
      .string()
      .regex(/^[A-Za-z][\w-]{0,31}$/, 'expected a name of up to 32 letters, digits, "-" and "_", with a letter first')
      .refine((name) => name !== GENERAL, `expected another name, since "${GENERAL}" is the lane of everyone else`),
    where: conditions()
      .refine((fields) => Object.keys(fields).length > 0, 'expected at least one field')
      .optional(),
    accounts: accountFiles.optional(),
    invitation: z.boolean().default(false),
    priority: parsed('a whole number from -100 to 100', (text) =>
      /^-?(?:\d\d?|100)$/.test(text) ? Number(text) : undefined,
    ).default(0),
    share: ratio()
      .refine((value) => value > 0, 'expected more than 0%; a lane that is served last has a priority below 0')
      .optional(),
  })
  .refine(
    ({ where, accounts, invitation }) => where || accounts || invitation,
    'expected "where", "accounts" or "invitation: true", to say who is in the lane',
  );

export type LaneTerms = z.infer<typeof lane>;

const lanes = z
  .array(lane)
  .max(MAX_LANES, `expected at most ${MAX_LANES} lanes`)
  .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, 'expected a different name for each lane')
  .refine((all) => {
    const sumOf = (priority: number) =>
      all.reduce((sum, other) => sum + (other.priority === priority ? (other.share ?? 0) : 0), 0);
    return all.every(({ priority }) => sumOf(priority) <= 1 + 1e-9);
  }, 'expected the shares of the lanes of one priority to add up to 100% at most');

export const schema = z.strictObject({
  sale: z.string(),
  rate: perSecond.optional(),
  pass: duration()
    .refine((value) => value >= 5000, 'expected at least 5s, since a buyer learns of a pass by polling')
    .optional(),
  margin: margin.optional(),
  per_address: count(1).optional(),
  template: z.string().optional(),
  lanes: lanes.optional(),
  invitation_only: z.boolean().optional(),
  ballot: z.strictObject({ opens_at: instant(), closes_at: instant().optional() }).optional(),
  guard: z.enum(['route', 'claims']).default('route'),
});

export type RoomOptions = z.infer<typeof schema>;

export interface BallotTerms {
  opens_at: number;
  closes_at: number;
}

export interface RoomTerms extends RoomOptions {
  /** People in a second. */
  rate: number;
  pass: number;
  margin: number;
  lanes: LaneTerms[];
  invitation_only: boolean;
  ballot: BallotTerms | undefined;
}

function ballotOf({ ballot, margin }: RoomOptions, { startsAt, endsAt = Infinity }: Sale): BallotTerms | undefined {
  if (!ballot) return undefined;
  const { opens_at, closes_at = startsAt } = ballot;
  if (margin) throw new OptionError('expected no "margin" in a ballot, where each winner is promised a unit', 'margin');
  if (closes_at === undefined)
    throw new OptionError('expected a "closes_at", since the sale has no "starts_at"', 'ballot');
  if (closes_at <= opens_at) {
    throw new OptionError(
      'expected a time before "closes_at", which by default is the start of the sale',
      'ballot',
      'opens_at',
    );
  }
  if (closes_at >= endsAt) throw new OptionError('expected a time before the end of the sale', 'ballot', 'closes_at');
  return { opens_at, closes_at };
}

/** The terms of a room, from the first entry that names its sale. */
export function termsOf(options: RoomOptions, sale: Sale, { fields: { userFields } }: Host): RoomTerms {
  const defaults = options.ballot ? BALLOT_DEFAULTS : LINE_DEFAULTS;
  const { rate = defaults.rate, pass = defaults.pass, margin = defaults.margin } = options;
  const { lanes = [], invitation_only = false } = options;
  if (rate === undefined) {
    // An entry with an error sets no room up, so the next one is taken for the first.
    throw new OptionError(
      'expected a "rate", such as 100/s, on the first route of a room; if an earlier route has one, mend its errors first',
    );
  }
  if (userFields.length > 0 && userFields.every((name) => /^(?:body|param|graphql)\./.test(name))) {
    throw new OptionError('expected a top-level "user" that a poll can carry, such as a cookie or a header');
  }
  if (invitation_only && lanes.length === 0) {
    throw new OptionError('expected "lanes" too, such as [{ name: guests, invitation: true }]', 'invitation_only');
  }
  const per_address = options.per_address ?? (userFields.includes('visitor') ? VISITORS_PER_ADDRESS : undefined);
  return { ...options, rate, pass, margin, per_address, lanes, invitation_only, ballot: ballotOf(options, sale) };
}

/** A later entry may repeat the room's terms, and cannot change them. */
export function checkAgreement(options: RoomOptions, terms: RoomTerms, route: string): void {
  const ballot = options.ballot && { closes_at: terms.ballot?.closes_at, ...options.ballot };
  for (const [name, value] of Object.entries({ ...options, ballot })) {
    if (name === 'guard' || value === undefined || isDeepStrictEqual(value, terms[name as keyof RoomTerms])) continue;
    throw new OptionError(
      `expected no "${name}", or the same as on the route "${route}", which sets up this room`,
      name,
    );
  }
}
