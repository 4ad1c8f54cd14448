import { definePlugin, duration, fieldName, OptionError, oneOrMore, refusal, z } from 'sluice-gateway/sdk';

const schema = z.strictObject({
  sale: z.string(),
  /** Use a field that a buyer cannot forge, such as a claim of a verified token. */
  by: fieldName(),
  members: oneOrMore(z.string()),
  head_start: duration().prefault('10m'),
});

const NOT_YET = refusal('not_started', { retryAfter: 30, detail: 'Members go first.' });

/** Keeps the first minutes of a sale for members. */
export default definePlugin({
  name: 'members-first',
  schema,
  create(options, host) {
    const startsAt = host.ledger.sales.find(({ name }) => name === options.sale)?.startsAt;
    if (startsAt === undefined) throw new OptionError('expected a sale that has a starts_at', 'sale');
    const openToAll = startsAt + options.head_start;
    const field = host.field(options.by);
    const members = new Set(options.members);

    return {
      onRequest(request) {
        if (host.clock.now() >= openToAll) return undefined;
        return members.has(field.read(request) ?? '') ? undefined : NOT_YET;
      },
    };
  },
});
