import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { causeOf, definePlugin, duration, fieldName, headerValue, parsed, ratio, refusal, z } from 'sluice-gateway/sdk';
import { buildKeyFilter, type KeyFilter } from './key-filter.js';
import { readSource } from './source.js';

const source = () =>
  parsed('a file, or an http or https URL without a password', (text) => {
    if (!text.includes('://')) return text || undefined;
    const url = URL.parse(text);
    return url && /^https?:$/.test(url.protocol) && !url.username && !url.password ? url : undefined;
  });

const schema = z.strictObject({
  key: fieldName(),
  source: source(),
  headers: z
    .record(z.string().regex(/^[\w-]+$/), headerValue(), 'expected a map of header names to values')
    .default({}),
  refresh: duration().prefault('1m'),
  false_positives: ratio()
    .refine((value) => value >= 1e-6 && value <= 0.1, 'expected a ratio from 0.0001% to 10%')
    .prefault('0.1%'),
});

const NOT_FOUND = refusal('not_found');

/** A source that could not be read is tried again after this long, unless `refresh` is shorter. */
const RETRY_DELAY_MS = 5000;

export default definePlugin({
  name: 'known-keys',
  schema,
  create({ key, source, headers, refresh, false_positives }, host) {
    const { route, metrics, log, fleet } = host;
    const field = host.field(key);
    const url = source instanceof URL ? source : pathToFileURL(resolve(host.gateway.configDir, source));
    // A query may hold a token.
    const facts = { route, source: source instanceof URL ? source.origin + source.pathname : source };
    let keyFilter: KeyFilter | undefined;
    /** Why the last read failed, if it did. */
    let cause: string | undefined;

    const labels = { route, entry: host.id.slice(route.length + 1) };
    const failures = metrics.counter('sluice_known_keys_failures_total', 'Reads of the source that failed.', labels);
    const count = () => (fleet.lead ? (keyFilter?.count ?? 0) : 0);
    metrics.gauge('sluice_known_keys', 'Keys in the filter. At 0, every request passes.', labels, count);

    async function load(signal: AbortSignal): Promise<void> {
      try {
        keyFilter = await buildKeyFilter(await readSource(url, headers, signal), false_positives, keyFilter);
        cause = undefined;
      } catch (error) {
        // An old list would hide whatever has gone on sale since.
        keyFilter = undefined;
        cause = causeOf(error);
      }
    }

    /** Reports on the last read, waits, and reads again, until the step is closed. */
    async function keepFresh(signal: AbortSignal): Promise<void> {
      let logged: string | undefined;
      while (!signal.aborted) {
        if (cause !== undefined) failures.add(1);
        if (cause !== logged) {
          if (keyFilter) log.info({ ...facts, keys: keyFilter.count }, 'the known keys can be read again');
          else log.warn({ ...facts, cause }, 'the known keys cannot be read; every request passes');
        }
        logged = cause;
        await sleep(keyFilter ? refresh : Math.min(refresh, RETRY_DELAY_MS), undefined, { signal });
        await load(signal);
      }
    }

    return {
      chain: { screens: false },
      onRequest(request) {
        if (!keyFilter) return undefined;
        const { filter } = keyFilter;
        return field.readAll(request).every((value) => value === undefined || filter.mayHave(value))
          ? undefined
          : NOT_FOUND;
      },
      prepare: load,
      activate: () => host.background(keepFresh),
    };
  },
});
