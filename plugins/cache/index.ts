import { createHash } from 'node:crypto';
import { definePlugin, type Task, unlessAborted } from 'sluice-gateway/sdk';
import { Cache } from './cache.js';
import type { CacheLock } from './cache-lock.js';
import { membersOf } from './directives.js';
import { Invalidations } from './invalidations.js';
import { CacheKeys } from './keys.js';
import { CacheLevels } from './levels.js';
import { MemoryCache } from './memory-cache.js';
import { type CacheOptions, schema, storageOptions } from './options.js';
import { BYPASSED, type Presenter } from './page.js';
import { invalidating, isSafe } from './unsafe-requests.js';
import { Warmer } from './warmer.js';

/** What a step passes to its replacement on reload. */
interface KeptCache {
  /** A hash of the step's id and storage options. Pages survive a reload only if it is unchanged. */
  readonly fingerprint: string;
  readonly memory: MemoryCache;
  readonly locks: Map<string, CacheLock>;
}

export default definePlugin({
  name: 'cache',
  schema,
  create(options, host) {
    const { metrics, clock } = host;
    const labels = { route: host.route, entry: host.id.slice(host.route.length + 1) };
    const evictions = metrics.counter('sluice_cache_evictions_total', 'Pages dropped for lack of room.', labels);
    const refreshFailures = metrics.counter(
      'sluice_cache_refresh_failures_total',
      'Failed fetches of stored pages.',
      labels,
    );

    const terms = JSON.stringify([host.id, host.shop.upstream.name, host.fields.userFields, storageOptions(options)]);
    const fingerprint = createHash('sha256').update(terms).digest('base64url');
    const live = host.state.keep<{ kept?: KeptCache }>(host.id, () => ({}));
    const inherits = live.kept?.fingerprint === fingerprint && live.kept.memory.maxSize === options.max_size;
    const kept: KeptCache = {
      fingerprint,
      memory: new MemoryCache(options.max_size, evictions),
      locks: new Map(),
      ...(inherits && live.kept),
    };
    const { memory } = kept;
    metrics.gauge('sluice_cache_bytes', 'Memory that cached pages take.', labels, () => live.kept?.memory.bytes ?? 0);

    const keys = new CacheKeys(options, host);
    const invalidations = new Invalidations(host, memory, options.invalidate);
    const levels = new CacheLevels(options, host, fingerprint, memory, invalidations);
    const present = presenter(options, keys);
    const background = (work: () => Promise<unknown>) => host.background(untilClosed(work));
    const parts = { options, host, clock, keys, memory, levels, invalidations, refreshFailures, present, background };
    const cache = new Cache(parts, kept.locks);
    const warmer = host.fleet.lead && options.warm.length > 0 ? new Warmer(cache, parts) : undefined;
    host.gateway.admin(invalidations.adminRoute);

    return {
      chain: { screens: false },
      onRequest(request) {
        const { method } = request;
        if (method === 'GET' || method === 'HEAD') {
          return request.hasBody || keys.bypasses(request) ? BYPASSED : cache.serve(request);
        }
        return options.invalidate && !isSafe(method) ? invalidating(parts, request) : undefined;
      },
      async activate() {
        live.kept = kept;
        invalidations.start();
        await levels.start();
        await warmer?.start();
      },
      drain: () => warmer?.stop(),
      close() {
        warmer?.stop();
        levels.stop();
        invalidations.stop();
        if (live.kept === kept) live.kept = undefined;
      },
    };
  },
});

/** Closing a step does not wait for a slow shop. The fetch goes on, since its successor's requests may await it. */
const untilClosed =
  (work: () => Promise<unknown>): Task =>
  (signal) =>
    unlessAborted(work(), signal);

/** Applies `vary` and `cache_control` to the headers that browsers and CDNs get with a stored page. */
function presenter({ cache_control }: CacheOptions, { variedHeaders }: CacheKeys): Presenter {
  return (headers) => {
    const named = membersOf(headers, 'vary').map((name) => name.toLowerCase());
    for (const name of variedHeaders) if (!named.includes(name)) headers.append('Vary', name);
    if (cache_control === undefined) return;
    headers.retain((name) => !/^(?:(?:cdn-)?cache-control|surrogate-control|expires|pragma)$/.test(name));
    headers.append('Cache-Control', cache_control);
  };
}
