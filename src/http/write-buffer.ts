import { Buffer } from 'node:buffer';
import { writeSync, writevSync } from 'node:fs';

/** Beyond this, pieces are concatenated, since each costs some hundred bytes. It is also writev's limit. */
const MAX_PIECES = 1024;

/** Pieces that fit are copied here for one plain write, which is cheaper than a buffer for each and `writev`. */
const SCRATCH = Buffer.allocUnsafeSlow(16 * 1024);

/** A string has one character for each byte. */
type Piece = Buffer | string;

const bytesOf = (piece: Piece) => (typeof piece === 'string' ? Buffer.from(piece, 'latin1') : piece);

function copyTo(target: Buffer, pieces: Piece[]): Buffer {
  let at = 0;
  for (const piece of pieces) {
    if (typeof piece === 'string') target.write(piece, at, 'latin1');
    else target.set(piece, at);
    at += piece.length;
  }
  return target;
}

/** What a `WriteBuffer` uses of a socket. */
export interface WriteTarget {
  readonly writable: boolean;
  readonly writableLength: number;
  cork(): void;
  write(bytes: Buffer): void;
  uncork(): void;
}

/** Bytes for one socket, gathered so that they leave in one system call. */
export class WriteBuffer {
  size = 0;
  readonly #socket: WriteTarget;
  readonly #descriptor: number;
  #pieces: Piece[] = [];

  /** `descriptor` is the socket's, or -1 if it must be written as a stream. */
  constructor(socket: WriteTarget, descriptor: number) {
    this.#socket = socket;
    this.#descriptor = descriptor;
  }

  add(piece: Piece): void {
    this.#pieces.push(piece);
    this.size += piece.length;
    if (this.#pieces.length > MAX_PIECES) this.#pieces = [copyTo(Buffer.allocUnsafe(this.size), this.#pieces)];
  }

  /** Writes straight to the descriptor where it can, since the stream's bookkeeping would cost more than the answer. */
  flush(): void {
    const socket = this.#socket;
    const pieces = this.#pieces;
    const { size } = this;
    if (size === 0) return;
    this.#pieces = [];
    this.size = 0;
    if (!socket.writable) return;
    let written = this.#descriptor >= 0 && socket.writableLength === 0 ? this.#writeNow(pieces, size) : 0;
    if (written === size) return;
    socket.cork();
    for (const piece of pieces) {
      if (written < piece.length) socket.write(bytesOf(piece).subarray(Math.max(0, written)));
      written -= piece.length;
    }
    socket.uncork();
  }

  #writeNow(pieces: Piece[], size: number): number {
    try {
      const first = pieces[0];
      if (pieces.length === 1 && typeof first === 'object') return writeSync(this.#descriptor, first, 0, size);
      if (size <= SCRATCH.length) return writeSync(this.#descriptor, copyTo(SCRATCH, pieces), 0, size);
      return writevSync(this.#descriptor, pieces.map(bytesOf));
    } catch {
      // The socket is full or broken. The caller falls back to the stream, which waits or reports the error.
      return 0;
    }
  }
}
