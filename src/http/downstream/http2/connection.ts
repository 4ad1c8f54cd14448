import { constants, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { Limits } from '../../../config/config.js';
import type { Counter } from '../../../sdk/index.js';
import type { Connection } from '../connection.js';
import type { LaneContext } from '../lane-context.js';
import { Http2Request } from './request.js';

/** A browser that leaves a page resets all its open streams, so the burst allows for two such pages. */
const RESET_BURST = 200;
const RESETS_PER_SECOND = 20;

/** The heads of all open streams, in multiples of `header_size`. Compression lets a few bytes stand for a large head. */
const MAX_HEADS = 16;

const ignore = () => {};

/** One HTTP/2 connection: its open requests, its allowance of resets, and its deadlines. */
export class Http2Connection {
  readonly #session: ServerHttp2Session;
  readonly #connection: Connection;
  readonly #context: LaneContext;
  readonly #resetLimitHits: Counter;
  readonly #requests = new Set<Http2Request>();
  #headBytes = 0;
  #resetsLeft = RESET_BURST;
  /** Milliseconds without a request. Pings and settings do not count. */
  #idle = 0;

  constructor(session: ServerHttp2Session, connection: Connection, context: LaneContext, resetLimitHits: Counter) {
    this.#session = session;
    this.#connection = connection;
    this.#context = context;
    this.#resetLimitHits = resetLimitHits;
    // The deadlines are this class's until Node has written the session's last byte.
    connection.enter('working');
    connection.stream.once('finish', () => connection.enter('closing'));
    session.on('error', ignore);
    session.on('stream', (stream: ServerHttp2Stream, _headers: unknown, _flags: number, fields: string[] = []) =>
      this.#serve(stream, fields),
    );
  }

  /** Sends GOAWAY. Open requests are answered, and the client learns that later ones were not started. */
  goAway(): void {
    const session = this.#session;
    if (session.closed || session.destroyed) return;
    const before = this.#output;
    session.close();
    // Node does not report a session that nghttp2 has ended for a protocol error. Only such a one queues no GOAWAY.
    if (!session.destroyed && this.#output === before) session.destroy();
  }

  sweep(elapsed: number, { request_time, idle_time }: Limits): void {
    this.#resetsLeft = Math.min(RESET_BURST, this.#resetsLeft + (elapsed / 1000) * RESETS_PER_SECOND);
    for (const request of this.#requests) request.sweep(elapsed, request_time);
    if (this.#requests.size > 0) return;
    if (this.#idle >= idle_time + request_time) this.#connection.socket.destroy();
    else if (this.#idle >= idle_time) this.goAway();
    this.#idle += elapsed;
  }

  /** It changes when a frame is queued or written. */
  get #output(): string {
    return `${this.#session.state.outboundQueueSize} ${this.#connection.stream.bytesWritten}`;
  }

  #serve(stream: ServerHttp2Stream, fields: string[]): void {
    const request = new Http2Request(stream, this.#connection, this.#context);
    const size = fields.reduce((sum, text) => sum + text.length, 0);
    this.#headBytes += size;
    this.#idle = 0;
    this.#requests.add(request);
    stream.on('error', ignore).on('aborted', () => request.leave());
    stream.on('close', () => {
      this.#headBytes -= size;
      this.#requests.delete(request);
      request.leave();
      if (!request.isAnswered) this.#countReset();
    });
    if (stream.closed) return;
    if (this.#headBytes <= MAX_HEADS * this.#context.dispatcher.context.limits.header_size) request.receive(fields);
    else stream.close(constants.NGHTTP2_REFUSED_STREAM);
  }

  /** It counts whichever side sent the reset, since a client can provoke one with a faulty frame. */
  #countReset(): void {
    if (--this.#resetsLeft >= 0 || this.#session.closed || this.#session.destroyed) return;
    this.#resetLimitHits.add(1);
    this.goAway();
  }
}
