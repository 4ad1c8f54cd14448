import { bodyDocument, queryDocument } from '../fields/body.js';
import type { Needs } from '../fields/compile.js';
import { type Ambiguity, both, certain } from '../fields/conditions.js';
import { type Branch, nodesAt } from '../fields/document.js';
import type { Request } from '../fields/request.js';
import type { FieldSources } from '../fields/sources.js';
import { orUnreadable, unreadable } from '../fields/unreadable.js';
import { Unreadable, type Upstream } from '../sdk/index.js';
import type { Matcher } from './matcher.js';
import { readPath, sectionOf } from './path.js';

const OVERRIDE_HEADER = /^x[-_](?:http[-_]method(?:[-_]override)?|method[-_]override)$/i;

/** Method overrides per request. Each costs a route lookup. */
const MAX_OVERRIDES = 8;
const NO_METHODS: readonly string[] = [];

const AMBIGUOUS_METHOD = unreadable('ambiguous_request', 'The request names more than one method.');

/** What the router needs to know of a route. */
export interface Routable {
  readonly matchers: readonly Matcher[];
  /** What its steps read, which must have arrived before they run. */
  readonly needs: Needs;
  readonly upstream: Upstream;
  readonly hasChain: boolean;
  /** It guards stock, so a request that could match either this route or another comes here. */
  readonly guards: boolean;
  /** It refuses a request whose match depends on how the shop reads it. */
  readonly isStrict: boolean;
  /** It takes or reports payments. Its requests are never shed, and its large bodies are parsed first. */
  readonly isUrgent: boolean;
}

/** A promise means that the body or token is not ready: repeat the lookup when it resolves. */
export type RouteLookup<R> = R | Promise<void> | undefined;

/** Is told of each route whose path and method fit, so that an unreadable request is refused under that route. */
export interface RouteListener<R> {
  tries(route: R): void;
}

/** How much is lost if a request that belongs on this route goes elsewhere. */
const priorityOf = (route: Routable) => (route.guards ? 2 : Number(route.hasChain));

/** PHP reads `.method` as `_method`. */
const methodsIn = (document: Branch) => [
  ...nodesAt(document, ['_method']),
  ...nodesAt(document, ['*', 'method']).filter(() => document.lookalikes?.has('method')),
];

interface RouteEntry<R> {
  readonly route: R;
  readonly matcher: Matcher;
}

type RouteEntries<R> = readonly RouteEntry<R>[];

/** A route that a request matches in one reading, and not in another. */
interface AmbiguousMatch<R> extends RouteEntry<R> {
  readonly ambiguity: Ambiguity;
}

/**
 * Whether an ambiguous match wins over a later, definite one. Ambiguity may lead into a chain, but never past a
 * strict route. An unreadable request also never skips a chain, or changes its upstream.
 */
function outranks({ route, ambiguity }: AmbiguousMatch<Routable>, definite: Routable): boolean {
  if (definite.isStrict) return false;
  if (ambiguity.fits) return priorityOf(route) >= priorityOf(definite);
  return priorityOf(route) > priorityOf(definite) && route.upstream === definite.upstream;
}

/** Finds a request's route. */
export class Router<R extends Routable> {
  readonly #entries: RouteEntries<R>;
  /** The entries that a path can match, in order, by its first segment. `undefined` holds those that match any. */
  readonly #bySection = new Map<string | undefined, RouteEntries<R>>();
  readonly #guards: RouteEntries<R>;
  /** Guarding routes that a POST reaches only by a method override, which may be in its body. */
  readonly #nonPostGuards: RouteEntries<R>;
  readonly #sources: FieldSources;

