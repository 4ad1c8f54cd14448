import { availableParallelism } from 'node:os';
import { dirname, resolve } from 'node:path';
import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import type { StandardSchema, Wording } from '../sdk/index.js';
import { network } from '../sdk/networks.js';
import { REASONS, type Reason } from '../sdk/reasons.js';
import { wording } from '../sdk/values.js';
import { admin as adminSchema, tokensOf } from './admin.js';
import { cookies } from './cookies.js';
import { type CorsConfig, cors } from './cors.js';
import { type DatabaseConfig, database, databaseAtUrl, recovery } from './database.js';
import { SUITS_DISCOVERY } from './discover.js';
import { events } from './events.js';
import { jwt } from './jwt.js';
import { certificates, clientIpHeader } from './listener.js';
import { expandPreset, type PresetFacts } from './presets/expand.js';
import { type Problem, unknown } from './problems.js';
import { byStart, type CampaignConfig, campaign, overlapsIn, type SaleConfig, sale } from './sales.js';
import * as schemas from './schemas.js';
import { Section } from './section.js';
import type { Source } from './source.js';
import { tracing } from './tracing.js';
import { parseTree } from './tree.js';

export type Limits = z.output<typeof schemas.limits>;
export type AdminConfig = z.output<ReturnType<typeof adminSchema>>;
export type RedisConfig = z.output<ReturnType<typeof schemas.redis>>;
export type UpstreamConfig = z.output<ReturnType<typeof schemas.upstream>> & { name: string; via: boolean };
export type { DatabaseConfig, SaleConfig };
export type MatchConfig = z.output<typeof schemas.match>[number];
export type EventsConfig = z.output<typeof events>;
export type WebhookConfig = NonNullable<EventsConfig['webhook']>;
export type JwtConfig = z.output<ReturnType<typeof jwt>>;
export type AccountConfig = z.output<typeof schemas.account>;
export type ProbeConfig = z.output<typeof schemas.probe>;
export type Replies = Partial<Record<Reason, Wording>>;

export interface StepConfig {
  plugin: string;
  entry: Section;
  /** Only the plugin's schema can read these. */
  options: Section;
}

export interface RouteConfig {
  name: string;
  /** Undefined where the file is wrong. */
  match: MatchConfig[] | undefined;
  upstream: string;
  websocket: boolean;
  /** Its own, or else the top-level one. */
  cors: CorsConfig | undefined;
  replies: Replies;
  chain: StepConfig[];
  section: Section;
}

export type Config = ReturnType<typeof readTopLevel>;

export const TOP_KEYS = [
  ...[
    'listen',
    'tls',
    'http2',
    'proxy_protocol',
    'client_ip_header',
    'admin',
    'watch',
    'request_id',
    'via',
    'workers',
    'fast_lane',
    'warm_up',
    'limits',
    'log',
    'redis',
    'database',
    'recovery',
    'state_dir',
    'secret',
    'trusted_proxies',
  ],
  ...[
    'preset',
    'probe',
    'plugins',
    'user',
    'account',
    'jwt',
    'upstreams',
    'switches',
    'sales',
    'campaigns',
    'events',
    'replies',
    'pages',
    'cors',
    'cookies',
    'tracing',
    'routes',
  ],
];
export const ROUTE_KEYS = ['name', 'match', 'upstream', 'websocket', 'cors', 'replies', 'chain'];

/**
 * Reads gateway.yaml, adding what is wrong to `problems`. Each wrong part is replaced by a stand-in so that the rest
 * can still be checked: a config is fit to serve only if no problem was added.
 */
export function readConfig(source: Source, problems: Problem[]): Config | undefined {
  const tree = parseTree(source.text, source.environment, problems, source.files);
  if (!tree) return undefined;
  const root = new Section(tree, [], tree, problems);
  if (tree.kind !== 'map') {
    root.reject('expected a map with "upstreams" and "routes"');
    return undefined;
  }
  const folder = dirname(resolve(source.file));
  if (root.at('preset').kind === 'empty') return readTopLevel(root, folder);
  const expanded = expandPreset(tree, source.environment, problems);
  return expanded && readTopLevel(new Section(expanded.tree, [], tree, problems), folder, expanded.facts);
}

const readOr = <T>(section: Section, schema: StandardSchema<T>, fallback: T, ifEmpty?: unknown): T =>
  (section.read(schema, ifEmpty) ?? { value: fallback }).value;

/** Reads a section whose default is also the fallback if it is invalid. */
const readWithDefault = <T>(section: Section, schema: z.ZodType<T>, byDefault: unknown): T =>
  readOr(section, schema, schema.parse(byDefault), byDefault);

/** Reads a section that may be missing or `off`. */
const readUnlessOff = <T>(section: Section, schema: z.ZodType<T>): T | undefined =>
  section.kind === 'empty' || section.isOff ? undefined : section.read<T>(schema)?.value;

