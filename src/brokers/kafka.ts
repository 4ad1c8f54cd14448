// The only module that knows kafkajs.
import { randomInt } from 'node:crypto';
import { createRequire } from 'node:module';
import { connect, isIP, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls, TLSSocket } from 'node:tls';
import kafkajs, { type EachBatchPayload, type ISocketFactory, type Kafka } from 'kafkajs';
import type { BrokerMessage, KafkaOptions, PublishResult } from '../sdk/index.js';
import {
  type BrokerDriver,
  BrokerError,
  type BrokerReceiver,
  type BrokerSender,
  CONFIRMED,
  HANDLER_RETRY_MS,
  PREFETCH,
  type ReceiverListener,
  type SenderListener,
  unknown,
  unsent,
} from './driver.js';
import { explainSocketError, RESET_IN_TLS_HANDSHAKE, readTls } from './network.js';

/** Short enough that a second address is tried within the time for connecting. */
const SOCKET_TIMEOUT_MS = 2000;
const REQUEST_TIMEOUT_MS = 15_000;
const KEEP_ALIVE_MS = 30_000;
const QUICK_RETRIES = { initialRetryTime: 20, maxRetryTime: 200 };
/** When a consumer dies, its partitions go to the others after `sessionTimeout`. Kafka's default minimum is 6 s. */
const GROUP_TIMES = { sessionTimeout: 7000, heartbeatInterval: 1500, rebalanceTimeout: 10_000, maxWaitTimeInMs: 500 };
const MAX_FETCH_BYTES = 2 ** 20;
const [PRODUCE_REQUEST, ALL_REPLICAS] = [0, -1];

// kafkajs 2.2.4 looks at each connection's queue of requests every millisecond, for ever, even while it is empty.
const requestQueue = createRequire(import.meta.url)('kafkajs/src/network/requestQueue').prototype;
const scheduleCheck: () => void = requestQueue.scheduleCheckPendingRequests;
requestQueue.scheduleCheckPendingRequests = function (this: { pending: unknown[] }) {
  if (this.pending.length > 0) scheduleCheck.call(this);
};

type KafkaError = Error & { type?: string; broker?: string };

/** kafkajs wraps an error in one or two that say only that it has given up. */
const innermost = (error: unknown): KafkaError =>
  error instanceof Error && error.cause instanceof Error ? innermost(error.cause) : (error as KafkaError);

const recordOf = ({ id, type, key, body, headers, replyTo }: BrokerMessage) => ({
  key,
  value: body,
  headers: { ...headers, id, type, ...(replyTo && { reply_to: replyTo }) },
});

/** Shows `allows` the kind of each request as it is written. One that is not allowed ends the connection. */
function guardWrites(socket: Socket, allows: (apiKey: number) => boolean): void {
  const write = socket.write.bind(socket);
  socket.write = (request: Buffer) => {
    if (allows(request.readInt16BE(4))) return write(request);
    socket.destroy(new Error('it was too slow to connect or to name its leaders'));
    return false;
  };
}

/** Kafka, through kafkajs. It creates no topic. */
export class KafkaDriver implements BrokerDriver {
  readonly #options: KafkaOptions;
  readonly #folder: string;

  constructor(options: KafkaOptions, folder: string) {
    this.#options = options;
    this.#folder = folder;
  }

