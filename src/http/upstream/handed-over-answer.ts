import type { Socket } from 'node:net';
import { Duplex, PassThrough } from 'node:stream';
import type { buildConnector } from 'undici';
import type { Call, Transfer } from './connection.js';
import { ShopClient } from './shop-client.js';
import { UndiciTransfer } from './undici-transfer.js';

/**
 * Has undici parse an answer that the fast lane does not recognise. undici reads an answer only to a request of its own,
 * so it is given one, on a stream that drops what is written to it. The shop never gets a second request.
 */
export class HandedOverAnswer implements Transfer {
  /** Holds the answer's bytes until undici has written its request. */
  readonly #source = new PassThrough();
  readonly #socket: Socket;
  readonly #client: ShopClient;
  readonly #transfer: UndiciTransfer;

  /** `socket` is only paused and resumed here. `onDone` is called once undici has finished with the call. */
  constructor(call: Call, socket: Socket, limits: { timeout: number; header_size: number }, onDone: () => void) {
    const source = this.#source.on('drain', () => socket.resume());
    let isReading = false;
    const stream = new Duplex({
      read: () => isReading && source.resume(),
      write(_request, _encoding, done) {
        if (!isReading)
          source.on('data', (bytes) => stream.push(bytes) || source.pause()).on('end', () => stream.push(null));
        isReading = true;
        done();
      },
    });
    this.#socket = socket;
    // undici stalls if it is given its connection at once.
    const connect: buildConnector.connector = (_where, connected) =>
      queueMicrotask(() => connected(null, stream as Socket));
    this.#client = new ShopClient('http://upstream', connect, {
      headersTimeout: 0,
      bodyTimeout: limits.timeout,
      maxHeaderSize: limits.header_size,
    });
    this.#transfer = new UndiciTransfer(call, this.#client, onDone);
    this.#transfer.readAnswer();
    socket.resume();
  }

  push(bytes: Buffer): true {
    if (!this.#source.write(bytes)) this.#socket.pause();
    return true;
  }

  end(): void {
    this.#source.end();
  }

  resume(): void {
    this.#transfer.resume();
  }

  abort(): void {
    this.#source.destroy();
    void this.#client.destroy();
  }
}
