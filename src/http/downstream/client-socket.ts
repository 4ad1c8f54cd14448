import { Socket } from 'node:net';
import { BareSocket, type BareSocketOwner, type TcpHandle } from '../../lib/node-internals.js';
import type { WriteTarget } from '../write-buffer.js';

/** Takes a socket's bytes and events in place of a stream's listeners. */
export interface SocketReader {
  /** One read, with one character for each byte. */
  onText(text: string): void;
  /** The last chance to write. Only a bare socket calls this. */
  onEnd(): void;
  onDrain(): void;
  onClose(): void;
}

const ignore = () => {};

/**
 * A client's socket, which has no `net.Socket` until one is needed: to pause, to wait until the client reads, or for
 * the general lane. Most connections never need one, and making and closing it costs more than several refusals.
 */
export class ClientSocket implements BareSocketOwner, WriteTarget {
  /** It is -1 if the socket must be written as a stream. */
  readonly descriptor: number;
  readonly #onClosed: () => void;
  #socket: BareSocket | Socket;
  /** The same as `#socket`, if that is a stream. */
  #stream: Socket | undefined;
  #reader: SocketReader | undefined;
  #onData: ((bytes: Buffer) => void) | undefined;

  constructor(source: TcpHandle | Socket, onClosed: () => void) {
    this.#onClosed = onClosed;
    this.#socket = source instanceof Socket ? this.#watch(source) : new BareSocket(source, this);
    this.descriptor = this.#socket instanceof BareSocket ? this.#socket.descriptor : -1;
  }

  /** Ask for it only while the socket is writable. */
  get stream(): Socket {
    if (this.#socket instanceof BareSocket) this.#socket = this.#watch(this.#socket.toStream(() => !!this.#reader));
    return this.#socket;
  }

  get writable(): boolean {
    return this.#socket.writable;
  }

  /** Bytes that the kernel has yet to take. */
  get writableLength(): number {
    return this.#stream?.writableLength ?? 0;
  }

  get writableNeedDrain(): boolean {
    return this.#stream?.writableNeedDrain ?? false;
  }

  get bytesRead(): number {
    return this.#socket.bytesRead;
  }

  isPaused(): boolean {
    return this.#stream?.isPaused() ?? false;
  }

  /** From now on, bytes go to `reader`. */
  startReading(reader: SocketReader): void {
    this.#reader = reader;
    if (this.descriptor >= 0) return;
    this.#onData = (bytes) => reader.onText(bytes.toString('latin1'));
    this.stream.on('data', this.#onData);
  }

  /** Pauses the stream, and puts back into it what the reader has not used. */
  stopReading(unread: string): void {
    const { stream } = this;
    stream.pause();
    this.#reader = undefined;
    if (this.#onData) stream.off('data', this.#onData);
    stream.unshift(unread, 'latin1');
  }

  cork(): void {
    this.stream.cork();
  }

  write(bytes: Buffer): void {
    this.stream.write(bytes);
  }

  uncork(): void {
    this.stream.uncork();
  }

  /** Closes our direction once all is written, and reads on. */
  end(): void {
    this.#socket.end();
    this.#stream?.resume();
  }

  destroy(): void {
    this.#socket.destroy();
  }

  onText(text: string): void {
    this.#reader?.onText(text);
  }

  onEnd(): void {
    this.#reader?.onEnd();
  }

  onClose(): void {
    this.#onClosed();
    this.#reader?.onClose();
  }

  #watch(stream: Socket): Socket {
    this.#stream = stream;
    stream.on('error', ignore).on('close', () => this.onClose());
    return stream.on('drain', () => this.#reader?.onDrain());
  }
}