  async openSender({ onLost }: SenderListener, signal: AbortSignal): Promise<BrokerSender> {
    const { topic } = this.#options;
    let isOpen = false;
    /** The batch that is being sent, and the kinds of request that have been written for it. */
    let current: { mayWrite: () => boolean; written: number[] } | undefined;
    const allows = (apiKey: number) => {
      if (apiKey === PRODUCE_REQUEST && !current?.mayWrite()) return false;
      current?.written.push(apiKey);
      return true;
    };
    const producer = this.#client(signal, (socket) => {
      guardWrites(socket, allows);
      socket.once('close', () => isOpen && onLost());
    }).producer({
      allowAutoTopicCreation: false,
      // The partitioner of Kafka's own Java client.
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      retry: { retries: 0 },
    });
    await this.#explaining(undefined, async () => {
      await producer.connect();
      // This only asks for the topic's partitions.
      await producer.send({ topic, messages: [] });
    });
    isOpen = true;

    const send: BrokerSender['send'] = async (batch, mayWrite) => {
      const written: number[] = [];
      current = { mayWrite, written };
      const result = await producer
        .send({ topic, messages: batch.map(recordOf), acks: ALL_REPLICAS, timeout: REQUEST_TIMEOUT_MS })
        .then(
          () => CONFIRMED,
          (error) => this.#resultOf(innermost(error), batch.length, written),
        );
      current = undefined;
      return batch.map(() => result);
    };
    return { send, close: () => producer.disconnect() };
  }

  async openReceiver(
    topic: string,
    { deliver, onLost }: ReceiverListener,
    signal: AbortSignal,
  ): Promise<BrokerReceiver> {
    const consumer = this.#client(signal).consumer({
      groupId: `sluice.${topic}`,
      ...GROUP_TIMES,
      maxBytes: MAX_FETCH_BYTES,
      allowAutoTopicCreation: false,
      retry: { ...QUICK_RETRIES, retries: 5, restartOnFailure: async () => false },
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => onLost(this.#explain(payload.error, topic)));

    async function eachBatch({ batch: { messages }, resolveOffset, heartbeat, isRunning }: EachBatchPayload) {
      for (let start = 0; start < messages.length; start += PREFETCH) {
        const part = messages.slice(start, start + PREFETCH);
        let left = part.map(({ key, value }) => ({ key: key?.toString(), body: value ?? Buffer.alloc(0) }));
        for (;;) {
          const handled = await Promise.all(left.map(deliver));
          left = left.filter((_message, index) => !handled[index]);
          if (left.length === 0) break;
          if (!isRunning()) return;
          await heartbeat();
          await sleep(HANDLER_RETRY_MS, undefined, { signal });
        }
        for (const { offset } of part) resolveOffset(offset);
        await heartbeat();
      }
    }
    await this.#explaining(topic, async () => {
      await consumer.connect();
      await consumer.subscribe({ topic, fromBeginning: true });
    });
    // Joining the group waits for its other members, which can take longer than connecting may.
    consumer.run({ eachBatch, eachBatchAutoResolve: false }).catch((error) => onLost(this.#explain(error, topic)));
    return { close: () => consumer.disconnect() };
  }

  inspect(from: string | undefined, signal: AbortSignal): Promise<string> {
    const topic = from ?? this.#options.topic;
    const admin = this.#client(signal).admin({ retry: { retries: 0 } });
    return this.#explaining(from, async () => {
      await admin.connect();
      // This asks each partition's leader, at the address that the cluster advertises.
      const { length } = await admin.fetchTopicOffsets(topic);
      await admin.disconnect();
      return `Kafka has the topic "${topic}", and ${length === 1 ? 'its partition answers' : `its ${length} partitions answer`}`;
    });
  }

  #client(signal: AbortSignal, onSocket?: (socket: Socket) => void): Kafka {
    const { brokers, tls, sasl } = this.#options;
    const secure = tls && readTls(tls, this.#folder);
    const socketFactory: ISocketFactory = ({ host, port, onConnect }) => {
      signal.throwIfAborted();
      const address = { host, port, signal };
      const socket = secure
        ? connectTls({ ...address, servername: isIP(host) ? undefined : host, ...secure }, onConnect)
        : connect(address, onConnect);
      socket.once('error', (error: NodeJS.ErrnoException) => {
        const isHandshaking = socket instanceof TLSSocket && !socket.authorized;
        if (isHandshaking && error.code === 'ECONNRESET') error.message = RESET_IN_TLS_HANDSHAKE;
      });
      onSocket?.(socket);
      return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    };
    // Each attempt begins at another address, so that dead ones cannot use up the time of them all.
    const first = randomInt(brokers.length);
    return new kafkajs.Kafka({
      clientId: 'sluice',
      brokers: [...brokers.slice(first), ...brokers.slice(0, first)],
      // kafkajs writes to the object that it is given.
      sasl: sasl && ({ ...sasl } as kafkajs.SASLOptions),
      socketFactory,
      connectionTimeout: SOCKET_TIMEOUT_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      retry: { ...QUICK_RETRIES, retries: brokers.length - 1 },
      logLevel: kafkajs.logLevel.NOTHING,
      logCreator: () => () => {},
    });
  }

  /** A batch fails as a whole, though some of its partitions may have stored their part. */
  #resultOf(error: KafkaError, size: number, written: number[]): PublishResult {
    const { message } = this.#explain(error);
    if (!written.includes(PRODUCE_REQUEST)) return unsent('unavailable', message);
    if (size > 1) return unknown(message);
    if (error.type === 'MESSAGE_TOO_LARGE') return unsent('too_large', message);
    // A refusal of access could also be the answer to a later request for metadata.
    const wasForbidden = error.type === 'TOPIC_AUTHORIZATION_FAILED' && written.at(-1) === PRODUCE_REQUEST;
    return wasForbidden || error.type === 'NOT_ENOUGH_REPLICAS' ? unsent('unavailable', message) : unknown(message);
  }

  #explaining<T>(from: string | undefined, work: () => Promise<T>): Promise<T> {
    return work().catch((error) => Promise.reject(this.#explain(error, from)));
  }

  #explain(wrapped: unknown, from?: string): BrokerError {
    const error = innermost(wrapped);
    const { brokers, topic, tls, sasl } = this.#options;
    const isAdvertised = error.broker !== undefined && !brokers.includes(error.broker);
    const address = isAdvertised ? `${error.broker} (which the cluster advertises)` : (error.broker ?? 'Kafka');
    const [subject, option] = [`topic "${from ?? topic}"`, from ? 'from' : 'topic'];
    const unset = [!tls && '"tls"', !sasl && '"sasl"'].filter(Boolean).join(' or ');
    const causes: [pattern: RegExp, option: string, cause: string][] = [
      [/UNKNOWN_TOPIC_OR_PARTITION/, option, `Kafka has no ${subject}; create it first`],
      [/TOPIC_AUTHORIZATION_FAILED/, option, `Kafka does not let this client use the ${subject}`],
      [/GROUP_AUTHORIZATION_FAILED/, option, `Kafka does not let this client use the group "sluice.${from}"`],
      [/NOT_ENOUGH_REPLICAS/, option, `the ${subject} has fewer replicas in sync than its min.insync.replicas`],
      [/MESSAGE_TOO_LARGE/, option, `a batch is larger than the max.message.bytes of the ${subject}`],
      [/compression not implemented/, option, `the ${subject} is compressed with something other than gzip`],
      [/UNSUPPORTED_SASL|mechanism is not supported/, 'sasl', `Kafka does not offer the mechanism ${sasl?.mechanism}`],
      [/SASLAuthenticationError/, 'sasl', `Kafka refused the user "${sasl?.username}" or its password`],
      [/ILLEGAL_SASL_STATE|ServerDoesNotSupportApiKey/, 'sasl', 'Kafka does not use SASL on this port'],
      [/RequestTimeoutError/, 'brokers', `${address} does not answer`],
      [
        /ConnectionClosed|ECONNRESET|EPIPE/,
        'brokers',
        `${address} closed the connection${unset && `; does it need ${unset}?`}`,
      ],
    ];
    const match = causes.find(([pattern]) => pattern.test(`${error.name} ${error.type} ${error.message}`));
    const [, at, cause] = match ?? [undefined, 'brokers', `${address}: ${error.message}`];
    return explainSocketError(error, address, 'brokers') ?? new BrokerError(cause, at);
  }
}
