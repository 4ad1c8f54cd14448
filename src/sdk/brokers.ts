import { z } from 'zod';
import { ENCODE_PASSWORD, hasValidCredentials, oneOrMore, parsed } from './values.js';

// RabbitMQ and Kafka, behind one interface. The options are plain data, so they can be compared.

/** `on`, `off` or a map. The files are named relative to the config, and are read for each new connection. */
const brokerTls = () => {
  const text = z.string().min(1, 'expected some text').optional();
  const keys = z
    .strictObject({ ca: text, cert: text, key: text, servername: text })
    .refine(({ cert, key }) => !cert === !key, 'expected "cert" and "key" together');
  return z.preprocess((value) => (value === true ? {} : value || undefined), keys.optional()).optional();
};

const EXPECTED_AMQP_URL = 'a URL such as amqp://user:password@host:5672/vhost, without a query';

const amqpUrl = () =>
  z
    .string(`expected ${EXPECTED_AMQP_URL}`)
    .refine(hasValidCredentials, ENCODE_PASSWORD)
    .pipe(
      parsed(EXPECTED_AMQP_URL, (written) => {
        const url = URL.parse(written);
        const isPlain =
          url &&
          /^amqps?:$/.test(url.protocol) &&
          /^(?:[\w.-]+|\[.+\])$/.test(url.hostname) &&
          /^(?:\/[^/]*|\/\/)?$/.test(url.pathname) &&
          !url.search &&
          !url.hash;
        // A password was checked above. This is for a virtual host.
        return isPlain && hasValidCredentials(`${url.pathname.replaceAll('/', '')}@`) ? url.href : undefined;
      }),
    );

/** AMQP allows 255 bytes. */
export const amqpName = () =>
  parsed('a name of 1 to 255 bytes', (name) => (name && Buffer.byteLength(name) <= 255 ? name : undefined));

export const kafkaName = () =>
  parsed('a name of up to 249 letters, digits, ".", "-" and "_"', (name) =>
    /^(?!\.\.?$)[\w.-]{1,249}$/.test(name) ? name : undefined,
  );

const kafkaAddress = () =>
  parsed('an address such as kafka.internal:9092', (address) => {
    const port = Number(/^[\w.-]+:(\d{1,5})$/.exec(address)?.[1]);
    return port >= 1 && port <= 65535 ? address : undefined;
  });

const splitAtCommas = (value: unknown) =>
  typeof value === 'string' && value.includes(',') ? value.split(',').filter((part) => part.trim()) : value;

const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;

const sasl = () =>
  z.strictObject({
    mechanism: parsed('plain, scram-sha-256 or scram-sha-512', (name) =>
      MECHANISMS.find((known) => known === name.toLowerCase()),
    ).prefault('plain'),
    username: z.string().min(1, 'expected some text'),
    password: z.string().min(1, 'expected some text'),
  });

/** The keys of `amqp:`, to spread into a `z.strictObject` beside keys of your own. */
export const amqpKeys = () => ({ url: amqpUrl(), exchange: amqpName(), tls: brokerTls() });

/** The keys of `kafka:`, likewise. */
export const kafkaKeys = () => ({
  // Kafka's own tools take the list in one string, so that is what a variable will hold.
  brokers: z.preprocess(splitAtCommas, oneOrMore(kafkaAddress())),
  topic: kafkaName(),
  tls: brokerTls(),
  sasl: sasl().optional(),
});

export type AmqpOptions = z.output<z.ZodObject<ReturnType<typeof amqpKeys>>>;
export type KafkaOptions = z.output<z.ZodObject<ReturnType<typeof kafkaKeys>>>;

/** A broker, and the exchange or topic on it. Other keys in the options are ignored. */
export type BrokerTarget = { readonly amqp: AmqpOptions } | { readonly kafka: KafkaOptions };

/** A message with a JSON body. */
export interface BrokerMessage {
  /** AMQP's `message_id` and `correlation_id`, or the header `id` in Kafka. */
  readonly id: string;
  /** AMQP's routing key and `type`, or the header `type` in Kafka. */
  readonly type: string;
  /** Kafka's key, which picks the partition. Messages with one key arrive in the order in which they were published. */
  readonly key: string;
  readonly body: Buffer | string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Where to answer: AMQP's `reply_to`, or the header `reply_to` in Kafka. */
  readonly replyTo?: string;
  /** The time by `Host.clock` after which it is not written to the connection. */
  readonly sendBy?: number;
}

export type PublishResult =
  | { readonly outcome: 'confirmed' }
  /** No consumer will ever get it. `cause` is a sentence for the log, without credentials. */
  | { readonly outcome: 'unsent'; readonly reason: UnsentReason; readonly cause: string }
  /** It was written, and a consumer may get it, now or much later. */
  | { readonly outcome: 'unknown'; readonly cause: string };

/**
 * `unavailable`: the broker is unreachable, blocks publishers, or is too far behind. `late`: `sendBy` had passed.
 * `unroutable`: no queue is bound for its type. `too_large`: the broker will never take it.
 */
export type UnsentReason = 'unavailable' | 'late' | 'unroutable' | 'too_large';

/** It connects on first use, and again after a failure, with backoff. It logs each outage and its cause. */
export interface Publisher {
  /** Connects if need be, and says whether the broker takes messages now. It never rejects, and takes at most 5 s. */
  ready(): Promise<boolean>;
  /**
   * Writes each message at most once, and gives the results in the same order. It never rejects. It waits as `ready`
   * does, and then for at most `timeout` milliseconds, 10 s by default.
   */
  publish(messages: readonly BrokerMessage[], options?: { timeout?: number }): Promise<PublishResult[]>;
}

export interface ReceivedMessage {
  /** AMQP's `correlation_id`, or Kafka's key. */
  readonly key: string | undefined;
  readonly body: Buffer;
}

/** Resolving acknowledges the message. After a rejection it is offered again, so resolve for one that is invalid. */
export type MessageHandler = (message: ReceivedMessage) => Promise<void>;

/** All gateways share the messages of a queue or topic. Each is delivered at least once, to any one of the handlers. */
export interface Consumer {
  /** Handles messages, through outages, until `signal` is aborted. It never rejects. Call it in `host.background`. */
  run(handler: MessageHandler, signal: AbortSignal): Promise<void>;
}

/** The keys that lead from the plugin's options to one of them, as in `['queue', 'to', 'amqp']`. */
type OptionPath = readonly (string | number)[];

/**
 * Call these in `create`. Steps with equal options share a connection, and a reload keeps it. `sluice check --connect`
 * tries each, and reports a failure at the line that `at` names.
 */
export interface Brokers {
  /** `at` leads to the `amqp` or `kafka` map. */
  publisher(target: BrokerTarget, at: OptionPath): Publisher;
  /** `from` is a queue or topic on the target's broker, and `at` leads to it. */
  consumer(target: BrokerTarget, from: string, at: OptionPath): Consumer;
}
