import { isDeepStrictEqual } from 'node:util';
import type { Config, MatchConfig } from '../config/config.js';
import { formatProblem, type Problem } from '../config/problems.js';
import type { Dispatcher } from './dispatcher.js';
import { PathPattern } from './path.js';

// What is allowed, and may still cost a sale.

interface Built {
  readonly config: Config;
  readonly dispatcher: Dispatcher;
}

/** No written path has this segment, so only a wildcard matches it. */
const ANY = '\u0001';

const examplesOf = (path: string) =>
  ['', `/${ANY}`, `/${ANY}`.repeat(50)].map(
    (rest) =>
      path
        .replace(/\/:\w+/g, `/${ANY}`)
        .replace(/\/\*$/, rest)
        .replace(/(.)\/+$/, '$1') || '/',
  );

/** Whether every request that `later` matches is matched by `earlier`. */
function covers(earlier: MatchConfig, later: MatchConfig): boolean {
  const includes = (all: string[] | undefined, some: string[] | undefined) =>
    !all || !!some?.every((one) => all.includes(one));
  const patterns = (earlier.path ?? ['/*']).map((path) => new PathPattern(path));
  return (
    includes(earlier.method, later.method) &&
    includes(earlier.host, later.host) &&
    Object.entries(earlier.where ?? {}).every(([field, condition]) =>
      isDeepStrictEqual(condition, later.where?.[field]),
    ) &&
    (later.path ?? ['/*']).flatMap(examplesOf).every((path) => patterns.some((pattern) => pattern.matches(path)))
  );
}

/** Each hidden route, with a route that hides it. */
function hiddenRoutes({ routes }: Config): Map<number, string> {
  const hidden = new Map<number, string>();
  for (const [index, { match = [] }] of routes.entries()) {
    const hiders = match.map((later) =>
      routes.find((route, at) => at < index && route.match?.some((earlier) => covers(earlier, later))),
    );
    if (hiders[0] && !hiders.includes(undefined)) hidden.set(index, hiders[0].name);
  }
  return hidden;
}

function* routeProblems({ config, dispatcher }: Built, hidden: Map<number, string>): Iterable<Problem> {
  const undecided = config.root.at('trusted_proxies').kind === 'empty';
  for (const [index, { section, chain }] of config.routes.entries()) {
    const { layers = [], readings = [] } = dispatcher.routes[index] ?? {};
    if (hidden.has(index))
      yield section.problem(`no request gets here, because the route "${hidden.get(index)}" matches first`);

    const gateAt = layers.findIndex(({ step }) => step.stock?.claims);
    const gate = layers[gateAt];
    for (const [at, { entry }] of chain.entries()) {
      const { plugin, step } = layers[at] ?? {};
      if (!gate || !step || at <= gateAt || step.stock) continue;
      if (gate.step.defers && !step.steers)
        yield entry.problem(`"${plugin}" never sees an order that "${gate.plugin}" queues; put it first`);
      else if (!gate.step.defers && !step.passes)
        yield entry.problem(`"${plugin}" can refuse a buyer who has just won a unit; put it before "${gate.plugin}"`);
    }

    const byAddress = readings.find(
      ({ names }) => names.includes('ip') || (names.includes('user') && config.user?.includes('ip')),
    );
    const entry = chain.find(({ plugin }) => plugin === byAddress?.plugin)?.entry;
    if (undecided && entry) {
      yield entry.problem(
        'behind a load balancer, all clients have its address; list it in trusted_proxies, or write "trusted_proxies: []" if there is none',
      );
    }
  }
}

function* saleProblems({ config, dispatcher }: Built, hidden: Map<number, string>): Iterable<Problem> {
  const roles = dispatcher.routes.flatMap(({ layers }, index) =>
    hidden.has(index)
      ? []
      : layers.map(({ step }, at) => ({ ...step.stock, entry: config.routes[index]?.chain[at]?.entry })),
  );
  for (const { name, starts_at } of config.sales) {
    const sale = config.root.at('sales', name);
    if (!roles.some(({ claims }) => claims?.some((one) => one.name === name)))
      yield sale.problem('no route guards this sale, so its stock is not enforced');
    if (config.redis && starts_at === undefined)
      yield sale.problem(
        'without starts_at, losing Redis and every journal at once looks like a new sale, with full stock',
      );
  }
  const holder = roles.some(({ confirms }) => confirms) ? undefined : roles.find(({ holds }) => holds)?.entry;
  if (holder)
    yield holder.problem(
      'no route confirms these holds, so paid units go back on sale unless the shop calls the admin API',
    );
}

export function findWarnings(file: string, built: Built): string[] {
  const hidden = hiddenRoutes(built.config);
  const problems = [...routeProblems(built, hidden), ...saleProblems(built, hidden)];
  return problems.sort((a, b) => a.line - b.line).map((problem) => formatProblem(file, problem));
}