  constructor(routes: readonly R[], sources: FieldSources) {
    this.#entries = routes.flatMap((route) => route.matchers.map((matcher) => ({ route, matcher })));
    for (const section of new Set([undefined, ...this.#entries.flatMap(({ matcher }) => matcher.sections)])) {
      const entries = this.#entries.filter(({ matcher }) =>
        matcher.sections.some((own) => (own ?? section) === section),
      );
      this.#bySection.set(section, entries);
    }
    this.#guards = this.#entries.filter(({ route }) => route.guards);
    this.#nonPostGuards = this.#guards.filter(({ matcher }) => !matcher.takes('POST'));
    this.#sources = sources;
  }

  find(request: Request, paths: readonly string[], onTry: RouteListener<R>): RouteLookup<R> {
    const others = this.#overrides(request, paths);
    if (others instanceof Promise) return others;
    if (others.length === 0) return this.#first(request, paths, request.method, onTry);

    // The shop may obey an override or ignore it, so the request takes the route of highest priority.
    let best: { route: R; method: string } | undefined;
    for (const method of [request.method, ...others]) {
      const route = this.#first(request, paths, method, onTry);
      if (route instanceof Promise) return route;
      if (route?.guards && (others.length > 1 || (best?.route.guards && best.route !== route))) throw AMBIGUOUS_METHOD;
      if (route && (!best || priorityOf(route) > priorityOf(best.route))) best = { route, method };
    }
    // Match again, so that `request.params` are those of the chosen route.
    return best && this.#first(request, paths, best.method, onTry);
  }

  /** Whether a request that has found its route would suit this one too. It must have been prepared for both. */
  suits(request: Request, { matchers }: Routable): boolean {
    const { params, user } = request;
    const paths = readPath(request.target) ?? [];
    try {
      const others = this.#overrides(request, paths);
      const methods = others instanceof Promise ? [request.method] : [request.method, ...others];
      return matchers.some(
        (matcher) =>
          methods.some((method) => matcher.takes(method)) &&
          matcher.matchesPlace(request, paths) &&
          certain(matcher.matchesFirst(request)) &&
          certain(matcher.matchesRest(request)),
      );
    } finally {
      Object.assign(request, { params, user });
    }
  }

  #first(request: Request, paths: readonly string[], method: string, onTry: RouteListener<R>): RouteLookup<R> {
    let ambiguous: AmbiguousMatch<R>[] | undefined;
    for (const entry of this.#candidates(paths)) {
      const { route, matcher } = entry;
      if (!matcher.takes(method) || !matcher.matchesPlace(request, paths)) continue;
      onTry.tries(route);
      const first = matcher.matchesFirst(request);
      if (first === false) continue;
      const waiting = this.#sources.prepare(request, matcher.needs, route.isUrgent);
      if (waiting) return waiting;
      const match = both(first, matcher.matchesRest(request));
      if (match === false) continue;
      if (match !== true) {
        if (route.isStrict) throw match.cause;
        ambiguous = [...(ambiguous ?? []), { ...entry, ambiguity: match }];
        continue;
      }
      const chosen = ambiguous?.find((other) => outranks(other, route)) ?? entry;
      if (chosen !== entry) chosen.matcher.matchesPlace(request, paths);
      return this.#sources.prepare(request, chosen.route.needs, chosen.route.isUrgent) ?? chosen.route;
    }
    // In one reading the request has no route, so it is refused either way. The cause says more than `no_route`.
    if (ambiguous?.[0]) throw ambiguous[0].ambiguity.cause;
    return undefined;
  }

  #candidates(paths: readonly string[]): RouteEntries<R> {
    if (paths.length > 1) return this.#entries;
    return this.#bySection.get(sectionOf(paths[0] as string)) ?? (this.#bySection.get(undefined) as RouteEntries<R>);
  }

  /** The other methods that a request names, in headers, its query or its body. */
  #overrides(request: Request, paths: readonly string[]): readonly string[] | Promise<void> {
    let named: (string | Branch)[] | undefined;
    const { lines } = request.headers;
    for (let i = 0; i < lines.length; i += 2) {
      const name = lines[i] as string;
      // Fast path: only a name that starts with "x" can be an override.
      if ((name.charCodeAt(0) | 0x20) === 0x78 && OVERRIDE_HEADER.test(name))
        named = [...(named ?? []), lines[i + 1] as string];
    }
    if (request.target.includes('?') && /method|%/i.test(request.target)) {
      const query = orUnreadable(() => queryDocument(request));
      if (!(query instanceof Unreadable)) named = [...(named ?? []), ...methodsIn(query)];
      else if (firstAt(this.#guards, request, paths)) throw query;
    }
    const guard = request.method === 'POST' && firstAt(this.#nonPostGuards, request, paths);
    if (guard) {
      const waiting = this.#sources.prepare(request, { body: true, parse: true }, guard.route.isUrgent);
      if (waiting) return waiting;
      named = [...(named ?? []), ...methodsIn(bodyDocument(request))];
    }
    if (!named) return NO_METHODS;
    const methods = new Set(named.map((method) => String(method).trim().toUpperCase()));
    methods.delete(request.method);
    methods.delete('');
    if (methods.size > MAX_OVERRIDES) throw AMBIGUOUS_METHOD;
    return [...methods];
  }
}

/** The first entry that a request may match with some method, as far as its head tells. */
const firstAt = (entries: RouteEntries<Routable>, request: Request, paths: readonly string[]) =>
  entries.find(({ matcher }) => matcher.matchesPlace(request, paths) && matcher.matchesFirst(request) !== false);
