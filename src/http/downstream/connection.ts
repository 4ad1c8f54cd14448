import type { Socket } from 'node:net';
import type { Limits } from '../../config/config.js';
import type { TcpHandle } from '../../lib/node-internals.js';
import type { Peer } from './client-address.js';
import { ClientSocket } from './client-socket.js';

/** A client's deadline moves by 1 ms for this many bytes, so 8 KB a second keeps a transfer alive. */
export const BYTES_PER_MILLISECOND = 8.192;

/** After our last answer, the client's late bytes are read for this long, lest a reset destroy the answer. */
export const LINGER_MS = 2000;

/** An ongoing upload extends the linger up to this, since many clients read the answer only after sending all. */
const MAX_LINGER_MS = 30_000;

/** During a drain, a quiet connection gets this long, in case a request is already on the wire. */
const DRAIN_GRACE_MS = 200;

/** In `working` the client waits for the gateway, and other limits apply. In the rest, the client's deadlines run. */
export type ConnectionPhase = 'new' | 'idle' | 'receiving' | 'working' | 'tunnel' | 'closing';

/** A client's connection and its deadlines, in either lane. A sweep counts time, so no request reads a clock. */
export class Connection {
  readonly socket: ClientSocket;
  readonly secure: boolean;
  peer: Peer;
  /** Its place in the listener's list. */
  index = -1;
  #phase: ConnectionPhase = 'new';
  /** Milliseconds in this phase. Undefined until a sweep has seen it begin. */
  #waited: number | undefined;
  #bytesRead = 0;
  #lingered = 0;
  /** Milliseconds since the client last took any of what we wrote. */
  #stalled = 0;
  #bytesFlushed = -1;

  constructor(source: TcpHandle | Socket, peer: Peer, secure: boolean, onClosed: (connection: Connection) => void) {
    this.socket = new ClientSocket(source, () => onClosed(this));
    this.secure = secure;
    this.peer = peer;
  }

  /** The socket as a stream, which the general lane works on. */
  get stream(): Socket {
    return this.socket.stream;
  }

  get phase(): ConnectionPhase {
    return this.#phase;
  }

  enter(phase: ConnectionPhase): void {
    if (this.#phase === phase || this.#phase === 'closing') return;
    this.#phase = phase;
    this.#waited = undefined;
  }

  /** Sends any last bytes and closes. */
  close(last?: Buffer): void {
    if (this.#phase === 'closing') return;
    this.enter('closing');
    if (last && this.socket.writable) this.socket.write(last);
    this.socket.end();
  }

  isOverdue(elapsed: number, limits: Limits, draining: boolean): boolean {
    const { socket } = this;
    if (socket.writableLength > 0) {
      const flushed = this.stream.bytesWritten - socket.writableLength;
      this.#stalled = flushed === this.#bytesFlushed ? this.#stalled + elapsed : 0;
      this.#bytesFlushed = flushed;
      return this.#stalled >= limits.request_time + socket.writableLength / BYTES_PER_MILLISECOND;
    }
    if (this.#phase === 'tunnel') return draining || this.#idleTime(elapsed) >= limits.idle_time;
    if (this.#phase === 'working' || (this.#phase === 'receiving' && socket.isPaused())) return false;

    const extendsDeadline = this.#phase === 'receiving' || (this.#phase === 'closing' && !draining);
    const extension = extendsDeadline ? (socket.bytesRead - this.#bytesRead) / BYTES_PER_MILLISECOND : 0;
    this.#bytesRead = socket.bytesRead;
    this.#waited = this.#waited === undefined ? 0 : Math.max(0, this.#waited + elapsed - extension);
    if (this.#phase === 'receiving') return this.#waited >= limits.request_time;
    if (draining) return this.#waited >= DRAIN_GRACE_MS;
    if (this.#phase === 'closing') {
      this.#lingered += elapsed;
      return this.#waited >= LINGER_MS || this.#lingered >= MAX_LINGER_MS;
    }
    return this.#waited >= (this.#phase === 'new' ? limits.request_time : limits.idle_time);
  }

  /** Milliseconds since a byte last went either way. */
  #idleTime(elapsed: number): number {
    const moved = this.stream.bytesRead + this.stream.bytesWritten;
    this.#waited = moved === this.#bytesRead ? (this.#waited ?? 0) + elapsed : 0;
    this.#bytesRead = moved;
    return this.#waited;
  }
}
