import type { Config } from '../config/config.js';
import { toleranceOf } from '../lib/overload-detector.js';
import { type Clock, type Field, type Keyring, type Log, Unreadable } from '../sdk/index.js';
import { prepareBody } from './collect.js';
import { compileFields, type Needs } from './compile.js';
import { ParseQueue } from './parse-queue.js';
import type { Request } from './request.js';
import { SeveralTokens, Tokens } from './tokens.js';
import { orUnreadable, unreadable } from './unreadable.js';
import { Visitors } from './visitor.js';

/** Tokens per request. Each costs a signature check, and an unchecked one could evade a limit. */
const MAX_TOKENS = 4;

const TOO_MANY_TOKENS = unreadable('ambiguous_request', `The request has more than ${MAX_TOKENS} different tokens.`);

/** What the fields of one config draw on, besides the request. */
export class FieldSources {
  /** The top-level `user:`. */
  readonly user: readonly string[] | undefined;
  readonly hasAccounts: boolean;
  visitors: Visitors | undefined;
  /** Sets `request.account`. It is there if `hasAccounts`, once the routes are loaded. */
  loadAccount: ((request: Request) => Promise<void> | undefined) | undefined;
  readonly #config: Config;
  readonly #visitorKeyring: () => Keyring;
  readonly #parseQueue: ParseQueue | undefined;
  readonly #tokens: { field: Field; verifier: Tokens } | undefined;

  /** `visitorKeyring` is called only if a field reads `visitor`. */
  constructor(config: Config, clock: Clock, log: Log, visitorKeyring: () => Keyring) {
    this.#visitorKeyring = visitorKeyring;
    const { user, jwt, limits } = config;
    this.user = user;
    this.hasAccounts = config.account !== undefined;
    this.#config = config;
    this.#parseQueue =
      limits.loop_lag === 'off' ? undefined : new ParseQueue(toleranceOf(limits.loop_lag).standing, log);
    this.#tokens = jwt && {
      field: compileFields(jwt.from, { sources: this, params: [], needs: {} }),
      verifier: new Tokens(jwt, clock, log),
    };
  }

  useVisitors(): Visitors {
    this.visitors ??= new Visitors(this.#visitorKeyring());
    return this.visitors;
  }

  get hasTokens(): boolean {
    return this.#tokens !== undefined;
  }

  /** Loads what the fields need. If it returns a promise, call it again afterwards. `urgent` bodies are parsed first. */
  prepare(request: Request, { body, parse, token, account }: Needs, urgent = false): Promise<void> | undefined {
    return (
      (body ? prepareBody(request, this.#config.limits.body_size) : undefined) ??
      (token ? this.#verify(request) : undefined) ??
      (account ? this.loadAccount?.(request) : undefined) ??
      (parse ? this.#parseQueue?.enter(request, urgent) : undefined)
    );
  }

  #verify(request: Request): Promise<void> | undefined {
    if (request.claims) return undefined;
    const written = orUnreadable(() => this.#tokens?.field.read(request));
    if (written instanceof Unreadable) return this.#verifyAll(request);
    const claims = this.#claimsOf(written);
    const adopt = (verified: object = {}) => {
      request.claims = verified;
    };
    if (claims instanceof Promise) return claims.then(adopt);
    adopt(claims);
    return undefined;
  }

  async #verifyAll(request: Request): Promise<void> {
    const tokens = this.#tokens?.field.readAll(request) ?? [];
    if (tokens.length > MAX_TOKENS) throw TOO_MANY_TOKENS;
    const claims = await Promise.all(tokens.map(async (token) => (await this.#claimsOf(token)) ?? {}));
    request.claims = new SeveralTokens(claims);
  }

  #claimsOf(written: string | undefined): ReturnType<Tokens['claimsOf']> {
    const token = written?.replace(/^bearer +/i, '');
    return token ? this.#tokens?.verifier.claimsOf(token) : undefined;
  }
}
