import {
  amqpKeys,
  amqpName,
  conditions,
  count,
  duration,
  fieldName,
  jsonPath,
  kafkaKeys,
  kafkaName,
  oneOrMore,
  parsed,
  productQuery,
  rate,
  rules,
  signing,
  z,
} from 'sluice-gateway/sdk';

/** A publish takes far less than a shop's answer, and nothing slow waits behind it. */
const CONCURRENCY = { shop: 8, broker: 100 };
const REPORT_TIMEOUT_MS = 15 * 60_000;

const amqp = z.strictObject({
  ...amqpKeys(),
  routing_key: amqpName().prefault('order'),
  reply_queue: amqpName().optional(),
});

const kafka = z
  .strictObject({ ...kafkaKeys(), reply_topic: kafkaName().optional() })
  .refine(({ topic, reply_topic }) => topic !== reply_topic, {
    error: 'expected another topic than that of the orders',
    path: ['reply_topic'],
  });

const broker = z
  .strictObject({ amqp: amqp.optional(), kafka: kafka.optional() })
  .refine(({ amqp, kafka }) => !amqp !== !kafka, 'expected either "amqp" or "kafka"')
  .transform((to) => to as { amqp: z.output<typeof amqp> } | { kafka: z.output<typeof kafka> });

const headerName = parsed('the name of a header, such as accept-language', (name) =>
  /^[\w!#$%&'*+.^`|~-]+$/.test(name) ? name.toLowerCase() : undefined,
);

const queue = z
  .strictObject({
    to: broker.optional(),
    headers: z.preprocess((names) => [names].flat(), z.array(headerName)).optional(),
    report_timeout: duration().optional(),
    rate: rate().optional(),
    concurrency: count(1, 1000).optional(),
    wait: duration()
      .refine((wait) => wait <= 30_000, 'expected at most 30s')
      .optional(),
    idempotent: z.boolean().default(false),
    backlog: count(1, 10_000_000).default(100_000),
    max_tries: count(1, 1000).default(10),
    max_age: duration().prefault('1h'),
  })
  .refine(({ to, rate }) => to ?? rate, 'expected a "rate" such as 100/s, or a broker in "to"')
  .refine(
    ({ to, headers, report_timeout }) => to ?? !(headers ?? report_timeout),
    'expected "to" beside "headers" or "report_timeout"',
  )
  .transform(({ headers = [], report_timeout = REPORT_TIMEOUT_MS, concurrency, ...rest }) => ({
    ...{ ...rest, headers, report_timeout },
    concurrency: concurrency ?? CONCURRENCY[rest.to ? 'broker' : 'shop'],
  }));

const batch = z.strictObject({
  list: z.string(),
  method: jsonPath().default('method'),
  path: jsonPath().default('path'),
  body: jsonPath().default('body'),
  where: conditions().default({}),
});

const SHOP_ONLY = ['success', 'failure', 'sold_out', 'sign'] as const;

export const schema = z
  .strictObject({
    sku: oneOrMore(fieldName()),
    quantity: oneOrMore(fieldName()).optional(),
    batch: batch.optional(),
    parent: productQuery().optional(),
    // No default: a hold that nothing confirms would be sold again.
    on_success: z.enum(['hold', 'sell']),
    success: rules().optional(),
    failure: rules().optional(),
    sold_out: rules().optional(),
    sold_out_after: count(1, 1000).optional(),
    guests: z.boolean().default(false),
    sign: signing(),
    queue: queue.optional(),
  })
  .refine(({ sold_out, sold_out_after }) => sold_out ?? !sold_out_after, 'expected "sold_out" beside "sold_out_after"')
  .superRefine((options, context) => {
    for (const key of options.queue?.to ? SHOP_ONLY : []) {
      const message =
        'expected no such key beside "queue.to": the order goes to a broker, whose consumer reports the result';
      if (options[key]) context.addIssue({ code: 'custom', message, path: [key] });
    }
  });

export type StockGateOptions = z.output<typeof schema>;
export type QueueOptions = z.output<typeof queue>;
