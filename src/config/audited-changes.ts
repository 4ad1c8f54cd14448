import { isDeepStrictEqual } from 'node:util';
import { tokensOf } from './admin.js';
import { SENSITIVE } from './changes.js';
import type { Config } from './config.js';

// Any role can read the audit log, and any option of a plugin may be a key or a buyer's id. So a value is shown only
// if its place or its form says that it is neither.

const HIDDEN = '...';
const PUBLIC_PATH = /^(?:sales|campaigns|switches|limits|log)\.|^upstreams\.[^.]+\.servers|^(?:admin\.)?listen$/;
/** A switch's state, a duration, a size, a ratio or a rate. */
const PUBLIC_VALUE = /^(?:on|off|true|false|0?\.\d+|[\d.]{1,9} ?(?:ms|[smhd%]|[KMG]?B|\/ ?\d*[smhd]))$/;
/** Elsewhere a whole number may be an account's id. */
const COUNT_PATH = /(?:^|[._])(?:burst|limit|max|min|size|weight|workers|concurrency|status|rate|ratio|queue)\w*$/;

function shown(path: string, value: string | undefined): string | null {
  if (value === undefined) return null;
  const isCount = COUNT_PATH.test(path) && /^\d{1,9}$/.test(value);
  const isPublic = PUBLIC_PATH.test(path) || PUBLIC_VALUE.test(value) || isCount;
  return value === '' || (isPublic && !SENSITIVE.test(path) && !value.includes('@')) ? value : HIDDEN;
}

const holdersOf = ({ admin }: Config) => tokensOf(admin ?? {}).map(({ name, role }) => `${name} (${role})`);
const orderOf = ({ routes }: Config) => routes.map(({ name }) => name);

/** The names whose token is another one. */
function replacedTokens(old: Config, next: Config): string[] {
  const was = new Map(tokensOf(old.admin ?? {}).map(({ name, token }) => [name, token]));
  return tokensOf(next.admin ?? {}).flatMap(({ name, token }) => ((was.get(name) ?? token) === token ? [] : name));
}

/** The values that differ between two configs, by their paths, as the audit log may show them. */
export function auditedChanges(old: Config, next: Config): Record<'before' | 'after', Record<string, unknown>> {
  const [was, is] = [new Map(old.root.flatten()), new Map(next.root.flatten())];
  const paths = [...new Set([...is.keys(), ...was.keys()])].filter((path) => was.get(path) !== is.get(path));
  const summaries = Object.entries({ 'admin.tokens': holdersOf, routes: orderOf }).filter(
    ([, of]) => !isDeepStrictEqual(of(old), of(next)),
  );
  const side = (config: Config, values: Map<string, string>) =>
    Object.fromEntries([
      ...paths.map((path) => [path, shown(path, values.get(path))]),
      ...summaries.map(([path, of]) => [path, of(config)]),
    ]);
  const replaced_tokens = replacedTokens(old, next);
  return {
    before: side(old, was),
    after: { ...side(next, is), ...(replaced_tokens.length > 0 && { replaced_tokens }) },
  };
}