function readTopLevel(root: Section, folder: string, preset?: PresetFacts) {
  root.entries(TOP_KEYS);
  const redis = readRedis(root.at('redis'), folder);
  const upstreams = readUpstreams(root.at('upstreams'), folder, readWithDefault(root.at('via'), z.boolean(), false));
  const replies = readReplies(root.at('replies'));
  const switches = named(root.at('switches')).map(([name, on]) => [name, readOr(on, z.boolean(), true)] as const);
  const campaigns = readCampaigns(root.at('campaigns'));
  const inherited = { replies, cors: readUnlessOff(root.at('cors'), cors) };
  return {
    root,
    folder,
    preset,
    probe: readOr(root.at('probe'), schemas.probe.optional(), undefined),
    listen: readWithDefault(root.at('listen'), schemas.address, '127.0.0.1:8080'),
    tls: readOr(root.at('tls'), certificates(folder).optional(), undefined),
    http2: readWithDefault(root.at('http2'), z.boolean(), false),
    proxyProtocol: readForProxies(root, 'proxy_protocol', z.boolean().default(false)) === true,
    clientIpHeader: readForProxies(root, 'client_ip_header', clientIpHeader.optional()),
    watch: readWithDefault(root.at('watch'), z.boolean(), true),
    requestId: readWithDefault(root.at('request_id'), schemas.requestId, 'forwarded'),
    admin: readAdmin(root.at('admin'), folder),
    workers: readWorkers(root),
    fastLane: readWithDefault(root.at('fast_lane'), z.boolean(), true),
    warmUp: readWithDefault(root.at('warm_up'), z.boolean(), true),
    limits: readWithDefault(root.at('limits'), schemas.limits, {}),
    log: readWithDefault(root.at('log'), schemas.log, {}),
    redis,
    database: readDatabase(root, folder),
    recovery: readWithDefault(root.at('recovery'), recovery, 'auto'),
    stateDir: resolve(folder, readWithDefault(root.at('state_dir'), schemas.text, '.sluice')),
    secret: readOr(root.at('secret'), z.string().optional(), undefined) || undefined,
    trustedProxies: listOf(root.at('trusted_proxies')).flatMap((item) => {
      const range = item.read(network());
      return range ? [range.value] : [];
    }),
    plugins: listOf(root.at('plugins')),
    user: root.at('user').kind === 'empty' ? undefined : readOr(root.at('user'), schemas.user, ['ip']),
    account: readAccount(root, [...upstreams.keys()]),
    jwt: readOr(root.at('jwt'), jwt(folder).optional(), undefined),
    upstreams,
    switches: new Map(switches),
    campaigns,
    sales: readSales(root.at('sales'), [...campaigns.keys()]),
    events: readWithDefault(root.at('events'), events, {}),
    ...inherited,
    cookies: readUnlessOff(root.at('cookies'), cookies),
    tracing: readUnlessOff(root.at('tracing'), tracing),
    routes: readRoutes(root.at('routes'), [...upstreams.keys()], inherited),
  };
}

const listOf = (section: Section) => (section.kind === 'leaf' ? [section] : section.items());

/** Reads a key that has no effect unless some proxy is trusted. */
function readForProxies<T>(root: Section, key: string, schema: StandardSchema<T>): T | undefined {
  const value = root.at(key).read(schema)?.value;
  const proxies = root.at('trusted_proxies');
  if (value && proxies.kind !== 'map' && listOf(proxies).length === 0)
    root.at(key).report('expected a top-level "trusted_proxies" too, since only those are believed');
  return value;
}

/** The entries of a map whose keys are names. */
function named(section: Section): [string, Section][] {
  const entries = section.entries();
  for (const [name] of entries) {
    if (!schemas.NAME.test(name)) section.reportKey(name, `expected ${schemas.NAME_RULE}, got ${JSON.stringify(name)}`);
  }
  return entries;
}

export const isLoopback = (host: string): boolean =>
  host === 'localhost' || (ipaddr.isValid(host) && ipaddr.process(host).range() === 'loopback');

function readAdmin(section: Section, folder: string): AdminConfig | undefined {
  const admin = readOr(section, adminSchema(folder).optional(), undefined);
  if (admin && tokensOf(admin).length === 0 && !isLoopback(admin.listen.host)) {
    section.at('listen').reject('expected a loopback address, since admin.token is not set');
  }
  return admin;
}

function readAccount(root: Section, upstreams: string[]): AccountConfig | undefined {
  const section = root.at('account');
  if (section.kind === 'empty' || section.isOff) return undefined;
  const account = section.read(schemas.account)?.value;
  if (root.at('user').kind === 'empty') section.report('expected a top-level "user" too, such as "user: cookie.sid"');
  if (account?.upstream) readUpstreamName(section.at('upstream'), upstreams);
  return account;
}

function readRedis(section: Section, folder: string): RedisConfig | undefined {
  if (section.kind === 'empty') return undefined;
  // An empty variable is an error here: falling back to the embedded ledger would sell the stock once per gateway.
  return section.read<RedisConfig>(section.kind === 'leaf' ? schemas.redisAtUrl : schemas.redis(folder))?.value;
}

