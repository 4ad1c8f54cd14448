import type { Problem } from '../problems.js';
import { Section } from '../section.js';
import type { Mapping, Tree } from '../tree.js';
import type { Environment } from '../variables.js';
import { PRESETS, type PresetOptions, presetName, presetOptions } from './options.js';
import { type GuardedRequest, MESSAGES, type Messages, type Preset, type PresetRoute, type Yaml } from './preset.js';
import { childOf, entriesOf, itemsOf, leafOf, treeOf, Written } from './trees.js';

/** Guests are free, so an address's places are limited, but widely enough for an office or a mobile carrier. */
const ROOM_DEFAULTS = { rate: '20/s', per_address: 500 };

/** What is left of `preset:` once its routes and keys are in the config. */
export interface PresetFacts {
  readonly name: string;
  readonly section: Section;
  /** The names of the merchant's own routes. */
  readonly ownRoutes: readonly string[];
  /** A request for each guard, by its route. */
  readonly guarded: readonly (GuardedRequest & { route: string })[];
  readonly upstream: string | undefined;
  readonly warnings: readonly string[];
}

/** Replaces `preset:` with all that it stands for. Undefined if it is wrong, which has then been reported. */
export function expandPreset(
  file: Mapping,
  environment: Environment,
  problems: Problem[],
): { tree: Tree; facts: PresetFacts } | undefined {
  const root = new Section(file, [], file, problems);
  const section = root.at('preset');
  const options = section.read(
    section.kind === 'leaf' ? presetName.transform((name) => presetOptions.parse({ name })) : presetOptions,
  )?.value;
  if (!options) return undefined;
  const written = childOf(file, 'preset') as Tree;
  const preset = PRESETS[options.name] as Preset;
  const variable = (name: string, fallback: string) =>
    new Written(leafOf(environment[name] || fallback, `\${${name}${fallback && `:-${fallback}`}}`, written));

  const rooms = roomsOf(options, file, section);
  const ownSteps = childOf(written, 'before_adding');
  const secret = options.webhook_secret
    ? entriesOf(written).webhook_secret
    : environment.WEBHOOK_SECRET && variable('WEBHOOK_SECRET', '');
  const { top, cache, loginPage, ...built } = preset.build({
    base: options.base_path,
    messages: { ...MESSAGES, ...preset.messages, ...options.messages } as Messages,
    beforeAdding: [
      ...(ownSteps ? itemsOf(ownSteps) : [{ 'rate-limit': { limits: preset.addLimit } }]),
      ...rooms.map(({ sale, rate }) => ({ 'waiting-room': { sale, rate, guard: 'claims' } })),
    ],
    webhookSecret: secret,
    variable,
  });
  // Until the shop begins a session, a guest needs some id to have a place by.
  if (rooms.length > 0 && (top.account as Yaml).guests) top.user.push('visitor');

  const upstream = upstreamOf(options, root);
  const ownReplies = entriesOf(childOf(file, 'replies'));
  const hasSales = root.at('sales').kind !== 'empty';
  // The embedded ledger serves one worker. With sales, more are reported as a mistake.
  const hasLedger = hasSales || root.at('redis').kind !== 'empty' || !(Number(readingOf(childOf(file, 'workers'))) > 1);
  const guards = hasLedger ? built.guards : [];
  const complete = ({ example: _example, replies, ...route }: PresetRoute) => ({
    ...route,
    upstream,
    replies: without(replies as Yaml | undefined, ownReplies),
  });
  const first = [...roomSetup(rooms, ownSteps ? itemsOf(ownSteps) : []), ...guards, ...roomPage(rooms, loginPage)];
  const last = [...(options.cache ? [cache] : []), { name: 'rest', match: { path: '/*' } }];
  const ownRoutes = ownRoutesOf(root.at('routes'), [...first, ...last]);
  const routes = [...first.map(complete), ...ownRoutes, ...last.map(complete)];
  if (options.webhook_secret && !preset.hasWebhook)
    section.reportKey('webhook_secret', `${options.name} sends no webhooks`);

  const own = entriesOf(file);
  const merged = Object.entries(top).map(([key, value]) => [key, mergedWith(childOf(file, key), value)]);
  const sales = hasSales ? salesOf(file, root.at('sales'), preset) : undefined;
  const lacksWebhook = preset.hasWebhook && !secret;
  return {
    tree: treeOf({ ...own, preset: undefined, sales, ...Object.fromEntries(merged), routes }, written),
    facts: {
      name: options.name,
      section,
      ownRoutes: ownRoutes.map(({ tree }) => String(readingOf(childOf(tree, 'name')))),
      guarded: guards.flatMap(({ name, example }) => (example ? { ...example, route: name } : [])),
      upstream,
      warnings: [
        ...(lacksWebhook ? ['without webhook_secret, a cancelled or refunded order keeps its units'] : []),
        ...(hasLedger ? [] : ['with several workers and no "redis", it guards no sale']),
      ],
    },
  };
}

