import { Readable } from 'node:stream';
import type { BodyStream } from '../../fields/request.js';
import { ByteBuffer } from '../../lib/byte-buffer.js';

/** Reading stops when this much is waiting for the body's reader. */
const MAX_WAITING_BYTES = 64 * 1024;

export interface BodyEvents {
  onOpen(): void;
  /** The reader wants more. */
  onRead(): void;
}

/** A request's body that is streamed. However it was cut up, its reader gets all that has come as one piece. */
export class IncomingBody implements BodyStream {
  readonly length: number | undefined;
  received = 0;
  readonly #events: BodyEvents;
  readonly #waiting = new ByteBuffer();
  #stream: Readable | undefined;
  #wanted = false;
  #brokenOff = false;

  constructor(length: number | undefined, events: BodyEvents) {
    this.length = length;
    this.#events = events;
  }

  get full(): boolean {
    return this.#waiting.size >= MAX_WAITING_BYTES;
  }

  open(): Readable {
    const read = () => {
      this.#wanted = true;
      this.#events.onRead();
    };
    this.#stream = new Readable({ highWaterMark: 1, read });
    if (this.#brokenOff) this.#stream.destroy();
    else this.#events.onOpen();
    return this.#stream;
  }

  add(chunk: Buffer): void {
    this.received += chunk.length;
    this.#waiting.add(chunk);
  }

  /** All of a body that has ended before it was opened. Undefined if it is empty. */
  takeWhole(): Buffer | undefined {
    return this.received > 0 ? this.#waiting.take() : undefined;
  }

  /** Gives the reader what has come, if it has asked. `complete` says that no more will. */
  deliver(complete: boolean): void {
    if (!this.#wanted || (this.#waiting.size === 0 && !complete)) return;
    this.#wanted = false;
    if (this.#waiting.size > 0) this.#stream?.push(this.#waiting.take());
    if (complete) this.#stream?.push(null);
  }

  breakOff(): void {
    this.#brokenOff = true;
    this.#stream?.destroy();
  }
}
