import { definePlugin, fieldName, type Inbound, oneOrMore, type Refusal, rate, refusal, z } from 'sluice-gateway/sdk';
import { Counters } from './counters.js';

const schema = z.strictObject({
  limits: oneOrMore(z.strictObject({ by: oneOrMore(fieldName()), rate: rate() })),
});

/** For all limits and workers together: 24 MB, of which only the part in use is resident. */
const SLOTS = 2 ** 20;

const LONGEST_RETRY_AFTER = 3600;
const refusals: Refusal[] = [];

function rateLimited(milliseconds: number): Refusal {
  const retryAfter = Math.min(LONGEST_RETRY_AFTER, Math.ceil(milliseconds / 1000));
  refusals[retryAfter] ??= refusal('rate_limited', { retryAfter });
  return refusals[retryAfter];
}

export default definePlugin({
  name: 'rate-limit',
  schema,
  create(options, host) {
    const counters = new Counters(host.shared('counters', Counters.bytesFor(SLOTS)));
    const names = options.limits.map(({ by, rate }) => `${host.id} ${by} ${rate.period}`);
    const limits = options.limits.map(({ by, rate }, index) => {
      // The count is no part of the name, so that an edited limit goes on with the requests that it has seen.
      const twins = names.slice(0, index).filter((name) => name === names[index]).length;
      const field = host.field(by);
      // Leaving the field out is no way round the limit, and no value can pose as an address.
      const byValue = { ...rate, space: counters.space(`${names[index]} ${twins}`) };
      const byAddress = { ...rate, space: counters.space(`${names[index]} ${twins} address`) };
      return { field, byValue, byAddress };
    });
    const ip = host.field('ip');

    /** Counts the request under this limit and the later ones, or under none. Returns the wait, if one refuses. */
    function take(request: Inbound, index: number, now: number): number {
      const limit = limits[index];
      if (!limit) return 0;
      const value = limit.field.read(request);
      const window = value === undefined ? limit.byAddress : limit.byValue;
      const key = value ?? ip.read(request) ?? '';
      const ownWait = counters.take(window, key, now);
      if (ownWait > 0) return ownWait;
      const laterWait = take(request, index + 1, now);
      if (laterWait > 0) counters.giveBack(window, key);
      return laterWait;
    }

    return {
      onRequest(request) {
        const wait = take(request, 0, host.clock.now());
        return wait > 0 ? rateLimited(wait) : undefined;
      },
    };
  },
});
