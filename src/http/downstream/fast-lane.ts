import type { Exchange } from '../../pipeline/exchange.js';
import { type Client, isBodiless } from '../../pipeline/transport.js';
import type { ReadonlyHeaders, Reply } from '../../sdk/index.js';
import { type Batched, batch } from '../batch.js';
import { WriteBuffer } from '../write-buffer.js';
import type { ClientSocket, SocketReader } from './client-socket.js';
import type { Connection } from './connection.js';
import type { LaneContext, StreamLane } from './lane-context.js';
import { Recogniser } from './recogniser.js';
import { CHUNKED, encodeReply, headText, lengthLine } from './wire.js';

/** A larger body goes to the general lane, which can stream it. */
const MAX_BODY_BYTES = 64 * 1024;

/** Reading pauses when this much is buffered behind the current request. */
const MAX_READ_AHEAD_BYTES = 64 * 1024;

/** Output beyond this is flushed at once, not at the end of the batch. */
const MAX_BUFFERED_BYTES = 64 * 1024;

const CRLF = '\r\n';
const LAST_CHUNK = '0\r\n\r\n';

/** Serves one connection's plainly valid requests, in order, straight on the socket. */
export class FastLane implements Client, Batched, SocketReader {
  readonly #connection: Connection;
  readonly #socket: ClientSocket;
  readonly #context: LaneContext;
  readonly #nextLane: StreamLane;
  readonly #recogniser: Recogniser;
  readonly #writeBuffer: WriteBuffer;
  #exchange: Exchange | undefined;
  #method = '';
  #close = false;
  #chunked = false;
  #working = false;
  #handedOver = false;
  /** The last answer is complete, and the connection closes once that is flushed. */
  #isFinished = false;

  constructor(connection: Connection, context: LaneContext, nextLane: StreamLane) {
    const { header_size, body_size } = context.dispatcher.context.limits;
    this.#connection = connection;
    this.#socket = connection.socket;
    this.#context = context;
    this.#nextLane = nextLane;
    this.#recogniser = new Recogniser({ headSize: header_size, bodySize: Math.min(body_size, MAX_BODY_BYTES) });
    this.#writeBuffer = new WriteBuffer(this.#socket, this.#socket.descriptor);
    this.#socket.startReading(this);
  }

  send(reply: Reply): void {
    this.#close ||= this.#context.draining;
    const { first, rest } = encodeReply(reply, this.#method, this.#close);
    this.#put(first);
    if (rest) this.#put(rest);
    this.#finish();
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    this.#close ||= this.#context.draining;
    this.#chunked = length === undefined && !isBodiless(this.#method, status);
    const framing = this.#chunked ? CHUNKED : lengthLine(status, length);
    this.#put(headText(status, headers, framing, this.#close));
  }

  write(chunk: Buffer): boolean {
    // An empty chunk would end a chunked body.
    if (chunk.length === 0) return true;
    if (this.#chunked) this.#put(`${chunk.length.toString(16)}\r\n`);
    this.#put(chunk);
    if (this.#chunked) this.#put(CRLF);
    return !this.#socket.writableNeedDrain;
  }

  end(last: Buffer | undefined): void {
    if (last) this.write(last);
    if (this.#chunked) this.#put(LAST_CHUNK);
    this.#finish();
  }

  abort(): void {
    this.flush();
    this.#socket.destroy();
  }

  flush(): void {
    this.#writeBuffer.flush();
    if (this.#isFinished) this.#connection.close();
  }

  /** Takes requests until one has to wait, the client falls behind with its reading, or the bytes run out. */
  work(): void {
    const socket = this.#socket;
    if (this.#working || this.#handedOver) return;
    this.#working = true;
    while (!this.#exchange && !this.#isFinished && socket.writable && !socket.writableNeedDrain) {
      const message = this.#recogniser.next();
      if (message === 'other') {
        this.#handOver();
        return;
      }
      if (message === 'more') {
        this.#connection.enter(this.#recogniser.unread.length > 0 ? 'receiving' : 'idle');
        if (socket.isPaused()) socket.stream.resume();
        break;
      }
      this.#method = message.method;
      this.#close = message.close;
      this.#exchange = this.#context.admit(message, this.#connection, this);
      this.#exchange.start();
    }
    this.#working = false;
  }

  onText(text: string): void {
    if (this.#isFinished) return;
    this.#recogniser.push(text);
    if (this.#recogniser.unread.length > MAX_READ_AHEAD_BYTES) this.#socket.stream.pause();
    if (!this.#exchange) batch.work(this);
  }

  /** The round may not have come yet for what the client sent before it closed its direction. */
  onEnd(): void {
    this.work();
    this.flush();
  }

  onDrain(): void {
    if (this.#exchange) this.#exchange.onClientDrained();
    else this.work();
  }

  onClose(): void {
    if (this.#exchange) this.#exchange.onClientLeft();
    else if (this.#recogniser.unread.length > 0 && !this.#close) this.#context.dispatcher.countAborted();
  }

  #put(bytes: Buffer | string): void {
    if (this.#writeBuffer.size === 0) batch.flush(this);
    this.#writeBuffer.add(bytes);
    if (this.#writeBuffer.size > MAX_BUFFERED_BYTES) this.flush();
  }

  #finish(): void {
    this.#exchange = undefined;
    if (this.#close) {
      this.#isFinished = true;
      if (this.#writeBuffer.size === 0) batch.flush(this);
    } else {
      this.work();
    }
  }

  #handOver(): void {
    this.#handedOver = true;
    this.flush();
    this.#socket.stopReading(this.#recogniser.unread);
    this.#connection.enter('receiving');
    this.#nextLane.adopt(this.#connection, this.#method === '');
  }
}