const readingOf = (tree: Tree | undefined) => (tree?.kind === 'leaf' ? tree.readings[0] : undefined);

function ownRoutesOf(section: Section, presetRoutes: readonly PresetRoute[]): Written[] {
  return section.items().flatMap((route) => {
    const name = readingOf(childOf(route.tree, 'name'));
    if (!presetRoutes.some((other) => other.name === name)) return new Written(route.tree as Tree);
    route.at('name').reject('expected a name that no route of the preset has');
    return [];
  });
}

/**
 * Polls are answered as the route that sets a room up would answer. This one has none of the shop's forms of reply.
 * Whoever joins, at any address, passes the merchant's `ownSteps`.
 */
function roomSetup(rooms: readonly Yaml[], ownSteps: readonly unknown[]): PresetRoute[] {
  const chain = [...ownSteps, ...rooms.map((room) => ({ 'waiting-room': { ...room, page: undefined } }))];
  return rooms.length > 0 ? [{ name: 'room', match: { path: '/.sluice/room/*' }, chain }] : [];
}

function roomPage([{ page, sale } = {}]: readonly Yaml[], loginPage: string | undefined): PresetRoute[] {
  const replies = loginPage && { no_user: { status: 303, headers: { Location: loginPage } } };
  return page
    ? [{ name: 'room-page', match: { method: 'GET', path: page }, chain: [{ 'waiting-room': { sale } }], replies }]
    : [];
}

/** The merchant's own top-level replies hold on the preset's routes too. */
function without(replies: Yaml | undefined, own: Yaml): Yaml | undefined {
  if (!replies || Object.keys(own).length === 0) return replies;
  return Object.fromEntries(Object.entries(replies).filter(([reason]) => !(reason in own)));
}

/** The merchant's keys are added to a preset's map, unless they ask for the account in another way. */
function mergedWith(own: Tree | undefined, supplied: unknown): unknown {
  if (!own) return supplied;
  if (own.kind !== 'map' || Array.isArray(supplied)) return new Written(own);
  const replaces = ['path', 'from', 'plugin'].some((key) => own.entries.has(key));
  return { ...(replaces ? { guests: (supplied as Yaml).guests } : (supplied as Yaml)), ...entriesOf(own) };
}

/** Undefined where there is only one upstream. */
function upstreamOf({ upstream }: PresetOptions, root: Section): string | undefined {
  const names =
    root.at('upstreams').kind === 'map'
      ? root
          .at('upstreams')
          .entries()
          .map(([name]) => name)
      : [];
  if (upstream === undefined && names.length < 2) return undefined;
  if (names.includes(upstream ?? 'shop')) return upstream ?? 'shop';
  root.at('preset', 'upstream').reject(`expected the shop's upstream: one of ${names.join(', ')}`);
  return names[0];
}

/** The options of each sale's room. */
function roomsOf({ waiting_room: room }: PresetOptions, file: Mapping, section: Section): Yaml[] {
  if (!room) return [];
  const written = childOf(childOf(file, 'preset'), 'waiting_room') as Tree;
  if (written.kind === 'leaf' && written.readings.includes(false)) return [];
  const given = typeof room === 'string' ? { rate: new Written(written) } : entriesOf(written);
  const sales = typeof room === 'object' && room.sale ? [given.sale] : Object.keys(entriesOf(childOf(file, 'sales')));
  if (sales.length === 0)
    section
      .at('waiting_room')
      .report('a room needs a sale of this file, not one from the admin API; add it to "sales"');
  if (given.page && sales.length > 1)
    section.at('waiting_room').report('expected a "sale" beside "page", since there are several');
  return sales.map((sale) => ({ ...ROOM_DEFAULTS, ...given, sale }));
}

/** Checks each SKU, and takes "A,B" for a list, since a variable cannot hold one in any other way. */
function salesOf(file: Mapping, section: Section, { numericSku }: Preset): unknown {
  const sales = childOf(file, 'sales') as Tree;
  if (sales.kind !== 'map') return new Written(sales);
  const checked = [...sales.entries].map(([name, { value: sale }]) => {
    const sku = childOf(sale, 'sku');
    const texts = (sku?.kind === 'list' ? sku.items : [sku]).map((item) =>
      String(readingOf(item?.kind === 'map' ? childOf(item, 'id') : item) ?? ''),
    );
    if (numericSku && texts.some((text) => /[^\d\s,;]/.test(text)))
      section.at(name, 'sku').reject(`expected a number: ${numericSku}`);
    const parts =
      sku?.kind === 'leaf' && !numericSku ? (texts[0] as string).split(',').filter((part) => part.trim()) : [];
    return [name, new Written(parts.length > 1 ? treeOf({ ...entriesOf(sale), sku: parts }, sale) : sale)];
  });
  return Object.fromEntries(checked);
}
