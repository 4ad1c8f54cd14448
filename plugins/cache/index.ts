import { definePlugin, duration, type Inbound, refusal, size, type Verdict, type Watcher, z } from 'sluice-gateway/sdk';
import { makeAnonymous, pageKey } from './asking.js';
import { Fetch } from './fetch.js';
import { Flights } from './flights.js';
import { Page, Shelf } from './shelf.js';

const schema = z
  .strictObject({
    ttl: duration().optional(),
    force: z.boolean().default(false),
    max_size: size().prefault('64MB'),
    max_entry_size: size().prefault('2MB'),
  })
  .refine(({ ttl, force }) => ttl !== undefined || !force, {
    message: 'expected a ttl, since force is on',
    path: ['ttl'],
  });

const OVERLOADED = refusal('overloaded', { retryAfter: 1 });

/** After this long, a request stops waiting for another's fetch and makes its own. */
const LONGEST_WAIT = 10_000;

const DROP_COOKIES: Watcher = { onHead: (_status, headers) => headers.delete('set-cookie'), onEnd() {} };

export default definePlugin({
  name: 'cache',
  schema,
  create(options, host) {
    const { clock } = host;
    const shelf = host.keep(`${host.id} ${JSON.stringify(options)}`, () => new Shelf(options.max_size));
    const cache = { options, shelf, clock, flights: new Flights(LONGEST_WAIT) };
    const labels = { route: host.route };
    host.metrics.gauge('sluice_cache_bytes', 'Memory that cached pages take.', labels, () => shelf.bytes);
    // A shop may know its buyers by a header of its own, and that is a credential too.
    const userHeaders = host.userFields.filter((name) => name.startsWith('header.')).map((name) => name.slice(7));
    const credentials = ['cookie', 'authorization', ...userHeaders].map((name) => name.toLowerCase());

    /** `waitedFor` is the key whose fetch this request has already waited for in vain. */
    function serve(request: Inbound, page: string, waitedFor?: string): Verdict | Promise<Verdict> {
      const now = clock.now();
      const found = shelf.find(page, request, now);
      if (found instanceof Page) return found.reply(now);

      if (options.force) makeAnonymous(request);
      const partial = request.method === 'HEAD' || request.outgoing.get('range') !== undefined;
      if (partial) return options.force ? DROP_COOKIES : undefined;

      const personal = !options.force && credentials.some((name) => request.outgoing.get(name) !== undefined);
      const miss = { request, page, personal, flight: `${personal ? 'personal' : 'anonymous'}\n${found}` };
      if (found === waitedFor || shelf.isUnshared(miss.flight, now)) return new Fetch(cache, miss, false);
      const waiting = cache.flights.join(miss.flight);
      if (!waiting) return new Fetch(cache, miss, true);
      return waiting.then((cue) => {
        if (cue === 'full') return OVERLOADED;
        return cue === 'lead' ? new Fetch(cache, miss, true) : serve(request, page, found);
      });
    }

    return {
      onRequest(request) {
        const reads = (request.method === 'GET' || request.method === 'HEAD') && !request.hasBody;
        return reads ? serve(request, pageKey(request)) : undefined;
      },
    };
  },
});
