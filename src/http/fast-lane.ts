import type { Socket } from 'node:net';
import type { Exchange } from '../runtime/exchange.js';
import { type Client, isBodiless } from '../runtime/ports.js';
import type { ReadonlyHeaders, Reply } from '../sdk/index.js';
import type { Batched } from './batch.js';
import type { Connection } from './connection.js';
import type { Entrance } from './entrance.js';
import type { GeneralLane } from './general-lane.js';
import { readFrom } from './intake.js';
import { Outbox } from './outbox.js';
import { Recogniser } from './recogniser.js';
import { CHUNKED, headText, lengthLine, readyBytes } from './wire.js';

/** A larger body goes to the general lane, which can stream it. */
const LARGEST_BODY = 64 * 1024;

/** Reading stops when this much is waiting behind the request in hand. */
const READ_AHEAD = 64 * 1024;

/** More than this does not wait for the end of the round. */
const MOST_GATHERED = 64 * 1024;

const CRLF = Buffer.from('\r\n');
const LAST_CHUNK = Buffer.from('0\r\n\r\n');

/** Serves one connection's plainly valid requests, in order, straight on the socket. */
export class FastLane implements Client, Batched {
  readonly #connection: Connection;
  readonly #socket: Socket;
  readonly #entrance: Entrance;
  readonly #generalLane: GeneralLane;
  readonly #recogniser: Recogniser;
  readonly #outbox: Outbox;
  readonly #stopReading: () => void;
  #exchange: Exchange | undefined;
  #method = '';
  #close = false;
  #chunked = false;
  #working = false;
  #handedOver = false;

  constructor(connection: Connection, entrance: Entrance, generalLane: GeneralLane) {
    const { header_size, body_size } = entrance.dispatcher.limits;
    this.#connection = connection;
    this.#socket = connection.socket;
    this.#entrance = entrance;
    this.#generalLane = generalLane;
    this.#recogniser = new Recogniser({ headSize: header_size, bodySize: Math.min(body_size, LARGEST_BODY) });
    this.#outbox = new Outbox(this.#socket);
    this.#stopReading = readFrom(this.#socket, this.#onData);
    this.#socket.on('drain', this.#onDrain).on('close', this.#onClose);
  }

  send(reply: Reply): void {
    this.#close ||= this.#entrance.draining;
    const { first, rest } = readyBytes(reply, this.#method, this.#close);
    this.#put(first);
    if (rest) this.#put(rest);
    this.#finish();
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    this.#close ||= this.#entrance.draining;
    this.#chunked = length === undefined && !isBodiless(this.#method, status);
    const framing = this.#chunked ? CHUNKED : lengthLine(status, length);
    this.#put(Buffer.from(headText(status, headers, framing, this.#close), 'latin1'));
  }

  write(chunk: Buffer): boolean {
    // An empty chunk would end a chunked body.
    if (chunk.length === 0) return true;
    if (this.#chunked) this.#put(Buffer.from(`${chunk.length.toString(16)}\r\n`));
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
    this.#outbox.flush();
  }

  /** Takes requests until one has to wait, the client falls behind with its reading, or the bytes run out. */
  work(): void {
    const socket = this.#socket;
    if (this.#working || this.#handedOver) return;
    this.#working = true;
    while (!this.#exchange && socket.writable && !socket.writableNeedDrain) {
      const message = this.#recogniser.next();
      if (message === 'other') {
        this.#handOver();
        return;
      }
      if (message === 'more') {
        this.#connection.enter(this.#recogniser.unread.length > 0 ? 'receiving' : 'idle');
        if (socket.isPaused()) socket.resume();
        break;
      }
      this.#method = message.method;
      this.#close = message.close;
      this.#exchange = this.#entrance.admit(message, this.#connection, this);
      this.#exchange.start();
    }
    this.#working = false;
  }

  #put(bytes: Buffer): void {
    if (this.#outbox.size === 0) this.#entrance.batch.flush(this);
    this.#outbox.add(bytes);
    if (this.#outbox.size > MOST_GATHERED) this.flush();
  }

  #finish(): void {
    this.#exchange = undefined;
    if (this.#close) {
      this.flush();
      this.#connection.close();
    } else {
      this.work();
    }
  }

  #handOver(): void {
    this.#handedOver = true;
    this.flush();
    this.#socket.pause();
    this.#stopReading();
    this.#socket.off('drain', this.#onDrain).off('close', this.#onClose);
    this.#socket.unshift(this.#recogniser.unread, 'latin1');
    this.#connection.enter('receiving');
    this.#generalLane.adopt(this.#connection);
  }

  readonly #onData = (text: string): void => {
    if (this.#connection.phase === 'closing') return;
    this.#recogniser.push(text);
    if (this.#recogniser.unread.length > READ_AHEAD) this.#socket.pause();
    if (!this.#exchange) this.#entrance.batch.work(this);
  };

  readonly #onDrain = (): void => {
    if (this.#exchange) this.#exchange.onClientDrained();
    else this.work();
  };

  readonly #onClose = (): void => {
    if (this.#exchange) this.#exchange.onClientLeft();
    else if (this.#recogniser.unread.length > 0 && !this.#close) this.#entrance.dispatcher.countAborted();
  };
}