function readDatabase(root: Section, folder: string): DatabaseConfig | undefined {
  const section = root.at('database');
  if (section.kind === 'empty') return undefined;
  if (root.at('redis').kind === 'empty') {
    section.report('expected a top-level "redis" too: the database keeps the record, and Redis decides each claim');
  }
  // An empty variable is an error here too: a gateway that fell back to a journal would keep its claims to itself.
  return section.read<DatabaseConfig>(section.kind === 'leaf' ? databaseAtUrl : database(folder))?.value;
}

function readWorkers(root: Section): number {
  const workers = readWithDefault(root.at('workers'), schemas.workers, 1);
  const embedded = root.at('redis').kind === 'empty';
  if (workers === 'auto') return embedded ? 1 : availableParallelism();
  if (workers > 1 && embedded && root.at('sales').kind !== 'empty') {
    root.at('workers').reject('expected 1 or auto, since the embedded ledger serves one worker; set "redis" for more');
  }
  return workers;
}

function readUpstreams(section: Section, folder: string, via: boolean): Map<string, UpstreamConfig> {
  const schema = schemas.upstream(folder).refine(...SUITS_DISCOVERY);
  const fallback = schema.parse({ servers: 'http://invalid' });
  const upstreams = named(section).map(([name, entry]) => ({ name, via, ...readOr(entry, schema, fallback, {}) }));
  if (upstreams.length === 0 && section.kind !== 'leaf' && section.kind !== 'list') {
    section.reject('expected at least one upstream, such as "shop: { servers: [http://127.0.0.1:3000] }"');
  }
  return new Map(upstreams.map((upstream) => [upstream.name, upstream]));
}

function readCampaigns(section: Section): Map<string, CampaignConfig> {
  return new Map(named(section).map(([name, entry]) => [name, readOr(entry, campaign, { per_user: 1 }, {})]));
}

function readSales(section: Section, campaigns: string[]): SaleConfig[] {
  const fallback = { ...sale.parse({ sku: 'none', stock: 0 }), sku: [] };
  const sales = named(section).map(([name, entry]): SaleConfig => ({ name, ...readOr(entry, sale, fallback, {}) }));
  for (const { name, campaign } of sales) {
    if (campaign !== undefined && !campaigns.includes(campaign))
      section.at(name, 'campaign').report(unknown('campaign', campaign, campaigns));
  }
  for (const { sale, message } of overlapsIn(sales)) section.at(sale.name, 'sku').report(message);
  return sales.sort(byStart);
}

function readReplies(section: Section): Replies {
  const reasons = Object.keys(REASONS);
  const replies: Replies = {};
  for (const [reason, entry] of section.entries()) {
    if (reasons.includes(reason)) replies[reason as Reason] = readOr(entry, wording(), {});
    else section.reportKey(reason, unknown('reason', reason, reasons));
  }
  return replies;
}

function readRoutes(
  section: Section,
  upstreams: string[],
  inherited: Pick<RouteConfig, 'replies' | 'cors'>,
): RouteConfig[] {
  const items = section.items();
  if (items.length === 0 && section.kind !== 'leaf' && section.kind !== 'map') {
    section.reject('expected at least one route, such as "- { name: all, match: { path: /* } }"');
  }
  const names = new Set<string>();
  return items.flatMap((route) => {
    if (route.kind !== 'map') {
      route.reject('expected a map with "name" and "match"');
      return [];
    }
    route.entries(ROUTE_KEYS);
    const name = readOr(route.at('name'), schemas.name, '');
    if (name !== '' && names.has(name)) route.at('name').reject('expected a name that no other route has');
    names.add(name);
    return {
      name,
      match: route.at('match').read(schemas.match)?.value,
      upstream: readUpstreamName(route.at('upstream'), upstreams),
      websocket: readWithDefault(route.at('websocket'), z.boolean(), false),
      cors: route.at('cors').kind === 'empty' ? inherited.cors : readUnlessOff(route.at('cors'), cors),
      replies: { ...inherited.replies, ...readReplies(route.at('replies')) },
      chain: route.at('chain').items().flatMap(readStep),
      section: route,
    };
  });
}

function readUpstreamName(section: Section, upstreams: string[]): string {
  const [first = ''] = upstreams;
  if (section.kind === 'empty') {
    if (upstreams.length > 1) section.reject(`expected one of ${upstreams.join(', ')}, since there are several`);
    return first;
  }
  const name = readOr(section, z.string(), first);
  if (upstreams.includes(name)) return name;
  section.report(unknown('upstream', name, upstreams));
  return first;
}

function readStep(entry: Section): StepConfig[] {
  if (entry.kind === 'leaf') {
    const plugin = readOr(entry, z.string(), '');
    return [{ plugin, entry, options: entry.at(plugin) }];
  }
  const [only, second] = entry.kind === 'map' ? entry.entries() : [];
  if (only && !second) return [{ plugin: only[0], entry, options: only[1] }];
  if (second) entry.reportKey(second[0], `expected one plugin in each entry; indent "${second[0]}" if it is an option`);
  else entry.reject('expected a plugin\'s name, or "name: { options }"');
  return [];
}
