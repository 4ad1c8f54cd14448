import { setTimeout as sleep } from 'node:timers/promises';
import { type ChannelModel, type ConfirmChannel, connect, IllegalOperationError, type Message } from 'amqplib';
import { messageOf } from '../lib/errors.js';
import type { AmqpOptions, BrokerMessage, PublishResult } from '../sdk/index.js';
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

/** A broker that has gone silent is noticed after two or three of these. */
const HEARTBEAT_SECONDS = 5;
const [ACCESS_REFUSED, NOT_FOUND] = [403, 404];
const BASIC_PUBLISH = { classId: 60, methodId: 40 };

/** What amqplib adds to an error with which the broker closed a channel. */
type ChannelError = Error & { code?: number; classId?: number; methodId?: number };

function parseUrl({ url, tls }: AmqpOptions) {
  const { protocol, hostname, port: written, username, password, pathname } = new URL(url);
  const isSecure = protocol === 'amqps:' || tls !== undefined;
  const port = Number(written || (isSecure ? 5671 : 5672));
  return {
    protocol: isSecure ? 'amqps' : 'amqp',
    hostname: hostname.replace(/^\[|\]$/g, ''),
    port,
    address: `${hostname}:${port}`,
    username: decodeURIComponent(username || 'guest'),
    password: decodeURIComponent(username ? password : password || 'guest'),
    /** amqplib decodes this itself. */
    vhost: pathname.slice(1) || '/',
    heartbeat: HEARTBEAT_SECONDS,
  };
}

/** Which message closed the channel by its size, or -1. The error gives that size. */
function indexOfTooLarge(batch: readonly BrokerMessage[], { message }: ChannelError): number {
  const size = Number(/message size (\d+) is larger than/.exec(message)?.[1]);
  return size ? batch.findIndex(({ body }) => Buffer.byteLength(body) === size) : -1;
}

/** RabbitMQ, through amqplib. It declares nothing. */
export class AmqpDriver implements BrokerDriver {
  readonly #options: AmqpOptions;
  readonly #folder: string;
  readonly #server: ReturnType<typeof parseUrl>;

  constructor(options: AmqpOptions, folder: string) {
    this.#options = options;
    this.#folder = folder;
    this.#server = parseUrl(options);
  }

