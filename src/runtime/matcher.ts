import type { MatchConfig } from '../config/config.js';
import type { Field } from '../sdk/index.js';
import { compileFields } from './fields/compile.js';
import { PathPattern } from './path.js';
import type { Request } from './request.js';

const fold = (value: string) => value.trim().toLowerCase();

/** One alternative of a route's `match`. */
export class Matcher {
  /** `where` looks into the body, which must therefore be there first. */
  readsBody = false;
  readonly params: string[];
  readonly #methods: string[] | undefined;
  readonly #hosts: string[] | undefined;
  readonly #paths: PathPattern[];
  readonly #where: [Field, Set<string>][];

  constructor({ method, host, path = ['/*'], where = {} }: MatchConfig, user: readonly string[] | undefined) {
    this.#methods = method?.includes('GET') ? [...method, 'HEAD'] : method;
    this.#hosts = host;
    this.#paths = path.map((pattern) => new PathPattern(pattern));
    this.params = this.#paths.flatMap((pattern) => pattern.names);
    const onBodyField = () => {
      this.readsBody = true;
    };
    this.#where = Object.entries(where).map(([name, values]) => [
      compileFields(name, { user, params: this.params, onBodyField }),
      new Set(values.map(fold)),
    ]);
  }

  /** Checks method, host and path, and gives the request its parameters. */
  matchesHead(request: Request, paths: readonly string[]): boolean {
    if (this.#methods && !this.#methods.includes(request.method)) return false;
    if (this.#hosts && !this.#hosts.some((pattern) => isHost(request.host, pattern))) return false;
    for (const pattern of this.#paths) {
      for (const path of paths) {
        if (!pattern.matches(path)) continue;
        request.params = pattern.names.length > 0 ? pattern.params(path) : undefined;
        request.user = undefined;
        return true;
      }
    }
    return false;
  }

  matchesWhere(request: Request): boolean {
    for (const [field, wanted] of this.#where) {
      if (![...field.items(request).values()].some((value) => wanted.has(fold(value)))) return false;
    }
    return true;
  }
}

const isHost = (host: string, pattern: string) =>
  pattern.startsWith('*') ? host.endsWith(pattern.slice(1)) : host === pattern;
