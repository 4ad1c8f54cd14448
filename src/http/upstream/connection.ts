import type { Duplex } from 'node:stream';
import type { Request } from '../../fields/request.js';

// What passes between one call to the shop and the connection that carries it, in either lane.

/** An idle connection closes this long before the shop's `Keep-Alive: timeout`. undici's 2 s leave nothing of a short one. */
export const KEEP_ALIVE_MARGIN_MS = 500;

/** The kernel takes a body up to this size in one write. A larger one may have to wait for the shop to read. */
export const ONE_WRITE_BYTES = 8 * 1024;

/** Why a request ended before its answer did. */
export type TransferError = 'failed' | 'timed_out' | 'body_aborted';

/** A request on its way, and its answer. */
export interface Transfer {
  /** Undoes the pause that `Call.onData` asked for. */
  resume(): void;
  /** Closes the connection if any of the request was written. */
  abort(): void;
}

/** A call, as its connection sees it. It ignores what it is told after it has ended. */
export interface Call {
  readonly request: Request;
  /** It may stop being sendable, so its last byte must not wait in a buffer. */
  readonly hasDeadline: boolean;
  readonly offersUpgrade: boolean;
  /** Asked just before each write. After false, nothing more is written. */
  mayWrite(): boolean;
  /** An upload has begun, or has ceased, to wait for the client's next bytes. */
  onAwaitingClient(isAwaiting: boolean): void;
  onHead(status: number, lines: string[]): void;
  onUpgrade(lines: string[], socket: Duplex): void;
  /** False asks for a pause. */
  onData(chunk: Buffer): boolean;
  onEnd(): void;
  /** Never called from within the function that starts the transfer. */
  onError(error: TransferError, cause?: string): void;
}
