import { Buffer } from 'node:buffer';
import { writeSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server, Socket, type SocketConstructorOpts } from 'node:net';
import { getSystemErrorName } from 'node:util';
import { within } from './deadline.js';

// The only module that uses Node's private API: `_handle`, and the `stream_wrap` binding. It spares each connection a
// `net.Socket`, and each request the machinery of streams. `handlesWork` tries it before the gateway relies on it.

const PROBE_TIMEOUT_MS = 5000;

interface NativeHandle {
  fd?: number;
  onconnection?: (status: number, handle: TcpHandle) => void;
  setBlocking?(blocking: boolean): void;
  setNoDelay?(noDelay: boolean): number;
}

/** An accepted connection, as libuv has it. Its methods return 0, or an error's number. */
export interface TcpHandle {
  readonly fd: number;
  readonly bytesRead: number;
  onread: (this: TcpHandle) => void;
  /** Our own addition. */
  bareSocket: BareSocket | undefined;
  getpeername(into: { address?: string }): number;
  useUserBuffer(buffer: Buffer): void;
  readStart(): number;
  readStop(): number;
  shutdown(request: object): number;
  close(onClosed?: () => void): void;
}

interface StreamBinding {
  readonly ShutdownWrap: new () => { oncomplete: () => void };
  /** At `kReadBytesOrError`, it has the length of the read that `onread` is called for, or a negative number. */
  readonly streamBaseState: Int32Array;
  readonly kReadBytesOrError: number;
}

let binding: StreamBinding;

const ignore = () => {};

const handleOf = (owner: object) => (owner as { _handle?: NativeHandle | null })._handle;

/** The file descriptor of a server or a socket. It is -1 on Windows, and once the socket has closed. */
export const descriptorOf = (owner: object): number => handleOf(owner)?.fd ?? -1;

/** Makes writes to a standard stream fail with EAGAIN when its pipe or terminal is full. It does nothing for a file. */
export function setNonBlocking(stream: object): void {
  handleOf(stream)?.setBlocking?.(false);
}

/** Every read of this thread lands here, and is copied out before the next. */
const READ_BUFFER = Buffer.allocUnsafeSlow(64 * 1024);

/**
 * What a client's socket buffers each way before it pushes back. A stream counts bytes, but pays some hundred for each
 * piece, so this also bounds what one-byte pieces can cost.
 */
export const HIGH_WATER_MARK = 1024;

/** A socket's `onread` that keeps it a stream, but spares it the 64 KB that Node would allocate for each read. */
export const SHARED_BUFFER_READS = {
  buffer: READ_BUFFER,
  callback(this: Socket, length: number): boolean {
    return this.push(Buffer.from(READ_BUFFER.subarray(0, length)));
  },
};

/** Whoever a `BareSocket` reports to. */
export interface BareSocketOwner {
  /** One read, with one character for each byte. */
  onText(text: string): void;
  /** No more will come, and the socket is about to close. It can still be written. */
  onEnd(): void;
  onClose(): void;
}

function onBareRead(this: TcpHandle): void {
  const length = binding.streamBaseState[binding.kReadBytesOrError] as number;
  if (length !== 0) this.bareSocket?.onRead(length);
}

/**
 * An accepted connection without a `net.Socket`. It reads until the other side closes or fails, and then closes too.
 * It cannot pause, and is written through its descriptor. For anything more, it becomes a stream.
 */
export class BareSocket {
  readonly descriptor: number;
  readonly #handle: TcpHandle;
  readonly #owner: BareSocketOwner;
  #state: 'open' | 'ended' | 'closed' = 'open';

  constructor(handle: TcpHandle, owner: BareSocketOwner) {
    this.descriptor = handle.fd;
    this.#handle = handle;
    this.#owner = owner;
    handle.bareSocket = this;
    handle.onread = onBareRead;
    handle.useUserBuffer(READ_BUFFER);
    if (handle.readStart() !== 0) this.destroy();
  }

  /** Once it is false, the descriptor's number may be another connection's. */
  get writable(): boolean {
    return this.#state === 'open';
  }

  get bytesRead(): number {
    return this.#handle.bytesRead;
  }

