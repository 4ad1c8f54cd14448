import { isAscii } from 'node:buffer';
import { Duplex } from 'node:stream';
import { ByteBuffer } from '../../lib/byte-buffer.js';
import { HIGH_WATER_MARK } from '../../lib/node-internals.js';
import type { Connection } from './connection.js';
import type { LaneMessage } from './message.js';
import { escapeHighBytes } from './request-rules.js';

/** Reading pauses when this much is buffered behind the current request. Until then, a disconnect is noticed. */
const MAX_READ_AHEAD_BYTES = 64 * 1024;

const CR = 0x0d;
const LF = 0x0a;

/**
 * Stands between a client's socket and node:http, which on its own parses all that it can read, and keeps every
 * pipelined request in memory. This gives it one request at a time, and a body only as fast as that is taken.
 */
export class ParserFeed extends Duplex {
  /** The current request, from the end of its head until `next`. */
  message: LaneMessage | undefined;
  readonly #connection: Connection;
  readonly #unread = new ByteBuffer();
  #at: 'start' | 'request line' | 'rest' = 'start';
  #feeding = false;
  #stopped = false;

  constructor(connection: Connection) {
    super({ highWaterMark: HIGH_WATER_MARK, decodeStrings: false });
    this.#connection = connection;
    connection.stream.on('data', this.#onData);
    this.on('error', () => {}).on('resume', () => this.feed());
  }

  /** Call this when the current request has been answered. */
  next(): void {
    this.message = undefined;
    this.#at = 'start';
    this.#connection.enter('idle');
    // Not before node:http has finished with that answer.
    process.nextTick(() => this.feed());
  }

  /** Stops feeding, pauses the socket, and puts the unread bytes back into it. */
  stop(): void {
    this.#stopped = true;
    const socket = this.#connection.stream;
    socket.pause().off('data', this.#onData);
    if (this.#unread.size > 0) socket.unshift(this.#unread.take());
  }

  feed(): void {
    if (this.#feeding) return;
    this.#feeding = true;
    do {
      while (this.#mayFeed()) this.#feedPiece();
      this.message?.body?.deliver(this.message.complete);
    } while (this.#mayFeed());
    this.#feeding = false;
    // The reader may have asked again from within `deliver`.
    this.message?.body?.deliver(this.message.complete);

    const connection = this.#connection;
    if (this.#stopped || connection.phase === 'closing') return;
    const complete = this.message?.complete;
    if (complete) connection.enter('working');
    if (complete ? this.#unread.size > MAX_READ_AHEAD_BYTES : this.message?.body?.full) connection.stream.pause();
    else if (connection.stream.isPaused()) connection.stream.resume();
  }

  /** node:http calls this after an answer that ends the connection. Unread bytes must not cause a reset. */
  destroySoon(): void {
    this.#connection.close();
  }

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer | string; encoding: BufferEncoding }[], callback: () => void): void {
    const socket = this.#connection.stream;
    if (!socket.writable) return;
    socket.cork();
    for (const [index, { chunk, encoding }] of chunks.entries()) {
      socket.write(chunk, encoding, index === chunks.length - 1 ? (error) => error || callback() : undefined);
    }
    socket.uncork();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#connection.stream.destroy();
    callback(error);
  }

  #mayFeed(): boolean {
    if (this.#stopped || this.#unread.size === 0 || this.#connection.phase === 'closing') return false;
    return this.readableFlowing === true && !this.message?.complete && !this.message?.body?.full;
  }

  /** A piece never goes past a place where the request may end. It is parsed before `emit` returns. */
  #feedPiece(): void {
    const unread = this.#unread;
    const bytes = unread.peek();
    const body = this.message?.body;
    if (this.#at === 'start') {
      this.#connection.enter('receiving');
      // Empty lines may stand before a request.
      const start = bytes.findIndex((byte) => byte !== CR && byte !== LF);
      unread.take(start < 0 ? bytes.length : start);
      if (start >= 0) this.#at = 'request line';
    } else if (this.#at === 'request line') {
      const end = bytes.indexOf(LF) + 1;
      if (end > 0) this.#at = 'rest';
      this.emit('data', percentEncoded(unread.take(end || bytes.length)));
    } else if (body?.length !== undefined) {
      this.emit('data', unread.take(Math.min(bytes.length, body.length - body.received || 1)));
    } else {
      this.emit('data', unread.take(endOfEmptyLine(bytes)));
    }
  }

  readonly #onData = (bytes: Buffer): void => {
    if (this.#connection.phase === 'closing') return;
    this.#unread.add(bytes);
    this.feed();
  };
}

/** A head ends with an empty line, and so does a chunked body. The line before it may have been fed already. */
function endOfEmptyLine(bytes: Buffer): number {
  if (bytes[0] === LF) return 1;
  if (bytes[0] === CR && bytes[1] === LF) return 2;
  const at = bytes.indexOf('\n\r\n');
  return at < 0 ? bytes.length : at + 3;
}

/** node:http refuses a target with bytes above ASCII. */
const percentEncoded = (line: Buffer): Buffer =>
  isAscii(line) ? line : Buffer.from(escapeHighBytes(line.toString('latin1')), 'latin1');
