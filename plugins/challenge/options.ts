import { isDeepStrictEqual } from 'node:util';
import { count, duration, OptionError, oneOrMore, parsed, type Rate, rate, ratio, z } from 'sluice-gateway/sdk';

/** A slow phone must be able to make this many tries before its challenge runs out. */
const MAX_WORK = 20_000_000;

const DEFAULT_WORK = { min: 200_000, max: 4_000_000 };

const PROVIDERS = ['turnstile', 'hcaptcha', 'recaptcha-v2', 'recaptcha-v3'] as const;

export type ProviderName = (typeof PROVIDERS)[number];

const matching = (expected: string, pattern: RegExp) =>
  parsed(expected, (text) => (pattern.test(text) ? text : undefined));

const url = parsed('an http or https URL without a password', (text) => {
  const { protocol = '', username, password, href } = URL.parse(text) ?? {};
  return /^https?:$/.test(protocol) && !username && !password ? href : undefined;
});

const hostname = matching('a host name such as shop.example, without a scheme or a port', /^[\w.-]{1,253}$/);

const providerOptions = {
  site_key: matching("the provider's site key", /^[\w-]{1,200}$/).optional(),
  secret_key: z.string().trim().min(1, "expected the provider's secret key").optional(),
  verify_url: url.optional(),
  script_url: url.optional(),
  hostnames: oneOrMore(hostname.transform((name) => name.toLowerCase())).optional(),
  action: matching('up to 32 letters, digits and underscores', /^\w{1,32}$/).optional(),
  min_score: ratio().optional(),
  verify_rate: rate().optional(),
  when_down: z.enum(['proof-of-work', 'refuse']).optional(),
};

export const schema = z.strictObject({
  name: matching('up to 32 lower-case letters, digits and hyphens', /^[a-z\d-]{1,32}$/).default('default'),
  enforce: z.boolean().default(true),
  provider: z.enum(['proof-of-work', ...PROVIDERS]).optional(),
  lasts: duration()
    .refine((value) => value >= 300_000, 'expected at least 5m')
    .optional(),
  work: z
    .strictObject(
      { min: count(1000, MAX_WORK).optional(), max: count(1000, MAX_WORK).optional() },
      { error: ({ code }) => (code === 'invalid_type' ? 'expected a map with "min" and "max"' : undefined) },
    )
    .optional(),
  per_address: count(1).optional(),
  busy: rate().optional(),
  ...providerOptions,
});

export type ChallengeOptions = z.infer<typeof schema>;

export interface ProviderTerms {
  readonly name: ProviderName;
  readonly siteKey: string;
  readonly secretKey: string;
  readonly verifyUrl: string;
  readonly scriptUrl: string;
  readonly hostnames: readonly string[];
  /** Undefined for a provider that has no actions, and likewise `minScore`. */
  readonly action: string | undefined;
  readonly minScore: number | undefined;
  readonly verifyRate: Rate;
  readonly fallsBack: boolean;
}

export interface ChallengeTerms {
  readonly name: string;
  /** How long a clearance lasts. */
  readonly lasts: number;
  readonly work: { readonly min: number; readonly max: number };
  readonly perAddress: number;
  readonly busy: Rate;
  readonly provider: ProviderTerms | undefined;
}

/** The terms of a challenge, from the first entry that has its name. */
export function termsOf(options: ChallengeOptions): ChallengeTerms {
  const { name, lasts = 3_600_000, per_address = 10, busy = { count: 100, period: 1000 }, work = {} } = options;
  const { min = Math.min(DEFAULT_WORK.min, work.max ?? MAX_WORK), max = Math.max(DEFAULT_WORK.max, min) } = work;
  if (max < min) throw new OptionError(`expected at least "min", which is ${min}`, 'work', 'max');
  return { name, lasts, work: { min, max }, perAddress: per_address, busy, provider: providerOf(options) };
}

function providerOf(options: ChallengeOptions): ProviderTerms | undefined {
  const { provider: name = 'proof-of-work' } = options;
  const onlyFor = (key: keyof ChallengeOptions, providers: readonly string[]) => {
    if (options[key] !== undefined && !providers.includes(name))
      throw new OptionError(`expected no "${key}" with ${name}; it needs the provider ${providers.join(' or ')}`, key);
    return providers.includes(name);
  };
  const required = <Key extends keyof ChallengeOptions>(key: Key) => {
    const value = options[key];
    if (value === undefined) throw new OptionError(`expected "${key}", which the provider ${name} needs`);
    return value;
  };
  const action = onlyFor('action', ['turnstile', 'recaptcha-v3']) ? (options.action ?? 'sluice') : undefined;
  const minScore = onlyFor('min_score', ['recaptcha-v3']) ? (options.min_score ?? 0.5) : undefined;
  for (const key of Object.keys(providerOptions)) onlyFor(key as keyof ChallengeOptions, PROVIDERS);
  if (name === 'proof-of-work') return undefined;
  return {
    name,
    siteKey: required('site_key'),
    secretKey: required('secret_key'),
    verifyUrl: required('verify_url'),
    scriptUrl: required('script_url'),
    hostnames: required('hostnames'),
    action,
    minScore,
    verifyRate: options.verify_rate ?? { count: 200, period: 1000 },
    fallsBack: options.when_down !== 'refuse',
  };
}

/** A later entry may repeat the first one's options, and can differ only in `enforce`. */
export function checkAgreement(options: ChallengeOptions, first: ChallengeOptions, route: string): void {
  const differs = ([key, value]: [string, unknown]) =>
    key !== 'enforce' && value !== undefined && !isDeepStrictEqual(value, first[key as keyof ChallengeOptions]);
  const [key] = Object.entries(options).find(differs) ?? [];
  if (key === undefined) return;
  throw new OptionError(
    `expected the same "${key}" as on the route "${route}", or a "name" for a second challenge`,
    key,
  );
}
