import type { Socket } from 'node:net';
import { type buildConnector, Client, type Dispatcher } from 'undici';
import { InterimAnswers } from './interim-answers.js';

type WriteCallback = (error?: NodeJS.ErrnoException | null) => void;

const NOTHING = Buffer.alloc(0);

/** undici's client for one connection, extended to accept an unrequested 100 Continue and an answer in mid-upload. */
export class ShopClient extends Client {
  /** The round in or before which its last call ended. */
  answeredIn = -1;
  readonly #interims: InterimAnswers;
  #socket: Socket | undefined;
  #readsOn = false;

  constructor(origin: string, connect: buildConnector.connector, options: Client.Options) {
    super(origin, {
      ...options,
      connect: (where, callback) =>
        connect(where, (...result) => {
          if (result[1]) this.#adopt(result[1]);
          callback(...result);
        }),
    });
    this.#interims = new InterimAnswers();
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    // The shop has answered without reading all of the last request. The next must not wait behind the rest of it.
    if (this.#socket?.writableLength) this.#socket.destroy();
    this.#interims.expectAnswer();
    return super.dispatch(options, handler);
  }

  /**
   * A shop may answer an upload early, and close. The next write then fails, and Node would destroy the socket with
   * the answer unread. After this call such a write never ends, and it is for the reading side to report the close.
   */
  readOnAfterFailedWrite(): void {
    const socket = this.#socket;
    if (!socket || this.#readsOn) return;
    this.#readsOn = true;
    const { _write, _writev } = socket;
    const unlessClosed =
      (callback: WriteCallback): WriteCallback =>
      (error) => {
        if (error?.code !== 'EPIPE' && error?.code !== 'ECONNRESET') callback(error);
      };
    socket._write = (chunk, encoding, callback) => _write.call(socket, chunk, encoding, unlessClosed(callback));
    socket._writev = (chunks, callback) => _writev?.call(socket, chunks, unlessClosed(callback));
  }

  /** Resolves once the kernel has all that was written, or the connection has closed. */
  flushed(): Promise<void> | undefined {
    const socket = this.#socket;
    if (!socket?.writable || socket.writableLength === 0) return undefined;
    return new Promise((resolve) => {
      const done = () => {
        socket.off('close', done);
        resolve();
      };
      socket.on('close', done).write(NOTHING, done);
    });
  }

  /** The connection has become a tunnel, and is no longer this client's. */
  forgetSocket(): void {
    this.#socket = undefined;
  }

  #adopt(socket: Socket): void {
    this.#socket = socket;
    this.#readsOn = false;
    const { push } = socket;
    socket.push = (bytes: Buffer | null) => {
      if (bytes && socket === this.#socket) this.#interims.relabel(bytes);
      return push.call(socket, bytes);
    };
  }
}
