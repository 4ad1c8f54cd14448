import { writeSync, writevSync } from 'node:fs';

/** Beyond this, pieces are concatenated, since each costs some hundred bytes. It is also writev's limit. */
const MAX_PIECES = 1024;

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
  #pieces: Buffer[] = [];

  /** `descriptor` is the socket's, or -1 if it must be written as a stream. */
  constructor(socket: WriteTarget, descriptor: number) {
    this.#socket = socket;
    this.#descriptor = descriptor;
  }

  add(piece: Buffer): void {
    this.#pieces.push(piece);
    this.size += piece.length;
    if (this.#pieces.length > MAX_PIECES) this.#pieces = [Buffer.concat(this.#pieces)];
  }

  /** Writes straight to the descriptor where it can, since the stream's bookkeeping would cost more than the answer. */
  flush(): void {
    const socket = this.#socket;
    const pieces = this.#pieces;
    const { size } = this;
    this.#pieces = [];
    this.size = 0;
    if (size === 0 || !socket.writable) return;
    let written = this.#descriptor >= 0 && socket.writableLength === 0 ? this.#writeNow(pieces) : 0;
    if (written === size) return;
    socket.cork();
    for (const piece of pieces) {
      if (written < piece.length) socket.write(piece.subarray(Math.max(0, written)));
      written -= piece.length;
    }
    socket.uncork();
  }

  #writeNow(pieces: Buffer[]): number {
    try {
      return pieces.length === 1
        ? writeSync(this.#descriptor, pieces[0] as Buffer)
        : writevSync(this.#descriptor, pieces);
    } catch {
      // The socket is full or broken. The caller falls back to the stream, which waits or reports the error.
      return 0;
    }
  }
}
