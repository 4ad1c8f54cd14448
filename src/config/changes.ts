import { isDeepStrictEqual } from 'node:util';
import { tokensOf } from './admin.js';
import { type AdminConfig, type Config, isLoopback } from './config.js';
import { skusOf } from './sales.js';

// What a reload makes of the difference between two configs.

const MAX_CHANGES = 100;
const MAX_VALUE_LENGTH = 60;

/** A URL may carry a password or a token, and a header anything. */
export const SENSITIVE =
  /secret|token|password|headers\.|\.sasl|(?:signature|tls)\.key|^redis|^database|url$|otlp$|jwks$/i;

/** Keys that only a restart applies, each with its member of the config. */
const RESTART_ONLY = {
  listen: 'listen',
  http2: 'http2',
  proxy_protocol: 'proxyProtocol',
  workers: 'workers',
  fast_lane: 'fastLane',
  redis: 'redis',
  database: 'database',
  recovery: 'recovery',
  state_dir: 'stateDir',
  secret: 'secret',
} as const satisfies Record<string, keyof Config>;

const plain = (value: unknown) => JSON.parse(JSON.stringify(value ?? null));

/** `next` with the running values of restart-only keys, and those of the keys that differ. */
export function applicable(next: Config, running: Config): { config: Config; needsRestart: string[] } {
  const restartOnly = Object.entries(RESTART_ONLY);
  const needsRestart = restartOnly
    .filter(([, member]) => !isDeepStrictEqual(plain(next[member]), plain(running[member])))
    .map(([key]) => key);
  const hasInvalidAdmin = !next.admin && next.root.at('admin').kind !== 'empty';
  if (!hasInvalidAdmin && portOf(next.admin) !== portOf(running.admin)) needsRestart.push('admin');
  const { header_size } = running.limits;
  if (next.limits.header_size !== header_size) needsRestart.push('limits.header_size');
  const switchesTls = !next.tls !== !running.tls;
  if (switchesTls) needsRestart.push('tls');
  const config: Config = {
    ...next,
    ...Object.fromEntries(restartOnly.map(([, member]) => [member, running[member]])),
    admin: applicableAdmin(next, running.admin),
    limits: { ...next.limits, header_size },
    tls: switchesTls ? running.tls : next.tls,
  };
  if (config.sales.length > 0 && config.workers > 1 && !config.redis) {
    next.root.at('sales').report('the running gateway has several workers and no Redis; restart it to add a sale');
  }
  return { config, needsRestart };
}

/** What only a restart can change of the admin port. */
const portOf = (admin: AdminConfig | undefined) => JSON.stringify([admin?.listen, admin?.tls !== undefined]);

/** The file's tokens and certificate, on the port that is open. A file without `admin` leaves the port as it is. */
function applicableAdmin({ admin, root }: Config, running: AdminConfig | undefined): AdminConfig | undefined {
  if (!admin || !running) return running;
  if (tokensOf(admin).length === 0 && !isLoopback(running.listen.host))
    root.at('admin').report(`expected a token, since the admin port listens on ${running.listen.host} until a restart`);
  return { ...admin, listen: running.listen, tls: running.tls && (admin.tls ?? running.tls) };
}

/** One line for each value that differs, such as `sales.phone.stock: 100 -> 120`. */
export function describeChanges(before: Config, after: Config): string[] {
  const [old, next] = [new Map(before.root.flatten()), new Map(after.root.flatten())];
  const changes = [...new Set([...next.keys(), ...old.keys()])].flatMap((path) => {
    const [was, is] = [old.get(path), next.get(path)];
    if (was === is) return [];
    const show = (value = '') =>
      SENSITIVE.test(path) || value.includes('@') ? '...' : value.slice(0, MAX_VALUE_LENGTH);
    if (was === undefined) return `${path}: added${is ? ` ${show(is)}` : ''}`;
    return is === undefined ? `${path}: removed` : `${path}: ${show(was)} -> ${show(is)}`;
  });
  const order = (one: Config, other: Config) =>
    one.routes
      .map(({ name }) => name)
      .filter((name) => other.routes.some((route) => route.name === name))
      .join();
  if (order(before, after) !== order(after, before)) changes.push('routes: reordered');
  if (before.tls?.cert !== after.tls?.cert) changes.push('tls: another certificate');
  if (before.admin?.tls?.cert !== after.admin?.tls?.cert) changes.push('admin.tls: another certificate');
  return changes.length > MAX_CHANGES
    ? [...changes.slice(0, MAX_CHANGES), `and ${changes.length - MAX_CHANGES} more`]
    : changes;
}

/** A sale is identified by its name, so a typo in the name puts its whole stock on sale again. */
export function describeRenamings(before: Config, after: Config): string[] {
  const only = (one: Config, other: Config) =>
    one.sales.filter(({ name }) => !other.sales.some((sale) => sale.name === name));
  const removed = only(before, after);
  return only(after, before).flatMap((sale) =>
    removed
      .filter((gone) => skusOf(gone).some((one) => skusOf(sale).includes(one)))
      .map((gone) => `the sale "${sale.name}" replaces "${gone.name}", and does not count what that one sold`),
  );
}

/**
 * Detects a truncated file, which may be valid yet lack its last routes. Such a file ends where the old text went on:
 * within a line, or after one, which is also how a file looks whose last lines were deleted on purpose.
 */
export function cutOf(old: string, next: string): 'within a line' | 'after a line' | undefined {
  const linesOf = (text: string) =>
    text
      .split(/\r?\n/)
      .map((line) => line.replace(/(?:^|\s)#.*/, '').trimEnd())
      .filter(Boolean);
  const [had, has] = [linesOf(old), linesOf(next)];
  const last = has.at(-1) ?? '';
  const at = had.findLastIndex((line, index) => line.startsWith(last) && had[index - 1] === has.at(-2));
  if (at < 0) return undefined;
  if (had[at] !== last)
    return !next.endsWith('\n') && (old.endsWith('\n') || at < had.length - 1) ? 'within a line' : undefined;
  if (at === had.length - 1) return undefined;
  return old.endsWith('\n') && !next.endsWith('\n') ? 'within a line' : 'after a line';
}
