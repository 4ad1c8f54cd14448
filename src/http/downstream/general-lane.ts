import { createServer, type Server, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Exchange } from '../../pipeline/exchange.js';
import { Headers, Refusal, refusal } from '../../sdk/index.js';
import { connectionOptions, HOST } from '../header-rules.js';
import type { Connection } from './connection.js';
import { type BodyEvents, IncomingBody } from './incoming-body.js';
import type { LaneContext, ParsedRequest } from './lane-context.js';
import { LaneMessage } from './message.js';
import { ParserFeed } from './parser-feed.js';
import { BAD_EXPECT, BAD_HOST, BAD_TARGET, HEAD_TOO_LARGE, MALFORMED } from './request-rules.js';
import { ResponseClient } from './response-client.js';
import { TunnelClient } from './tunnel.js';
import { encodeLastReply } from './wire.js';

const ABSOLUTE_TARGET = /^https?:\/\/([^/?#]*)\/?(.*)$/i;

const BAD_CODING = refusal('unsupported_body', { detail: 'The only transfer coding is chunked.' });

interface LaneConnection {
  readonly connection: Connection;
  readonly feed: ParserFeed;
  serving: { client: ResponseClient | undefined; exchange: Exchange | undefined } | undefined;
}

/** Serves, through node:http, every request that the fast lane does not take. */
export class GeneralLane {
  readonly #context: LaneContext;
  readonly #keepAlive: boolean;
  readonly #server: Server<typeof LaneMessage>;
  readonly #states = new WeakMap<Duplex, LaneConnection>();

  /** Without `keepAlive` it closes after one exchange, so that the client's next one starts in the fast lane. */
  constructor(context: LaneContext, keepAlive: boolean) {
    this.#context = context;
    this.#keepAlive = keepAlive;
    // This server never listens, and sets no timeouts: `Connection` enforces the deadlines of both lanes.
    this.#server = createServer({
      maxHeaderSize: context.dispatcher.context.limits.header_size,
      requireHostHeader: false,
      IncomingMessage: LaneMessage,
    });
    this.#server.keepAliveTimeout = 0;
    this.#server.maxHeadersCount = 0;
    this.#server
      .on('request', (message, response) => this.#serve(message, response, 'none'))
      .on('checkContinue', (message, response) => this.#serve(message, response, 'continue'))
      .on('checkExpectation', (message, response) => this.#serve(message, response, 'other'))
      .on('upgrade', (message) => this.#onHandshake(message))
      .on('connect', (_message, socket) => this.#onProtocolError(socket, BAD_TARGET))
      .on('clientError', (error: NodeJS.ErrnoException, socket) => {
        if (!error.code?.startsWith('HPE_') || error.code === 'HPE_INVALID_EOF_STATE') socket.destroy();
        else this.#onProtocolError(socket, error.code === 'HPE_HEADER_OVERFLOW' ? HEAD_TOO_LARGE : MALFORMED);
      });
  }

  adopt(connection: Connection): void {
    const socket = connection.stream;
    const feed = new ParserFeed(connection);
    const state: LaneConnection = { connection, feed, serving: undefined };
    this.#states.set(feed, state);
    socket.on('close', () => {
      if (state.serving) leave(state);
      else if (connection.phase === 'receiving') this.#context.dispatcher.countAborted();
      feed.destroy();
    });
    this.#server.emit('connection', feed);
    socket.resume();
  }

  #serve(message: LaneMessage, response: ServerResponse, expects: 'none' | 'continue' | 'other'): void {
    const state = this.#states.get(message.socket) as LaneConnection;
    const { connection, feed } = state;
    feed.message = message;
    message.body = bodyOf(message, {
      onOpen() {
        if (expects === 'continue') response.writeContinue();
        if (!message.complete) connection.enter('receiving');
      },
      onRead: () => feed.feed(),
    });
    if (!connection.stream.writable) return;
    const client = new ResponseClient(message, response, () => !this.#keepAlive || this.#context.draining);
    const parsed = expects === 'other' ? BAD_EXPECT : parse(message);
    const exchange = parsed instanceof Refusal ? undefined : this.#context.admit(parsed, connection, client);
    state.serving = { client, exchange };
    response.on('drain', () => exchange?.onClientDrained());
    // After node:http's own listener, which closes the connection if this answer is its last.
    response.on('finish', () => {
      state.serving = undefined;
      message.body?.breakOff();
      feed.next();
    });
    if (parsed instanceof Refusal) client.send(this.#context.dispatcher.refuse(parsed));
    else exchange?.start();
  }

  #onHandshake(message: LaneMessage): void {
    const state = this.#states.get(message.socket) as LaneConnection;
    const { connection, feed } = state;
    feed.stop();
    const parsed = parse(message);
    if (parsed instanceof Refusal) {
      this.#refuse(connection, parsed);
    } else {
      const exchange = this.#context.admit(parsed, connection, new TunnelClient(connection));
      state.serving = { client: undefined, exchange };
      connection.stream.on('drain', () => exchange.onClientDrained());
      exchange.start();
    }
  }

  #onProtocolError(socket: Duplex, cause: Refusal): void {
    const state = this.#states.get(socket) as LaneConnection;
    const { serving, connection } = state;
    if (!serving) {
      this.#refuse(connection, cause);
      return;
    }
    // The fault is in a body. Its exchange ends as if the client had left, and is counted there.
    const hasResponded = serving.client?.started;
    leave(state);
    connection.close(
      hasResponded ? undefined : encodeLastReply(this.#context.dispatcher.render(cause, serving.exchange)),
    );
  }

  #refuse(connection: Connection, cause: Refusal): void {
    if (connection.stream.writable) connection.close(encodeLastReply(this.#context.dispatcher.refuse(cause)));
  }
}

/** In this order, so that an exchange knows that its client is gone when its body breaks off. */
function leave({ serving, feed }: LaneConnection): void {
  serving?.exchange?.onClientLeft();
  if (!feed.message?.complete) feed.message?.body?.breakOff();
}

function bodyOf({ headers }: LaneMessage, events: BodyEvents): IncomingBody | undefined {
  const length = headers['transfer-encoding'] ? undefined : Number(headers['content-length'] ?? 0);
  return length === 0 ? undefined : new IncomingBody(length, events);
}

function parse(message: LaneMessage): ParsedRequest | Refusal {
  const { method = '', url = '', httpVersion, body } = message;
  if (httpVersion !== '1.1' && httpVersion !== '1.0') return MALFORMED;
  const headers = Headers.parsed(message.rawHeaders);
  const codings = headers.all('transfer-encoding');
  if (codings.length > 0 && codings.join().toLowerCase() !== 'chunked') return BAD_CODING;

  const [, authority, rest] = ABSOLUTE_TARGET.exec(url) ?? [];
  const target = authority === undefined ? url : `/${rest}`;
  if (!target.startsWith('/')) return BAD_TARGET;
  const hosts = authority === undefined ? headers.all('host') : [authority];
  if (hosts.length > 1 || !(hosts[0] === undefined ? httpVersion === '1.0' : HOST.test(hosts[0]))) return BAD_HOST;
  if (authority !== undefined) headers.set('Host', authority);

  // Drop what Connection names before the chain runs: steps see only what the shop gets, and their own headers stay.
  const options = connectionOptions(headers.all('connection'));
  const lines = [...headers.filter((name) => name === 'host' || !options.has(name)).lines];
  return { method, target, lines, body, version: httpVersion };
}
