import { resolve } from 'node:path';
import type { Config } from '../../config/config.js';
import { unknown } from '../../config/problems.js';
import type { Section } from '../../config/section.js';
import { RuleClassifier } from '../../fields/answers/classifier.js';
import { compileBatch } from '../../fields/batch.js';
import { compileFields, compilePlaces } from '../../fields/compile.js';
import { compileConditions } from '../../fields/conditions.js';
import { compileEnclosed } from '../../fields/enclosed.js';
import type { Request } from '../../fields/request.js';
import { compileNewUser, compileUserIds } from '../../fields/session.js';
import type { FieldSources } from '../../fields/sources.js';
import type { Switches } from '../../fleet/switches.js';
import type { TaskScope } from '../../lib/task-scope.js';
import type { PipelineContext } from '../../pipeline/context.js';
import type { Endpoints } from '../../pipeline/endpoints.js';
import { sendSubrequest } from '../../pipeline/subrequest.js';
import { ADMIN_ROLES } from '../../sdk/admin.js';
import { CookieWriter } from '../../sdk/cookies.js';
import { withDeprecatedMembers } from '../../sdk/deprecated.js';
import {
  type AdminRoute,
  type Buyers,
  type Field,
  type Host,
  type HostGateway,
  type HostState,
  longFormOf,
  OptionError,
  type Upstream,
} from '../../sdk/index.js';
import { AccountBuyers } from '../buyers/account-buyers.js';
import type { Accounts } from '../buyers/accounts.js';
import { SessionBuyers } from '../buyers/session-buyers.js';
import { ConfigBans } from './bans.js';
import { keyringFor } from './keyring.js';
import type { LedgerAccess } from './ledger-access.js';
import { BUILT_IN_PLUGINS } from './loader.js';
import type { Route } from './route.js';
import { screenBefore } from './screens.js';
import type { Services } from './services.js';

/** What the hosts of all chain entries of one config have in common. */
export interface SharedByHosts {
  readonly config: Config;
  readonly services: Services;
  readonly routes: readonly Route[];
  readonly sources: FieldSources;
  readonly accounts: Accounts | undefined;
  readonly switches: Switches;
  readonly endpoints: Endpoints;
  readonly adminRoutes: AdminRoute[];
  /** Those of them whose plugins are not built in. */
  readonly customAdminRoutes: Set<AdminRoute>;
  /** The values of `host.state.perConfig`. */
  readonly perConfig: Map<string, unknown>;
  /** It exists only once every step has been created. */
  readonly context: PipelineContext;
}

/** The chain entry that a host is for. */
interface HostOwner {
  readonly plugin: string;
  readonly id: string;
  readonly route: Route;
  readonly options: Section;
  readonly background: TaskScope;
  readonly ledgerAccess: LedgerAccess;
  /** Called if the step compiles the field `account`. */
  readsAccount(): void;
}

export function createHost(owner: HostOwner, shared: SharedByHosts): Host {
  const { plugin, id, route, background, ledgerAccess } = owner;
  const { fleet, metrics, clock, log, pages } = shared.services;
  const scope = { ...route.scope, readsAccount: owner.readsAccount };
  const send: Host['send'] = (subrequest) => sendSubrequest(shared.context, route, subrequest);
  let buyers: Buyers | undefined;
  const recordField = (names: string | readonly string[], field: Field) => {
    route.readings.push({ plugin, id, names: [names].flat().map((name) => longFormOf(name).field), field });
    return field;
  };

  const host = withDeprecatedMembers({
    ...{ route: route.name, id, log, clock, metrics, fleet, pages },
    field: (names) => recordField(names, compileFields(names, scope)),
    send,
    brokers: shared.services.brokers.forStep(owner.options),
    background: (task) => background.run(task),
    get ledger() {
      return ledgerAccess.get();
    },
    get buyers() {
      const {
        accounts,
        services: { ledger },
      } = shared;
      buyers ??= accounts
        ? new AccountBuyers(scope, ledger, accounts, { plugin, send })
        : new SessionBuyers(scope, ledger);
      return buyers;
    },
    fields: {
      userFields: (shared.config.user ?? []).map((name) => longFormOf(name).field),
      places: (names) => recordField(names, compilePlaces(names, scope)),
      where: (conditions) => compileConditions(conditions, scope),
      batch: (shape) => compileBatch(shape, scope),
      enclosed: () => compileEnclosed(scope),
      userIds: () => compileUserIds(scope),
      collectBody() {
        route.needs.body = true;
        route.bodyCollectors++;
      },
    },
    shop: {
      upstream: route.upstream,
      upstreamNamed: (name) => fallbackUpstream(name, route, shared.services),
      get sendTimeout() {
        return route.subrequests.timeout;
      },
      classifier: (rules) => new RuleClassifier(rules, route.needs),
      newUser: () => compileNewUser(scope),
    },
    state: stateOf(plugin, shared),
    gateway: gatewayOf(owner, shared),
  });
  // It needs the top-level `user`, so a plugin that copies its host must not ask for it by accident.
  return Object.defineProperty(host, 'buyers', { enumerable: false });
}

