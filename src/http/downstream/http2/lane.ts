import { performServerHandshake, type ServerOptions } from 'node:http2';
import { TLSSocket } from 'node:tls';
import type { Limits } from '../../../config/config.js';
import type { Counter, Metrics } from '../../../sdk/index.js';
import type { Connection } from '../connection.js';
import type { LaneContext, StreamLane } from '../lane-context.js';
import { Http2Connection } from './connection.js';

/** The first line of the client's preface, which no HTTP/1 request starts with. */
const PREFACE = Buffer.from('PRI * HTTP/2.0\r\n');

const LIMITS: ServerOptions = {
  // A browser sends each cookie as a field of its own.
  maxHeaderListPairs: 500,
  maxSessionInvalidFrames: 100,
  maxSessionRejectedStreams: 100,
  // In MB. It counts answers that wait to be sent, although those from the cache are shared.
  maxSessionMemory: 64,
  // An upstream's `header_size` is the limit on answers.
  maxSendHeaderBlockLength: 2 ** 21,
};

/** The least that RFC 9113 recommends. */
const MAX_STREAMS = 100;

/** Serves, through node:http2, the connections that start with HTTP/2's preface, and passes the others on. */
export class Http2Lane implements StreamLane {
  readonly #context: LaneContext;
  readonly #http1: StreamLane;
  readonly #options: ServerOptions;
  readonly #connections = new Set<Http2Connection>();
  readonly #resetLimitHits: Counter;

  constructor(context: LaneContext, http1: StreamLane, metrics: Metrics) {
    this.#context = context;
    this.#http1 = http1;
    // Node resets a stream whose head is larger. The margin lets one that is just too large get a 431.
    const maxHeaderListSize = 2 * context.dispatcher.context.limits.header_size;
    this.#options = { ...LIMITS, settings: { maxConcurrentStreams: MAX_STREAMS, maxHeaderListSize } };
    const help = 'HTTP/2 connections that were told to close because too many of their streams were reset.';
    this.#resetLimitHits = metrics.counter('sluice_http2_reset_limit_total', help, {});
    metrics.gauge('sluice_http2_connections', 'Open HTTP/2 connections.', {}, () => this.#connections.size);
  }

  adopt(connection: Connection, isNew: boolean): void {
    if (!isNew) {
      this.#http1.adopt(connection, isNew);
      return;
    }
    const socket = connection.stream;
    let first = Buffer.alloc(0);
    const onData = (bytes: Buffer) => {
      first = Buffer.concat([first, bytes]);
      const matches = first.subarray(0, PREFACE.length).equals(PREFACE.subarray(0, first.length));
      if (matches && first.length < PREFACE.length) return;
      socket.pause().off('data', onData).unshift(first);
      // Over TLS, only ALPN may choose HTTP/2.
      if (matches && (!(socket instanceof TLSSocket) || socket.alpnProtocol === 'h2')) this.#serve(connection);
      else this.#http1.adopt(connection, isNew);
    };
    socket.on('data', onData).resume();
  }

  sweep(elapsed: number, limits: Limits): void {
    for (const connection of this.#connections) {
      if (this.#context.draining) connection.goAway();
      connection.sweep(elapsed, limits);
    }
  }

  #serve(connection: Connection): void {
    const socket = connection.stream;
    if (!socket.writable) return;
    // Only a tls.Server clears this flag, and node:http2 would wait for a handshake that is over.
    if (socket instanceof TLSSocket) Object.assign(socket, { secureConnecting: false });
    const session = performServerHandshake(socket, this.#options);
    const served = new Http2Connection(session, connection, this.#context, this.#resetLimitHits);
    this.#connections.add(served);
    socket.once('close', () => this.#connections.delete(served));
  }
}
