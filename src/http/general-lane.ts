import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Exchange } from '../runtime/exchange.js';
import type { BodyStream } from '../runtime/request.js';
import { Headers, Refusal, refusal } from '../sdk/index.js';
import type { Connection } from './connection.js';
import type { Entrance, Parsed } from './entrance.js';
import { connectionOptions, HOST } from './header-rules.js';
import { ResponseClient } from './response-client.js';
import { Message, TunnelClient } from './tunnel.js';
import { partingBytes } from './wire.js';

/** node:http parses pipelined requests without waiting for their turn, so their number needs a limit. */
const MOST_PIPELINED = 2048;

const ABSOLUTE_TARGET = /^https?:\/\/([^/?#]*)\/?(.*)$/i;

const MALFORMED = refusal('bad_request', { detail: 'This is not valid HTTP.' });
const BAD_HOST = refusal('bad_request', { detail: 'There must be one valid Host header.' });
const BAD_TARGET = refusal('bad_request', { detail: 'The target must be a path.' });
const BAD_EXPECT = refusal('bad_request', { detail: 'The only expectation is 100-continue.' });
const BAD_CODING = refusal('unsupported_body', { detail: 'The only transfer coding is chunked.' });
const HEAD_TOO_LARGE = refusal('too_large', { status: 431, detail: 'The headers are too large.' });

interface Visit {
  readonly connection: Connection;
  /** Requests that were parsed and are not yet answered. */
  open: number;
  latest: IncomingMessage | undefined;
  serving: { client: ResponseClient; exchange: Exchange | undefined } | undefined;
  /** The parser has given up, and this is why. */
  broken: Refusal | undefined;
}

/** node:http, for all that the fast lane leaves. */
export class GeneralLane {
  readonly #entrance: Entrance;
  readonly #keepAlive: boolean;
  readonly #server: Server;
  readonly #visits = new WeakMap<Duplex, Visit>();

  /** Without `keepAlive` it closes after one exchange, so that the client's next one starts in the fast lane. */
  constructor(entrance: Entrance, keepAlive: boolean) {
    this.#entrance = entrance;
    this.#keepAlive = keepAlive;
    // It never listens, and keeps no time: Connection has the deadlines of both lanes.
    this.#server = createServer({
      maxHeaderSize: entrance.dispatcher.limits.header_size,
      requireHostHeader: false,
      IncomingMessage: Message,
    });
    this.#server.keepAliveTimeout = 0;
    this.#server.maxHeadersCount = 0;
    this.#server
      .on('request', (message, response) => this.#queue(message, response, 'none'))
      .on('checkContinue', (message, response) => this.#queue(message, response, 'continue'))
      .on('checkExpectation', (message, response) => this.#queue(message, response, 'other'))
      .on('upgrade', (message, _socket, early) => this.#onHandshake(message, early))
      .on('connect', (_message, socket) => this.#onBroken(socket, BAD_TARGET))
      .on('clientError', (error: NodeJS.ErrnoException, socket) => {
        if (!error.code?.startsWith('HPE_') || error.code === 'HPE_INVALID_EOF_STATE') socket.destroy();
        else this.#onBroken(socket, error.code === 'HPE_HEADER_OVERFLOW' ? HEAD_TOO_LARGE : MALFORMED);
      });
  }

  adopt(connection: Connection): void {
    const { socket } = connection;
    const visit: Visit = { connection, open: 0, latest: undefined, serving: undefined, broken: undefined };
    this.#visits.set(socket, visit);
    // Before node:http's own listener, so that an exchange knows that its client is gone when its body breaks off.
    socket.on('close', () => {
      if (visit.serving) visit.serving.exchange?.onClientLeft();
      else if (connection.phase === 'receiving') this.#entrance.dispatcher.countAborted();
    });
    this.#server.emit('connection', socket);
    // A listener also keeps node:http reading through the stream, behind the bytes that the fast lane put back.
    socket.on('data', () => visit.open === 0 && connection.enter('receiving')).resume();
  }

  #queue(message: IncomingMessage, response: ServerResponse, expects: 'none' | 'continue' | 'other'): void {
    const visit = this.#visits.get(message.socket) as Visit;
    visit.latest = message;
    if (++visit.open > MOST_PIPELINED) message.socket.destroy();
    const serve = () => {
      const { connection } = visit;
      if (!connection.socket.writable) return;
      const client = new ResponseClient(message, response, () => !this.#keepAlive || this.#entrance.draining);
      const body = bodyOf(message, connection, () => expects === 'continue' && response.writeContinue());
      const parsed = expects === 'other' ? BAD_EXPECT : parse(message, body);
      const exchange = parsed instanceof Refusal ? undefined : this.#entrance.admit(parsed, connection, client);
      visit.serving = { client, exchange };
      response.on('drain', () => exchange?.onClientDrained());
      response.prependListener('finish', () => this.#onAnswered(visit));
      if (parsed instanceof Refusal) client.send(this.#entrance.dispatcher.refuse(parsed));
      else exchange?.start();
    };
    if (response.socket) serve();
    else response.once('socket', () => process.nextTick(serve));
  }

  #onHandshake(message: IncomingMessage, early: Buffer): void {
    const visit = this.#visits.get(message.socket) as Visit;
    const { connection } = visit;
    const { socket } = connection;
    socket.pause().removeAllListeners('data').unshift(early);
    const parsed = parse(message, undefined);
    // A handshake cannot wait its turn behind other requests, since node:http has let go of the socket.
    if (visit.open++ > 0) {
      socket.destroy();
    } else if (parsed instanceof Refusal) {
      this.#refuse(connection, parsed);
    } else {
      const exchange = this.#entrance.admit(parsed, connection, new TunnelClient(connection));
      socket.on('drain', () => exchange.onClientDrained()).on('close', () => exchange.onClientLeft());
      exchange.start();
    }
  }

  #onAnswered(visit: Visit): void {
    visit.serving = undefined;
    if (--visit.open > 0) return;
    visit.connection.enter('idle');
    if (visit.broken && this.#keepAlive) this.#refuse(visit.connection, visit.broken);
  }

  #onBroken(socket: Duplex, why: Refusal): void {
    const visit = this.#visits.get(socket) as Visit;
    if (visit.broken) return;
    visit.broken = why;
    if (visit.open === 0) {
      this.#refuse(visit.connection, why);
    } else if (!visit.latest?.complete) {
      // The fault is in a body. Its exchange ends as if the client had left, and is counted there.
      const { serving, connection } = visit;
      const silent = serving?.client.started;
      serving?.exchange?.onClientLeft();
      connection.close(silent ? undefined : partingBytes(this.#entrance.dispatcher.unrouted.phrasebook.word(why)));
    }
  }

  #refuse(connection: Connection, why: Refusal): void {
    if (connection.socket.writable) connection.close(partingBytes(this.#entrance.dispatcher.refuse(why)));
  }
}

function bodyOf(message: IncomingMessage, connection: Connection, onOpen: () => void): BodyStream | undefined {
  const length = message.headers['transfer-encoding'] ? undefined : Number(message.headers['content-length'] ?? 0);
  if (length === 0) return undefined;
  const open = () => {
    onOpen();
    connection.enter('receiving');
    return message.on('end', () => connection.phase === 'receiving' && connection.enter('working'));
  };
  return { length, open };
}

function parse(message: IncomingMessage, body: BodyStream | undefined): Parsed | Refusal {
  const { method = '', url = '', httpVersion } = message;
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

  // These go before the chain runs, so that it reads only what the shop will get, and nothing that it adds can go.
  const options = connectionOptions(headers.all('connection'));
  return { method, target, lines: [...headers.filter((name) => name === 'host' || !options.has(name)).lines], body };
}
