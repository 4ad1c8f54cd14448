import type { Duplex, Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { BodyStream } from '../../fields/request.js';
import { type Call, ONE_WRITE_BYTES, type Transfer } from './connection.js';
import type { ShopClient } from './shop-client.js';

const HEAD_TOO_LARGE = "the answer's headers are larger than the upstream's header_size";

const CANCELLED = new Error('the call was cancelled');
const WOULD_RESEND = new Error('the connection was lost after the request was written');

const COMMON_OPTIONS = {
  // Keeps the connection after a HEAD.
  reset: false,
  // Only pipelining has a use for it.
  blocking: false,
  // A value that never changes, or undici would reconnect for each Host. The pool chooses the real one.
  servername: 'upstream',
};

/** undici's parser has refused CR, LF and NUL in a value, and a name that is no token. */
const linesOf = ({ rawHeaders }: Dispatcher.DispatchController) =>
  (rawHeaders as Buffer[]).map((bytes) => bytes.toString('latin1'));

/** One call, carried by undici. It is written at most once. This is the only class that implements undici's handlers. */
export class UndiciTransfer implements Transfer, Dispatcher.DispatchHandler {
  readonly #call: Call;
  readonly #onDone: () => void;
  /** Undefined once undici has finished with the call. */
  #client: ShopClient | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  /** The shop has the request already, and undici is only to read the answer. */
  #isAnswerOnly = false;

  /** `onDone` is called when the client is free for another call. */
  constructor(call: Call, client: ShopClient, onDone: () => void) {
    this.#call = call;
    this.#client = client;
    this.#onDone = onDone;
  }

  send(headers: string[]): void {
    const client = this.#client as ShopClient;
    const { request, hasDeadline, offersUpgrade } = this.#call;
    const { method, target, body } = request;
    const inPieces = Buffer.isBuffer(body) ? hasDeadline && body.length > ONE_WRITE_BYTES : body;
    const options = {
      ...COMMON_OPTIONS,
      method,
      path: target,
      headers,
      // undici takes an async iterable, although its types do not say so.
      body: body && inPieces ? (this.#upload(body, client) as unknown as Readable) : request.bytes,
      upgrade: offersUpgrade ? 'websocket' : undefined,
    };
    client.dispatch(options, this);
  }

  readAnswer(): void {
    this.#isAnswerOnly = true;
    this.#client?.dispatch({ ...COMMON_OPTIONS, method: this.#call.request.method, path: '/' }, this);
  }

  resume(): void {
    this.#controller?.resume();
  }

  abort(): void {
    if (this.#client) this.#controller?.abort(CANCELLED);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    const isRepeat = this.#controller !== undefined;
    this.#controller = controller;
    if (isRepeat) controller.abort(WOULD_RESEND);
    else if (this.#isAnswerOnly) return;
    else if (!this.#call.mayWrite()) controller.abort(CANCELLED);
    else {
      const { body } = this.#call.request;
      if (body && !(Buffer.isBuffer(body) && body.length <= ONE_WRITE_BYTES)) this.#client?.readOnAfterFailedWrite();
    }
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number): void {
    if (status >= 200) this.#call.onHead(status, linesOf(controller));
  }

  onRequestUpgrade(
    controller: Dispatcher.DispatchController,
    _status: number,
    _headers: unknown,
    socket: Duplex,
  ): void {
    this.#client?.forgetSocket();
    this.#release();
    this.#call.onUpgrade(linesOf(controller), socket);
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (!this.#call.onData(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    this.#release();
    this.#call.onEnd();
  }

  onResponseError(_controller: unknown, error: NodeJS.ErrnoException): void {
    this.#release();
    const isLate = error.code === 'UND_ERR_BODY_TIMEOUT' || error.code === 'UND_ERR_CONNECT_TIMEOUT';
    const cause = error.code === 'UND_ERR_HEADERS_OVERFLOW' ? HEAD_TOO_LARGE : error.message || error.code;
    // undici reports a request that it cannot write before dispatch() returns.
    queueMicrotask(() => this.#call.onError(isLate ? 'timed_out' : 'failed', cause));
  }

  /**
   * The body in pieces, each given only when the kernel has the one before: small pieces cannot pile up in the socket,
   * and none waits there past its time. undici starts this once there is a connection. Until then, the body must stay
   * whole for the next server.
   */
  async *#upload(body: Buffer | BodyStream, client: ShopClient): AsyncGenerator<Buffer> {
    const pieces = Buffer.isBuffer(body) ? [body.subarray(0, -1), body.subarray(-1)] : this.#receive(body);
    for await (const piece of pieces) {
      if (!this.#call.mayWrite()) throw CANCELLED;
      yield piece;
      await client.flushed();
    }
    // undici goes on to write the end of a chunked body.
    if (body.length === undefined && !this.#call.mayWrite()) throw CANCELLED;
  }

  async *#receive(body: BodyStream): AsyncGenerator<Buffer> {
    const call = this.#call;
    call.onAwaitingClient(true);
    try {
      for await (const piece of body.open()) {
        call.onAwaitingClient(false);
        yield piece;
        call.onAwaitingClient(true);
      }
    } catch (error) {
      call.onError('body_aborted');
      throw error;
    }
    call.onAwaitingClient(false);
  }

  #release(): void {
    // Not from inside undici's callback, where the client has yet to finish with this request.
    if (this.#client) queueMicrotask(this.#onDone);
    this.#client = undefined;
  }
}
