import { isDeepStrictEqual } from 'node:util';
import type { Config, MatchConfig } from '../config/config.js';
import { formatProblems, type Problem } from '../config/problems.js';
import { PathPattern } from '../routing/path.js';
import type { LoadedRoutes } from './plugins/loaded-routes.js';
import { roomProblems } from './room/warnings.js';

// Warnings about configs that are valid, but may still ruin a sale.

interface BuiltConfig {
  readonly config: Config;
  readonly routes: LoadedRoutes;
}

const MIN_TOKEN_LENGTH = 16;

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

/** The index of each unreachable route, with the name of an earlier route that shadows it. */
function hiddenRoutes({ routes }: Config): Map<number, string> {
  const hidden = new Map<number, string>();
  for (const [index, { match = [] }] of routes.entries()) {
    const shadowing = match.map((later) =>
      routes.find((route, at) => at < index && route.match?.some((earlier) => covers(earlier, later))),
    );
    if (shadowing[0] && !shadowing.includes(undefined)) hidden.set(index, shadowing[0].name);
  }
  return hidden;
}

function* routeProblems({ config, routes }: BuiltConfig, hidden: Map<number, string>): Iterable<Problem> {
  const proxiesUnset = config.root.at('trusted_proxies').kind === 'empty';
  for (const [index, { section, chain }] of config.routes.entries()) {
    const { chain: steps = [], readings = [] } = routes.routes[index] ?? {};
    if (hidden.has(index))
      yield section.problem(`no request gets here, because the route "${hidden.get(index)}" matches first`);

    const gateAt = steps.findIndex(({ stock }) => stock.claims);
    const gate = steps[gateAt];
    for (const [at, { entry }] of chain.entries()) {
      const step = steps[at];
      if (
        !gate ||
        !step ||
        at <= gateAt ||
        (step.stock.claims ?? step.stock.holds ?? step.stock.confirms) !== undefined
      )
        continue;
      const { plugin } = step;
      if (gate.stock.defers && !step.chain.choosesServer)
        yield entry.problem(`"${plugin}" never sees an order that "${gate.plugin}" queues; put it first`);
      else if (!gate.stock.defers && !step.chain.neverRefuses)
        yield entry.problem(`"${plugin}" can refuse a buyer who has just won a unit; put it before "${gate.plugin}"`);
    }

    const byAddress = readings.find(
      ({ names }) => names.includes('ip') || (names.includes('user') && config.user?.includes('ip')),
    );
    const entry = chain.find(({ plugin }) => plugin === byAddress?.plugin)?.entry;
    if (proxiesUnset && entry) {
      yield entry.problem(
        'behind a load balancer, all clients have its address; list it in trusted_proxies, or write "trusted_proxies: []" if there is none',
      );
    }
  }
}

function* saleProblems({ config, routes }: BuiltConfig, hidden: Map<number, string>): Iterable<Problem> {
  const roles = routes.routes.flatMap(({ chain }, index) =>
    hidden.has(index)
      ? []
      : chain.map(({ stock }, at) => ({ ...stock, entry: config.routes[index]?.chain[at]?.entry })),
  );
  for (const { name, starts_at } of config.sales) {
    const sale = config.root.at('sales', name);
    if (!roles.some(({ claims }) => claims?.some((one) => one.name === name)))
      yield sale.problem('no route guards this sale, so its stock is not enforced');
    if (config.redis && !config.database && starts_at === undefined)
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

/** The limit on wrong tokens counts for each address, so only length stops someone who guesses from many. */
function* shortTokens({ admin, root }: Config): Iterable<Problem> {
  for (const [index, { token }] of admin?.tokens?.entries() ?? []) {
    if (token.length >= MIN_TOKEN_LENGTH) continue;
    const remedy = `use ${MIN_TOKEN_LENGTH} random characters or more`;
    yield root.at('admin', 'tokens', index, 'token').problem(`this token is short enough to be guessed; ${remedy}`);
  }
}

export function findWarnings(file: string, built: BuiltConfig): string[] {
  const hidden = hiddenRoutes(built.config);
  const { preset } = built.config;
  const problems = [
    ...(preset?.warnings.map((warning) => preset.section.problem(warning)) ?? []),
    ...routeProblems(built, hidden),
    ...saleProblems(built, hidden),
    ...roomProblems(built.config),
    ...shortTokens(built.config),
  ];
  return formatProblems(file, problems);
}