  openSender({ onBlocked, onLost }: SenderListener, signal: AbortSignal): Promise<BrokerSender> {
    const { exchange } = this.#options;
    return this.#open(undefined, signal, async (connection, channel, failure) => {
      await channel.checkExchange(exchange);
      connection.on('blocked', (reason) => onBlocked(`${this.#server.address} blocks publishers: ${reason}`));
      connection.on('unblocked', () => onBlocked(undefined));
      channel.on('close', onLost);
      return {
        send: (batch) => this.#send(channel, batch, failure),
        close: () => connection.close(),
      };
    });
  }

  openReceiver(queue: string, { deliver, onLost }: ReceiverListener, signal: AbortSignal): Promise<BrokerReceiver> {
    return this.#open(queue, signal, async (connection, channel, failure) => {
      const handle = async (message: Message) => {
        // It is retried here and not given back, because a quorum queue drops what has been given back 20 times.
        while (!(await deliver({ key: message.properties.correlationId, body: message.content }))) {
          await sleep(HANDLER_RETRY_MS, undefined, { signal });
        }
        channel.ack(message);
      };
      await channel.prefetch(PREFETCH);
      await channel.consume(queue, (message) => {
        // `handle` rejects only if the connection has ended, and the broker then delivers the message again.
        if (message) handle(message).catch(() => {});
        else onLost(new BrokerError(`the queue "${queue}" was deleted, or its node has stopped`, 'from'));
      });
      channel.on('close', () => setImmediate(() => onLost(this.#explain(failure(), queue))));
      // Closing the channel first lets the last acknowledgements out.
      return { close: () => channel.close().then(() => connection.close()) };
    });
  }

  inspect(queue: string | undefined, signal: AbortSignal): Promise<string> {
    return this.#open(queue, signal, async (connection, channel) => {
      await (queue ? channel.checkQueue(queue) : channel.checkExchange(this.#options.exchange));
      const { product, version } = connection.connection.serverProperties;
      await connection.close();
      return `${product} ${version} at ${this.#server.address} has the ${this.#subject(queue)}`;
    });
  }

  /** `failure` gives the error that ended the channel or the connection. */
  async #open<T>(
    queue: string | undefined,
    signal: AbortSignal,
    use: (connection: ChannelModel, channel: ConfirmChannel, failure: () => ChannelError) => Promise<T>,
  ): Promise<T> {
    const { tls } = this.#options;
    const clientProperties = { connection_name: 'sluice' };
    const socket = { ...(tls && readTls(tls, this.#folder)), signal, noDelay: true, clientProperties };
    let failure: Error | undefined;
    const onError = (error: Error | undefined) => {
      failure ??= error;
    };
    try {
      const connection = await connect(this.#server, socket).catch((error: NodeJS.ErrnoException) => {
        // A server that speaks something else may reset the connection, where amqplib expects it to be closed.
        if (error.syscall === undefined || !/ECONNRESET|EPIPE/.test(error.message)) throw error;
        throw new Error(this.#server.protocol === 'amqps' ? RESET_IN_TLS_HANDSHAKE : 'reset during opening handshake');
      });
      const channel = await connection.on('error', onError).on('close', onError).createConfirmChannel();
      return await use(connection, channel.on('error', onError), () => failure ?? new Error('Unexpected close'));
    } catch (error) {
      throw this.#explain(failure ?? (error as Error), queue);
    }
  }

  async #send(channel: ConfirmChannel, batch: readonly BrokerMessage[], failure: () => ChannelError) {
    const { exchange } = this.#options;
    // The broker returns a message that no queue takes, and then confirms it.
    const returned = new Set<string>();
    const onReturn = ({ fields, properties }: Message) => returned.add(`${fields.routingKey} ${properties.messageId}`);
    channel.on('return', onReturn);

    const publish = ({ id, type, body, headers, replyTo }: BrokerMessage) =>
      new Promise<Error | null>((resolve) => {
        const content = typeof body === 'string' ? Buffer.from(body) : body;
        const names = { messageId: id, correlationId: id, type, replyTo, contentType: 'application/json' };
        channel.publish(exchange, type, content, { ...names, headers, persistent: true, mandatory: true }, resolve);
      });
    const resultOf = async (message: BrokerMessage, index: number): Promise<PublishResult> => {
      let error: Error | null;
      try {
        error = await publish(message);
      } catch (error) {
        if (error instanceof IllegalOperationError) return unsent('unavailable', this.#explain(failure()).message);
        return unsent('too_large', `the message's headers do not fit in an AMQP frame (${messageOf(error)})`);
      }
      if (returned.delete(`${message.type} ${message.id}`)) {
        return unsent('unroutable', `no queue is bound to the exchange "${exchange}" for "${message.type}"`);
      }
      if (!error) return CONFIRMED;
      // A queue that is full refuses a message that the other queues still take.
      if (/nacked/.test(error.message)) return unknown(`a queue of the exchange "${exchange}" is full, or has failed`);
      const { classId, methodId } = failure();
      const cause = this.#explain(failure()).message;
      // The broker drops all messages after one that it refuses.
      const tooLarge = indexOfTooLarge(batch, failure());
      if (tooLarge === index) return unsent('too_large', "the message is larger than RabbitMQ's max_message_size");
      if (tooLarge >= 0 && tooLarge < index) return unsent('unavailable', cause);
      // It does not say which it has refused for another reason, but the last one is among those that it dropped.
      const wasRefused = classId === BASIC_PUBLISH.classId && methodId === BASIC_PUBLISH.methodId;
      return wasRefused && index === batch.length - 1 ? unsent('unavailable', cause) : unknown(cause);
    };
    const results = await Promise.all(batch.map(resultOf));
    channel.off('return', onReturn);
    return results;
  }

  #subject(queue: string | undefined): string {
    return queue ? `queue "${queue}"` : `exchange "${this.#options.exchange}"`;
  }

  #explain(error: ChannelError, queue?: string): BrokerError {
    const { address, username, protocol } = this.#server;
    const vhost = `the virtual host "${decodeURIComponent(this.#server.vhost)}"`;
    const [subject, option] = [this.#subject(queue), queue ? 'from' : 'exchange'];
    const { code, message } = error;
    if (code === NOT_FOUND) return new BrokerError(`${vhost} has no ${subject}; declare it first`, option);
    if (code === ACCESS_REFUSED) return new BrokerError(`the user "${username}" may not use the ${subject}`, option);

    const tlsHint = protocol === 'amqp' ? '; if it expects TLS, write amqps://' : '';
    const causes: [RegExp, string][] = [
      [/ACCESS.REFUSED/, `${address} refused the user "${username}" or its password`],
      [/Expected ConnectionOpenOk/, `${address} does not have ${vhost}, or the user "${username}" may not use it`],
      [/during opening handshake|frame/i, `${address} does not answer in AMQP 0-9-1${tlsHint}`],
      [/Heartbeat timeout/, `${address} has stopped answering`],
      [/Unexpected close|ECONNRESET|EPIPE|CONNECTION.FORCED/, `${address} closed the connection`],
    ];
    const cause = causes.find(([pattern]) => pattern.test(message))?.[1] ?? `${address}: ${message}`;
    return explainSocketError(error, address, 'url') ?? new BrokerError(cause, 'url');
  }
}
