import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { descriptorOf } from '../../lib/node-internals.js';
import { type Batched, batch } from '../batch.js';
import { WriteBuffer } from '../write-buffer.js';
import { AnswerRecogniser } from './answer-recogniser.js';
import { type Call, KEEP_ALIVE_MARGIN_MS, type Transfer, type TransferError } from './connection.js';
import { HandedOverAnswer } from './handed-over-answer.js';
import { MovingDeadline } from './moving-deadline.js';

/** Reading pauses when this much of an answer waits for its turn. */
const MAX_READ_AHEAD_BYTES = 64 * 1024;

/** The pool of a fast connection. */
export interface FastConnectionOwner {
  readonly limits: { readonly timeout: number; readonly keep_alive: number; readonly header_size: number };
  connect(onResult: (result: Socket | Error) => void): void;
  /** The connection has finished with its call. */
  giveBack(connection: FastConnection): void;
  /** An answer was not plain, and has gone to undici's parser. */
  onHandOver(): void;
}

/**
 * Carries plain requests to the shop, one at a time, straight on a socket, which it opens when it has none. The socket
 * is used again only after an answer that it has read to its exact end, and once another read has found nothing behind it.
 */
export class FastConnection implements Transfer, Batched {
  readonly #owner: FastConnectionOwner;
  readonly #recogniser: AnswerRecogniser;
  /** When an idle socket is closed, or an answer that has stalled is given up. */
  readonly #deadline = new MovingDeadline(() => this.#fail('timed_out', 'the answer has stalled'));
  #socket: Socket | undefined;
  #writeBuffer: WriteBuffer | undefined;
  /** Why no more will come from the socket. What it has brought may still be unread. */
  #closedBy: string | undefined;
  #call: Call | undefined;
  /** The request's head, until it is written. */
  #head: string | undefined;
  #isPaused = false;
  #keepAlive = 0;
  /** The round in which the last answer ended. */
  #answeredIn = -1;
  #handedOver: HandedOverAnswer | undefined;
  #isDestroyed = false;

  constructor(owner: FastConnectionOwner) {
    this.#owner = owner;
    this.#recogniser = new AnswerRecogniser(owner.limits.header_size);
  }

