import type { Config } from '../../config/config.js';
import type { Clock, Field, Log } from '../../sdk/index.js';
import { keyringFor } from '../keyring.js';
import type { Request } from '../request.js';
import { prepareBody } from './body.js';
import { compileFields } from './compile.js';
import { Tokens } from './tokens.js';
import { Visitors } from './visitor.js';

/** What must be done before some fields can be read. Compiling a field notes it here. */
export interface Needs {
  body?: boolean;
  token?: boolean;
  graphql?: boolean;
}

/** What the fields of one config draw on, besides the request. */
export class Sources {
  /** The top-level `user:`. */
  readonly user: readonly string[] | undefined;
  visitors: Visitors | undefined;
  readonly #config: Config;
  readonly #tokens: { field: Field; verifier: Tokens } | undefined;

  constructor(config: Config, clock: Clock, log: Log) {
    const { user, jwt } = config;
    this.user = user;
    this.#config = config;
    this.#tokens = jwt && {
      field: compileFields(jwt.from, { sources: this, params: [], needs: {} }),
      verifier: new Tokens(jwt, clock, log),
    };
  }

  useVisitors(): Visitors {
    this.visitors ??= new Visitors(keyringFor(this.#config, 'visitor'));
    return this.visitors;
  }

  get hasTokens(): boolean {
    return this.#tokens !== undefined;
  }

  /** There is a promise only if there is waiting to do. Ask again when it resolves. */
  prepare(request: Request, { body, token }: Needs): Promise<void> | undefined {
    return (
      (body ? prepareBody(request, this.#config.limits.body_size) : undefined) ??
      (token ? this.#verify(request) : undefined)
    );
  }

  #verify(request: Request): Promise<void> | undefined {
    if (request.claims) return undefined;
    const token = this.#tokens?.field.read(request)?.replace(/^bearer +/i, '');
    const claims = token ? this.#tokens?.verifier.claimsOf(token) : undefined;
    const adopt = (verified: object = {}) => {
      request.claims = verified;
    };
    if (claims instanceof Promise) return claims.then(adopt);
    adopt(claims);
    return undefined;
  }
}