function fallbackUpstream(name: string, route: Route, { upstreams }: Services): Upstream {
  const upstream = upstreams.get(name);
  if (!upstream) throw new OptionError(unknown('upstream', name, [...upstreams.keys()]));
  route.subrequests.timeout = Math.max(route.subrequests.timeout, upstream.timeout);
  return upstream;
}

/** Each key has the plugin's name in front, so that no plugin meets another's state. */
function stateOf(plugin: string, { config, perConfig, services: { kept, memory } }: SharedByHosts): HostState {
  return {
    dir: config.stateDir,
    keep: (key, make) => keep(kept, `${plugin} ${key}`, make),
    perConfig: (key, make) => findOrMake(perConfig, `${plugin} ${key}`, make),
    shared: (key, bytes) => memory.block(`${plugin} ${key}`, bytes),
    keyring: (purpose) => keyringFor(config, `${plugin} ${purpose}`),
  };
}

function gatewayOf({ plugin, route }: HostOwner, shared: SharedByHosts): HostGateway {
  const position = route.chain.length;
  return {
    configDir: shared.config.folder,
    cookies: new CookieWriter(shared.config.cookies),
    endpoint: (name, onRequest) => shared.endpoints.add(name, route, route.entryFor(plugin, { onRequest })),
    admin(adminRoute) {
      const { role = 'read', path } = adminRoute;
      if (!ADMIN_ROLES.includes(role)) throw new TypeError(`${path}: expected the role ${ADMIN_ROLES.join(' or ')}`);
      shared.adminRoutes.push(adminRoute);
      if (!BUILT_IN_PLUGINS.includes(plugin)) shared.customAdminRoutes.add(adminRoute);
    },
    readIds: async (file, column) =>
      (await import('./id-file.js')).readIdFile(resolve(shared.config.folder, file), column),
    screen: () => screenBefore(route, plugin, shared),
    hasJoined: (request) => route.chain.some(({ step }, index) => index > position && step.hasJoined?.(request)),
    bans: new ConfigBans(shared),
    switch: (name) => shared.switches.named(name),
    routeNamed(name) {
      const other = shared.routes.find((other) => other.name === name);
      const names = shared.routes.map(({ name }) => name);
      if (!other) throw new OptionError(unknown('route', name, names));
      for (const { needs } of other.matchers) Object.assign(route.needs, needs);
      return {
        suits: (request) => shared.context.router.suits(request as Request, other),
        append: (step) => other.append(other.entryFor(plugin, step), route),
      };
    },
  };
}

/** A value that outlives a reload. */
export const keep = <T>({ own, inherited }: Services['kept'], name: string, make: () => T): T =>
  findOrMake(own, name, () => (inherited?.has(name) ? (inherited.get(name) as T) : make()));

function findOrMake<T>(values: Map<string, unknown>, key: string, make: () => T): T {
  if (!values.has(key)) values.set(key, make());
  return values.get(key) as T;
}
