import { bodyDocument, queryDocument } from './fields/body.js';
import { type Branch, nodesAt } from './fields/document.js';
import type { Sources } from './fields/sources.js';
import { unreadable } from './fields/unreadable.js';
import type { Matcher } from './matcher.js';
import { readPath, sectionOf } from './path.js';
import type { Request } from './request.js';
import type { Route } from './routes.js';

const OVERRIDE_HEADER = /^x[-_](?:http[-_]method(?:[-_]override)?|method[-_]override)$/i;

const TWO_METHODS = unreadable('ambiguous_request', 'The request names more than one method.');

/** A promise says that something must arrive first: ask again when it resolves. */
export type Found = Route | Promise<void> | undefined;

/** How much is lost if a request that belongs here goes elsewhere. */
const stakeIn = (route: Route | undefined) => (route?.guards ? 2 : Math.min(1, route?.layers.length ?? 0));

/** PHP reads `.method` as `_method`. */
const methodsIn = (document: Branch) => [
  ...nodesAt(document, ['_method']),
  ...nodesAt(document, ['*', 'method']).filter(() => document.lookalikes?.has('method')),
];

type Entries = readonly { route: Route; matcher: Matcher }[];

/** Finds a request's route. */
export class Router {
  readonly #entries: Entries;
  /** Those that a path can match, in order, by its first segment. Under `undefined` are those that take any. */
  readonly #bySection = new Map<string | undefined, Entries>();
  /** Guards that a POST reaches only by naming another method, which it may do in its body. */
  readonly #besidePost: readonly Matcher[];
  readonly #sources: Sources;

  constructor(routes: readonly Route[], sources: Sources) {
    this.#entries = routes.flatMap((route) => route.matchers.map((matcher) => ({ route, matcher })));
    for (const section of new Set([undefined, ...this.#entries.flatMap(({ matcher }) => matcher.sections)])) {
      const entries = this.#entries.filter(({ matcher }) =>
        matcher.sections.some((own) => (own ?? section) === section),
      );
      this.#bySection.set(section, entries);
    }
    this.#besidePost = this.#entries.flatMap(({ route, matcher }) =>
      route.guards && !matcher.takes('POST') ? matcher : [],
    );
    this.#sources = sources;
  }

  /** `onTry` hears of each route that is looked at closely, since a request that cannot be read ends there. */
  find(request: Request, paths: readonly string[], onTry: { tries(route: Route): void }): Found {
    const other = this.#override(request, paths);
    if (other instanceof Promise) return other;
    if (other === undefined) return this.#first(request, paths, request.method, onTry);

    // The shop may obey the override or ignore it, so the request takes whichever way has more at stake.
    const overridden = this.#first(request, paths, other, onTry);
    if (overridden instanceof Promise) return overridden;
    const plain = this.#first(request, paths, request.method, onTry);
    if (plain instanceof Promise) return plain;
    if (plain?.guards && overridden?.guards && plain !== overridden) throw TWO_METHODS;
    return plain && stakeIn(plain) >= stakeIn(overridden) ? plain : this.#first(request, paths, other, onTry);
  }

  /** Whether a request that has found its route would suit this one too. It must have been prepared for both. */
  suits(request: Request, { matchers }: Route): boolean {
    const { params, user } = request;
    const paths = readPath(request.target) ?? [];
    try {
      const other = this.#override(request, paths);
      const methods = typeof other === 'string' ? [request.method, other] : [request.method];
      return matchers.some(
        (matcher) =>
          methods.some((method) => matcher.takes(method)) &&
          matcher.matchesPlace(request, paths) &&
          matcher.matchesFirst(request) &&
          matcher.matchesRest(request),
      );
    } finally {
      Object.assign(request, { params, user });
    }
  }

  #first(request: Request, paths: readonly string[], method: string, onTry: { tries(route: Route): void }): Found {
    for (const { route, matcher } of this.#candidates(paths)) {
      if (!matcher.takes(method) || !matcher.matchesPlace(request, paths)) continue;
      onTry.tries(route);
      if (!matcher.matchesFirst(request)) continue;
      const waiting = this.#sources.prepare(request, matcher.needs);
      if (waiting) return waiting;
      if (matcher.matchesRest(request)) return this.#sources.prepare(request, route.needs) ?? route;
    }
    return undefined;
  }

  #candidates(paths: readonly string[]): Entries {
    if (paths.length > 1) return this.#entries;
    return this.#bySection.get(sectionOf(paths[0] as string)) ?? (this.#bySection.get(undefined) as Entries);
  }

  /** The other method that a request names, in a header, its query or its body. */
  #override(request: Request, paths: readonly string[]): string | Promise<void> | undefined {
    let named: (string | Branch)[] | undefined;
    const { lines } = request.headers;
    for (let i = 0; i < lines.length; i += 2) {
      const name = lines[i] as string;
      // Most names are passed over by their first letter.
      if ((name.charCodeAt(0) | 0x20) === 0x78 && OVERRIDE_HEADER.test(name))
        named = [...(named ?? []), lines[i + 1] as string];
    }
    if (request.target.includes('?') && /method|%/i.test(request.target))
      named = [...(named ?? []), ...methodsIn(queryDocument(request))];
    if (
      request.method === 'POST' &&
      this.#besidePost.some((matcher) => matcher.matchesPlace(request, paths) && matcher.matchesFirst(request))
    ) {
      const waiting = this.#sources.prepare(request, { body: true });
      if (waiting) return waiting;
      named = [...(named ?? []), ...methodsIn(bodyDocument(request))];
    }
    if (!named) return undefined;
    const methods = new Set(named.map((method) => String(method).trim().toUpperCase()));
    methods.delete(request.method);
    methods.delete('');
    if (methods.size > 1) throw TWO_METHODS;
    return [...methods][0];
  }
}
