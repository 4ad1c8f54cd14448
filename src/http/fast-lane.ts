import type { Socket } from 'node:net';
import type { Exchange } from '../runtime/exchange.js';
import { type Client, isBodiless } from '../runtime/ports.js';
import type { ReadonlyHeaders, Reply } from '../sdk/index.js';
import type { Connection } from './connection.js';
import type { Entrance } from './entrance.js';
import type { GeneralLane } from './general-lane.js';
import { Recogniser } from './recogniser.js';
import { CHUNKED, headText, lengthLine, readyBytes } from './wire.js';

/** A larger body goes to the general lane, which can stream it. */
const LARGEST_BODY = 64 * 1024;

/** Reading stops when this much is waiting behind the request in hand. */
const READ_AHEAD = 64 * 1024;

const uncork = (socket: Socket) => socket.uncork();

/** Serves one connection's plainly valid requests, in order, straight on the socket. */
export class FastLane implements Client {
  readonly #connection: Connection;
  readonly #socket: Socket;
  readonly #entrance: Entrance;
  readonly #generalLane: GeneralLane;
  readonly #recogniser: Recogniser;
  #exchange: Exchange | undefined;
  #method = '';
  #close = false;
  #chunked = false;
  #advancing = false;

  constructor(connection: Connection, entrance: Entrance, generalLane: GeneralLane) {
    const { header_size, body_size } = entrance.dispatcher.limits;
    this.#connection = connection;
    this.#socket = connection.socket;
    this.#entrance = entrance;
    this.#generalLane = generalLane;
    this.#recogniser = new Recogniser({ headSize: header_size, bodySize: Math.min(body_size, LARGEST_BODY) });
    this.#socket.on('data', this.#onData).on('drain', this.#onDrain).on('close', this.#onClose);
  }

  send(reply: Reply): void {
    this.#close ||= this.#entrance.draining;
    const { first, rest } = readyBytes(reply, this.#method, this.#close);
    if (rest) {
      this.#socket.cork();
      this.#socket.write(first);
      this.#socket.write(rest);
      this.#socket.uncork();
    } else {
      this.#socket.write(first);
    }
    this.#finish();
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    this.#close ||= this.#entrance.draining;
    this.#chunked = length === undefined && !isBodiless(this.#method, status);
    this.#gather();
    const framing = this.#chunked ? CHUNKED : lengthLine(status, length);
    this.#socket.write(headText(status, headers, framing, this.#close), 'latin1');
  }

  write(chunk: Buffer): boolean {
    // An empty chunk would end a chunked body.
    if (chunk.length === 0) return true;
    if (!this.#chunked) return this.#socket.write(chunk);
    this.#gather();
    this.#socket.write(`${chunk.length.toString(16)}\r\n`);
    this.#socket.write(chunk);
    return this.#socket.write('\r\n');
  }

  end(last: Buffer | undefined): void {
    if (last) this.write(last);
    if (this.#chunked) this.#socket.write('0\r\n\r\n');
    this.#finish();
  }

  abort(): void {
    this.#socket.destroy();
  }

  /** What is written in this tick leaves in one system call. */
  #gather(): void {
    if (this.#socket.writableCorked) return;
    this.#socket.cork();
    process.nextTick(uncork, this.#socket);
  }

  #finish(): void {
    this.#exchange = undefined;
    if (this.#close) this.#connection.close();
    else if (!this.#advancing) this.#advance();
  }

  /** Takes requests until one has to wait, the client falls behind with its reading, or the bytes run out. */
  #advance(): void {
    const socket = this.#socket;
    this.#advancing = true;
    while (!this.#exchange && socket.writable && !socket.writableNeedDrain) {
      const message = this.#recogniser.next();
      if (message === 'other') {
        this.#handOver();
        return;
      }
      if (message === 'more') {
        this.#connection.enter(this.#recogniser.unreadLength > 0 ? 'receiving' : 'idle');
        if (socket.isPaused()) socket.resume();
        break;
      }
      this.#method = message.method;
      this.#close = message.close;
      this.#exchange = this.#entrance.admit(message, this.#connection, this);
      this.#exchange.start();
    }
    this.#advancing = false;
  }

  #handOver(): void {
    this.#socket.pause().off('data', this.#onData).off('drain', this.#onDrain).off('close', this.#onClose);
    this.#socket.unshift(this.#recogniser.unread);
    this.#connection.enter('receiving');
    this.#generalLane.adopt(this.#connection);
  }

  readonly #onData = (chunk: Buffer): void => {
    if (this.#connection.phase === 'closing') return;
    this.#recogniser.push(chunk);
    if (!this.#exchange && !this.#socket.writableNeedDrain) this.#advance();
    else if (this.#recogniser.unreadLength > READ_AHEAD) this.#socket.pause();
  };

  readonly #onDrain = (): void => {
    if (this.#exchange) this.#exchange.onClientDrained();
    else this.#advance();
  };

  readonly #onClose = (): void => {
    if (this.#exchange) this.#exchange.onClientLeft();
    else if (this.#connection.phase === 'receiving') this.#entrance.dispatcher.countAborted();
  };
}
