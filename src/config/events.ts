import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { amqpKeys, kafkaKeys } from '../sdk/brokers.js';
import { count, duration, oneOrMore, parsed } from '../sdk/values.js';
import { httpUrl } from './schemas.js';

// The `events` key of gateway.yaml.

/** The types of the ledger and of the built-in plugins. docs/events.md says what each means. */
const TYPES_BY_SUBJECT = {
  claim: [
    ...['claimed', 'queued', 'delivering', 'published', 'requeued', 'failed', 'ordered', 'paying', 'payment_failed'],
    ...['renewed', 'reduced', 'moved', 'noted', 'partly_refunded', 'superseded'],
    ...['sold', 'in_doubt', 'expired', 'released', 'refund_due', 'refunded'],
  ],
  sale: [
    ...['opened', 'joined', 'leaving', 'left', 'begun', 'restocked', 'adjusted', 'shop_sold_out', 'noted'],
    ...['paused', 'resumed', 'recovered', 'archived', 'purged'],
  ],
  ballot: ['drawn', 'won', 'expired'],
};

export const EVENT_TYPES = Object.entries(TYPES_BY_SUBJECT).flatMap(([subject, names]) =>
  names.map((name) => `${subject}.${name}`),
);

/**
 * What was likely meant, if this is no type. Another plugin's types cannot be known here, so `NAME.*` takes any name
 * that is not one letter away from a known one.
 */
function correctionOf(type: string): string | undefined {
  if (EVENT_TYPES.includes(type)) return undefined;
  const subject = /^([a-z]\w*)\.\*$/.exec(type)?.[1];
  if (!subject) return EVENT_TYPES.find((known) => known.endsWith(`.${type}`)) ?? closest(type, EVENT_TYPES);
  const meant = Object.keys(TYPES_BY_SUBJECT).find((known) => distance(known, subject) === 1);
  return meant && `${meant}.*`;
}

const eventType = z
  .string('expected an event type such as claim.sold, or claim.*')
  .trim()
  .toLowerCase()
  .superRefine((type, context) => {
    const meant = correctionOf(type);
    if (meant) context.addIssue(`expected a known event type such as ${meant}, or NAME.* for your plugin's`);
  });

const webhookSecret = parsed('"whsec_" and 24 to 64 bytes in base64, as from "openssl rand -base64 32"', (written) => {
  const key = Buffer.from(/^(?:whsec_)?([A-Za-z0-9+/]+={0,2})$/.exec(written)?.[1] ?? '', 'base64');
  return key.length >= 24 && key.length <= 64 ? key : undefined;
});

const sink = <Keys extends z.ZodRawShape>(keys: Keys) =>
  z.strictObject({ ...keys, types: oneOrMore(eventType).optional() }).optional();

export const events = z
  .strictObject({
    keep: count(100).default(100_000),
    max: count(100).default(1_000_000),
    webhook: sink({ url: httpUrl, secret: webhookSecret, timeout: duration().prefault('10s') }),
    amqp: sink(amqpKeys()),
    kafka: sink(kafkaKeys()),
  })
  .transform((events) => ({ ...events, keep: Math.min(events.keep, events.max) }));

const SINK_NAMES = ['webhook', 'amqp', 'kafka'] as const;

export type SinkName = (typeof SINK_NAMES)[number];

export const sinksIn = (config: z.output<typeof events> | undefined): SinkName[] =>
  SINK_NAMES.filter((name) => config?.[name]);
