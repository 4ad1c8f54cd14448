import type { CorsConfig } from '../config/cors.js';
import { Headers, type ReadonlyHeaders, Reply } from '../sdk/index.js';

/** The gateway's own headers. A script on another origin sees only those that an answer names. */
const EXPOSED = [
  ...['Sluice-Reason', 'Retry-After', 'Room-Ticket', 'Sluice-Claim', 'Sluice-Buyer', 'Challenge-Path'],
  ...['Location', 'RateLimit', 'Cache-Status', 'X-Request-Id'],
];

const EXPOSE_HEADERS = 'Access-Control-Expose-Headers';

const membersOf = (headers: ReadonlyHeaders, name: string) =>
  headers.all(name).flatMap((line) => line.split(',').map((member) => member.trim().toLowerCase()));

/** What one origin is allowed, as the headers that tell its browser so. */
export class CorsGrant {
  /** Empty for an origin that is allowed nothing. */
  readonly lines: readonly string[];
  /** Seconds for which a browser may keep a preflight's answer. */
  readonly maxAge: number;
  readonly #exposed: readonly string[];
  readonly #exposedLine: string;
  readonly #varies: boolean;
  /** The bytes of a reply are kept with it, so one that is sent often must stay one object. */
  readonly #replies = new WeakMap<Reply, Reply>();

  /** `varies` is false only if every origin gets this grant. */
  constructor(allowed: { origin: string; config: CorsConfig } | undefined, varies = true) {
    const { origin, config } = allowed ?? {};
    const credentials = config?.credentials ? ['Access-Control-Allow-Credentials', 'true'] : [];
    this.lines = origin ? ['Access-Control-Allow-Origin', origin, ...credentials] : [];
    this.maxAge = Math.ceil((config?.max_age ?? 0) / 1000);
    const exposed = [...EXPOSED, ...(config?.expose ?? [])];
    this.#exposed = exposed.map((name) => name.toLowerCase());
    this.#exposedLine = exposed.join(', ');
    this.#varies = varies;
  }

  get allows(): boolean {
    return this.lines.length > 0;
  }

  /** A copy with this grant in place of the shop's own. The headers that the shop exposes stay exposed. */
  headers(headers: ReadonlyHeaders): Headers {
    const lines = [...headers.filter((name) => !name.startsWith('access-control-')).lines, ...this.lines];
    if (this.allows) {
      const byShop = membersOf(headers, EXPOSE_HEADERS.toLowerCase());
      const others = byShop.filter((name) => name !== '' && !this.#exposed.includes(name));
      lines.push(EXPOSE_HEADERS, [this.#exposedLine, ...others].join(', '));
    }
    if (this.#varies && !membersOf(headers, 'vary').some((name) => name === 'origin' || name === '*'))
      lines.push('Vary', 'Origin');
    return Headers.parsed(lines);
  }

  reply(reply: Reply): Reply {
    let granted = this.#replies.get(reply);
    if (!granted) {
      granted = new Reply(reply.status, this.headers(reply.headers), reply.body, reply.outcome);
      this.#replies.set(reply, granted);
    }
    return granted;
  }
}

/** What may stand for the `*` in `https://*.shop.example`. */
const LABELS = /^[a-z\d_-][a-z\d_.-]{0,252}$/;

/** Finds an origin's grant in one or more `cors:` sections. An origin that is named wins over a pattern, and that over "*". */
export class CorsPolicy {
  readonly #named = new Map<string, CorsGrant>();
  readonly #patterns: { scheme: string; suffix: string; config: CorsConfig }[] = [];
  readonly #forOthers: CorsGrant;

  constructor(configs: readonly CorsConfig[]) {
    // Where sections overlap, the one with credentials serves the pages of both.
    for (const config of configs.toSorted((a, b) => Number(b.credentials) - Number(a.credentials))) {
      for (const origin of config.origins.filter((origin) => origin !== '*')) {
        const [scheme = '', suffix] = origin.split('*');
        if (suffix) this.#patterns.push({ scheme, suffix, config });
        else if (!this.#named.has(origin)) this.#named.set(origin, new CorsGrant({ origin, config }));
      }
    }
    const config = configs.find(({ origins }) => origins.includes('*'));
    this.#forOthers = new CorsGrant(config && { origin: '*', config }, this.#named.size + this.#patterns.length > 0);
  }

  /** For a reply that is written before the request's Origin has been read. */
  get likeliest(): CorsGrant {
    const [first = this.#forOthers] = this.#named.values();
    return first;
  }

  grantFor(origin: string | undefined): CorsGrant {
    if (origin === undefined) return this.#forOthers;
    return this.#named.get(origin) ?? this.#byPattern(origin) ?? this.#forOthers;
  }

  /** These grants are not kept, since a client can make up any number of subdomains. */
  #byPattern(origin: string): CorsGrant | undefined {
    const found = this.#patterns.find(
      ({ scheme, suffix }) =>
        origin.startsWith(scheme) &&
        origin.endsWith(suffix) &&
        LABELS.test(origin.slice(scheme.length, -suffix.length)),
    );
    return found && new CorsGrant({ origin, config: found.config });
  }
}
