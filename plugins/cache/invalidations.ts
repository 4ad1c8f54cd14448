import { randomUUID } from 'node:crypto';
import { AdminProblem, type AdminRoute, type Board, type Host, parsed, readInput, z } from 'sluice-gateway/sdk';
import type { MemoryCache } from './memory-cache.js';
import { addressOf, foldPath, isUnder, namesOf, type PageAddress, splitTarget, urlName } from './page-address.js';
import { MAX_TTL_MS } from './redis-level.js';

const PREFIX = 'prefix ';
const MAX_PREFIXES = 1000;
const MAX_NAME_LENGTH = 2048;

/** Without Redis, an invalidation only has to outlast the fetches that were under way. */
const LOCAL_LIFETIME_MS = 300_000;

const path = () =>
  parsed(`a path that starts with "/", of at most ${MAX_NAME_LENGTH} characters`, (text) =>
    text.startsWith('/') && text.length <= MAX_NAME_LENGTH ? text : undefined,
  );

const purgeSchema = z
  .strictObject({ path: path().optional(), prefix: path().optional() })
  .refine(({ path, prefix }) => (path === undefined) !== (prefix === undefined), 'expected either "path" or "prefix"');

/**
 * Tells every gateway which pages are out of date. Each invalidation has a random value, and a page's stamp joins
 * the values that apply to it. A stamp that changes during a fetch marks it as outdated, without comparing clocks.
 */
export class Invalidations {
  readonly #purges: Board<string>;
  /** Visitors' unsafe requests cause these, so a separate board keeps them from crowding out purges. */
  readonly #changes: Board<string> | undefined;
  readonly #lifetime: number;
  readonly #memory: MemoryCache;
  readonly #prefixes = new Set<string>();
  #unwatch: ((() => void) | undefined)[] = [];

  constructor({ fleet }: Host, memory: MemoryCache, invalidates: boolean) {
    this.#purges = fleet.board('cache-purges');
    this.#changes = invalidates ? fleet.board('cache-changes') : undefined;
    // An invalidation must outlive the pages in Redis that it outdates, or they would be served again.
    this.#lifetime = fleet.redis() ? 2 * MAX_TTL_MS : LOCAL_LIFETIME_MS;
    this.#memory = memory;
  }

  start(): void {
    for (const { key } of this.#purges.entries()) if (key.startsWith(PREFIX)) this.#prefixes.add(key);
    this.#unwatch = [this.#purges, this.#changes].map((board) => board?.watch((name) => this.#apply(name)));
  }

  stop(): void {
    for (const unwatch of this.#unwatch) unwatch?.();
  }

  /** The time on which all gateways agree. */
  storeTime(): number {
    return this.#purges.now();
  }

  stamp(address: PageAddress): string {
    const prefixes = this.#livePrefixes().filter((name) => isUnder(address, name.slice(PREFIX.length)));
    const names = [...namesOf(address), ...prefixes.sort()];
    return names.map((name) => this.#purges.get(name) ?? this.#changes?.get(name) ?? '').join('');
  }

  /** Call when a request has changed the page at this address. */
  invalidate({ url }: PageAddress): void {
    this.#memory.deleteNamed(urlName(url));
    void this.#changes?.set(urlName(url), randomUUID(), this.#lifetime);
  }

  get adminRoute(): AdminRoute {
    return {
      ...{ method: 'POST', path: '/v1/cache/purge', routine: true, body: purgeSchema },
      summary: 'Drop a page, or all under a prefix, from the cache of every gateway',
      answer: z.object({ path: z.string().optional(), prefix: z.string().optional(), everywhere: z.boolean() }),
      handle: async (_params, input, call) => {
        const asked = readInput(purgeSchema, input);
        // A query may have a token or a buyer's id in it.
        const target = `${asked.path ?? `${asked.prefix}*`}`.replace(/\?.*/s, '?...');
        call.changed({ target: `cache ${target}` });
        const everywhere = await this.#purge(asked);
        call.changed({ after: { everywhere } });
        return { ...asked, everywhere };
      },
    };
  }

  /** Returns whether the other gateways have been told. */
  async #purge(asked: z.output<typeof purgeSchema>): Promise<boolean> {
    const name = asked.prefix === undefined ? pathName(asked.path as string) : prefixName(asked.prefix);
    const isFull = name.startsWith(PREFIX) && !this.#prefixes.has(name) && this.#livePrefixes().length >= MAX_PREFIXES;
    const result = isFull ? 'full' : await this.#purges.set(name, randomUUID(), this.#lifetime);
    if (result === 'full')
      throw new AdminProblem(503, 'overloaded', 'There are too many recent purges. Try again later.');
    return result === 'shared';
  }

  #livePrefixes(): string[] {
    for (const name of this.#prefixes) if (this.#purges.get(name) === undefined) this.#prefixes.delete(name);
    return [...this.#prefixes];
  }

  #apply(name: string): void {
    if (name.startsWith(PREFIX)) {
      this.#prefixes.add(name);
      this.#memory.deleteUnder(name.slice(PREFIX.length));
    } else {
      this.#memory.deleteNamed(name);
    }
  }
}

function pathName(target: string): string {
  const { path, query } = addressOf('', target);
  return `path ${path}${query}`;
}

function prefixName(prefix: string): string {
  const [path, query] = splitTarget(prefix);
  return `${PREFIX}${query ? addressOf('', path).path : foldPath(path)}${query}`;
}