  onRead(length: number): void {
    if (length > 0) {
      this.#owner.onText(READ_BUFFER.toString('latin1', 0, length));
      return;
    }
    if (this.#state === 'open') this.#owner.onEnd();
    // A stream that has just taken over finds the end for itself.
    if (this.#state === 'closed') return;
    this.#letGo();
    this.#handle.close();
    this.#owner.onClose();
  }

  /** Closes our direction, and reads on. */
  end(): void {
    if (this.#state !== 'open') return;
    this.#state = 'ended';
    const request = new binding.ShutdownWrap();
    request.oncomplete = ignore;
    if (this.#handle.shutdown(request) !== 0) this.destroy();
  }

  /** As with a stream, the owner hears of it later. */
  destroy(): void {
    if (this.#state === 'closed') return;
    this.#letGo();
    this.#handle.close(() => this.#owner.onClose());
  }

  /**
   * Gives the connection to a stream, and is of no more use. It must be writable. Reads still skip the stream and go
   * to the owner, for as long as `skipsStream` says so.
   */
  toStream(skipsStream: () => boolean): Socket {
    const [handle, owner] = [this.#handle, this.#owner];
    function callback(this: Socket, length: number): boolean {
      if (!skipsStream()) return SHARED_BUFFER_READS.callback.call(this, length);
      owner.onText(READ_BUFFER.toString('latin1', 0, length));
      return true;
    }
    // The stream starts to read, and fails if that has been done.
    handle.readStop();
    this.#letGo();
    return socketOn(handle, { buffer: READ_BUFFER, callback });
  }

  /** Only a full garbage collection frees a handle, so whatever it still leads to would be moved to the old space. */
  #letGo(): void {
    this.#state = 'closed';
    this.#handle.bareSocket = undefined;
  }
}

/** Takes each connection before the server wraps it in a `net.Socket`. */
export function acceptHandles(server: Server, onHandle: (handle: TcpHandle) => void): void {
  binding ??= (process as unknown as { binding(name: string): StreamBinding }).binding('stream_wrap');
  const listening = handleOf(server) as NativeHandle;
  // Accepted connections inherit the option, which saves a system call for each.
  listening.setNoDelay?.(true);
  listening.onconnection = (status, handle) => {
    if (status === 0) onHandle(handle);
    else server.emit('error', new Error(`cannot accept a connection: ${getSystemErrorName(status)}`));
  };
}

/** It is empty if the other side has gone already. */
export function remoteAddressOf(handle: TcpHandle): string {
  const peer: { address?: string } = {};
  handle.getpeername(peer);
  return peer.address ?? '';
}

export function socketOn(handle: TcpHandle, onread?: typeof SHARED_BUFFER_READS): Socket {
  const options = { handle, readable: true, writable: true, highWaterMark: HIGH_WATER_MARK, onread };
  return new Socket(options as SocketConstructorOpts);
}

/**
 * Whether this version of Node lets connections be served through their handles. It tries on loopback: one connection
 * is answered and closed bare, and another after it has become a stream.
 */
export async function handlesWork(): Promise<boolean> {
  const opened: { destroy(): void }[] = [];
  const server = createServer();
  const trial = new Promise<boolean>((resolve, reject) => {
    const orReject = (action: () => unknown) => void (async () => action())().catch(reject);
    const track = (socket: Socket) => {
      opened.push(socket.on('error', reject));
      return socket;
    };
    const answer = (handle: TcpHandle, asStream: boolean) => {
      const address = remoteAddressOf(handle);
      const onText = (text: string) =>
        orReject(() => {
          writeSync(bare.descriptor, `${text}${address} ${bare.bytesRead}`);
          (stream ?? bare).end();
        });
      const bare = new BareSocket(handle, { onText, onEnd: ignore, onClose: ignore });
      const stream = asStream ? track(bare.toStream(() => true)) : undefined;
      // Either event shows that Node has ignored `handle` or `onread`.
      stream?.on('data', () => resolve(false)).on('close', () => stream.bytesRead > 0 || resolve(false));
      if (!stream) opened.push(bare);
      if (!(bare.descriptor >= 0)) resolve(false);
    };
    const isAnswered = async () => {
      const client = track(connect((server.address() as AddressInfo).port, '127.0.0.1'));
      client.write('?');
      return (await client.toArray()).join('') === '?127.0.0.1 1';
    };
    server.on('error', reject).on('connection', (socket) => {
      track(socket);
      resolve(false);
    });
    server.listen(0, '127.0.0.1', () =>
      orReject(async () => {
        let accepted = 0;
        acceptHandles(server, (handle) => orReject(() => answer(handle, accepted++ > 0)));
        resolve(descriptorOf(server) >= 0 && (await isAnswered()) && (await isAnswered()));
      }),
    );
  });
  const works = await within(PROBE_TIMEOUT_MS, trial).catch(() => false);
  for (const socket of opened) socket.destroy();
  server.close();
  return works;
}