  send(call: Call, head: string): Transfer {
    this.#call = call;
    this.#head = head;
    if (batch.round > this.#answeredIn) batch.flush(this);
    else batch.afterRound(this.#answeredIn, () => batch.flush(this));
    return this;
  }

  resume(): void {
    this.#handedOver?.resume();
    if (!this.#isPaused) return;
    this.#isPaused = false;
    batch.work(this);
  }

  abort(): void {
    // A request that is not written yet is dropped when its turn comes.
    if (this.#head === undefined) this.#fail('failed');
  }

  destroy(): void {
    this.#isDestroyed = true;
    this.#fail('failed', 'the upstream was closed');
    this.#deadline.stop();
  }

  /** Writes the request. By now the event loop has told of every socket that the shop has closed. */
  flush(): void {
    const [call, head] = [this.#call, this.#head];
    if (!call || head === undefined) return;
    if (this.#deadline.hasPassed) this.#closeSocket();
    const writeBuffer = this.#writeBuffer;
    if (this.#isDestroyed) {
      this.destroy();
    } else if (!writeBuffer) {
      this.#owner.connect(this.#onConnect);
    } else if (call.mayWrite()) {
      const { method, bytes } = call.request;
      this.#head = undefined;
      this.#deadline.clear();
      this.#recogniser.expect(method);
      writeBuffer.add(head);
      if (bytes) writeBuffer.add(bytes);
      writeBuffer.flush();
    } else {
      this.#release();
    }
  }

  /** Passes on what has come of the answer. */
  work(): void {
    const call = this.#call;
    // The call may abort in any of its callbacks, and this connection may then have the next call.
    while (call && call === this.#call && this.#head === undefined && !this.#isPaused && !this.#handedOver) {
      const part = this.#recogniser.next();
      if (typeof part === 'string') {
        if (part === 'end') this.#finish(call);
        else if (part === 'more') this.#waitForMore();
        else if (part === 'other') this.#handOver(call);
        else this.#fail('failed', 'a chunk of the answer is longer than it says');
        return;
      }
      if (part instanceof Uint8Array) {
        if (!call.onData(part) && call === this.#call) this.#pause();
      } else {
        const offered = (part.keepAlive ?? Infinity) - KEEP_ALIVE_MARGIN_MS;
        this.#keepAlive = part.isReusable ? Math.min(offered, this.#owner.limits.keep_alive) : 0;
        call.onHead(part.status, part.lines);
      }
    }
  }

  readonly #onConnect = (socket: Socket | Error): void => {
    if (socket instanceof Error) {
      this.#fail('failed', socket.message || (socket as NodeJS.ErrnoException).code);
      return;
    }
    this.#socket = socket;
    this.#writeBuffer = new WriteBuffer(socket, socket instanceof TLSSocket ? -1 : descriptorOf(socket));
    this.#deadline.setIn(this.#owner.limits.keep_alive);
    // Taking the bytes here spares them the stream's buffer and events.
    socket.push = (bytes: Buffer | null) =>
      socket === this.#socket && (bytes ? this.#onBytes(bytes) : this.#onClosed('other side closed'));
    const onClosed = (error?: unknown) =>
      socket === this.#socket && this.#onClosed(error instanceof Error ? error.message : 'other side closed');
    socket.on('error', onClosed).on('close', onClosed).resume();
    if (this.#isDestroyed) this.destroy();
    else this.flush();
  };

  /** Returns whether to read on. */
  #onBytes(bytes: Buffer): boolean {
    if (this.#handedOver) return this.#handedOver.push(bytes);
    // Bytes that no request has asked for would pass for the next answer.
    if (!this.#call || this.#head !== undefined) return this.#onClosed('');
    this.#recogniser.push(bytes);
    batch.work(this);
    if (this.#recogniser.unreadBytes >= MAX_READ_AHEAD_BYTES) this.#socket?.pause();
    return true;
  }

  #onClosed(cause: string): false {
    if (this.#handedOver) {
      this.#handedOver.end();
    } else if (!this.#call || this.#head !== undefined) {
      this.#closeSocket();
    } else {
      this.#closedBy ??= cause;
      batch.work(this);
    }
    return false;
  }

  #pause(): void {
    this.#isPaused = true;
    this.#deadline.clear();
  }

  #waitForMore(): void {
    if (this.#closedBy !== undefined) {
      this.#fail('failed', this.#closedBy);
      return;
    }
    this.#deadline.setIn(this.#owner.limits.timeout);
    if (this.#socket?.isPaused()) this.#socket.resume();
  }

  #finish(call: Call): void {
    const socket = this.#socket as Socket;
    const isClean = this.#recogniser.unreadBytes === 0 && this.#closedBy === undefined && socket.writableLength === 0;
    if (isClean && this.#keepAlive > 0) {
      this.#answeredIn = batch.round;
      this.#deadline.setIn(this.#keepAlive);
      if (socket.isPaused()) socket.resume();
    } else {
      this.#closeSocket();
    }
    this.#release();
    call.onEnd();
  }

  #handOver(call: Call): void {
    const socket = this.#socket as Socket;
    this.#deadline.clear();
    this.#owner.onHandOver();
    const answer = new HandedOverAnswer(call, socket, this.#owner.limits, () => {
      if (answer !== this.#handedOver) return;
      this.#closeSocket();
      this.#release();
    });
    this.#handedOver = answer;
    answer.push(this.#recogniser.rest);
    if (this.#closedBy !== undefined) answer.end();
  }

  /** Closes the socket, and ends the call if there is one. */
  #fail(error: TransferError, cause?: string): void {
    const call = this.#call;
    // An idle socket's time may run out just as a request comes for it.
    const isUnharmed = error === 'timed_out' && this.#head !== undefined;
    this.#closeSocket();
    if (!call || isUnharmed) return;
    this.#release();
    call.onError(error, cause);
  }

  #closeSocket(): void {
    const [socket, handedOver] = [this.#socket, this.#handedOver];
    this.#socket = this.#writeBuffer = this.#closedBy = this.#handedOver = undefined;
    this.#deadline.clear();
    socket?.destroy();
    handedOver?.abort();
  }

  #release(): void {
    this.#call = this.#head = undefined;
    this.#isPaused = false;
    this.#recogniser.expect('');
    this.#owner.giveBack(this);
  }
}
